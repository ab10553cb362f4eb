use serde_json::json;

use super::{configure, printing, project, records, run, scrape, show};
use crate::support::Sandbox;

const NONE: [&str; 0] = [];

#[test]
fn a_fix_outlasts_scrapes_and_nothing_else_changes() {
    let sandbox = printing("true");
    let first = r#"{"z": 12345678901234567.890, "id": "a", "n": null, "t": "old"}"#;
    assert_eq!(scrape(&sandbox, &[first, r#"{"id":"b"}"#]), [first, r#"{"id":"b"}"#]);
    assert_eq!(scrape(&sandbox, &[r#"{"id":"a","t":"old","n":null,"z":12345678901234567.890}"#]), NONE);
    records(&sandbox, r#"fix bills a --merge '{"t":"new","big":98765432109876543210}' --author editor --id c-1"#);
    assert_eq!(
        run(&sandbox),
        [r#"{"z":12345678901234567.890,"id":"a","n":null,"t":"new","big":98765432109876543210}"#]
    );
    assert_eq!(scrape(&sandbox, &[r#"{"id":"a","t":"old"}"#]), [r#"{"id":"a","t":"new","big":98765432109876543210}"#]);
    assert!(records(&sandbox, "show bills a --json").contains(r#""big":98765432109876543210"#));
    let shown = show(&sandbox, "a");
    assert_eq!((&shown["scrape"], &shown["fixes"][0]["author"]), (&json!({"id": "a", "t": "old"}), &json!("editor")));
    assert!(records(&sandbox, r#"fix bills a --merge '{"t":"again"}' --id c-1"#).contains("taken before"));
    records(&sandbox, "retract bills a");
    assert_eq!(run(&sandbox), [r#"{"id":"a","t":"old"}"#]);
    assert!(records(&sandbox, "show bills a").contains("retracted"));
}

#[test]
fn early_commands_wait_for_their_records() {
    let sandbox = printing("true");
    assert!(records(&sandbox, r#"fix bills 1 2 --merge '{"t":"fixed"}' --id c-1"#).contains("waits"));
    records(&sandbox, "retract bills --command c-2");
    records(&sandbox, r#"fix bills 1 --merge '{"t":"never"}' --id c-2"#);
    records(&sandbox, "forget bills 3");
    let left = scrape(&sandbox, &[r#"{"id":1}"#, r#"{"id":3,"t":"private"}"#]);
    assert_eq!(left, [r#"{"id":1,"t":"fixed"}"#, r#"{"id":3,"_deleted":true}"#]);
    assert!(show(&sandbox, "2")["result"].is_null());
    sandbox.run("transship records show bills 3").fails(1, &["there is no record"]);
}

#[test]
fn a_forgotten_record_comes_back_only_with_a_new_scrape_and_without_its_fixes() {
    let sandbox = printing("true");
    scrape(&sandbox, &[r#"{"id":"a","t":1}"#]);
    records(&sandbox, r#"fix bills a --merge '{"t":"private"}'"#);
    records(&sandbox, "forget bills a");
    records(&sandbox, "forget bills a");
    assert_eq!(run(&sandbox), [r#"{"id":"a","_deleted":true}"#]);
    assert_eq!(scrape(&sandbox, &[r#"{"id":"a","t":1}"#, r#"{"id":"b"}"#]), [r#"{"id":"b"}"#]);
    assert_eq!(scrape(&sandbox, &[r#"{"id":"a","t":2}"#]), [r#"{"id":"a","t":2}"#]);
}

#[test]
fn no_file_that_is_read_again_brings_back_what_was_forgotten() {
    let sandbox = printing("true");
    run(sandbox.write("in/scraped/1.jsonl", r#"{"id":"a","t":1}"#).write("in/scraped/2.jsonl", r#"{"id":"a","t":2}"#));
    records(&sandbox, "forget bills a");
    assert_eq!(
        run(sandbox.write("in/scraped/3.jsonl", r#"{"id":"b"}"#)),
        [r#"{"id":"a","_deleted":true}"#, r#"{"id":"b"}"#]
    );
    assert_eq!(run(sandbox.write("in/scraped/4.jsonl", r#"{"id":"a","t":3}"#)), [r#"{"id":"a","t":3}"#]);
    assert_eq!(run(sandbox.write("in/scraped/5.jsonl", r#"{"id":"c"}"#)), [r#"{"id":"c"}"#]);
}

#[test]
fn nor_does_a_file_that_changes_the_shape_of_earlier_ones() {
    let csv = ["id,t\na,1\n", "id,t\na,2\n", "id,t,u\nb,none,1\n", "id,t\na,3\n"];
    let xml = [
        "<r><o><id>a</id><t>1</t></o></r>",
        "<r><o><id>a</id><t>2</t></o></r>",
        "<r><o><id>b</id><t k='1'>1</t><t>2</t><u>1</u></o></r>",
        "<r><o><id>a</id><t>3</t></o></r>",
    ];
    for (extension, files) in [("csv", csv), ("xml", xml)] {
        let sandbox = printing("true");
        let add = |number: usize| run(sandbox.write(&format!("in/scraped/{number}.{extension}"), files[number]));
        let has_a = |lines: Vec<String>| lines.iter().any(|line| line.contains(r#""id":"a""#));
        assert!(has_a(add(0)) && has_a(add(1)), "{extension}");
        records(&sandbox, "forget bills a");
        assert_eq!(run(&sandbox), [r#"{"id":"a","_deleted":true}"#]);
        assert!(!has_a(add(2)), "{extension}");
        assert!(has_a(add(3)), "{extension}");
    }
}

#[test]
fn a_late_older_version_does_not_win() {
    let sandbox = printing("{version: at}");
    let [old, new] = [r#"{"id":"a","at":"2031-01-01T09:00:00+02:00"}"#, r#"{"id":"a","at":"2031-01-01T08:00:00Z"}"#];
    assert_eq!(scrape(&sandbox, &[new, old]), [new]);
    sandbox.write("in/scraped.jsonl", r#"{"id":"a"}"#).run("transship run").fails(1, &["version", "line 1"]);
    sandbox.write("in/scraped.jsonl", r#"{"id":"a","at":5}"#).run("transship run").fails(1, &["a moment", "line 1"]);
    records(&sandbox, "forget bills a");
    assert_eq!(scrape(&sandbox, &[old]), [r#"{"id":"a","_deleted":true}"#]);
}

#[test]
fn doubtful_fixes_are_flagged_and_block_nothing() {
    let sandbox = printing("true");
    scrape(&sandbox, &[r#"{"id":"a","t":"x","l":[1]}"#, r#"{"id":"b","t":"x","u":1}"#]);
    records(&sandbox, r#"fix bills a b --merge '{"t":"fixed"}' --id merge"#);
    records(
        &sandbox,
        r#"fix bills a --patch '[{"op":"add","path":"/p","value":1},{"op":"remove","path":"/l/0"}]' --id patch"#,
    );
    assert!(records(&sandbox, r#"fix bills a --merge '{"id":"c"}' --id key"#).contains("flagged"));
    run(&sandbox);
    let left = scrape(&sandbox, &[r#"{"id":"a","t":"y","l":[]}"#, r#"{"id":"b","t":"x","u":2}"#]);
    assert_eq!(left, [r#"{"id":"a","t":"fixed","l":[]}"#, r#"{"id":"b","t":"fixed","u":2}"#]);
    let want = [
        "a: fix patch: it does not apply: there is nothing at /l/0",
        "a: fix key: it does not apply: it would change the key",
        "a: fix merge: the source has since changed /t",
    ];
    assert_eq!(Vec::from_iter(records(&sandbox, "flagged bills").lines()), want);
    for command in ["retract bills a patch", "retract bills --command key", r#"fix bills a --merge '{"t":"fixed"}'"#] {
        records(&sandbox, command);
    }
    assert_eq!(records(&sandbox, "flagged bills"), "");
}

#[test]
fn reprocessing_goes_through_todays_transforms() {
    let sandbox = printing("true");
    let lines = Vec::from_iter((0..3000).map(|id| match id {
        7 => json!({"id": id, "rare": {"x": "y"}}).to_string(),
        _ => json!({"id": id, "n": id % 1000}).to_string(),
    }));
    scrape(&sandbox, &Vec::from_iter(lines.iter().map(String::as_str)));
    configure(&sandbox, "-", "key: id, records: true, sql: 'select id, id * 2 as twice from scraped'");
    assert_eq!(run(&sandbox), NONE);
    assert!(records(&sandbox, r#"reprocess bills --where "n = 999 or rare.x = 'y'""#).contains("4 records"));
    let want = [1999, 2999, 7, 999].map(|id| json!({"id": id, "twice": id * 2}).to_string());
    assert_eq!(crate::support::sorted(run(&sandbox)), want);
    records(&sandbox, "reprocess bills --all");
    assert_eq!(run(&sandbox).len(), 3000);
}

#[test]
fn a_record_that_cannot_be_tested_holds_up_no_reprocessing() {
    let sandbox = printing("true");
    scrape(&sandbox, &[r#"{"id":"a","s":"x"}"#, r#"{"id":"b","s":"y"}"#, r#"{"id":"twin","n":1,"n":2}"#]);
    assert!(records(&sandbox, r#"reprocess bills --where "s = 'x'""#).contains("2 records"));
}

#[test]
fn bad_scrapes_and_commands_are_set_aside_mended_and_retried() {
    let sandbox = project("-", "key: id, on_error: reject, records: {commands: fixes}");
    sandbox.write("in/scraped.jsonl", "{\"id\":\"a\"}\n{\"id\":null,\"t\":\"lost\"}\n").write(
        "in/fixes.jsonl",
        r#"{"id":"c-1","op":"fixx","keys":["a"],"merge":{"t":1}}
           {"id":"c-2","op":"fix","keys":["a"],"merge":{"u":2}}"#,
    );
    let outcome = sandbox.run("transship run").fails(3, &["set aside"]);
    assert_eq!(outcome.rows(), [json!({"id": "a"}), json!({"id": "a", "u": 2})]);
    sandbox.run("transship rejects export --to r.jsonl && sed -i 's/\"op\":\"fixx/\"op\":\"fix/; /lost/s/\"id\":null/\"id\":\"b\"/' r.jsonl").succeeds();
    let retried = sandbox.run("transship rejects retry --from r.jsonl").succeeds();
    assert_eq!(retried.rows(), [json!({"id": "b", "t": "lost"}), json!({"id": "a", "u": 2, "t": 1})]);
}

#[test]
fn a_reject_goes_with_the_next_result_of_its_record_or_with_a_forget() {
    let sandbox = project("-", "key: id, records: true, checks: ['n > 0']");
    let lines = ["a", "b", "c", "d"].map(|id| json!({"id": id, "n": 0}).to_string());
    sandbox.write("in/scraped.jsonl", lines.join("\n")).run("transship run").fails(3, &[]);
    let rejected = || {
        let rows = sandbox.run("transship rejects export").succeeds().rows();
        Vec::from_iter(rows.iter().map(|row| format!("{} {}", row["id"].as_str().unwrap(), row["n"])))
    };
    records(&sandbox, "forget bills b");
    assert_eq!(rejected(), ["a 0", "c 0", "d 0"]);
    records(&sandbox, r#"fix bills a c --merge '{"n":-1}'"#);
    records(&sandbox, r#"fix bills a --merge '{"n":1}'"#);
    let left = sandbox.run("transship run").fails(3, &[]).rows();
    assert_eq!(left, [json!({"id": "b", "_deleted": true}), json!({"id": "a", "n": 1})]);
    assert_eq!(rejected(), ["d 0", "c -1"]);
    configure(&sandbox, "-", "key: id, records: true");
    assert_eq!(sandbox.run("transship rejects retry").succeeds().rows().len(), 2);
}

#[test]
fn a_key_may_have_several_columns_and_cannot_change_unnoticed() {
    let sandbox = project("-", "key: [state, n], records: true");
    scrape(&sandbox, &[r#"{"state":"OH","n":1}"#, r#"{"state":"O,H","n":1}"#]);
    records(&sandbox, r#"fix bills OH,1 '["O,H", 1]' --merge '{"t":1}'"#);
    assert_eq!(run(&sandbox).len(), 2);
    sandbox.run("transship records forget bills OH").fails(2, &["2 values"]);
    configure(&sandbox, "-", "key: state, records: true");
    sandbox.run("transship run").fails(2, &["kept by the key state, n"]);
}

#[test]
fn wrong_calls_are_refused() {
    let sandbox = printing("true");
    for (arguments, word) in [
        ("show bils a", "bills"),
        ("fix bills a --merge '{'", "not valid JSON"),
        ("fix bills a --merge '[]'", "not a JSON object"),
        (r#"fix bills a --patch '[{"op":"add","path":"x","value":1}]'"#, "Pointer"),
        ("reprocess bills --where 'a ='", "SQL"),
    ] {
        sandbox.run(&format!("transship records {arguments}")).fails(2, &[word]);
    }
    project("-", "records: true").write("in/scraped.csv", "id\n1").run("transship run").fails(2, &["needs a key"]);
}

#[test]
fn the_template_runs_and_passes_its_test() {
    let sandbox = Sandbox::new();
    sandbox.run("transship init corrections && transship check && transship run && transship test").succeeds();
    assert_eq!(show(&sandbox, "hr-12")["result"]["summary"], "Funds the repair of rural bridges.");
}
