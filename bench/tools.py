"""What both benchmarks need: timing a process, scratch databases, inputs and checks."""

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import duckdb
import inputs

HERE = Path(__file__).resolve().parent
TOTALS = "SELECT count(*) || ' ' || sum(id) FROM"


class Figures(NamedTuple):
    seconds: float
    peak_mb: float
    output_mb: float = 0

    def __str__(self) -> str:
        return f"{self.seconds:.3f} s, {self.peak_mb:.0f} MB"


def median(runs: Iterable[Figures]) -> Figures:
    return Figures(*map(statistics.median, zip(*runs, strict=True)))


def run(*command: str | Path, folder: Path | None = None, code: int = 0) -> subprocess.CompletedProcess[str]:
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
    if done.returncode != code:
        sys.exit(f"a command failed: {done.stderr}")
    return done


def timed(*command: str | Path, folder: Path | None = None, code: int = 0) -> Figures:
    os.sync()
    started = time.perf_counter()
    # A child of this process would count this process's memory as its own peak.
    done = run("time", "-f", "%M", *command, folder=folder, code=code)
    return Figures(time.perf_counter() - started, int(done.stderr.split()[-1]) / 1024)


def expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        sys.exit(f"{what} should be {wanted!s:.200}, but is {found!s:.200}")


def expect_ids(what: str, totals: str, rows: int) -> None:
    expect(f"the count and sum of the ids in {what}", totals, f"{rows} {rows * (rows - 1) // 2}")


def expect_file(files: str | Path, rows: int) -> None:
    expect_ids(str(files), duckdb.sql(f"{TOTALS} '{files}'").fetchall()[0][0], rows)


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options

    def psql(self, database: str, *statements: str) -> str:
        arguments = [argument for statement in statements for argument in ("-c", statement)]
        url = f"{self.options.postgres}/{database}"
        return run("psql", "-qAtX", "-v", "ON_ERROR_STOP=1", url, *arguments).stdout.strip()

    def fresh_database(self, name: str, template: str = "template1") -> str:
        create = f"CREATE DATABASE {name} TEMPLATE {template}"
        self.psql("postgres", f"DROP DATABASE IF EXISTS {name}", create, "CHECKPOINT")
        return f"{self.options.postgres}/{name}"

    def kept(self, name: str) -> Path:
        """Where an input is kept between runs."""
        path: Path = self.options.folder / f"scale-{self.options.scale:g}" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def input(self, name: str) -> Path:
        if not self.kept(name).exists():
            inputs.write(self.kept(name), self.options.scale)
        return self.kept(name)
