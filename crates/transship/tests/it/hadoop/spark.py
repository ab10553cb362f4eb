"""Answers each line of SQL, given as a JSON string, with a JSON list of its rows. It is set up by HADOOP_CONF_DIR.

Spark has no GRANT, so `grant DATABASE.TABLE [COLUMN]` gives one through Hive's own client, and `grants` lists them.
"""

import json
import sys
from typing import Any

from pyspark.errors import PySparkException
from pyspark.sql import SparkSession

settings = {"spark.ui.enabled": "false", "spark.sql.session.timeZone": "UTC", "spark.sql.shuffle.partitions": "1"}
spark = SparkSession.builder.master("local[1]").config(map={**settings}).enableHiveSupport().getOrCreate()


def query(statement: str) -> list[str]:
    table = spark.sql(statement)
    texts = table.toDF(*(f"c{at}" for at in range(len(table.columns))))
    rows = texts.select([texts[name].cast("string") for name in texts.columns]).collect()
    return ["|".join("∅" if value is None else value for value in row) for row in rows]


def grants(verb: str, table: str, column: str | None = None) -> list[str]:
    java: Any = spark._jvm
    hive = java.org.apache.hadoop.hive
    api, client = hive.metastore.api, hive.metastore.HiveMetaStoreClient(hive.conf.HiveConf())
    kind = api.HiveObjectType.COLUMN if column else api.HiveObjectType.TABLE
    target, group = api.HiveObjectRef(kind, *table.split("."), None, column), api.PrincipalType.GROUP
    if verb == "grant":
        right = api.PrivilegeGrantInfo("SELECT", 0, "root", api.PrincipalType.USER, False)
        client.grant_privileges(api.PrivilegeBag([api.HiveObjectPrivilege(target, "analysts", group, right)]))
    found = client.list_privileges("analysts", group, target)
    return [f"{own.getPrincipalName()} {own.getGrantInfo().getPrivilege()}" for own in found]


for line in sys.stdin:
    statement = json.loads(line)
    try:
        answer = grants(*statement.split()) if statement.startswith("grant") else query(statement)
    except PySparkException as error:
        answer = [f"failed: {error}"]
    print(json.dumps(answer), flush=True)
