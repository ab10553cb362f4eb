"""Times XML, Avro and xlsx to Parquet beside the libraries that read them, turn about, and prints a Markdown table.

Each time is that of the whole process. Each result is checked by its row count and the sum of its ids.
With --gigabytes, it instead copies one XML file and one JSON document of that size, and deletes them.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import duckdb
import fastavro
import inputs
from run import absolute
from tools import HERE, Bench, Figures, expect_ids, median, timed

SHEET = f"""{inputs.pick(1, 300_000)} AS sender, {inputs.money(2)}::DOUBLE AS value, ({inputs.moment(3)})::DATE AS due,
    {inputs.moment(4)} AS scanned, {inputs.word(5)} AS depot, {inputs.word(6)} AS contact,
    {inputs.pick(7, 40)} AS parcels"""
FIELDS = ["sender", "parcels", "value", "insured", "route", "due", "scanned", "contact", "depot", "remark"]
AVRO_TYPES = {
    "BIGINT": "long",
    "BOOLEAN": "boolean",
    "VARCHAR": "string",
    "DECIMAL(10,2)": {"type": "bytes", "logicalType": "decimal", "precision": 10, "scale": 2},
    "DATE": {"type": "int", "logicalType": "date"},
    "TIMESTAMP": {"type": "long", "logicalType": "timestamp-micros"},
}

# File name: rows at scale 1, and the libraries that read it.
JOBS = {
    "shipments.xml": (500_000, ["lxml"]),
    "plain.avro": (1_000_000, ["Polars", "fastavro"]),
    "snappy.avro": (1_000_000, ["Polars"]),
    "deflate.avro": (1_000_000, ["Polars"]),
    "sheet.xlsx": (500_000, ["Polars"]),
}


def table(columns: str, rows: int) -> duckdb.DuckDBPyRelation:
    return duckdb.sql(f"SELECT id, {columns} FROM range({rows}) AS numbers(id)")


def elements(rows: int) -> list[str]:
    """The content of each row's element. A null has no element."""
    parts = ", ".join(f"chr(10) || '    <{name}>' || {name} || '</{name}>'" for name in FIELDS)
    return [text for (text,) in table(inputs.SHIPMENTS, rows).select(f"concat({parts})").fetchall()]


def write_document(path: Path, rows: int) -> None:
    """The values start again after 500,000 rows, and the ids go on."""
    count = min(rows, 500_000)
    with path.open("w") as file:
        if path.suffix == ".xml":
            contents = elements(count)
            file.write('<?xml version="1.0" encoding="UTF-8"?>\n<shipments>\n')
            file.writelines(f'  <shipment id="{n}">{contents[n % count]}\n  </shipment>\n' for n in range(rows))
            file.write("</shipments>\n")
        else:
            members = table(inputs.NESTED, count).select("* EXCLUDE id").query("t", "SELECT to_json(t) FROM t")
            contents = [text[1:] for (text,) in members.fetchall()]
            entries = (f'{{"fullUrl":"urn:{n}","resource":{{"id":{n},{contents[n % count]}}}' for n in range(rows))
            file.write(f'{{"resourceType":"Bundle","entry":[{next(entries)}')
            file.writelines(f",{entry}" for entry in entries)
            file.write("]}")


def write(path: Path, rows: int) -> None:
    if path.suffix == ".xml":
        write_document(path, rows)
    elif path.suffix == ".xlsx":
        table(SHEET, rows).pl().write_excel(path)
    else:
        source = table(inputs.SHIPMENTS, rows)
        types = zip(source.columns, source.types, strict=True)
        fields = [{"name": name, "type": ["null", AVRO_TYPES[str(kind)]]} for name, kind in types]
        if path.stem == "plain":
            with path.open("wb") as file:
                records = (row for batch in source.to_arrow_reader(65_536) for row in batch.to_pylist())
                fastavro.writer(file, {"type": "record", "name": "shipment", "fields": fields}, records)
            return
        # The same blocks, which are fastavro's usual 16 KB, under another codec.
        with path.with_stem("plain").open("rb") as plain, path.open("wb") as file:
            blocks = fastavro.block_reader(plain)
            writer = fastavro.write.Writer(file, blocks.writer_schema, codec=path.stem)
            for block in blocks:
                writer.write_block(block)
            writer.flush()


class Formats(Bench):
    def once(self, tool: str, source: Path, rows: int, *settings: str) -> Figures:
        with tempfile.TemporaryDirectory(dir=self.options.folder) as folder:
            target = f"{folder}/out.parquet"
            command: list[str | Path] = [sys.executable, HERE / "peer_formats.py", tool, source, target]
            if tool == "transship":
                command = [self.options.transship, "copy", source, target, "-q", *settings]
            figures = timed(*command)
            totals = duckdb.sql(f"SELECT count(*) || ' ' || sum(id::BIGINT) FROM '{target}'").fetchall()[0][0]
            expect_ids(f"{source.name} by {tool}", totals, rows)
            return figures

    def job(self, name: str) -> str:
        source, rows, peers = self.kept(name), int(JOBS[name][0] * self.options.scale), JOBS[name][1]
        if not source.exists():
            write(source, rows)
        runs = [[self.once(tool, source, rows) for tool in ["transship", *peers]] for _ in range(self.options.runs)]
        ours, *others = map(median, zip(*runs, strict=True))
        theirs = "; ".join(f"{peer}: {figures}" for peer, figures in zip(peers, others, strict=True))
        speed = min(figures.seconds for figures in others) / ours.seconds
        return f"| {name}, {source.stat().st_size / 1e6:.0f} MB | {ours} | {theirs} | {speed:.1f}x |"

    def large(self, name: str, row_bytes: int, setting: str) -> str:
        with tempfile.TemporaryDirectory(dir=self.options.folder) as folder:
            source, rows = Path(folder, name), int(self.options.gigabytes * 1e9 / row_bytes)
            write_document(source, rows)
            figures = self.once("transship", source, rows, "--set", setting)
            return f"| {name}, {source.stat().st_size / 1e6:.0f} MB | {figures} | | |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=absolute, help="where inputs are kept between runs; about 500 MB at scale 1")
    parser.add_argument("--transship", type=absolute, default=HERE.parent / "target/release/transship")
    parser.add_argument("--only", default="", help="only the inputs with this text in their name")
    parser.add_argument("--gigabytes", type=float)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--runs", type=int, default=3)
    options = parser.parse_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    print("| To Parquet from | transship | Others | Speed |\n|---|---|---|---|")
    large = [("large.xml", 350, "from.xml.rows=shipment"), ("large.json", 240, "from.json.rows=entry[*].resource")]
    for name, row_bytes, setting in large if options.gigabytes else []:
        if options.only in name:
            print(Formats(options).large(name, row_bytes, setting), flush=True)
    for name in [] if options.gigabytes else JOBS:
        if options.only in name:
            print(Formats(options).job(name), flush=True)


if __name__ == "__main__":
    main()
