"""Merges a Parquet file into PostgreSQL's table `t` by `id`, with dlt: peer_merge.py FROM TO WORK_FOLDER.

Rows go as Arrow batches and are loaded through ADBC, which is dlt's fastest way.
"""

import os
import sys

import dlt
from pyarrow import parquet


def main(source: str, target: str, work: str) -> None:
    os.environ.update(DATA_WRITER__BUFFER_MAX_ITEMS="100000", RUNTIME__DLTHUB_TELEMETRY="false")
    rows = dlt.resource(parquet.ParquetFile(source).iter_batches(100_000), name="t", primary_key="id")
    place = dlt.destinations.postgres(target)
    pipeline = dlt.pipeline("bench", destination=place, dataset_name="public", pipelines_dir=work)
    pipeline.run(rows, write_disposition="merge", loader_file_format="parquet")


if __name__ == "__main__":
    main(*sys.argv[1:])
