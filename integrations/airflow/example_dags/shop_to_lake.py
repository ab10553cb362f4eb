"""Lands a Singer tap's streams in an S3 bucket every night, and then counts the rows.

It needs two connections:
- `shop`, of the type transship, whose extra names the tap and whose password is the tap's token
- `lake`, of the type aws
"""

from datetime import UTC, datetime, timedelta
from typing import Any

from airflow.sdk import DAG, task
from transship_airflow.operators import TransshipOperator

with DAG(
    "shop_to_lake",
    schedule="@daily",
    start_date=datetime(2024, 1, 1, tzinfo=UTC),
    catchup=False,
    max_active_runs=1,
    params={"bucket": "lake"},
):
    land = TransshipOperator(
        task_id="land",
        source_conn_id="shop",
        config={"end_date": "{{ data_interval_end | ds }}"},
        destination="s3://{{ params.bucket }}/shop/",
        destination_conn_id="lake",
        streams={"orders": {}, "customers": {"select": ["*", "!email"]}},
        options={"format": "jsonl"},
        retries=2,
        execution_timeout=timedelta(hours=1),
    )

    @task
    def count(report: dict[str, Any]) -> int:
        return sum(stream["written"] for stream in report["streams"])

    count(land.output)
