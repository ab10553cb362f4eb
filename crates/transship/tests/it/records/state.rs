use super::{printing, records, run, scrape, show};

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
