//! `command`.

use serde_json::json;

use crate::support::Sandbox;

const ROWS: &str = "id,zip,price,big,day,at,note\n\
    1,0042,1.50,12345678901234567890.25,2024-02-29,2024-01-01T10:00:00.123456Z,\"a\nb\"\n2,,,,,,\"\"\n";

fn project(options: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let step = format!("{{from: t.csv, to: out.jsonl, {options}}}");
    sandbox.write("t.csv", ROWS).write("transship.yaml", format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}"));
    sandbox
}

#[test]
fn values_and_types_come_back_as_they_went() {
    let sandbox = project("");
    let seen = |flags: &str| {
        sandbox.copy(&format!("t.csv t.parquet --mode replace {flags}"));
        sandbox.run("transship discover t.parquet && transship copy t.parquet -").succeeds().stdout
    };
    assert_eq!(seen("--set command=cat"), seen(""));
    assert_eq!(seen("--set command.run=cat --set command.format=arrow"), seen(""));
}

#[test]
fn rows_are_added_and_dropped_without_a_deadlock() {
    let sandbox = Sandbox::new();
    sandbox.run("(echo n; seq 100000) > t.csv").succeeds();
    for (command, rows) in [("sed p", 200_000), ("tac", 100_000), ("[\"grep\", \"7}\"]", 10_000)] {
        sandbox.copy(&format!("t.csv out.jsonl --mode replace --set 'command={command}'"));
        assert_eq!(sandbox.read("out.jsonl").lines().count(), rows, "{command}");
    }
    sandbox.copy("t.csv arrow.jsonl --set command.run=cat --set command.format=arrow");
    assert_eq!(sandbox.read("arrow.jsonl").lines().count(), 100_000);
    sandbox.refuses("t.csv few.jsonl --set 'command=head -1'", 1, &["before it had read all the rows"]);
}

#[test]
fn it_comes_after_sql_and_before_checks() {
    let options = "sql: select id as n from t, command: [sed, 's/}/,\"m\":\"7\"}/'], columns: {m: integer}, \
                   checks: [n < 2], on_error: reject";
    let sandbox = project(options);
    sandbox.run("transship run").fails(3, &[]);
    assert_eq!(sandbox.read("out.jsonl"), "{\"n\":1,\"m\":7}\n");
    let yaml = sandbox.read("transship.yaml").replace("n < 2", "n < 3").replace("'s/}/", "'s/n/x/;s/}/");
    sandbox.write("transship.yaml", yaml).run("transship rejects retry").succeeds();
    assert_eq!(sandbox.read("out.jsonl"), "{\"n\":1,\"m\":7}\n{\"n\":2,\"m\":7}\n");
}

#[test]
fn a_program_that_goes_wrong_leaves_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", ROWS);
    for (script, flags, words) in [
        ("cat; echo cause >&2; exit 7", "", &["the command p.sh failed with exit code 7", "cause"][..]),
        ("cat; echo hello", "", &["the output of the command p.sh, line 3", "one JSON object"]),
        ("cat; echo 42", "", &["line 3"]),
        ("cat >/dev/null", "", &["printed no rows", "allow_empty"]),
        ("sleep 60", "--set command.timeout=300ms", &["silent for 300ms"]),
        ("cat >/dev/null; echo hello", "--set command.format=arrow", &["not an Arrow IPC stream"]),
        ("cat | head -c -40", "--set command.format=arrow", &["not an Arrow IPC stream"]),
    ] {
        sandbox.write("p.sh", script).refuses(&format!("t.csv out.csv --set 'command.run=sh p.sh' {flags}"), 1, words);
    }
    sandbox.refuses("t.csv out.csv --set command=./absent", 2, &["was not found"]);
    sandbox.write("p.sh", "cat >/dev/null").copy("t.csv out.jsonl --set 'command=sh p.sh' --set allow_empty=true");
}

#[test]
fn it_gets_its_arguments_as_text_and_no_secret() {
    let sandbox = project("command: {run: [sh, p.sh, '$(touch made); *'], env: {OWN: '${secret:own}'}}")
        .with("STATE_URL", "hidden-1")
        .with("TRANSSHIP_KEY", "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=");
    sandbox.write("p.sh", "cat >/dev/null; env > seen; printf '{\"argument\":\"%s\"}\\n' \"$1\"");
    sandbox.run("echo hidden-2 | transship secret set own && cd .. && transship run --project work").succeeds();
    assert_eq!(crate::support::read::json_lines(&sandbox.read("out.jsonl")), [json!({"argument": "$(touch made); *"})]);
    let seen = sandbox.read("seen");
    assert!(seen.contains("OWN=hidden-2") && !seen.contains("hidden-1") && !seen.contains("TRANSSHIP"), "{seen}");
    sandbox.try_copy("t.csv - --set 'command=cat ${secret:own}'").fails(2, &["a secret cannot be an argument"]);
    sandbox.write("tests/s/in/t.csv", ROWS).write("tests/s/want/t.csv", "argument\n$(touch made); *\n");
    sandbox.write("tests/s/test.yaml", "secrets: {own: made-up}").run("transship test").succeeds();
}

#[test]
fn a_cursor_sends_only_new_rows() {
    let sandbox = project("cursor: id, select: [id], command: [sed, p]");
    sandbox.run("transship run && echo 3,,,,,, >> t.csv && transship run && transship run").succeeds();
    assert_eq!(sandbox.read("out.jsonl").lines().count(), 6);
}
