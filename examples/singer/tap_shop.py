"""A small Singer tap. Its shop gets an order every day from `start_date` to `end_date`, or to today."""

import argparse
import json
import sys
from datetime import date, timedelta
from pathlib import Path

CUSTOMERS = [{"id": n, "name": f"Customer {n}", "email": f"customer{n}@example.com"} for n in (1, 2, 3)]
COLUMNS = {
    "customers": {"id": {"type": "integer"}, "name": {"type": "string"}, "email": {"type": "string"}},
    "orders": {
        "id": {"type": "integer"},
        "customer_id": {"type": "integer"},
        "day": {"type": "string", "format": "date"},
    },
}
REPLICATION = {
    "customers": {"forced-replication-method": "FULL_TABLE"},
    "orders": {"forced-replication-method": "INCREMENTAL", "valid-replication-keys": ["day"]},
}


def schema(stream):
    return {"type": "object", "properties": COLUMNS[stream]}


def entry(stream):
    metadata = {"table-key-properties": ["id"], **REPLICATION[stream]}
    return {
        "tap_stream_id": stream,
        "stream": stream,
        "schema": schema(stream),
        "metadata": [{"breadcrumb": [], "metadata": metadata}],
    }


def orders(config, state):
    day = date.fromisoformat(config["start_date"])
    if "orders" in state:
        day = date.fromisoformat(state["orders"]) + timedelta(days=1)
    print(f"INFO reading orders from {day}", file=sys.stderr)
    while day <= date.fromisoformat(config.get("end_date", str(date.today()))):
        yield {"id": day.toordinal(), "customer_id": day.day % 3 + 1, "day": str(day)}
        state["orders"] = str(day)
        day += timedelta(days=1)


def send(kind, **message):
    print(json.dumps({"type": kind, **message}))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--discover", action="store_true")
    for flag in ("--config", "--catalog", "--state"):
        parser.add_argument(flag, type=lambda path: json.loads(Path(path).read_text()), default={})
    given = parser.parse_args()
    if given.discover:
        print(json.dumps({"streams": [entry(stream) for stream in COLUMNS]}))
        return
    for own in given.catalog["streams"]:
        if any(one["metadata"].get("selected") for one in own["metadata"] if not one["breadcrumb"]):
            stream = own["stream"]
            send("SCHEMA", stream=stream, schema=schema(stream), key_properties=["id"])
            for record in orders(given.config, given.state) if stream == "orders" else CUSTOMERS:
                send("RECORD", stream=stream, record=record)
            send("STATE", value=given.state)


if __name__ == "__main__":
    main()
