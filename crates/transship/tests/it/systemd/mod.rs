//! The printed unit, as systemd reads it.

use crate::support::Sandbox;

#[test]
#[ignore = "needs systemd-analyze"]
fn the_unit_is_valid_and_hardened() {
    let sandbox = Sandbox::new();
    sandbox.write("a \"b\" %n/transship.yaml", "pipelines: {p: {steps: {s: {from: in/, to: out/, new_files: true}}}}");
    sandbox.run("transship service --project a* > t.service").succeeds();
    assert_eq!(sandbox.run("systemd-analyze verify ./t.service").succeeds().stderr, "");
    // Its scale of exposure goes from 0 to 100.
    sandbox.run("systemd-analyze security --offline=true --threshold=20 ./t.service").succeeds();
    let read = sandbox.run("SYSTEMD_LOG_LEVEL=debug systemd-analyze verify ./t.service").succeeds().stdout;
    let folder = sandbox.path("a \"b\" %n").canonicalize().unwrap();
    assert!(read.contains(&folder.display().to_string()), "{read}");
}
