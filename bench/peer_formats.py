"""Copies one file to Parquet with another library: peer_formats.py LIBRARY FROM TO."""

import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any


def xml_rows(source: str) -> Iterator[dict[str, Any]]:
    """Every value stays text, which spares lxml the typing that transship does."""
    from lxml import etree

    for _, element in etree.iterparse(source, tag="shipment"):
        yield {"id": element.get("id"), **{child.tag: child.text for child in element}}
        element.clear()
        while element.getprevious() is not None:
            del element.getparent()[0]


def avro_rows(source: str) -> Iterator[Any]:
    import fastavro

    with open(source, "rb") as file:
        yield from fastavro.reader(file)


def main(library: str, source: str, target: str) -> None:
    if library == "Polars":
        import polars

        (polars.read_avro(source) if source.endswith(".avro") else polars.read_excel(source)).write_parquet(target)
        return
    import pyarrow
    from pyarrow import parquet

    rows = xml_rows(source) if library == "lxml" else avro_rows(source)
    first = pyarrow.Table.from_struct_array(pyarrow.array(islice(rows, 65_536)))
    with parquet.ParquetWriter(target, first.schema, compression="zstd") as writer:
        writer.write_table(first)
        while batch := list(islice(rows, 65_536)):
            writer.write_table(pyarrow.Table.from_pylist(batch, first.schema))


if __name__ == "__main__":
    main(*sys.argv[1:])
