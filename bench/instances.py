"""Times a drop folder of many small files: instances.py TRANSSHIP POSTGRES_URL. It needs psql and GNU time."""

import argparse
import json
import shutil
import tempfile
from pathlib import Path

from tools import Bench, expect_file, timed

ROWS, DATABASE = 10, "transship_bench_instances"
ALL_AT_ONCE = 'for _ in $(seq "$1"); do "$0" run & done; wait'


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transship", type=lambda path: Path(path).resolve())
    parser.add_argument("postgres", help="such as postgres://user:password@127.0.0.1:5432")
    parser.add_argument("--files", type=int, default=10_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "in" / "t").mkdir(parents=True)
        for number in range(options.files):
            rows = "".join(f"{row},Person {row}\n" for row in range(number * ROWS, (number + 1) * ROWS))
            (folder / "in" / "t" / f"{number:06}.csv").write_text(f"id,name\n{rows}")
        pipelines = {"p": {"steps": {"s": {"from": "in/", "to": "out/", "new_files": True}}}}
        for system, instances in [("SQLite", 1), ("PostgreSQL", 1), ("PostgreSQL", 3)]:
            state = Bench(options).fresh_database(DATABASE) if system == "PostgreSQL" else None
            (folder / "transship.yaml").write_text(json.dumps({"state": state, "pipelines": pipelines}))
            first = timed("bash", "-c", ALL_AT_ONCE, options.transship, str(instances), folder=folder)
            again = timed(options.transship, "run", folder=folder)
            expect_file(folder / "out" / "t" / "*.parquet", options.files * ROWS)
            print(f"{instances} on {system}: {first}; with nothing new {again}")
            for made in ["out", ".transship"]:
                shutil.rmtree(folder / made)


if __name__ == "__main__":
    main()
