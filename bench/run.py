"""Times transship and DuckDB on the same jobs, turn about, and prints a Markdown table.

Each time is that of the whole process. Each result is checked by its row count and the sum of its ids.
With --targets, it times projects, syncs, merges and SQL instead, each against its target.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import inputs
from targets import Targets
from tools import HERE, TOTALS, Bench, Figures, expect_file, expect_ids, median, run, timed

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


class Copies(Bench):
    def source(self, name: str) -> str:
        if name == POSTGRES:
            url = self.fresh_database("bench_from")
            load = [self.options.transship, "copy", self.source("shipments.csv"), url, "--as", "t", "-q"]
            run(*load)
            self.psql("bench_from", "VACUUM ANALYZE t")
            return url
        return str(self.input(name))

    def check(self, output: str, folder: Path, rows: int) -> None:
        if output == POSTGRES:
            expect_ids(output, self.psql("bench_to", f"{TOTALS} t"), rows)
        else:
            expect_file(f"{folder}/{output}**/*.parquet" if output.endswith("/") else folder / output, rows)

    def once(self, tool: str, source: str, output: str, rows: int) -> Figures:
        with tempfile.TemporaryDirectory(dir=self.options.folder) as name:
            folder = Path(name)
            target = self.fresh_database("bench_to") if output == POSTGRES else f"{folder}/{output}"
            command = [sys.executable, str(HERE / "peer.py"), source, target]
            if tool == "transship":
                partitions = ["--set", "partition_by=route"] if output.endswith("/") else []
                command = [self.options.transship, "copy", source, target, "--as", "t", "-q", *partitions]
            figures = timed(*command)
            self.check(output, folder, rows)
            size = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
            return figures._replace(output_mb=size / 1e6)

    def job(self, name: str, output: str) -> str:
        source = self.source(name)
        rows = inputs.row_count("shipments.csv" if name == POSTGRES else name, self.options.scale)
        runs = [
            [self.once(tool, source, output, rows) for tool in ("transship", "duckdb")]
            for _ in range(self.options.runs)
        ]
        ours, peers = map(median, zip(*runs, strict=True))
        size = "" if name == POSTGRES else f", {Path(source).stat().st_size / 1e6:.0f} MB"
        cells = [str(ours), str(peers), f"{peers.seconds / ours.seconds:.1f}x"]
        cells.append(f"{ours.output_mb / peers.output_mb:.2f}" if peers.output_mb else "")
        return f"| {name}{size} | {output} | {' | '.join(cells)} |"


def absolute(path: str) -> Path:
    return Path(path).absolute()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=absolute, help="where inputs are kept between runs; about 3 GB at scale 1")
    parser.add_argument("--transship", type=absolute, default=HERE.parent / "target/release/transship")
    parser.add_argument(
        "--postgres", help="a server on which to create databases named bench_*, as postgres://user@host"
    )
    parser.add_argument("--only", default="", help="only the jobs with this text in 'INPUT OUTPUT' or their name")
    parser.add_argument("--targets", action="store_true")
    parser.add_argument("--memory", type=int, default=128, help="the MiB allowed to the targets that spill")
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    if options.targets:
        Targets(options).report()
        return
    print("| From | To | transship | DuckDB | Speed | Output size |\n|---|---|---|---|---|---|")
    for job in JOBS:
        if options.only in " ".join(job) and (options.postgres or POSTGRES not in job):
            print(Copies(options).job(*job), flush=True)


if __name__ == "__main__":
    main()
