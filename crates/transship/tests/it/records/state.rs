use std::ops::Range;

use serde_json::{Value, json};

use super::{printing, records, run, scrape, show};
use crate::support::{Sandbox, sorted};

#[test]
fn neither_keys_nor_values_are_readable_on_disk_and_erase_removes_them() {
    let sandbox = printing("true");
    scrape(&sandbox, &[r#"{"id":"private-key","t":"private-value"}"#]);
    records(&sandbox, r#"fix bills private-key --merge '{"t":"private-fix"}' --author private-name --id private-id"#);
    sandbox.run("transship state backup backup.bin").succeeds();
    sandbox.run("grep -rl private- .transship backup.bin").fails(1, &[]);
    assert!(sandbox.files(".transship").iter().any(|name| name.contains("/records/")));
    sandbox.run("transship erase --env default --yes").succeeds();
    assert!(!sandbox.files(".transship").iter().any(|name| name.contains("/records/")));
}

#[test]
fn a_backup_brings_back_records_fixes_and_the_outbox() {
    let sandbox = printing("true");
    scrape(&sandbox, &[r#"{"id":"a"}"#]);
    records(&sandbox, r#"fix bills a --merge '{"t":1}' --id c-1"#);
    sandbox.run("transship state backup backup.bin").succeeds();
    records(&sandbox, "forget bills a");
    run(&sandbox);
    sandbox.run("transship state restore backup.bin --yes").succeeds();
    assert_eq!(show(&sandbox, "a")["fixes"][0]["id"], "c-1");
    assert_eq!(scrape(&sandbox, &[r#"{"id":"b"}"#]), [r#"{"id":"a","t":1}"#, r#"{"id":"b"}"#]);
    assert_eq!(show(&sandbox, "b")["result"]["id"], "b");
}

#[test]
fn commands_at_the_same_time_all_land() {
    let sandbox = printing("true");
    scrape(&sandbox, &[r#"{"id":"a"}"#]);
    sandbox.run(r#"seq 8 | xargs -P8 -I@ transship records fix bills a --merge '{"n@":@}'"#).succeeds();
    assert_eq!(show(&sandbox, "a")["result"].as_object().unwrap().len(), 9);
}

#[test]
fn records_of_a_later_release_are_refused() {
    let sandbox = printing("true");
    scrape(&sandbox, &[r#"{"id":"a"}"#]);
    let later = "sed -i s/1/2/ .transship/environments/*/records/*/format; transship run";
    sandbox.run(later).fails(2, &["later release"]);
}

/// All the bytes of the files that hold records.
fn log(sandbox: &Sandbox) -> Vec<u8> {
    let names = sandbox.files(".transship").into_iter().filter(|name| name.contains("/log/"));
    names.flat_map(|name| std::fs::read(sandbox.path(name)).unwrap()).collect()
}

/// Results go to a pipe that nobody reads.
fn scrape_long(sandbox: &Sandbox, keys: Range<u32>, version: u32) {
    let line = |id| format!("{}\n", json!({"id": id, "v": version, "t": "x".repeat(50_000)}));
    sandbox.write("in/scraped.jsonl", keys.map(line).collect::<String>()).run("transship run >/dev/null").succeeds();
}

#[test]
fn forget_overwrites_every_form_of_a_record_before_it_answers() {
    let sandbox = printing("true");
    (0..3).for_each(|version| scrape_long(&sandbox, 0..1, version));
    records(&sandbox, r#"fix bills 0 --merge '{"v":9}'"#);
    let written = || log(&sandbox).iter().filter(|byte| **byte != 0).count();
    assert!(written() > 200_000);
    // What a command that was killed has left in the mailbox.
    sandbox.run("cd .transship/environments/*/records/*/mail && echo record >left.answer").succeeds();
    records(&sandbox, "forget bills 0");
    assert!(written() < 400, "{}", written());
    assert!(!sandbox.files(".transship").iter().any(|name| name.contains("/mail/")));
    assert_eq!(run(&sandbox), [r#"{"id":0,"_deleted":true}"#]);
    assert!(written() < 200, "{}", written());
}

#[test]
fn the_room_of_earlier_forms_is_freed_and_records_that_were_moved_can_be_forgotten() {
    let sandbox = printing("true");
    scrape_long(&sandbox, 0..20, 0);
    (1..12).for_each(|version| scrape_long(&sandbox, 10..30, version));
    assert!(log(&sandbox).len() < 6_000_000, "{} of 12 MB", log(&sandbox).len());
    sandbox.run("transship state backup backup.bin && transship state restore backup.bin --yes").succeeds();
    records(&sandbox, "reprocess bills --all");
    let versions = |line: &String| serde_json::from_str::<Value>(line).unwrap()["v"].as_u64().unwrap();
    assert_eq!(sorted(run(&sandbox).iter().map(versions).collect()), [vec![0; 10], vec![11; 20]].concat());
    sandbox.run("transship records forget bills $(seq 0 29)").succeeds();
    assert!(log(&sandbox).iter().filter(|byte| **byte != 0).count() < 20_000);
}

#[cfg(debug_assertions)]
#[test]
fn a_forget_that_is_killed_after_its_commit_is_finished_by_the_next_command() {
    let sandbox = printing("true");
    scrape_long(&sandbox, 0..1, 0);
    assert!(sandbox.run("TRANSSHIP_FAULT=2 transship records forget bills 0").stderr.contains("aborted at"));
    sandbox.run("transship records show bills 0").fails(1, &["there is no record"]);
    assert!(log(&sandbox).iter().filter(|byte| **byte != 0).count() < 400);
}
