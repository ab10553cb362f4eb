//! What an object store's connection does before any server has answered.

use std::net::TcpListener;

use crate::support::{Sandbox, check_each};

/// Keys for all three services, and endpoints at which nothing listens.
fn sandbox(scheme: &str) -> Sandbox {
    let endpoint = format!("{scheme}://{}", TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap());
    let account = r#"{"disable_oauth": true, "client_email": "", "private_key": "", "private_key_id": ""}"#;
    let variables = [
        ("AWS_ACCESS_KEY_ID", "test"),
        ("AWS_SECRET_ACCESS_KEY", "hunter22"),
        ("AWS_EC2_METADATA_DISABLED", "true"),
        ("AWS_ENDPOINT_URL", &endpoint),
        ("AZURE_STORAGE_ACCOUNT_NAME", "test"),
        ("AZURE_STORAGE_SAS_TOKEN", "sv=1&sig=hunter22"),
        ("AZURE_STORAGE_ENDPOINT", &endpoint),
        ("GOOGLE_SERVICE_ACCOUNT_KEY", account),
        ("GOOGLE_BASE_URL", &endpoint),
    ];
    let sandbox = variables.into_iter().fold(Sandbox::new(), |sandbox, (name, value)| sandbox.with(name, value));
    sandbox.write("t.csv", "id\n1\n");
    sandbox
}

#[test]
fn an_endpoint_that_is_not_there_is_named() {
    let places = [
        ("http", "s3://lake/t.csv out.csv"),
        ("https", "t.csv s3://lake/"),
        ("https", "t.csv az://lake/"),
        ("http", "gs://lake/ out/"),
    ];
    std::thread::scope(|scope| {
        for (scheme, places) in places {
            scope.spawn(move || {
                let outcome = sandbox(scheme).refuses(places, 1, &["cannot be reached", "://127.0.0.1:", "hint: "]);
                assert!(!outcome.stderr.contains("hunter22"), "{outcome}");
            });
        }
    });
}

#[test]
fn wrong_settings_are_refused_unquoted() {
    let cases = [
        ("", "s3://test:hunter22@lake/", "name of a bucket"),
        ("", "s3:///", "name of a bucket"),
        ("", "s3://lake/a//b/", "not a path"),
        ("", "s3://lake/../b/", "not a path"),
        ("", "'az://lake/t.csv?sv=1&sig=hunter22'", "not a path"),
        ("", "s3://lake/out", "s3://lake/out/"),
        ("AWS_ENDPOINT_URL=127.0.0.1:1", "s3://lake/", "the endpoint"),
        ("AWS_ENDPOINT_URL=http://test:hunter22@127.0.0.1:1", "s3://lake/", "the endpoint"),
        ("AWS_SESSION_TOKEN=$'hunter22\\nx'", "s3://lake/", "line break"),
        ("AWS_SECRET_ACCESS_KEY=", "s3://lake/", "SecretAccessKey"),
        ("GOOGLE_SERVICE_ACCOUNT_KEY='\"hunter22\"'", "gs://lake/", "GOOGLE_*"),
    ];
    check_each(cases.map(|case| (case.1, case)), |_, (variables, to, words)| {
        let outcome = sandbox("http").run(&format!("{variables} transship copy t.csv {to}")).fails(2, &[words]);
        assert!(!outcome.stderr.contains("hunter22"), "{outcome}");
    });
}
