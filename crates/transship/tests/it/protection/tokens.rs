//! Tokens over runs, processes and backups, and the way back.

use std::collections::HashSet;

use serde_json::json;

use super::{assert_absent, assert_silent, column, project, protected, rules};
use crate::support::Sandbox;

fn ids(range: std::ops::Range<u32>) -> String {
    ["id\n".to_owned()].into_iter().chain(range.map(|id| format!("mrn-{id}\n"))).collect()
}

#[test]
fn equal_values_get_equal_results_whatever_their_type() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "id\n12\n13.5\n012\n").write("b.jsonl", "{\"of\":12}\n{\"of\":13.50}\n{\"of\":14.25}\n");
    sandbox.write("c.jsonl", "{\"of\":\"12\"}\n{\"of\":\"Patient/12\"}\n").copy("b.jsonl b.parquet");
    for rule in ["token", "hash", "encrypt"] {
        let a = column(&protected(&sandbox, "a.csv", &format!("*=drop id={rule}")), "id");
        let of = |file| column(&protected(&sandbox, file, &format!("*=drop of={rule}")), "of");
        assert_ne!(a[0], a[2]);
        for typed in [of("b.jsonl"), of("b.parquet")] {
            assert_eq!((&typed[0], &typed[1]), (&a[0], &a[1]), "{rule}");
        }
        assert_eq!(of("c.jsonl"), json!([a[0], format!("Patient/{}", a[0].as_str().unwrap())]));
    }
}

#[test]
fn processes_that_run_at_once_agree() {
    let sandbox = Sandbox::new();
    (0..3).for_each(|at| _ = sandbox.write(&format!("{at}.csv"), ids(at * 4000..at * 4000 + 12_000)));
    let copy =
        |at: &str| format!("transship copy {at}.csv {at}.out.csv -q --mode replace {}", rules("*=drop id=token"));
    sandbox.write("first.csv", ids(0..1)).run(&copy("first")).succeeds();
    sandbox.run(&format!("{} & a=$!; {} & b=$!; {} && wait $a && wait $b", copy("0"), copy("1"), copy("2"))).succeeds();
    let texts = ["0", "1", "2"].map(|at| sandbox.read(&format!("{at}.out.csv")));
    let tokens = texts.each_ref().map(|text| text.lines().skip(1).collect::<Vec<_>>());
    assert!(tokens[0][4000..] == tokens[1][..8000] && tokens[1][4000..] == tokens[2][..8000]);
    assert_eq!(tokens.iter().flatten().collect::<HashSet<_>>().len(), 20_000);
    // From the index's files, and then from the log alone.
    assert!(sandbox.files(".transship").iter().any(|file| file.ends_with(".index1")));
    for before in ["true", "rm -r .transship/environments/*/tokens"] {
        sandbox.run(&format!("{before} && {}", copy("1"))).succeeds();
        assert!(sandbox.read("1.out.csv") == texts[1]);
    }
    assert_eq!(sandbox.run("tail -n +2 2.out.csv | transship reveal").succeeds().stdout, ids(8000..20_000)[3..]);
    assert_absent(&sandbox, &[".transship"], &["mrn-", &tokens[0][0][4..]]);
}

#[test]
fn a_backup_has_them_and_an_erase_ends_them() {
    let sandbox = Sandbox::new();
    project(&sandbox, "from: a.csv, to: '-', protect: {'*': drop, id: token}");
    let token = |value: &str| {
        let rows = sandbox.write("a.csv", format!("id\n{value}\n")).run("transship run").succeeds().rows();
        rows[0]["id"].as_str().unwrap().to_owned()
    };
    let kept = token("mrn-1");
    sandbox.run("transship state backup b").succeeds();
    let lost = token("mrn-2");
    sandbox.run("transship state restore b --yes").succeeds();
    assert_eq!(token("mrn-1"), kept);
    assert_ne!(token("mrn-3"), lost);
    assert_eq!(
        sandbox.run(&format!("transship reveal {lost} {kept}")).fails(1, &["1 value cannot"]).stdout,
        "\nmrn-1\n"
    );
    sandbox.run("transship erase --env default --yes").succeeds();
    sandbox.run(&format!("transship reveal {kept}")).fails(1, &["cannot be revealed"]);
    assert_ne!(token("mrn-1"), kept);
}

#[test]
fn revealing_is_audited_and_goes_only_on_site() {
    let sandbox = Sandbox::new();
    let row = json!({"id": "mrn-1", "name": {"family": "Fam\"ily1 é"}, "n": 1});
    sandbox.write("t.jsonl", format!("{row}\n"));
    sandbox.copy(&format!("t.jsonl cloud.jsonl {}", rules("*=keep id=token name=encrypt")));
    let sent = sandbox.copy("cloud.jsonl -").rows().remove(0);
    let (token, name) = (sent["id"].as_str().unwrap(), sent["name"]["family"].as_str().unwrap());
    let shown =
        sandbox.run(&format!("transship reveal {token} {name} mrn-9 --reason 'case 7'")).fails(1, &["number 3"]);
    assert_eq!(shown.stdout, "mrn-1\nFam\"ily1 é\n\n");
    sandbox.try_copy("cloud.jsonl - --set reveal=id").fails(2, &["on_site"]);
    for columns in ["id,name.family", "true"] {
        assert_eq!(
            sandbox.copy(&format!("cloud.jsonl - --set reveal={columns} --set to.on_site=true")).rows(),
            std::slice::from_ref(&row)
        );
    }
    sandbox.try_copy("t.jsonl - --set reveal=id --set to.on_site=true").fails(1, &["neither a token", "line 1"]);
    let log = sandbox.run("transship audit --json").succeeds();
    assert_silent(&log, &["mrn-", "ily1", name]);
    let (entries, user) = (log.report()["entries"].take(), sandbox.run("id -un").stdout);
    assert_eq!((&entries[0]["what"][0], &entries[0]["count"]), (&json!(token), &json!(2)));
    assert_eq!((&entries[0]["user"], &entries[0]["reason"]), (&json!(user.trim()), &json!("case 7")));
    assert_eq!(entries[1]["action"], "reveal in a step");
}
