"""Times a CSV file into a partitioned Hive table, against local Spark: lake.py TRANSSHIP SPARK_PYTHON.

HADOOP_CONF_DIR names a cluster with a metastore. SPARK_PYTHON has pyspark. It needs GNU time.
Spark is given the column types, and its time is taken both with and without its start.
"""

import argparse
import statistics
import tempfile
from pathlib import Path

import duckdb
from tools import expect, median, run, timed

DATABASE = "transship_bench"
ROWS = """SELECT range AS id, 'Person ' || range AS name, md5(range::text) AS note,
    timestamp '2024-01-01' + to_seconds(range) AS updated_at, (range % 100000 / 100)::decimal(12, 2) AS total,
    'r' || hash(range) % {partitions} AS region FROM range({rows})"""
SESSION = """
import sys, time
from pyspark.sql import SparkSession
spark = SparkSession.builder.master("local[*]").config("spark.ui.enabled", "false").enableHiveSupport().getOrCreate()
"""
LOAD = """
source, table, folder, seconds = sys.argv[1:]
spark.sql(f"DROP TABLE IF EXISTS {table}")
started = time.perf_counter()
types = "id bigint, name string, note string, updated_at timestamp, total decimal(18, 2), region string"
rows = spark.read.csv(source, schema=types, header=True)
rows.write.partitionBy("region").option("path", folder).mode("overwrite").saveAsTable(table)
open(seconds, "w").write(str(time.perf_counter() - started))
"""
JUDGE = """
for table in sys.argv[1:]:
    print(*spark.sql(f"SELECT count(*), sum(id), count(DISTINCT region) FROM {table}").first())
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("transship", type=lambda path: Path(path).resolve())
    parser.add_argument("spark_python", type=lambda path: Path(path).absolute())
    parser.add_argument("--folder", default="hdfs:///tmp/transship-bench", help="where the tables go")
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--partitions", type=int, default=50)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--alone", action="store_true", help="without Spark's load, as for 5000 partitions")
    options = parser.parse_args()
    rows, name = options.rows, f"in_{options.partitions}"
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        source, seconds = folder / f"{name}.csv", folder / "seconds"
        duckdb.sql(ROWS.format(rows=rows, partitions=options.partitions)).write_csv(str(source))
        copy = ["copy", str(source), f"{options.folder}/", "--mode=replace", "--set=partition_by=region"]
        tables = [f"{DATABASE}.{name}_{number}" for number in range(options.runs)]
        flags = [[f"--as={table.split('.')[1]}", f"--set=to.hive.database={DATABASE}"] for table in tables]
        ours = median(timed(options.transship, *copy, *own, folder=folder) for own in flags)
        print(f"transship: {ours}", flush=True)
        if not options.alone:
            tables.append(f"{DATABASE}.{name}_by_spark")
            load = [SESSION + LOAD, source.as_uri(), tables[-1], f"{options.folder}/{name}_by_spark", str(seconds)]
            wholes, loads = [], []
            for _ in range(options.runs):
                wholes.append(timed(options.spark_python, "-c", *load, folder=folder).seconds)
                loads.append(float(seconds.read_text()))
            for what, times in [("with its start", wholes), ("without it", loads)]:
                theirs = statistics.median(times)
                print(f"Spark, {what}: {theirs:.1f} s, {theirs / ours.seconds:.1f}x", flush=True)
        found = run(options.spark_python, "-c", SESSION + JUDGE, *tables, folder=folder).stdout.splitlines()
        expect("the tables' totals", found, [f"{rows} {rows * (rows - 1) // 2} {options.partitions}"] * len(tables))


if __name__ == "__main__":
    main()
