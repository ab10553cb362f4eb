"""Times `protect` with tokens: protection.py TRANSSHIP. It needs GNU time.

Each row has an id that is its own, a patient's id that 50 rows share, a date, a ZIP code and two plain columns. The
first run starts without a state, so that every id is new. The second finds them all.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import duckdb
from tools import Figures, expect, median, run, timed

RULES = {"*": "drop", "id": "token", "patient": "token", "start": "year", "zip": "zip3", "code": "keep"}
ROWS = """SELECT 'E' || (n * 7919 + 1000000000) AS id, 'P' || hash(n) % {patients} AS patient,
    DATE '2000-01-01' + (n % 9000)::int AS start, 10000 + n % 80000 AS zip, n % 977 AS code, 'Note ' || n AS note
    FROM range({rows}) AS numbers(n)"""
COUNTS = "SELECT count(*), count(DISTINCT id), count(DISTINCT patient) FROM"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transship", type=lambda path: Path(path).resolve())
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    flags = [f"--set=protect.{column}={rule}" for column, rule in RULES.items()]
    figures: dict[str, list[Figures]] = {"new": [], "known": []}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        duckdb.sql(f"COPY ({ROWS.format(rows=options.rows, patients=options.rows // 50)}) TO '{folder}/in.csv'")
        for _ in range(options.runs):
            shutil.rmtree(folder / ".transship", ignore_errors=True)
            for kind, runs in figures.items():
                command = ["copy", "in.csv", f"{kind}.parquet", "--mode=replace", *flags]
                runs.append(timed(options.transship, *command, folder=folder))
        source, new, known = (f"'{folder / file}'" for file in ("in.csv", "new.parquet", "known.parquet"))
        expect("the counts", duckdb.sql(f"{COUNTS} {new}").fetchall(), duckdb.sql(f"{COUNTS} {source}").fetchall())
        sums = [duckdb.sql(f"SELECT sum(hash(id, patient)) FROM {file}").fetchall() for file in (new, known)]
        expect("the second run's tokens", sums[1], sums[0])
        ((token,),) = duckdb.sql(f"SELECT id FROM {new} LIMIT 1").fetchall()
        expect("the first id", run(options.transship, "reveal", token, folder=folder).stdout, "E1000000000\n")
        state = sum(file.stat().st_size for file in (folder / ".transship").rglob("*"))
    for kind, runs in figures.items():
        print(f"every id {kind}: {median(runs)}, {options.rows / median(runs).seconds:,.0f} rows/s")
    print(f"state: {state / 1e6:.0f} MB")


if __name__ == "__main__":
    main()
