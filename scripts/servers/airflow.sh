# Airflow 3 with the provider of integrations/airflow, and a throwaway MinIO. Installed with uv if it is missing.

start() {
    python_install airflow apache-airflow==3.4.1 pytest
    uv pip install -q --python "$installs/airflow" --no-deps --reinstall integrations/airflow
    export TRANSSHIP_TEST_AIRFLOW=$installs/airflow
    # This defines `start` anew.
    source scripts/servers/minio.sh
    start
}
