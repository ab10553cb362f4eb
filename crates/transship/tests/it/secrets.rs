//! The master key, and passwords in messages.

use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use crate::support::{Sandbox, check_each, read};

const KEY_FILE: &str = "../config/transship/master.key";

/// A sandbox whose `in.csv` is too large to be held back in memory.
fn with_large_input() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", format!("id,note\n{}", format!("1,{}\n", "private".repeat(30)).repeat(1000)));
    sandbox
}

const PIPED: &str = "cat in.csv | transship copy - out.parquet --set from.format=csv --mode replace";

#[test]
fn small_stdin_needs_no_key() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "id\n1\n").run(PIPED).succeeds();
    assert_eq!([sandbox.files("../config"), sandbox.files("../home")].concat(), [""; 0]);
}

#[test]
#[cfg(target_os = "linux")]
fn large_stdin_makes_one_private_key() {
    let sandbox = with_large_input();
    let first = sandbox.run(PIPED).succeeds().says(&["master.key", "Back it up"]);
    let key = sandbox.read(KEY_FILE);
    assert_eq!(sandbox.path(KEY_FILE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    assert!(!first.stderr.contains(key.lines().last().unwrap()));
    assert!(!sandbox.run(PIPED).succeeds().stderr.contains("master key"));
    assert_eq!(sandbox.read(KEY_FILE), key);
    assert_eq!(sandbox.files("../tmp"), [""; 0]);
    assert_eq!(read::parquet(sandbox.path("out.parquet")).len(), 1000);
}

#[test]
#[cfg(target_os = "linux")]
fn a_damaged_key_is_never_replaced() {
    let sandbox = with_large_input();
    sandbox.write(KEY_FILE, "damaged").run(PIPED).fails(2, &["master.key"]);
    assert_eq!(sandbox.read(KEY_FILE), "damaged");
}

#[test]
fn a_key_in_the_environment_makes_no_file() {
    let sandbox = with_large_input().with("TRANSSHIP_KEY", "A".repeat(43) + "=");
    sandbox.run(PIPED).succeeds();
    assert_eq!(sandbox.files("../config"), [""; 0]);
    let wrong = sandbox.with("TRANSSHIP_KEY", "too-short").refuses("in.csv other.csv", 2, &["TRANSSHIP_KEY"]);
    assert!(!wrong.stderr.contains("too-short"));
}

#[test]
fn passwords_are_in_no_output() {
    // A server that hangs up at once.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = Sandbox::new().with("AT", listener.local_addr().unwrap().to_string()).with("PW", "hunter2");
    std::thread::spawn(move || listener.incoming().for_each(drop));
    sandbox.write("in.csv", "id\n1\n");
    let calls = [
        "in.csv postgres://u:hunter2@$AT/db",
        "postgres://u:hunter2@$AT/db out/",
        "in.csv postgres://u:a@b/hunter2@$AT/db",
        "in.csv postgres://u@$AT/db?password=hunter2",
        "in.csv postgres://u:hunter2@$AT/db?sslmode=maybe",
        "in.csv postgres://u:hunter2@${AT}x/db",
        "in.csv postgress://u:hunter2@$AT/db",
        "in.csv postgres://u@$AT/db --set to.password=hunter2",
        "in.csv postgres://u@$AT/db --set to.pasword=hunter2",
        "in.csv postgres://u@$AT/db --set 'to.password=${env:PW}'",
        "in.csv out.csv postgres://u:hunter2@$AT/db",
        "in.csv out.csv to.password=hunter2",
    ];
    check_each(calls.map(|call| (call, ())), |call, ()| {
        for flag in ["-v", "--json"] {
            let outcome = sandbox.try_copy(&format!("{call} {flag}")).says(&["error"]);
            assert!(!outcome.stdout.contains("hunter2") && !outcome.stderr.contains("hunter2"), "{outcome}");
        }
    });
}
