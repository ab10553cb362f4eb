//! Scrapes, commands and results on RabbitMQ, with pika at both ends.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::queues::each;
use crate::rabbitmq::with_broker;

const STEP: &str = "{from: bus, to: bus, streams: {$A: {as: $B, key: id, records: {commands: $C}}}}";

fn message(body: &Value) -> Value {
    json!({"body": body.to_string()})
}

#[test]
#[ignore = "needs a broker"]
fn results_leave_with_their_scrapes_headers_and_bad_messages_are_set_aside() {
    with_broker(|bus| {
        bus.project(STEP);
        let (scrape, headers) =
            (r#"{"id":"hr-12","summary":"old","n":12345678901234567.890}"#, json!({"traceparent": "t-1"}));
        let fix =
            json!({"id": "c-81", "op": "fix", "keys": ["hr-12"], "author": "editor", "merge": {"summary": "new"}});
        bus.put("$C", [message(&json!({"op": "fix"})), message(&fix), message(&fix)]);
        bus.run("transship run --drain").fails(3, &["set aside"]);
        bus.put("$A", ["{", scrape, "{}", scrape].map(|body| json!({"body": body, "headers": headers})));
        bus.run("transship run --drain").fails(3, &["set aside"]);
        bus.put("$C", [message(&json!({"id": "c-82", "op": "reprocess", "keys": ["hr-12"]}))]);
        bus.run("transship run --drain && transship records forget $B hr-12 && transship run --drain").succeeds();

        let (left, fixed) = (bus.take("$B", 3), scrape.replace("old", "new"));
        assert_eq!(each(&left, "body"), [&fixed, &fixed, r#"{"id":"hr-12","_deleted":true}"#]);
        assert!(
            left[..2].iter().all(|own| own["headers"] == headers)
                && left[2]["headers"] == json!({})
                && left[0]["id"] != left[1]["id"]
        );
        let rejects = bus.run("transship rejects export").succeeds().rows();
        assert_eq!(Vec::from_iter(rejects.iter().map(|reject| reject["_headers"] == headers)), [false, true, true]);
    });
}

#[test]
#[ignore = "needs a broker"]
fn a_running_step_takes_commands_and_a_backup_from_the_command_line() {
    with_broker(|bus| {
        bus.project(STEP);
        bus.put("$A", [message(&json!({"id": "a"}))]);
        let script = r#"transship run & take="$PYTHON ../peer.py take $B 1"; set -e; trap 'kill $! 2>/dev/null || true' EXIT
            $take; transship records fix $B a --merge '{"t":1}' >&2; $take
            transship state backup backup.bin; transship records reprocess $B --where 't = 1' >&2; $take
            transship records forget $B a >&2; $take; kill -TERM $!; wait $!"#;
        let outcome = bus.run(script).succeeds().says(&["1 record to leave now"]);
        let want = [r#"{"id":"a"}"#, r#"{"id":"a","t":1}"#, r#"{"id":"a","t":1}"#, r#"{"id":"a","_deleted":true}"#];
        assert_eq!(each(&outcome.rows(), "body"), want);
        let shown = bus.run("transship state restore backup.bin --yes && transship records show $B a").succeeds();
        assert!(shown.stdout.contains(r#"result: {"id":"a","t":1}"#), "{shown}");
    });
}

#[test]
#[ignore = "needs a broker"]
fn a_drain_forgets_after_all_the_scrapes_that_wait() {
    with_broker(|bus| {
        bus.project(STEP);
        bus.put("$A", (0..2000).map(|version| message(&json!({"id": "a", "v": version}))));
        bus.put("$C", [message(&json!({"id": "c-1", "op": "forget", "keys": ["a"]}))]);
        bus.run("transship run --drain").succeeds();
        bus.run("transship records show $B a").fails(1, &["there is no record"]);
        assert_eq!(each(&bus.take("$B", 1), "body").last(), Some(&r#"{"id":"a","_deleted":true}"#));
    });
}

#[test]
#[ignore = "needs a broker"]
fn a_commands_headers_leave_with_its_result_alone() {
    with_broker(|bus| {
        bus.project(STEP);
        let with = |body: Value, headers: Value| json!({"body": body.to_string(), "headers": headers});
        let (of_scrape, of_command) = (json!({"traceparent": "t-1"}), json!({"traceparent": "t-2", "desk": "news"}));
        for (queue, message) in [
            ("$A", with(json!({"id": "a"}), of_scrape.clone())),
            ("$C", with(json!({"id": 1, "op": "fix", "keys": ["a"], "merge": {"t": 1}}), of_command.clone())),
            ("$C", with(json!({"id": 2, "op": "reprocess", "keys": ["a"]}), json!({}))),
            ("$C", with(json!({"id": 3, "op": "reprocess", "all": true}), of_command.clone())),
        ] {
            bus.put(queue, [message]);
            bus.run("transship run --drain").succeeds();
        }
        let shown = bus.run("transship records show $B a --json").succeeds().rows();
        assert_eq!(shown[0]["fixes"][0]["headers"], of_command);
        bus.put("$C", [with(json!({"id": 4, "op": "forget", "keys": ["a"]}), of_command.clone())]);
        bus.run("transship run --drain").succeeds();
        let both = json!({"traceparent": "t-1", "command-traceparent": "t-2", "desk": "news"});
        let headers = Vec::from_iter(bus.take("$B", 5).iter().map(|own| own["headers"].clone()));
        assert_eq!(headers, [of_scrape.clone(), both.clone(), of_scrape, both, of_command]);
    });
}

#[test]
#[ignore = "needs a broker"]
fn only_a_new_message_brings_back_a_forgotten_record() {
    with_broker(|bus| {
        bus.project(STEP);
        let scrape = |id: Option<&str>, t: u8| json!({"id": id, "body": json!({"id": "a", "t": t}).to_string()});
        let earlier = [scrape(None, 1), scrape(Some("m-1"), 2), scrape(Some("m-2"), 2)];
        bus.put("$A", earlier.clone());
        bus.run("transship run --drain && transship records forget $B a").succeeds();
        bus.put("$A", earlier.into_iter().chain([scrape(Some("m-3"), 2)]));
        bus.run("transship run --drain").succeeds();
        let want = [r#"{"id":"a","_deleted":true}"#, r#"{"id":"a","t":2}"#];
        assert_eq!(each(&bus.take("$B", 4), "body")[2..], want);
    });
}

#[test]
#[ignore = "needs a broker"]
fn a_running_step_takes_mended_rejects() {
    with_broker(|bus| {
        bus.project(STEP);
        bus.put("$A", [json!({"t": "mended"}), json!({"t": "bad"}), json!({"id": "a"})].iter().map(message));
        let script = r#"transship run & take="$PYTHON ../peer.py take $B 1"; trap 'kill $! 2>/dev/null' EXIT
            $take; transship rejects export | sed '/mended/s/}$/,"id":"b"}/' >r.jsonl
            transship rejects retry --from r.jsonl; echo "exit $?" >&2; $take; kill -TERM $!; wait $!"#;
        let outcome = bus.run(script).fails(3, &["exit 3"]);
        assert_eq!(each(&outcome.rows(), "body"), [r#"{"id":"a"}"#, r#"{"t":"mended","id":"b"}"#]);
        let rejects = bus.run("transship rejects export").succeeds().rows();
        assert_eq!(each(&rejects, "t"), ["bad"]);
    });
}

#[cfg(debug_assertions)]
#[test]
#[ignore = "needs a broker"]
fn a_kill_at_any_point_loses_no_scrape_and_no_fix() {
    with_broker(|bus| {
        bus.project(STEP);
        for point in 1..=12 {
            let fix =
                json!({"id": point, "op": "fix", "keys": [point, point + 1], "merge": {format!("f{point}"): true}});
            bus.put("$A", [1, 2].map(|version| message(&json!({"id": point, "v": version}))));
            bus.put("$C", [message(&fix)]);
            bus.run(&format!("TRANSSHIP_FAULT={point} transship run --drain"));
        }
        bus.run("transship run --drain").succeeds();
        let (mut last, mut bodies) = (BTreeMap::new(), BTreeMap::new());
        for left in bus.take("$B", 24) {
            let body: Value = serde_json::from_str(left["body"].as_str().unwrap()).unwrap();
            assert_eq!(*bodies.entry(left["id"].to_string()).or_insert(body.clone()), body, "an id has two bodies");
            last.insert(body["id"].as_u64().unwrap(), body);
        }
        let want = (1..=12).map(|id| {
            let mut record = json!({"id": id, "v": 2});
            (id.max(2) - 1..=id).for_each(|fix| record[format!("f{fix}")] = true.into());
            (id, record)
        });
        assert_eq!(last, want.collect());
    });
}
