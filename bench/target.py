"""Times `transship target` beside two Singer targets, on the same messages."""

import argparse
import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from tools import TOTALS, Bench, Figures, expect, expect_file, expect_ids, median, run, timed

PEERS = {"target-postgres": "meltanolabs-target-postgres==0.8.1", "target-jsonl": "target-jsonl==0.1.4"}
STATE_EVERY = 10_000
DATABASE = "bench_target"
COLUMNS: dict[str, dict[str, Any]] = {
    "id": {"type": "integer"},
    "name": {"type": ["string", "null"]},
    "email": {"type": ["string", "null"]},
    "updated_at": {"type": ["string", "null"], "format": "date-time"},
    "active": {"type": ["boolean", "null"]},
    "total": {"type": ["number", "null"]},
    "address": {"type": ["object", "null"], "properties": {"city": {"type": "string"}, "zip": {"type": "string"}}},
    "remark": {"type": ["string", "null"]},
}


def write_messages(path: Path, rows: int) -> None:
    schema = {"type": "object", "properties": COLUMNS}
    with path.open("w") as file:
        print(json.dumps({"type": "SCHEMA", "stream": "people", "schema": schema, "key_properties": ["id"]}), file=file)
        for n in range(rows):
            record = {
                "id": n,
                "name": f"Customer {n}",
                "email": f"c{n}@example.com" if n % 7 else None,
                "updated_at": f"2024-01-{n % 28 + 1:02}T10:{n % 60:02}:00Z",
                "active": n % 3 > 0,
                "total": n * 7919 % 5_000_000 / 100,
                "address": {"city": f"City {n % 500}", "zip": f"{n % 99999:05}"},
                "remark": f"Ordered item {n % 700} and asked for it to be left at the door.",
            }
            print(json.dumps({"type": "RECORD", "stream": "people", "record": record}), file=file)
            if (n + 1) % STATE_EVERY == 0 or n + 1 == rows:
                print(json.dumps({"type": "STATE", "value": {"sent": n + 1}}), file=file)


class Targets(Bench):
    def peer(self, name: str) -> Path:
        folder: Path = self.options.folder / name
        if not (folder / "bin" / name).exists():
            run("uv", "venv", "--clear", "--python", "3.11", folder)
            run("uv", "pip", "install", "--compile-bytecode", "--python", folder, PEERS[name])
        return folder / "bin" / name

    def feed(self, command: list[str | Path], config: dict[str, Any]) -> Figures:
        """Through a pipe, as a runner would."""
        settings, states = self.options.folder / "config.json", self.options.folder / "states"
        settings.write_text(json.dumps(config))
        script = 'messages=$1 states=$2; shift 2; cat "$messages" | "$@" >"$states"'
        figures = timed("sh", "-c", script, "sh", self.options.messages, states, *command, "--config", settings)
        expect("the last state", json.loads(states.read_text().splitlines()[-1]), {"sent": self.options.rows})
        return figures

    def into_postgres(self, is_ours: bool, is_fresh: bool = True) -> Figures:
        name = f"{DATABASE}_{'ours' if is_ours else 'peer'}"
        url = self.fresh_database(name) if is_fresh else f"{self.options.postgres}/{name}"
        if is_ours:
            figures = self.feed([self.options.transship, "target"], {"url": url})
        else:
            own = url.replace("postgres://", "postgresql+psycopg://")
            config = {"sqlalchemy_url": own, "default_target_schema": "public", "add_record_metadata": False}
            figures = self.feed([self.peer("target-postgres")], {**config, "activate_version": False})
        expect_ids(name, self.psql(name, f"{TOTALS} people"), self.options.rows)
        return figures

    def into_files(self, is_ours: bool) -> Figures:
        out = self.options.folder / "out"
        shutil.rmtree(out, ignore_errors=True)
        out.mkdir()
        if is_ours:
            figures = self.feed([self.options.transship, "target"], {"url": f"{out}/", "format": "jsonl"})
        else:
            figures = self.feed([self.peer("target-jsonl")], {"destination_path": str(out)})
        expect_file(out / ("people/*.jsonl" if is_ours else "*.jsonl"), self.options.rows)
        return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=lambda text: Path(text).resolve(), help="for the messages and the outputs")
    parser.add_argument("--postgres", required=True, help="a server's URL, without a database")
    parser.add_argument("--transship", type=Path, default=Path("target/release/transship"))
    parser.add_argument("--rows", type=int, default=200_000)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    options.messages = options.folder / "people.singer"
    write_messages(options.messages, options.rows)
    bench = Targets(options)
    cases: dict[str, Callable[[bool], Figures]] = {
        "A new PostgreSQL table": bench.into_postgres,
        "The same keys again, merged": lambda is_ours: bench.into_postgres(is_ours, is_fresh=False),
        "JSON Lines": bench.into_files,
    }
    print(f"{options.rows:,} records, {options.messages.stat().st_size / 1e6:.0f} MB\n")
    print("| Into | transship | The other target | Speed |\n|---|---|---|---|")
    for name, case in cases.items():
        ours, peer = map(median, zip(*[(case(True), case(False)) for _ in range(options.runs)], strict=True))
        print(f"| {name} | {ours} | {peer} | {peer.seconds / ours.seconds:.0f}x |", flush=True)


if __name__ == "__main__":
    main()
