"""Times loads into MongoDB and reads from it, beside pymongo: mongodb.py TRANSSHIP MONGODB_URL [ROWS].

The URL names a scratch database. The pymongo side runs in this process, so its start costs it nothing.
"""

import csv
import itertools
import json
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import pymongo
from bson.decimal128 import Decimal128
from tools import Figures, expect_ids, timed

BATCH, ROUNDS, COLLECTION = 10_000, 3, "transship_bench"
Document = dict[str, Any]


def write_input(path: Path, rows: int) -> None:
    start = datetime(2031, 1, 1, tzinfo=UTC)
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["id", "customer", "at", "total", "quantity", "paid", "country", "note"])
        for number in range(rows):
            at, total = (start + timedelta(seconds=number)).isoformat(), f"{number % 99_991 / 100:.2f}"
            paid, note = "true" if number % 3 else "false", f"order {number} of a customer who left a note"
            writer.writerow([number, f"Customer{number % 5003}", at, total, number % 9, paid, "NL", note])


def batches(path: Path) -> Iterator[list[Document]]:
    """With the same types that transship gives."""
    with path.open(newline="") as file:
        documents = (
            {
                "id": int(number),
                "customer": customer,
                "at": datetime.fromisoformat(at),
                "total": Decimal128(total),
                "quantity": int(quantity),
                "paid": paid == "true",
                "country": country,
                "note": note,
            }
            for number, customer, at, total, quantity, paid, country, note in itertools.islice(
                csv.reader(file), 1, None
            )
        )
        while batch := list(itertools.islice(documents, BATCH)):
            yield batch


def in_python(work: Callable[[], None]) -> Figures:
    started = time.perf_counter()
    work()
    return Figures(time.perf_counter() - started, 0)


def compare(transship: str, url: str, folder: Path, rows: int) -> None:
    client: pymongo.MongoClient[Document] = pymongo.MongoClient(url)
    collection, source, lines = client.get_database()[COLLECTION], folder / "in.csv", folder / "out.jsonl"
    write_input(source, rows)

    def insert() -> None:
        for batch in batches(source):
            collection.insert_many(batch, ordered=False)

    def upsert() -> None:
        for batch in batches(source):
            collection.bulk_write([pymongo.ReplaceOne({"_id": row["id"]}, row, True) for row in batch], ordered=False)

    def export() -> None:
        with lines.open("w") as file:
            file.writelines(json.dumps(document, default=str) + "\n" for document in collection.find())

    load: list[str | Path] = [source, url, "--as", COLLECTION]
    merge: list[str | Path] = [*load, "--mode", "merge", "--key", "id"]
    # Each has whether it starts without the collection.
    jobs: list[tuple[str, bool, Callable[[], None], list[str | Path]]] = [
        ("CSV to a new collection", True, insert, load),
        ("The same as a merge", True, upsert, merge),
        ("A merge in which every key is there", False, upsert, merge),
        ("The collection to JSON Lines", False, export, [url, lines, "--stream", COLLECTION, "--mode", "replace"]),
    ]
    print("| Job | pymongo | transship | Ratio | Peak memory |\n|---|---|---|---|---|")
    for name, is_fresh, peer, arguments in jobs:
        runs: list[Figures] = []
        for is_ours in [False, True] * ROUNDS:
            if is_fresh:
                collection.drop()
            runs.append(timed(transship, "copy", *arguments) if is_ours else in_python(peer))
            totals = collection.aggregate([{"$group": {"_id": 0, "rows": {"$sum": 1}, "ids": {"$sum": "$id"}}}])
            expect_ids(name, "{rows} {ids}".format(**totals.next()), rows)
        theirs, ours = (statistics.median(run.seconds for run in runs[side::2]) for side in (0, 1))
        peak = max(run.peak_mb for run in runs)
        print(f"| {name} | {theirs:.2f} s | {ours:.2f} s | {theirs / ours:.1f} | {peak:.0f} MB |", flush=True)
    collection.drop()


def main(transship: str, url: str, rows: str = "200000") -> None:
    with tempfile.TemporaryDirectory() as folder:
        compare(transship, url, Path(folder), int(rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
