//! `transship tap`.

use serde_json::{Value, json};

use super::{change, messages, records, shop};
use crate::http::mock::{Mock, ok};
use crate::support::Sandbox;

/// Discovers, and lays each `(stream, path, metadata)` over the catalog as a runner would.
fn choose(sandbox: &Sandbox, place: &str, choices: &[(&str, &[&str], Value)]) {
    let mut catalog = sandbox.run(&format!("transship tap {place} --discover")).succeeds().report();
    for (stream, path, choice) in choices {
        let entry = catalog["streams"].as_array_mut().unwrap().iter_mut().find(|one| one["stream"] == *stream).unwrap();
        let breadcrumb: Value = path.iter().flat_map(|name| ["properties", *name]).collect();
        let all = entry["metadata"].as_array_mut().unwrap();
        match all.iter_mut().find(|one| one["breadcrumb"] == breadcrumb) {
            Some(one) => one["metadata"].as_object_mut().unwrap().extend(choice.as_object().unwrap().clone()),
            None => all.push(json!({"breadcrumb": breadcrumb, "metadata": choice})),
        }
    }
    sandbox.write("catalog.json", catalog.to_string());
}

/// Runs the tap from the last run's state, and keeps the new one.
fn sync(sandbox: &Sandbox) -> String {
    let lines = sandbox.run("touch state.json; transship tap shop.sqlite --catalog catalog.json --state state.json");
    let lines = lines.succeeds().stdout;
    assert!(lines.lines().last().unwrap().starts_with(r#"{"type":"STATE""#));
    sandbox.write("state.json", messages(&lines, "STATE", "")[0]["value"].to_string());
    lines
}

fn incremental(key: &str) -> Value {
    json!({"selected": true, "replication-method": "INCREMENTAL", "replication-key": key})
}

#[test]
fn a_catalog_has_keys_and_unchanged_selects_all_but_views() {
    let sandbox = shop();
    choose(&sandbox, "shop.sqlite", &[]);
    let catalog: Value = serde_json::from_str(&sandbox.read("catalog.json")).unwrap();
    let customers = &catalog["streams"][0];
    assert_eq!([&customers["tap_stream_id"], &customers["key_properties"]], [&json!("customers"), &json!(["id"])]);
    assert_eq!(customers["metadata"][1]["metadata"]["inclusion"], "automatic");
    assert_eq!(messages(&sync(&sandbox), "SCHEMA", "").len(), 3);
}

#[test]
fn a_catalog_selects_streams_and_fields_but_keeps_the_key() {
    let (sandbox, [yes, no]) = (shop(), [true, false].map(|is| json!({"selected": is})));
    choose(
        &sandbox,
        "shop.sqlite",
        &[("customers", &[], yes), ("customers", &["email"], no.clone()), ("customers", &["id"], no.clone())],
    );
    let lines = sandbox.run("transship tap shop.sqlite --properties catalog.json").succeeds().stdout;
    assert_eq!(records(&lines, ""), [json!({"id": 1, "name": "Ada"}), json!({"id": 2, "name": "Bo"})]);
    assert!(!lines.contains("email"));

    choose(&sandbox, "shop.sqlite", &["customers", "orders", "log"].map(|name| (name, &[][..], no.clone())));
    assert_eq!(records(&sync(&sandbox), ""), [] as [Value; 0]);
}

#[test]
fn a_bookmark_lets_each_row_through_once_with_or_without_a_key() {
    let sandbox = shop();
    choose(&sandbox, "shop.sqlite", &[("orders", &[], incremental("updated_at")), ("log", &[], incremental("seq"))]);
    assert_eq!(records(&sync(&sandbox), "").len(), 4);
    let first = sandbox.read("state.json");
    assert!(first.contains(r#""replication_key":"updated_at","replication_key_value":"2024-01-02T10:00:00Z""#));
    assert_eq!((records(&sync(&sandbox), "").len(), sandbox.read("state.json")), (0, first));

    // Both come at or behind the bookmark.
    change(&sandbox, "insert into orders values (3, 1, '2024-01-02 09:59:00'); insert into log values (2, 'c')");
    let lines = sync(&sandbox);
    assert_eq!(records(&lines, "log"), [json!({"seq": 2, "line": "c"})]);
    assert_eq!(records(&lines, "orders").iter().map(|row| &row["id"]).collect::<Vec<_>>(), [3]);
}

#[test]
fn a_bookmark_of_another_tap_is_continued_and_an_edited_one_wins() {
    let sandbox = shop();
    choose(&sandbox, "shop.sqlite", &[("orders", &[], incremental("updated_at"))]);
    let bookmark = |key: &str| json!({"bookmarks": {"orders": {"replication_key": key, "replication_key_value": "2024-01-02T11:00:00+01:00"}}});
    sandbox.write("state.json", bookmark("created_at").to_string());
    assert_eq!(records(&sync(&sandbox), "").len(), 2);
    sandbox.write("state.json", bookmark("updated_at").to_string());
    assert_eq!(records(&sync(&sandbox), "").len(), 1);
    sandbox.write("state.json", sandbox.read("state.json").replace("2024-01-02T", "2023-01-02T"));
    assert_eq!(records(&sync(&sandbox), "").len(), 2);
}

#[test]
fn the_connection_may_come_from_the_config_or_the_project() {
    let sandbox = Sandbox::new();
    sandbox.write("t.txt", "1;a\n").write(
        "transship.yaml",
        "connections: {rows: {url: t.txt, format: csv, csv: {header: false}, select: [column_2]}}",
    );
    sandbox.write(
        "config.json",
        r#"{"url": "t.txt", "format": "csv", "csv": {"delimiter": ";", "header": false}, "activate_version": true}"#,
    );
    let lines = sandbox.run("transship tap --config config.json").succeeds().stdout;
    assert_eq!((records(&lines, "").len(), messages(&lines, "ACTIVATE_VERSION", "").len()), (1, 1));
    sandbox.write("config.json", r#"{"connection": "rows"}"#);
    assert_eq!(records(&sandbox.run("transship tap -c config.json").succeeds().stdout, ""), [json!({"column_2": "a"})]);
}

#[test]
fn wrong_files_are_refused_before_any_message() {
    let sandbox = shop();
    let refuses = |flags: &str, words: &[&str]| {
        assert_eq!(sandbox.run(&format!("transship tap {flags}")).fails(2, words).stdout, "");
    };
    sandbox.write("cut.json", "{\"a\":").write("typo.json", r#"{"pasword": "hunter2"}"#);
    refuses("", &["no connection is given"]);
    refuses("shop.sqlite --state cut.json", &["cut.json"]);
    refuses("shop.sqlite --catalog missing.json", &["missing.json"]);
    refuses("shop.sqlite --config typo.json", &["pasword", "password"]);
    for (method, words) in [("LOG_BASED", "use FULL_TABLE"), ("INCREMENTAL", "no replication key")] {
        choose(&sandbox, "shop.sqlite", &[("log", &[], json!({"selected": true, "replication-method": method}))]);
        refuses("shop.sqlite --catalog catalog.json", &[words]);
    }
}

#[test]
fn a_member_of_an_object_can_be_left_out() {
    let sandbox = Sandbox::new();
    sandbox.write("t.jsonl", r#"{"id": 1, "owner": {"name": "Ada", "email": "ada@example.com"}}"#);
    choose(&sandbox, "t.jsonl", &[("t", &["owner", "email"], json!({"selected": false}))]);
    let lines = sandbox.run("transship tap t.jsonl --catalog catalog.json").succeeds().stdout;
    assert_eq!(records(&lines, "t"), [json!({"id": 1, "owner": {"name": "Ada"}})]);
}

#[test]
fn an_apis_cursor_is_its_replication_key() {
    let mock = Mock::new(|_| ok(json!([{"id": 7}])));
    let streams =
        json!({"jobs": {"get": "jobs", "cursor": {"column": "id", "param": "from"}}, "users": {"get": "users"}});
    let sandbox = Sandbox::new();
    sandbox.write("config.json", json!({"url": format!("{}/", mock.url), "streams": streams}).to_string());
    choose(&sandbox, "-c config.json", &[]);
    assert!(sandbox.read("catalog.json").contains(r#""replication-key":"id""#));
    let first = sandbox.run("transship tap -c config.json").succeeds().stdout;
    sandbox.write("state.json", messages(&first, "STATE", "")[0]["value"].to_string());
    let second =
        sandbox.run("transship tap -c config.json --catalog catalog.json --state state.json").succeeds().stdout;
    assert_eq!([&first, &second].map(|lines| records(lines, "").len()), [2, 1]);
    assert_eq!(mock.targets("/jobs").last().unwrap(), "/jobs?from=6");
}
