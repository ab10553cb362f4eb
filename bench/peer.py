"""Does one job with DuckDB: peer.py FROM TO. FROM may be a query that starts with WITH.

It reaches PostgreSQL through ADBC, and the table is always `t`.
"""

import sys

import duckdb

# Keeps a cursor open for as long as DuckDB reads from it.
OPEN: list[object] = []


def read(source: str) -> duckdb.DuckDBPyRelation:
    if source.startswith("postgres"):
        from adbc_driver_postgresql import dbapi

        cursor = dbapi.connect(source).cursor()
        cursor.execute("SELECT * FROM t")
        OPEN.append(cursor)
        return duckdb.from_arrow(cursor.fetch_record_batch())
    if source.startswith("WITH "):
        return duckdb.sql(source)
    if source.endswith(".singer"):
        return duckdb.read_json(source).filter("type = 'RECORD'").select("record.*")
    if source.endswith("surprise.csv"):
        # With its default sample, DuckDB stops at the surprise.
        return duckdb.read_csv(source, sample_size=-1)
    if source.endswith("sparse.jsonl"):
        # By default DuckDB takes such rows for one column of maps.
        return duckdb.sql(f"FROM read_json('{source}', field_appearance_threshold = 0)")
    return duckdb.sql(f"FROM '{source}'")


def main(source: str, target: str) -> None:
    rows = read(source)
    if target.startswith("postgres"):
        from adbc_driver_postgresql import dbapi

        with dbapi.connect(target, autocommit=True) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("t", rows.to_arrow_reader())
    else:
        options = "(PARTITION_BY route, FORMAT parquet)" if target.endswith("/") else ""
        duckdb.execute(f"COPY rows TO '{target}' {options}")


if __name__ == "__main__":
    main(*sys.argv[1:])
