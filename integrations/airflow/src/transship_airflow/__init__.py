"""Runs transship from Airflow. Airflow imports this module while it starts, so it imports nothing of Airflow."""

from typing import Any


def get_provider_info() -> dict[str, Any]:
    return {
        "package-name": "airflow-provider-transship",
        "name": "transship",
        "description": "Runs transship pipelines and Singer taps.",
        "connection-types": [
            {
                "connection-type": "transship",
                "hook-class-name": "transship_airflow.hooks.TransshipHook",
                "hook-name": "transship",
            }
        ],
    }
