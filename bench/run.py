"""Times transship and DuckDB on the same jobs, turn about, and prints a Markdown table.

Each time is that of the whole process. Each result is checked by its row count and the sum of its ids.
"""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import duckdb
import inputs

HERE = Path(__file__).resolve().parent
POSTGRES = "postgres"

# Each job is an input and an output. A new feature adds its own line.
JOBS: list[tuple[str, str]] = [
    *((name, "out.parquet") for name in inputs.TABLES),
    ("shipments.csv", "partitions/"),
    ("shipments.csv", "out.jsonl"),
    ("shipments.parquet", "out.csv"),
    ("shipments.csv", POSTGRES),
    (POSTGRES, "out.parquet"),
    (POSTGRES, POSTGRES),
]


class Figures(NamedTuple):
    seconds: float
    peak_mb: float
    output_mb: float


class Bench:
    def __init__(self, options: argparse.Namespace) -> None:
        self.options = options

    def psql(self, database: str, *statements: str) -> str:
        command = ["psql", "-qAtX", "-v", "ON_ERROR_STOP=1", f"{self.options.postgres}/{database}"]
        arguments = [argument for statement in statements for argument in ("-c", statement)]
        return subprocess.run(command + arguments, check=True, capture_output=True, text=True).stdout.strip()

    def fresh_database(self, name: str) -> str:
        self.psql("postgres", f"DROP DATABASE IF EXISTS {name}", f"CREATE DATABASE {name}", "CHECKPOINT")
        return f"{self.options.postgres}/{name}"

    def source(self, name: str) -> str:
        if name == POSTGRES:
            url = self.fresh_database("bench_from")
            load = [self.options.transship, "copy", self.source("shipments.csv"), url, "--as", "t", "-q"]
            subprocess.run(load, check=True)
            self.psql("bench_from", "VACUUM ANALYZE t")
            return url
        path = self.options.folder / f"scale-{self.options.scale:g}" / name
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            inputs.write(path, self.options.scale)
        return str(path)

    def check(self, output: str, folder: Path, rows: int) -> None:
        totals = "SELECT count(*) || ' ' || sum(id) FROM"
        if output == POSTGRES:
            found = self.psql("bench_to", f"{totals} t")
        else:
            files = f"{folder}/{output}**/*.parquet" if output.endswith("/") else folder / output
            found = duckdb.sql(f"{totals} '{files}'").fetchall()[0][0]
        if found != f"{rows} {rows * (rows - 1) // 2}":
            sys.exit(f"{output} should have {rows} rows, but its count and sum are {found}")

    def once(self, tool: str, source: str, output: str, rows: int) -> Figures:
        with tempfile.TemporaryDirectory(dir=self.options.folder) as name:
            folder = Path(name)
            target = self.fresh_database("bench_to") if output == POSTGRES else f"{folder}/{output}"
            command = [sys.executable, str(HERE / "peer.py"), source, target]
            if tool == "transship":
                partitions = ["--set", "partition_by=route"] if output.endswith("/") else []
                command = [self.options.transship, "copy", source, target, "--as", "t", "-q", *partitions]
            os.sync()
            started = time.perf_counter()
            # A child of this process would count this process's memory as its own peak.
            timed = subprocess.run(["time", "-f", "%M", *command], capture_output=True, text=True, check=False)
            seconds = time.perf_counter() - started
            if timed.returncode:
                sys.exit(f"{tool} failed: {timed.stderr}")
            self.check(output, folder, rows)
            size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            return Figures(seconds, int(timed.stderr.split()[-1]) / 1024, size / 1e6)

    def job(self, name: str, output: str) -> str:
        source = self.source(name)
        rows = inputs.row_count("shipments.csv" if name == POSTGRES else name, self.options.scale)
        runs = [
            [self.once(tool, source, output, rows) for tool in ("transship", "duckdb")]
            for _ in range(self.options.runs)
        ]
        ours, peers = (Figures(*map(statistics.median, zip(*tool, strict=True))) for tool in zip(*runs, strict=True))
        size = "" if name == POSTGRES else f", {Path(source).stat().st_size / 1e6:.0f} MB"
        cells = [f"{figures.seconds:.3f} s, {figures.peak_mb:.0f} MB" for figures in (ours, peers)]
        cells.append(f"{peers.seconds / ours.seconds:.1f}x")
        cells.append(f"{ours.output_mb / peers.output_mb:.2f}" if peers.output_mb else "")
        return f"| {name}{size} | {output} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="where inputs are kept between runs; about 3 GB at scale 1")
    parser.add_argument("--transship", default=str(HERE.parent / "target/release/transship"))
    parser.add_argument(
        "--postgres", help="a server on which to create bench_from and bench_to, as postgres://user@host"
    )
    parser.add_argument("--only", default="", help="only the jobs with this text in 'INPUT OUTPUT'")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    print("| From | To | transship | DuckDB | Speed | Output size |\n|---|---|---|---|---|---|")
    for job in JOBS:
        if options.only in " ".join(job) and (options.postgres or POSTGRES not in job):
            print(Bench(options).job(*job), flush=True)


if __name__ == "__main__":
    main()
