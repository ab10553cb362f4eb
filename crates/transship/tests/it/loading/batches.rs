//! Many records in one request.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};

use super::target::{Target, lost};
use super::{STEP, STREAMS, assert_loaded, configure, counts, hiring};
use crate::http::mock::{ok, status};

fn batched(options: &str) -> String {
    STREAMS.replace("post: candidates, idempotency_header: Idempotency-Key", &format!("post: bulk, {options}"))
}

const FIND: &str = r#"find: {get: "candidates?external_id={external_id}"}"#;

#[test]
fn results_are_matched_by_key_and_a_record_that_is_left_out_is_looked_for() {
    let has_failed = AtomicBool::new(false);
    let target = Target::new(move |asked, records| {
        let Some(items) = asked.body.strip_prefix("{\"items\":") else { return records.serve(asked) };
        let items: Vec<Value> = serde_json::from_str(&items[..items.len() - 1]).unwrap();
        let result = |item: Value| match item["name"].as_str().unwrap() {
            "c3" if !has_failed.swap(true, SeqCst) => None,
            "c4" => (records.add("candidates", item), None).1,
            "c5" => Some(json!({"external_id": 5, "error": "no such person"})),
            _ => Some(records.add("candidates", item)),
        };
        ok(json!({"results": items.into_iter().rev().filter_map(result).collect::<Value>()}))
    });
    let sandbox = hiring(&target, 25);
    configure(
        &sandbox,
        &target,
        &batched(&format!(r#"{FIND}, batch: {{size: 10, body: {{items: "{{records}}"}}}}"#)),
        STEP,
    );
    assert_eq!(counts(&sandbox.run("transship run --json").fails(3, &[]).report(), "candidates"), [25, 24, 0, 1]);
    assert_eq!(target.keys("candidates"), Vec::from_iter((0..25).filter(|id| *id != 5)));
    assert_eq!(target.record("applications", 4)["candidate_id"], target.record("candidates", 4)["id"]);
    assert_eq!(target.mock.asked("/bulk").len(), 4);
}

#[test]
fn a_batch_that_one_record_spoils_is_halved() {
    let target = Target::new(|asked, records| match serde_json::from_str::<Vec<Value>>(&asked.body) {
        Ok(_) if asked.body.contains("c6") => status(400, "bad name"),
        Ok(items) => {
            ok(items.into_iter().map(|item| json!({"id": records.add("candidates", item)["id"]})).collect::<Value>())
        }
        Err(_) => records.serve(asked),
    });
    let sandbox = hiring(&target, 8);
    configure(&sandbox, &target, &batched("batch: {}"), STEP);
    assert_eq!(counts(&sandbox.run("transship run --json").fails(3, &[]).report(), "candidates"), [8, 7, 0, 1]);
    assert_eq!(target.record("applications", 7)["candidate_id"], target.record("candidates", 7)["id"]);
}

#[test]
fn a_later_run_repeats_a_whole_batch_under_its_key() {
    let target = Target::new(|asked, records| match serde_json::from_str::<Vec<Value>>(&asked.body) {
        Ok(items) if asked.repeat == 0 => {
            (items.into_iter().for_each(|item| drop(records.add("candidates", item))), lost()).1
        }
        Ok(_) => ok(records
            .all
            .values()
            .filter(|(kind, _)| kind == "candidates")
            .map(|(_, own)| own.clone())
            .collect::<Value>()),
        Err(_) => records.serve(asked),
    });
    let sandbox = hiring(&target, 30);
    configure(
        &sandbox,
        &target,
        &format!("retries: 0, {}", batched("idempotency_header: Idempotency-Key, batch: {}")),
        STEP,
    );
    sandbox.run("transship run").fails(3, &["30 of the rows"]);
    sandbox.run("transship run").succeeds();
    assert_loaded(&target, 30);
    let sent: Vec<_> = target
        .mock
        .asked("/bulk")
        .iter()
        .map(|own| (own.header("idempotency-key").to_owned(), own.body.clone()))
        .collect();
    assert_eq!(sent, [sent[0].clone(), sent[0].clone()]);
}

#[test]
fn records_can_be_put_under_their_keys() {
    let target = Target::new(|asked, _| {
        let sent: Value = serde_json::from_str(&asked.body).unwrap();
        let keys = sent["entities"]
            .as_object()
            .unwrap()
            .keys()
            .filter(|key| *key != "1" && (*key != "2" || asked.repeat > 0 || !asked.target.contains("=0")));
        let results: serde_json::Map<_, _> = keys.map(|key| (key.clone(), json!({"status": 204}))).collect();
        ok(json!({"results": results, "errors": {"1": {"status": 400, "message": "too long"}}}))
    });
    let sandbox = hiring(&target, 3);
    let batch =
        r#"{body: {entities: "{records}"}, keyed_by: "{external_id}", params: {"ids[{index}].id": "{external_id}"}}"#;
    let streams = format!(
        "streams: {{candidates: {{put: people, keeps_key: true, body: {{name: \"{{name}}\"}}, batch: {batch}}}}}"
    );
    configure(&sandbox, &target, &streams, "key: external_id, streams: [candidates]");
    assert_eq!(counts(&sandbox.run("transship run --json").fails(3, &[]).report(), "candidates"), [3, 2, 0, 1]);
    let asked = target.mock.asked("/");
    assert_eq!(asked[0].body, r#"{"entities":{"0":{"name":"c0"},"1":{"name":"c1"},"2":{"name":"c2"}}}"#);
    assert_eq!(asked[1].target, "/people?ids%5B0%5D.id=2");
}

#[test]
fn a_refused_batch_may_have_made_records_and_an_echoed_status_is_no_refusal() {
    let target = Target::new(|asked, records| {
        let Ok(items) = serde_json::from_str::<Vec<Value>>(&asked.body) else { return records.serve(asked) };
        let result = |item: Value| {
            if item["external_id"] == 1 { json!({"error": "no"}) } else { records.add("candidates", item) }
        };
        status(422, items.into_iter().map(result).collect::<Value>())
    });
    let sandbox = hiring(&target, 0);
    configure(&sandbox, &target, &batched("batch: {}"), "key: external_id, streams: [candidates]");
    sandbox.write("in/candidates.jsonl", super::lines((0..4).map(|id| json!({"external_id": id, "status": 404}))));
    sandbox.run("transship run; transship run").fails(3, &["1 row is"]);
    assert_eq!(target.keys("candidates"), [0, 2, 3]);
}

#[test]
fn a_record_whose_change_a_batch_refuses_can_still_be_undone() {
    let target = Target::new(|asked, _| match asked.body.contains("changed") {
        true => ok(json!({"results": {}, "errors": {"1": {"status": 400, "message": "too long"}}})),
        false => ok(json!({"results": {"1": {"status": 204}}})),
    });
    let sandbox = hiring(&target, 1);
    let streams = r#"streams: {candidates: {put: people, keeps_key: true, undo: {delete: "people/{external_id}"},
        batch: {body: {entities: "{records}"}, keyed_by: "{external_id}"}}}"#;
    for (name, code) in [("first", 0), ("changed", 3)] {
        let step = format!(
            "key: external_id, streams: {{candidates: {{sql: \"select 1 as external_id, '{name}' as name from candidates\"}}}}"
        );
        configure(&sandbox, &target, streams, &step);
        sandbox.run(&format!("transship run; test $? = {code}")).succeeds();
    }
    sandbox.run("transship undo load --yes").succeeds();
    assert_eq!(target.mock.asked("/people/1").len(), 1);
}
