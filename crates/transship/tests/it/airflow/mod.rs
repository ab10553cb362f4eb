//! The Airflow provider, on a real Airflow.
