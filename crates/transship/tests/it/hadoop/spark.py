"""Answers each line of SQL, given as a JSON string, with a JSON list of its rows. It is set up by HADOOP_CONF_DIR."""

import json
import sys

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

settings = {"spark.ui.enabled": "false", "spark.sql.session.timeZone": "UTC", "spark.sql.shuffle.partitions": "1"}
spark = SparkSession.builder.master("local[1]").config(map={**settings}).enableHiveSupport().getOrCreate()
for line in sys.stdin:
    try:
        table = spark.sql(json.loads(line))
        texts = table.toDF(*(f"c{at}" for at in range(len(table.columns))))
        rows = texts.select([texts[name].cast("string") for name in texts.columns]).collect()
        answer = ["|".join("∅" if value is None else value for value in row) for row in rows]
    except PySparkException as error:
        answer = [f"failed: {error}"]
    print(json.dumps(answer), flush=True)
