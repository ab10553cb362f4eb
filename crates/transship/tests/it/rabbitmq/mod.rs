//! RabbitMQ, with pika at both ends.

use std::collections::BTreeSet;
use std::sync::{PoisonError, RwLock};

use serde_json::json;

use crate::queues::{Bus, each, numbered, setting};
use crate::support::read;

/// A test that kills the broker has it alone.
static BROKER: RwLock<()> = RwLock::new(());

pub fn with_broker(test: impl FnOnce(&Bus)) {
    let _shared = BROKER.read().unwrap_or_else(PoisonError::into_inner);
    test(&Bus::new(&setting("RABBITMQ")));
}

crate::broker_tests!(with_broker);

#[test]
#[ignore = "needs a broker"]
fn typed_headers_and_properties_are_kept() {
    with_broker(|bus| {
        let headers = json!({"tries": 3, "is_new": true, "none": null, "big": 1u64 << 40, "path": ["a", {"b": null}]});
        bus.put("$A", [json!({"body": "{}", "headers": headers, "correlation_id": "c-1"})]);
        bus.copy("$BUS $BUS --stream $A --as $B --drain").says(&["made the durable queue"]);
        let sent = bus.take("$B", 1).remove(0);
        assert_eq!(
            [&sent["headers"], &sent["correlation_id"], &sent["is_persistent"]],
            [&headers, &json!("c-1"), &json!(true)]
        );
        bus.put("$A", [json!({"body": "oops", "headers": headers})]);
        bus.try_copy("$BUS - --stream $A --drain").fails(3, &[]);
        assert_eq!(bus.run("transship rejects export").rows()[0]["_headers"], headers);
    });
}

#[test]
#[ignore = "needs a broker"]
fn identical_messages_of_a_quorum_queue_all_arrive() {
    with_broker(|bus| {
        bus.run(r#"ARGUMENTS='{"x-queue-type": "quorum"}' $PYTHON ../peer.py take $A"#).succeeds();
        for count in [1, 1, 300] {
            bus.put("$A", std::iter::repeat_n(json!({"body": r#"{"tick":1}"#}), count));
            bus.copy("$BUS db.sqlite --stream $A --as t --drain");
        }
        assert_eq!(read::sqlite(bus.path("db.sqlite"), "select count(*) from t"), ["302"]);
    });
}

#[test]
#[ignore = "needs a broker"]
fn logins_and_certificates_are_checked() {
    with_broker(|bus| {
        let (plain, secure, folder) = (setting("RABBITMQ"), setting("RABBITMQ_TLS"), setting("RABBITMQ_FOLDER"));
        bus.write("t.csv", "id\n1\n");
        let refused =
            bus.try_copy(&format!("t.csv {} --as $A", plain.replace('@', "wrong@"))).fails(2, &["ACCESS_REFUSED"]);
        assert!(!refused.stderr.contains("wrong@"), "{refused}");
        bus.try_copy("$BUS t.jsonl").fails(2, &["--stream NAME"]);
        bus.try_copy(&format!("t.csv {secure} --as $A")).fails(1, &["tls.ca_file"]);
        let trust = format!("--as $A --set to.tls.ca_file={folder}/ca.crt");
        bus.try_copy(&format!("t.csv {plain} {trust}")).fails(2, &["amqps://"]);
        bus.try_copy(&format!("t.csv {secure} {trust}")).fails(1, &[]);
        let identity =
            format!("{trust} --set to.tls.cert_file={folder}/client.crt --set to.tls.key_file={folder}/client.key");
        bus.try_copy(&format!("t.csv {} {identity}", secure.replace("localhost", "127.0.0.1")))
            .fails(1, &["certificate"]);
        bus.copy(&format!("t.csv {secure} {identity}"));
        assert_eq!(each(&bus.take("$A", 1), "body"), [r#"{"id":1}"#]);
    });
}

#[test]
#[ignore = "needs a broker"]
fn what_the_broker_does_not_take_is_not_acknowledged() {
    with_broker(|bus| {
        bus.put("$A", numbered(0..8));
        let relay = "$BUS $BUS --stream $A --as $B --drain";
        bus.try_copy(&format!("{relay} --set to.exchange=amq.direct")).fails(2, &["to no queue"]);
        bus.try_copy(&format!("{relay} --set to.exchange=nonesuch")).fails(2, &["nonesuch"]);
        bus.run(r#"ARGUMENTS='{"x-max-length": 3, "x-overflow": "reject-publish"}' $PYTHON ../peer.py take $B"#)
            .succeeds();
        let wait = "for _ in $(seq 600); do grep -q 'takes no more' log && break; sleep 0.1; done";
        let taken = bus
            .run(&format!("transship copy {relay} 2>log & {wait}; $PYTHON ../peer.py take $B 8; wait $!"))
            .succeeds()
            .rows();
        assert_eq!((taken.len(), BTreeSet::from_iter(each(&taken, "body")).len()), (8, 8));
    });
}

#[test]
#[ignore = "needs a broker"]
fn a_killed_broker_loses_nothing() {
    const COUNT: usize = 20_000;
    let (_alone, bus) = (BROKER.write(), Bus::new(&setting("RABBITMQ")));
    bus.put("$A", numbered(0..COUNT));
    bus.write("t.csv", (0..COUNT).fold("id\n".to_owned(), |text, id| text + &format!("{id}\n")));
    let script = format!(
        "transship copy $BUS $BUS --stream $A --as $B --drain 2>relay.log & relay=$!
         transship copy t.csv $BUS --as $C 2>file.log & file=$!
         for _ in $(seq 3000); do grep -q made relay.log && grep -q made file.log && break; sleep 0.01; done
         sleep 0.1; kill -9 $(<{}/pid); wait $relay && wait $file && cat relay.log file.log >&2",
        setting("RABBITMQ_FOLDER")
    );
    bus.run(&script).succeeds().says(&["trying again", "it works again"]);
    for queue in ["$B", "$C"] {
        let found = bus.take(queue, COUNT);
        let pairs = BTreeSet::from_iter(each(&found, "body").into_iter().zip(each(&found, "id")));
        assert_eq!((BTreeSet::from_iter(each(&found, "body")).len(), pairs.len()), (COUNT, COUNT));
    }
}
