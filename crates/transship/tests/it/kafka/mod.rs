//! Kafka, on librdkafka's mock cluster.

use serde_json::json;

use crate::queues::{Bus, setting};
use crate::support::sorted;

fn with_broker(test: impl FnOnce(&Bus)) {
    test(&Bus::new(&setting("KAFKA")));
}

crate::broker_tests!(with_broker);

#[test]
#[ignore = "needs a broker"]
fn keys_go_to_the_partitions_that_java_would_choose() {
    with_broker(|bus| {
        let keys: Vec<String> = (0..40).map(|length| "é-9".repeat(length % 7) + &length.to_string()).collect();
        bus.put("$A", keys.iter().map(|key| json!({"key": key, "body": json!({"id": key}).to_string()})));
        bus.copy("$BUS $BUS --stream $A --as $B --drain");
        bus.copy("$BUS t.jsonl --stream $A --drain");
        bus.copy("t.jsonl $BUS --as $C --key id");
        let places = |topic| {
            sorted(bus.take(topic, 40).iter().map(|own| format!("{} {}", own["key"], own["partition"])).collect())
        };
        assert_eq!([places("$B"), places("$C")], [places("$A"), places("$A")]);
    });
}

#[test]
#[ignore = "needs a broker"]
fn a_reset_reads_the_topic_again() {
    with_broker(|bus| {
        bus.put("$A", crate::queues::numbered(0..3));
        bus.project("{from: bus, to: bus, drain: true, streams: {'$A*': {as: $B}}}");
        bus.run("transship run && transship run && transship state reset --yes && transship run").succeeds();
        assert_eq!(bus.take("$B", 6).len(), 6);
    });
}

#[test]
#[ignore = "needs a broker"]
fn a_null_header_stops_the_step() {
    with_broker(|bus| {
        bus.put("$A", [json!({"body": "{}", "headers": {"none": null}})]);
        bus.try_copy("$BUS - --stream $A --drain").fails(1, &["a header whose value is null"]);
    });
}
