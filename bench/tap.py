"""Times a real tap alone and under transship: tap.py TRANSSHIP POSTGRES_URL. It needs uv, psql and GNU time.

Alone, the tap is asked for its catalog and then prints to /dev/null, which costs it least. Under transship it does the
same, and its rows are committed as Parquet.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

from tools import Bench, expect_file, run, timed

PACKAGE, DATABASE = "meltanolabs-tap-postgres==0.10.0", "transship_bench_tap"
TABLE = """CREATE TABLE people AS SELECT n AS id, 'Person ' || n AS name, 'p' || n || '@example.com' AS email,
    timestamptz '2024-01-01' + n * interval '1 s' AS updated_at, n % 3 > 0 AS active,
    (n % 100000 / 100.0)::numeric(12, 2) AS balance, repeat(md5(n::text), 3) AS note
    FROM generate_series(0, {last}) n"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transship", type=lambda path: Path(path).resolve())
    parser.add_argument("postgres", help="such as postgres://user:password@127.0.0.1:5432")
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--sink", default=">/dev/null", help="where the lone tap prints, such as '| cat >/dev/null'")
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    bench, server = Bench(options), urlsplit(options.postgres)
    bench.fresh_database(DATABASE)
    bench.psql(DATABASE, TABLE.format(last=options.rows - 1), "ALTER TABLE people ADD PRIMARY KEY (id)", "VACUUM")
    login = {"host": server.hostname, "port": server.port, "user": server.username, "password": server.password}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        connection = {"tap": {"pip": PACKAGE}, "config": {**login, "database": DATABASE, "filter_schemas": ["public"]}}
        (folder / "transship.yaml").write_text(json.dumps({"connections": {"db": connection}}))
        (folder / "config.json").write_text(json.dumps(connection["config"]))
        run(options.transship, "discover", "db", folder=folder)
        (tap,) = folder.glob(".transship/programs/*/bin/tap-postgres")
        for method, key in [("FULL_TABLE", {}), ("INCREMENTAL", {"replication_key": "id"})]:
            catalog = json.loads(run(tap, "--config", "config.json", "--discover", folder=folder).stdout)
            (stream,) = catalog["streams"]
            stream.update(replication_method=method, **key)
            for entry in stream["metadata"]:
                entry["metadata"]["selected"] = True
            (folder / "catalog.json").write_text(json.dumps(catalog))
            script = '"$0" --config config.json --discover && "$0" --config config.json --catalog catalog.json'
            settings = [f"--set={option}={value}" for option, value in {"replication_method": method, **key}.items()]
            alone, ours = [], []
            for number in range(options.runs):
                alone.append(timed("bash", "-c", f"({script}) {options.sink}", tap, folder=folder))
                out = folder / f"{method}-{number}"
                ours.append(timed(options.transship, "copy", "db", f"{out}/", *settings, folder=folder))
                expect_file(out / "public-people" / "*.parquet", options.rows)
            times = [sorted(figures.seconds for figures in runs) for runs in (alone, ours)]
            before, after = map(statistics.median, times)
            spreads = [f"{seconds[0]:.2f} to {seconds[-1]:.2f} s" for seconds in times]
            print(f"{method}: alone {before:.2f} s ({spreads[0]}), under transship {after:.2f} s ({spreads[1]})")
            print(f"  added: {after / before - 1:+.1%}")
    bench.psql("postgres", f"DROP DATABASE {DATABASE}")


if __name__ == "__main__":
    main()
