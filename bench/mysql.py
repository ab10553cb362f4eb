"""Times MariaDB to Parquet with transship, dlt, ingestr, and Polars with ConnectorX, and prints a Markdown table.

Each time is that of the whole process. Each result is checked by its row count and the sum of its ids.
"""

import argparse
import os
import sys
import tempfile
from pathlib import Path

from tools import HERE, Bench, Figures, expect_file, median, run, timed

TOOLS = ["transship", "polars", "dlt", "ingestr"]
INGESTR = Path(sys.executable).with_name("ingestr")


class Loads(Bench):
    def once(self, tool: str, rows: int) -> Figures:
        url = self.options.mysql
        with tempfile.TemporaryDirectory(dir=self.options.folder) as name:
            command: list[str | Path] = [sys.executable, HERE / "peer_mysql.py", tool, url, name]
            if tool == "transship":
                command = [self.options.transship, "copy", url, f"{name}/", "--stream", "t", "-q"]
            elif tool == "ingestr":
                command = [INGESTR, "ingest", "--source-uri", url, "--source-table", "t", "--yes"]
                command += ["--dest-uri", f"parquet://{name}/t.parquet", "--dest-table", "t"]
                command += ["--progress", "log", "--no-load-timestamp"]
            figures = timed(*command, folder=Path(name))
            expect_file(f"{name}/**/*.parquet", rows)
            return figures

    def report(self) -> None:
        source = self.input("shipments.parquet")
        if not self.options.loaded:
            run(
                self.options.transship,
                "copy",
                source,
                self.options.mysql,
                "--as",
                "t",
                "--key",
                "id",
                "--mode",
                "replace",
            )
        rows = int(2_000_000 * self.options.scale)
        rounds = [[self.once(tool, rows) for tool in self.options.tools] for _ in range(self.options.runs)]
        figures = [median(runs) for runs in zip(*rounds, strict=True)]
        print(f"| {rows:,} rows | Time, peak memory | Times the first |\n|---|---|---|")
        for tool, own in zip(self.options.tools, figures, strict=True):
            print(f"| {tool} | {own} | {own.seconds / figures[0].seconds:.1f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mysql", required=True, help="the URL of a scratch database, whose table t is replaced")
    parser.add_argument("--transship", type=Path, default=HERE.parent / "target/release/transship")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS)
    parser.add_argument("--folder", type=Path, default=Path(tempfile.gettempdir()) / "transship-bench")
    parser.add_argument("--scale", type=float, default=0.5)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--loaded", action="store_true", help="keeps the table of an earlier run at this scale")
    os.environ["INGESTR_DISABLE_TELEMETRY"] = "true"
    Loads(parser.parse_args()).report()


if __name__ == "__main__":
    main()
