"""Copies the table `t` to Parquet files in a folder: peer_mysql.py polars|dlt URL FOLDER.

Both read through ConnectorX, which is dlt's fastest way. Polars reads a range of the key on each core.
"""

import os
import sys


def main(tool: str, url: str, folder: str) -> None:
    if tool == "polars":
        import polars

        rows = polars.read_database_uri("SELECT * FROM t", url, partition_on="id", partition_num=os.cpu_count())
        rows.write_parquet(f"{folder}/t.parquet")
        return
    os.environ["RUNTIME__DLTHUB_TELEMETRY"] = "false"
    import dlt
    from dlt.sources.sql_database import sql_table

    table = sql_table(url.replace("mysql:", "mysql+pymysql:"), "t", backend="connectorx", backend_kwargs={"conn": url})
    pipeline = dlt.pipeline("t", f"{folder}/work", destination=dlt.destinations.filesystem(f"{folder}/out"))
    pipeline.run(table, loader_file_format="parquet")
    pipeline.drop()


if __name__ == "__main__":
    main(*sys.argv[1:])
