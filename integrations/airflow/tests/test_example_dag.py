"""The example DAG, run by Airflow into MinIO."""

import json
import os
import shutil
import sqlite3
import subprocess
import sys
import zipfile
from pathlib import Path

from cryptography.fernet import Fernet

ROOT = Path(__file__).parents[3]
TOKEN = "token-of-the-shop"


def run(*command, **variables):
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[-1800:] + done.stderr[-1800:]
    return done


def wheel(folder):
    """The example tap as a package, which installs without an index."""
    path = folder / "tap_shop-1.0-py3-none-any.whl"
    details = {
        "METADATA": "Metadata-Version: 2.1\nName: tap-shop\nVersion: 1.0\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "entry_points.txt": "[console_scripts]\ntap-shop = tap_shop:main\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(path, "w") as package:
        package.write(ROOT / "examples/singer/tap_shop.py", "tap_shop.py")
        for name, text in details.items():
            package.writestr(f"tap_shop-1.0.dist-info/{name}", text)
    return str(path)


def test_two_nights_on_workers_that_share_no_files(tmp_path, monkeypatch):
    login, address = os.environ["TRANSSHIP_TEST_MINIO"].split("@")
    (user, password), endpoint, home = login.split(":"), f"http://{address}", tmp_path / "airflow"
    signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", login, "-H", "x-amz-content-sha256:UNSIGNED-PAYLOAD"]
    run("curl", "-fsS", "--noproxy", "*", "-XPUT", *signed, f"{endpoint}/lake")
    monkeypatch.setenv("AIRFLOW_HOME", str(home))
    monkeypatch.setenv("AIRFLOW__CORE__DAGS_FOLDER", str(ROOT / "integrations/airflow/example_dags"))
    monkeypatch.setenv("AIRFLOW__CORE__FERNET_KEY", Fernet.generate_key().decode())
    tap = {"pip": wheel(tmp_path), "python": "{}.{}".format(*sys.version_info), "command": "tap-shop"}
    shop = {"tap": tap, "password_key": "token", "config": {"start_date": "2024-01-01"}}
    connections = {
        "shop": {"conn_type": "transship", "password": TOKEN, "extra": shop},
        "lake": {"conn_type": "aws", "login": user, "password": password, "extra": {"endpoint_url": endpoint}},
    }
    (tmp_path / "connections.json").write_text(json.dumps(connections))
    run("airflow", "db", "migrate")
    run("airflow", "connections", "import", tmp_path / "connections.json")

    logs = run("airflow", "dags", "test", "shop_to_lake", "2024-01-10", UV_OFFLINE="1").stdout
    shutil.rmtree(home / "transship")
    logs += run("airflow", "dags", "test", "shop_to_lake", "2024-01-12", UV_OFFLINE="1").stdout

    assert "reading orders from 2024-01-11" in logs
    database = sqlite3.connect(home / "airflow.db")
    counts = database.execute("select value from xcom_v2 where typeof(value) = 'integer' order by timestamp")
    assert counts.fetchall() == [(3 + 10,), (3 + 2,)]
    kept = "\n".join(database.iterdump())
    assert '"end_date": "2024-01-12"' in kept
    assert not [secret for secret in (TOKEN, password) if secret in logs + kept]
    keys = {"AWS_ACCESS_KEY_ID": user, "AWS_SECRET_ACCESS_KEY": password, "AWS_ENDPOINT_URL": endpoint}
    read = {
        stream: run("transship", "copy", "s3://lake/shop/", "-", "--stream", stream, **keys).stdout.splitlines()
        for stream in ("orders", "customers")
    }
    assert sorted(json.loads(row)["day"] for row in read["orders"]) == [f"2024-01-{day:02}" for day in range(1, 13)]
    assert [list(json.loads(row)) for row in read["customers"]] == [["id", "name"]] * 3
