//! The Airflow provider, on a real Airflow. Its tests are in Python, beside it.

use crate::support::Sandbox;

#[test]
#[ignore = "needs Airflow and MinIO"]
fn the_providers_own_tests_pass() {
    let variable = |name| std::env::var(name).expect("run `scripts/test airflow`");
    let sandbox = Sandbox::new()
        .with("AIRFLOW", variable("TRANSSHIP_TEST_AIRFLOW"))
        .with("TRANSSHIP_TEST_MINIO", variable("TRANSSHIP_TEST_MINIO"))
        .with("AWS_EC2_METADATA_DISABLED", "true")
        .with("TESTS", concat!(env!("CARGO_MANIFEST_DIR"), "/../../integrations/airflow/tests"));
    sandbox.run(r#"PATH=$AIRFLOW/bin:$PATH pytest -qx --tb=short -p no:cacheprovider "$TESTS""#).succeeds();
}
