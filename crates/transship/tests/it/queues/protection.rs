use serde_json::{Value, json};

use super::{Bus, each};
use crate::protection::{assert_silent, rules};

pub fn no_protected_value_rides_along(bus: &Bus) {
    let bodies = [r#"{"id":"mrn-1","name":"Given1","of":{"zip":"02155","city":"City1"}}"#, r#"{"id":12}"#, "Given2 {"];
    let send = |queue: &str| {
        bus.put(queue, bodies.map(|body| json!({"body": body, "id": "mrn-1", "headers": {"patient": "Given1"}})))
    };
    send("$A");
    let rules = rules("*=drop id=token of.zip=zip3");
    bus.try_copy(&format!("$BUS $BUS --stream $A --as $B --drain {rules}")).fails(3, &["fit Safe Harbor"]);
    let sent = bus.take("$B", 2);
    let text = json!(sent).to_string();
    assert!(["mrn-1", "Given", "City1", "02155"].iter().all(|value| !text.contains(value)), "{text}");
    let rows: Vec<Value> = each(&sent, "body").iter().map(|body| serde_json::from_str(body).unwrap()).collect();
    assert_eq!(rows, [json!({"id": rows[0]["id"], "of": {"zip": "021"}}), json!({"id": rows[1]["id"]})]);
    assert_silent(&bus.run("transship rejects list").succeeds(), &["mrn-1", "Given"]);
    // A topic would still have the first ones.
    send("$C");
    bus.try_copy(&format!("$BUS db.sqlite --stream $C --as t --drain {rules}")).fails(3, &[]);
    assert_eq!(bus.copy("db.sqlite -").rows(), [rows[0].clone(), json!({"id": rows[1]["id"], "of": null})]);
}
