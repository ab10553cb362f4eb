//! Who may join and use a cluster, and what is said when that fails.

use std::net::TcpListener;

use super::harness::{Cluster, Process, certificates, node};
use crate::support::Sandbox;

const COPY: &str = "in.csv out/ --cluster $CLUSTER";

fn with_input(sandbox: Sandbox) -> Sandbox {
    sandbox.write("in.csv", "id\n1\n2\n");
    sandbox
}

#[test]
fn on_loopback_no_certificates_are_needed() {
    let mut scheduler = Process::start(None, &["scheduler", "--listen", "0"], |_| {});
    let url = scheduler.logs(r"http://127\.0\.0\.1:\d+", 1);
    let sandbox = with_input(Sandbox::new().with("CLUSTER", &url));
    sandbox.refuses(COPY, 1, &["has no executors", "transship cluster executor"]);

    let mut executor = Process::start(None, &["executor", "--scheduler", &url], |_| {});
    executor.logs(r"joined .* as 127\.0\.0\.1", 1);
    for spelling in [url.clone(), url.replace("http://", "df://"), url.replace("http://127.0.0.1", "localhost")] {
        sandbox.copy(&format!("in.csv out/ --mode replace --cluster {spelling}"));
    }
    assert_eq!(sandbox.copy("out/ - --format csv").stdout, "id\n1\n2\n");

    sandbox.run(&format!("kill {} {}", executor.id(), scheduler.id())).succeeds();
    assert_eq!((executor.ends(), scheduler.ends()), (Some(0), Some(0)));
}

#[test]
fn a_scheduler_that_is_absent_or_silent_is_an_error() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = silent.local_addr().unwrap().to_string();
    let sandbox = with_input(Sandbox::new().with("CLUSTER", &address));
    sandbox.refuses(COPY, 1, &["cannot reach the scheduler", &address]);
    drop(silent);
    sandbox.refuses(COPY, 1, &["cannot reach the scheduler", "refused"]);
    sandbox.refuses("in.csv out/ --cluster 'ftp://a b'", 2, &["is not the address of a scheduler"]);
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn beyond_loopback_every_port_needs_mutual_tls() {
    for role in ["scheduler", "executor"] {
        let command = format!("transship cluster {role} --listen 0.0.0.0:0");
        Sandbox::new().run(&command).fails(2, &["not on loopback", "mutual TLS", "--ca-file"]);
    }
    let mut cluster = Cluster::start();
    with_input(Sandbox::new().with("CLUSTER", &cluster.url[8..])).refuses(COPY, 2, &["not on loopback", "mutual TLS"]);

    let [(authority, ca), ..] = certificates("member");
    let outsider =
        certificates("outsider").into_iter().fold(cluster.sandbox(), |own, (name, path)| own.with(name, path));
    with_input(outsider).refuses(COPY, 2, &["cannot connect to the scheduler", "same authority"]);
    let distrustful = cluster.sandbox().with(authority, ca.with_file_name("stranger.crt"));
    with_input(distrustful).refuses(COPY, 2, &["cannot connect to the scheduler", "certificate"]);
    let mismatched = cluster.sandbox().with("TRANSSHIP_CLUSTER_KEY_FILE", ca.with_file_name("outsider.key"));
    with_input(mismatched).refuses(COPY, 2, &["outsider.key", "the key must be that of the certificate"]);

    let mut intruder = cluster.executor(0, |command| _ = command.envs(certificates("outsider")));
    assert_eq!(intruder.ends(), Some(2), "{}", intruder.log());

    let executor = cluster.executors[0].logs(&format!(r"{}:\d+", node(1).address), 1);
    for address in [&cluster.url[8..], &executor] {
        let ask = |scheme: &str, flags: &str| {
            cluster.sandbox().run(&format!("curl -sk --http2-prior-knowledge {flags} {scheme}://{address}/")).code
        };
        assert_eq!(ask("https", "--cert $TRANSSHIP_CLUSTER_CERT_FILE --key $TRANSSHIP_CLUSTER_KEY_FILE"), 0);
        assert_ne!(ask("https", ""), 0);
        assert_ne!(ask("http", ""), 0);
    }
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn an_executor_that_the_others_cannot_reach_is_turned_away() {
    let cluster = Cluster::with(0, |_, _| {});
    let mut hidden = Process::start(Some(&node(1)), &["executor", "--scheduler", &cluster.url], |_| {});
    assert_eq!(hidden.ends(), Some(2));
    assert!(hidden.log().contains("--listen 0.0.0.0"), "{}", hidden.log());
}

// Only a dev build can pretend to have another version.
#[cfg(debug_assertions)]
#[test]
#[ignore = "needs `scripts/test cluster`"]
fn versions_must_be_equal() {
    let cluster = Cluster::with(0, |_, _| {});
    let mut newer = cluster.executor(0, |command| _ = command.env("TRANSSHIP_TEST_VERSION", "99.0.0"));
    assert_eq!(newer.ends(), Some(2));
    assert!(newer.log().contains("this is version 99.0.0"), "{}", newer.log());
    with_input(cluster.sandbox()).refuses(COPY, 1, &["has no executors", "one has version 99.0.0"]);
    let coordinator = with_input(cluster.sandbox().with("TRANSSHIP_TEST_VERSION", "98.0.0"));
    coordinator.refuses(COPY, 2, &[env!("CARGO_PKG_VERSION"), "this is version 98.0.0"]);
}
