//! State, commits and what a failed tap leaves.

use serde_json::json;

use super::{entry, ids, project, project_file, rows, states, with_tap};
use crate::support::{Sandbox, check_each};

const PLACES: [&str; 2] = ["out/", "out.sqlite"];
const NEXT_TWO: &str =
    r#"n=$(reached a); schema a; rows a $((n + 1)) $((n + 2)); state "{\"bookmarks\":{\"a\":$((n + 2))}}""#;

#[test]
fn a_run_without_messages_keeps_the_bookmark_and_the_rows() {
    check_each([("with a catalog", vec![entry("a", "", &[], json!({}))]), ("without", Vec::new())], |_, entries| {
        let sandbox = project(&entries, "to: out.sqlite", NEXT_TWO);
        sandbox.run("transship run").succeeds();
        with_tap(&sandbox, &[], "").run("transship run").succeeds();
        with_tap(&sandbox, &[], NEXT_TWO).run("transship run").succeeds();
        assert_eq!(states(&sandbox), ["none", r#"{"bookmarks":{"a":2}}"#, r#"{"bookmarks":{"a":2}}"#]);
        assert_eq!(ids(&sandbox, "out.sqlite", "a"), [1, 2, 3, 4]);
    });
}

#[test]
fn a_state_without_records_is_kept_with_every_digit() {
    check_each(PLACES.into_iter().chain(["out.csv"]).map(|to| (to, ())), |to, ()| {
        let sandbox = project(&[entry("a", "", &["id"], json!({}))], &format!("to: {to}"), "schema a id; rows a 1 1");
        sandbox.run("transship run").succeeds();
        with_tap(&sandbox, &[], r#"state '{"at": 12345678901234567890.10}'"#)
            .run("transship run && transship run")
            .succeeds();
        assert_eq!(states(&sandbox)[2], r#"{"at":12345678901234567890.10}"#);
        assert_eq!(ids(&sandbox, to, "'*'"), [1]);
    });
}

#[test]
fn a_copy_finds_its_bookmark_in_the_destination() {
    check_each([("with a catalog", vec![entry("a", "", &[], json!({}))]), ("without", Vec::new())], |_, entries| {
        let sandbox = Sandbox::new();
        for day in 1..=2 {
            let call =
                format!("singer://api out/ --set from.tap.command=./tap.sh --set from.config.end=2024-01-0{day}");
            with_tap(&sandbox, &entries, NEXT_TWO).copy(&call);
        }
        assert_eq!(ids(&sandbox, "out/", "a"), [1, 2, 3, 4]);
    });
}

#[test]
fn a_failed_tap_keeps_its_progress_and_replaces_nothing() {
    check_each(PLACES.map(|to| (to, ())), |to, ()| {
        let entries = [entry("a", "INCREMENTAL", &[], json!({})), entry("full", "FULL_TABLE", &["id"], json!({}))];
        let whole = format!("schema full id; rows full $(($(reached full) + 1)) $LAST; {NEXT_TWO}");
        let sandbox = project(&entries, &format!("to: {to}"), &whole);
        sandbox.run("LAST=3 transship run").succeeds();
        let failing = r#"schema a; schema full id; rows full 1 1; rows a 3 4
            state '{"bookmarks":{"a":4,"full":1}}'; rows a 5 5; echo 'the API is down' >&2; exit 7"#;
        with_tap(&sandbox, &[], failing).run("transship run -q").fails(1, &["exit code 7", "the API is down"]);
        assert_eq!((ids(&sandbox, to, "a"), ids(&sandbox, to, "full")), (vec![1, 2, 3, 4], vec![1, 2, 3]));
        with_tap(&sandbox, &[], &whole).run("LAST=2 transship run").succeeds();
        assert_eq!((ids(&sandbox, to, "a"), ids(&sandbox, to, "full")), (vec![1, 2, 3, 4, 5, 6], vec![1, 2]));
    });
}

#[test]
fn a_long_tap_commits_as_it_goes() {
    let sync = format!("{NEXT_TWO}; rows a 3 3; await out/a/_transship 'bookmarks'; rows a 4 4; state '{{}}'");
    let sandbox = project(&[], "to: out/, format: jsonl", &sync);
    assert_eq!(sandbox.run("transship run --json").succeeds().report()["streams"][0]["written"], 4);
    assert_eq!(ids(&sandbox, "out/", "a"), [1, 2, 3, 4]);
}

#[test]
fn rows_that_a_state_does_not_cover_wait_for_the_end() {
    let sync = format!("schema b; rows b 1 2; {NEXT_TWO}; [[ $FAILS ]] && exit 1; rows b 3 3");
    let sandbox = project(&["a", "b"].map(|name| entry(name, "", &[], json!({}))), "to: out/", &sync);
    sandbox.run("FAILS=yes transship run").fails(1, &[]);
    sandbox.run("transship run").succeeds();
    assert_eq!((ids(&sandbox, "out/", "a"), ids(&sandbox, "out/", "b")), (vec![1, 2, 3, 4], vec![1, 2, 3]));
}

#[test]
fn a_new_stream_starts_without_a_state_and_then_joins_the_others() {
    let sync = r#"marks=; for s in a b; do
        grep -q "\"stream\":\"$s\"[^]]*\][^]]*\],\"forced-replication-method\":\"\",\"selected\":true" seen/catalog || continue
        n=$(reached $s); schema $s; rows $s $((n + 1)) $((n + 1)); marks+=${marks:+,}\"$s\":$((n + 1))
        done; state "{\"bookmarks\":{$marks}}""#;
    let sandbox = project(&["a", "b"].map(|name| entry(name, "", &[], json!({}))), "to: out/, streams: [a]", sync);
    sandbox.run("transship run").succeeds();
    sandbox.write("transship.yaml", project_file("", "to: out/")).run("transship run && transship run").succeeds();
    assert_eq!(states(&sandbox), ["none", "none", r#"{"bookmarks":{"a":1}}"#, r#"{"bookmarks":{"a":2,"b":1}}"#]);
    assert_eq!((ids(&sandbox, "out/", "a"), ids(&sandbox, "out/", "b")), (vec![1, 2, 3], vec![1, 2]));
}

#[test]
fn state_show_and_reset_cover_the_bookmark() {
    let sync = r#"schema a id; record a "{\"id\":1,\"from\":$(reached a)}"; state '{"bookmarks":{"a":77}}'"#;
    let sandbox = project(&[entry("a", "", &["id"], json!({}))], "to: out.sqlite", sync);
    sandbox.run("transship run && transship run").succeeds();
    assert_eq!(rows(&sandbox, "out.sqlite", "a"), [json!({"id": 1, "from": 77})]);
    assert_eq!(sandbox.run("transship state show").succeeds().stdout, "p.land/a: 77\n");
    sandbox.run("transship state reset && transship run").succeeds();
    assert_eq!(rows(&sandbox, "out.sqlite", "a"), [json!({"id": 1, "from": 0})]);
}

#[test]
fn a_step_that_prints_keeps_its_bookmark_in_the_state() {
    let sandbox = project(&[entry("a", "", &["id"], json!({}))], "to: '-'", NEXT_TWO);
    let printed = sandbox.run("transship run && transship run").succeeds().rows();
    assert_eq!(printed, [1, 2, 3, 4].map(|id| json!({"id": id})));
}

#[test]
fn rows_of_someone_else_are_refused_before_the_tap_runs() {
    let sandbox = project(&[entry("a", "", &["id"], json!({}))], "to: out.sqlite", NEXT_TWO);
    sandbox.write("a.csv", "id\n9\n").copy("a.csv out.sqlite");
    sandbox.run("transship run").fails(2, &["is not empty"]);
    assert!(!sandbox.path("seen/states").exists());
}
