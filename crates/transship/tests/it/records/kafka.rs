//! Scrapes, commands and results on Kafka.

use serde_json::{Value, json};

use crate::queues::{Bus, each, setting};

#[test]
#[ignore = "needs a broker"]
fn results_and_a_tombstone_leave_under_their_key_and_no_offset_is_read_twice() {
    let bus = Bus::new(&setting("KAFKA"));
    bus.project("{from: bus, to: bus, drain: true, streams: {$A: {as: $B, key: id, records: {commands: $C}}}}");
    let scrape = json!({"key": "scraper", "body": r#"{"id":"a","t":1}"#, "headers": {"traceparent": "t-1"}});
    let command = |body: Value| json!({"key": "editor", "body": body.to_string(), "headers": {"traceparent": "t-2"}});
    for (topic, message) in [
        ("$A", scrape.clone()),
        ("$C", command(json!({"id": "c-1", "op": "fix", "keys": ["a"], "merge": {"t": 2}}))),
        ("$C", command(json!({"id": "c-2", "op": "forget", "keys": ["a"]}))),
        // At another offset, it is a new scrape.
        ("$A", scrape),
    ] {
        bus.put(topic, [message]);
        bus.run("transship run").succeeds();
    }
    let left = bus.take("$B", 4);
    assert_eq!(each(&left, "body"), [r#"{"id":"a","t":1}"#, r#"{"id":"a","t":2}"#, "", r#"{"id":"a","t":1}"#]);
    assert_eq!(each(&left, "key"), ["a"; 4]);
    assert_eq!(left[1]["headers"], json!({"traceparent": "t-1", "command-traceparent": "t-2"}));
}
