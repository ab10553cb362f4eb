"""Reads an API into dlt/ with dlt's REST source: peer_api.py URL RESOURCES, where RESOURCES is JSON."""

import json
import sys
from pathlib import Path
from typing import Any

import dlt
from dlt.sources.rest_api import rest_api_source

dlt.config["runtime.dlthub_telemetry"] = False
config: Any = {"client": {"base_url": sys.argv[1], "paginator": "header_link"}, "resources": json.loads(sys.argv[2])}
destination = dlt.destinations.filesystem(str(Path("dlt").resolve()))
pipeline = dlt.pipeline("api", pipelines_dir="work", destination=destination, dataset_name="out")
pipeline.run(rest_api_source(config), loader_file_format="parquet")
