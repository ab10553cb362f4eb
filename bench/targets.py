"""Times projects, syncs, merges and SQL against their targets. Each job checks its result."""

import base64
import json
import os
import sqlite3
import sys
import tempfile
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import NamedTuple

import duckdb
import inputs
from tools import HERE, TOTALS, Bench, Figures, expect, expect_file, expect_ids, median, run, timed

HEADER = "| Job | transship | Compared with | Result | Target | Met |\n|---|---|---|---|---|---|"
# A row a second, the newest of them a day old.
EVENTS = {
    "sqlite": """CREATE TABLE t (id INTEGER PRIMARY KEY, updated_at TIMESTAMP, total REAL, note TEXT);
        WITH RECURSIVE n (id) AS (SELECT 0 UNION ALL SELECT id + 1 FROM n WHERE id + 1 < {rows})
        INSERT INTO t SELECT id, datetime(unixepoch() - 86400 - {rows} + id, 'unixepoch'), id / 4.0, 'note ' || id FROM n;
        CREATE INDEX by_time ON t (updated_at)""",
    "postgres": """CREATE TABLE t AS SELECT id::int8, now() - (86400 + {rows} - id) * interval '1s' AS updated_at,
            (id / 4.0)::numeric(12, 2) AS total, 'note ' || id AS note FROM generate_series(0, {rows} - 1) AS id;
        ALTER TABLE t ADD PRIMARY KEY (id); CREATE INDEX ON t (updated_at)""",
}
JOIN = """SELECT region, route, count(*) AS shipments, sum(value) AS total
    FROM shipments JOIN senders ON senders.id = sender GROUP BY region, route ORDER BY region, route"""
BULKY_ROW_BYTES = 272


class Outcome(NamedTuple):
    ours: Figures
    peer: str
    result: str
    target: str
    is_met: bool


Contender = Callable[[Path], Figures]


