//! Tests against a real OpenSSH, which `scripts/test sftp` starts. It serves this machine's own files.

use std::path::Path;

use transship_connectors::Connection;

use crate::conformance::check_through;
use crate::support::place::{Place, System};
use crate::support::{Sandbox, check_each};

fn variable(name: &str) -> String {
    std::env::var(format!("TRANSSHIP_TEST_SFTP{name}")).expect("run `scripts/test sftp`")
}

fn connection(place: &Place) -> Connection {
    let key = |name: &str| Some(Path::new(&variable("_KEYS")).join(name));
    let url = format!("sftp://test@{}{}", variable(""), place.url);
    Connection { key_file: key("id"), known_hosts: key("known_hosts"), ..Connection::new(url) }
}

/// `$SFTP` is the working folder on the server, and `$KEYS` the folder of the keys.
fn stranger(sandbox: Sandbox) -> Sandbox {
    let url = format!("sftp://test@{}{}", variable(""), sandbox.path("").display());
    sandbox.with("SFTP", url.trim_end_matches('/')).with("KEYS", variable("_KEYS"))
}

fn at_home(sandbox: Sandbox) -> Sandbox {
    let sandbox = stranger(sandbox);
    sandbox.run("mkdir ~/.ssh && cp $KEYS/id ~/.ssh/id_ed25519 && cp $KEYS/known_hosts ~/.ssh").succeeds();
    sandbox
}

#[test]
#[ignore = "needs OpenSSH"]
fn conformance_of_a_file() {
    check_through(System::File("parquet"), connection);
}

#[test]
#[ignore = "needs OpenSSH"]
fn conformance_of_a_folder() {
    check_through(System::Folder, connection);
}

#[test]
#[cfg(debug_assertions)]
#[ignore = "needs OpenSSH"]
fn a_killed_append_is_written_once() {
    check_each([("to/t.csv", System::File("csv")), ("to/lake/", System::Folder)], |to, system| {
        for fault in 1.. {
            let mut place = Place::new(system);
            place.sandbox = at_home(place.sandbox);
            let copy = format!("transship copy t.csv $SFTP/{to} --mode append --threads 1");
            place.sandbox.write("t.csv", "n\n1\n").copy(&format!("t.csv {to}"));
            let killed = place.sandbox.write("t.csv", "n\n2\n").run(&format!("export TRANSSHIP_FAULT={fault}; {copy}"));
            let was_killed = killed.stderr.contains("aborted at");
            if was_killed { place.sandbox.run(&copy) } else { killed }.succeeds();
            assert_eq!((place.rows("t"), place.leftovers(&["t"])), (vec!["1".to_owned(), "2".to_owned()], Vec::new()));
            if !was_killed {
                return assert!(fault > 5);
            }
        }
    });
}

#[test]
#[ignore = "needs OpenSSH"]
fn large_files_globs_links_and_new_files() {
    let sandbox = at_home(Sandbox::new());
    let rows: String = (0..3000).map(|n| format!("{n},{}\n", n.to_string().repeat(300) + "x")).collect();
    sandbox.write("t.csv", format!("n,text\n{rows}")).copy("t.csv $SFTP/drop/t/a%20b.csv");
    assert!(sandbox.read("drop/t/a b.csv") == sandbox.read("t.csv"));
    assert!(sandbox.copy("\"$SFTP/drop/t/a?b.*\" - --format csv").stdout == sandbox.read("t.csv"));

    sandbox.write("more.csv", "n,text\n-1,x\n").run("ln -s .. drop/t/up").succeeds();
    let take = "$SFTP/drop/ out.csv --select n --set new_files=true";
    sandbox.copy(take);
    sandbox.run("ln -s ../../more.csv drop/t/c.csv").succeeds();
    sandbox.copy(take);
    sandbox.copy(take);
    assert_eq!(sandbox.read("out.csv").lines().count(), 3002);
    sandbox.refuses("$SFTP/mor.csv -", 2, &["does not exist", "more.csv"]);
}

#[test]
#[ignore = "needs OpenSSH"]
fn the_host_key_is_always_checked() {
    let sandbox = stranger(Sandbox::new());
    sandbox.write("t.csv", "n\n1\n");
    let read = |more: &str| sandbox.try_copy(&format!("$SFTP/t.csv - --set from.key_file=$KEYS/id {more}"));
    let fingerprint = |key: &str| sandbox.run(&format!("ssh-keygen -lf $KEYS/{key}.pub | cut -d' ' -f2")).stdout;
    let unknown = read("").fails(2, &["is not known", fingerprint("host").trim()]);
    read(&unknown.proposed("from.host_key")).succeeds();
    read(&format!("--set from.host_key={}", fingerprint("second_host"))).succeeds();
    read(&format!("--set from.host_key={}", fingerprint("id")))
        .fails(1, &["does not vouch for", fingerprint("host").trim()]);

    let line = unknown.stderr.lines().find_map(|line| line.split_once("known_hosts: ")).unwrap().1;
    sandbox.write("known", format!("{line}\n")).run("ssh-keygen -Hf known").succeeds();
    read("--set from.known_hosts=known").succeeds();
    sandbox.write("known", format!("{line}\n@revoked {line}\n"));
    read("--set from.known_hosts=known").fails(1, &["does not vouch for"]);
    for (key, code) in [("second_host", 0), ("id", 1)] {
        sandbox.run(&format!("echo '{}' $(< $KEYS/{key}.pub) >known", line.split(' ').next().unwrap())).succeeds();
        read("--set from.known_hosts=known").fails(code, &[]);
    }
}

#[test]
#[ignore = "needs OpenSSH"]
fn a_password_or_a_locked_key_logs_in() {
    let (sandbox, password) = (stranger(Sandbox::new()), variable("_PASSWORD"));
    sandbox.write("t.csv", "n\n1\n");
    let write = |user: &str, more: &str| {
        let to = format!("sftp://{user}@{}/~/login.csv --set to.known_hosts=$KEYS/known_hosts", variable(""));
        let outcome = sandbox.try_copy(&format!("t.csv {to} --mode replace -v {more}"));
        assert!(![&password, "hunter", "sesame"].iter().any(|secret| outcome.stderr.contains(*secret)), "{outcome}");
        outcome
    };
    write(&format!("test:{password}"), "").succeeds();
    assert_eq!(sandbox.run("cat $KEYS/home/login.csv").stdout, "n\n1\n");
    write("test", &format!("--set to.password={password}")).succeeds();
    write("test", "--set to.key_file=$KEYS/locked --set 'to.passphrase=open sesame'").succeeds();
    write("test", "--set to.key_file=$KEYS/locked").fails(2, &["`passphrase`"]);
    write("test:hunter22", "").fails(1, &["does not let \"test\" log in"]);
    write("test:12/hunter", "").fails(2, &["not understood"]);
}