class Targets(Bench):
    def scaled(self, rows: int) -> int:
        return max(1000, int(rows * self.options.scale))

    def transship(self, folder: Path, *arguments: str | Path) -> Figures:
        return timed(self.options.transship, "-q", *arguments, folder=folder)

    def parquet(self, name: str, query: str) -> Path:
        if not self.kept(name).exists():
            duckdb.execute(f"COPY ({query}) TO '{self.kept(name)}'")
        return self.kept(name)

    def pipeline(self, folder: Path, step: dict[str, object]) -> Figures:
        (folder / "transship.yaml").write_text(json.dumps({"pipelines": {"bench": {"steps": {"step": step}}}}))
        return self.transship(folder, "run")

    def race(self, folder: Path, *contenders: Contender) -> list[Figures]:
        """Runs them turn about, each time in an empty folder."""

        def once(contender: Contender) -> Figures:
            with tempfile.TemporaryDirectory(dir=folder) as name:
                return contender(Path(name))

        turns = [[once(contender) for contender in contenders] for _ in range(self.options.runs)]
        return [median(runs) for runs in zip(*turns, strict=True)]

    def within(self, limit: float, name: str, ours: Figures, peer: Figures) -> Outcome:
        ratio = ours.seconds / peer.seconds
        return Outcome(ours, f"{name}: {peer}", f"{ratio:.2f}x the time", f"at most {limit}x", ratio <= limit)

    def load(self, to: str, folder: Path, as_copy: bool = False) -> Figures:
        source = self.input("shipments.csv")
        if as_copy:
            figures = self.transship(folder, "copy", source, to)
        else:
            figures = self.pipeline(folder, {"from": str(source), "to": to})
        if to.startswith("store."):
            run(self.options.transship, "copy", to, "out/", folder=folder)
        expect_file(folder / "out/shipments/*.parquet", inputs.row_count(source.name, self.options.scale))
        return figures

    def project(self, folder: Path) -> Outcome:
        figures = self.race(folder, partial(self.load, "out/"), partial(self.load, "out/", as_copy=True))
        return self.within(1.05, "copy", *figures)

    def store(self, folder: Path) -> Outcome:
        figures = self.race(folder, partial(self.load, "store.raw"), partial(self.load, "out/"))
        return self.within(1.2, "Parquet", *figures)

    def idle(self, folder: Path, step: dict[str, object]) -> Outcome:
        first = self.pipeline(folder, step)
        ours = median(self.pipeline(folder, step) for _ in range(3 * self.options.runs))
        return Outcome(ours, f"first run: {first}", f"{ours.seconds * 1000:.0f} ms", "under 100 ms", ours.seconds < 0.1)

    def idle_sqlite(self, folder: Path) -> Outcome:
        rows = self.scaled(1_000_000)
        with closing(sqlite3.connect(folder / "from.sqlite")) as database:
            database.executescript(EVENTS["sqlite"].format(rows=rows))
        outcome = self.idle(folder, {"from": "from.sqlite", "to": "to.sqlite", "cursor": "updated_at"})
        with closing(sqlite3.connect(folder / "to.sqlite")) as database:
            expect_ids("to.sqlite", database.execute(f"{TOTALS} t").fetchone()[0], rows)
        return outcome

    def idle_postgres(self, folder: Path) -> Outcome:
        rows, source, target = self.scaled(1_000_000), *map(self.fresh_database, ("bench_from", "bench_to"))
        self.psql("bench_from", EVENTS["postgres"].format(rows=rows), "VACUUM ANALYZE t")
        outcome = self.idle(folder, {"from": source, "to": target, "cursor": "updated_at"})
        expect_ids("bench_to", self.psql("bench_to", f"{TOTALS} t"), rows)
        return outcome

    def idle_files(self, folder: Path) -> Outcome:
        files, rows = 1000, self.scaled(100_000) // 1000
        (folder / "in/t").mkdir(parents=True)
        for file in range(files):
            lines = "".join(f"{row},note {row}\n" for row in range(file * rows, (file + 1) * rows))
            (folder / f"in/t/{file}.csv").write_text(f"id,note\n{lines}")
        outcome = self.idle(folder, {"from": "in/", "to": "out/", "new_files": True})
        expect_file(folder / "out/t/*.parquet", files * rows)
        return outcome

    def merge(self, folder: Path, percent: int) -> Outcome:
        rows = self.scaled(1_000_000)
        half, step = rows * percent // 200, 200 // percent

        def shipments(name: str, version: int, ids: str) -> Path:
            return self.parquet(
                name, f"SELECT id, {inputs.SHIPMENTS}, {version} AS version FROM ({ids}) AS numbers(id)"
            )

        first = shipments("merge-first.parquet", 1, f"FROM range({rows})")
        ids = f"FROM range(0, {half * step}, {step}) UNION ALL FROM range({rows}, {rows + half})"
        again = shipments(f"merge-{percent}.parquet", 2, ids)
        commands: dict[str, Callable[[Path, str], list[str | Path]]] = {
            "bench_transship": lambda source, url: [
                *(self.options.transship, "copy", source, url, "--as", "t", "--mode", "merge", "--key", "id", "-q")
            ],
            "bench_dlt": lambda source, url: [sys.executable, HERE / "peer_merge.py", source, url, folder / "dlt"],
        }

        def contender(name: str, _: Path) -> Figures:
            figures = timed(*commands[name](again, self.fresh_database("bench_to", template=name)))
            expect_ids(name, self.psql("bench_to", f"{TOTALS} t"), rows + half)
            expect("the merged rows", self.psql("bench_to", "SELECT count(*) FROM t WHERE version = 2"), str(2 * half))
            return figures

        # Each tool merges into the table that it makes itself. Only transship's has a primary key to maintain.
        for name, command in commands.items():
            run(*command(first, self.fresh_database(name)))
            self.psql(name, "VACUUM ANALYZE t")
        ours, peer = self.race(folder, *(partial(contender, name) for name in commands))
        ratio = peer.seconds / ours.seconds
        return Outcome(ours, f"dlt: {peer}", f"{ratio:.2f}x the speed", "at least 2x", ratio >= 2)

    def join(self, folder: Path) -> Outcome:
        senders = f"SELECT id, {inputs.pick(1, 50)} AS region, {inputs.word(2)} AS name FROM range(300000) AS n(id)"
        shipments = f"SELECT id, {inputs.SHIPMENTS} FROM range({self.scaled(10_000_000)}) AS numbers(id)"
        tables = [self.parquet("join/shipments.parquet", shipments), self.parquet("join/senders.parquet", senders)]
        named = ", ".join(f"{path.stem} AS (FROM '{path}')" for path in tables)
        wanted = duckdb.sql(f"WITH {named} {JOIN}").fetchall()

        def contender(is_ours: bool, work: Path) -> Figures:
            if is_ours:
                figures = self.transship(work, "copy", f"{tables[0].parent}/", "out.parquet", "--sql", JOIN)
            else:
                figures = timed(sys.executable, HERE / "peer.py", f"WITH {named} {JOIN}", work / "out.parquet")
            expect("the join's result", duckdb.sql(f"FROM '{work}/out.parquet'").fetchall(), wanted)
            return figures

        return self.within(1.5, "DuckDB", *self.race(folder, partial(contender, True), partial(contender, False)))

    def spill(self, folder: Path, query: str, faults: str) -> Outcome:
        """`faults` counts the rows of the result that are wrong."""
        limit: int = self.options.memory
        rows = 10 * (limit << 20) // BULKY_ROW_BYTES
        columns = "id, (hash(id) // 2)::BIGINT AS k, repeat(md5(id::VARCHAR), 8) AS bulk"
        source = self.parquet(f"bulky-{limit}/t.parquet", f"SELECT {columns} FROM range({rows}) AS numbers(id)")
        ours = self.transship(folder, "copy", source, "out.parquet", "--memory", f"{limit}MiB", "--sql", query)
        expect_file(folder / "out.parquet", rows)
        result = f"read_parquet('{folder}/out.parquet', file_row_number = true)"
        expect("the wrong rows", duckdb.sql(faults.format(result=result)).fetchall(), [(0,)])
        return Outcome(ours, f"{10 * limit} MB of rows", f"{ours.peak_mb:.0f} MB", f"{limit} MB", ours.peak_mb <= limit)

    def sort(self, folder: Path) -> Outcome:
        faults = (
            "SELECT count_if(early) FROM (SELECT k < lag(k) OVER (ORDER BY file_row_number) AS early FROM {result})"
        )
        return self.spill(folder, "SELECT * FROM t ORDER BY k", faults)

    def large_join(self, folder: Path) -> Outcome:
        query = "SELECT a.id, a.bulk, b.bulk AS other FROM t a JOIN t b ON a.k = b.k AND a.id = b.id"
        return self.spill(folder, query, "SELECT count_if(bulk <> other) FROM {result}")

    def report(self) -> None:
        jobs: dict[str, Callable[[Path], Outcome]] = {
            "project": self.project,
            "store": self.store,
            "idle-sqlite": self.idle_sqlite,
            "idle-postgres": self.idle_postgres,
            "idle-files": self.idle_files,
            "merge-postgres-all": partial(self.merge, percent=100),
            "merge-postgres-tenth": partial(self.merge, percent=10),
            "join-aggregate": self.join,
            "spill-sort": self.sort,
            "spill-join": self.large_join,
        }
        # The user's own master key is neither used nor made.
        os.environ["TRANSSHIP_KEY"] = base64.b64encode(os.urandom(32)).decode()
        print(HEADER)
        failures = []
        for name, job in jobs.items():
            if self.options.only in name and (self.options.postgres or "postgres" not in name):
                with tempfile.TemporaryDirectory(dir=self.options.folder) as folder:
                    try:
                        *cells, is_met = job(Path(folder))
                        print(f"| {name} | {' | '.join(map(str, cells))} | {'yes' if is_met else 'NO'} |", flush=True)
                    except SystemExit as failure:
                        failures.append(f"{name}: {failure}")
        if failures:
            sys.exit("\n".join(failures))
