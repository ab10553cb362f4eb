//! Kafka, on librdkafka's mock cluster.

use serde_json::json;

use crate::queues::{Bus, setting};
use crate::support::{check_each, sorted};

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
fn a_null_header_stays_null() {
    with_broker(|bus| {
        let headers = json!({"none": null, "empty": ""});
        bus.put("$A", [json!({"body": "{}", "headers": headers})]);
        bus.copy("$BUS $BUS --stream $A --as $B --drain");
        assert_eq!(bus.take("$B", 1)[0]["headers"], headers);
    });
}

#[test]
#[ignore = "needs a broker"]
fn every_compression_is_read() {
    with_broker(|bus| {
        let body = json!({"text": "again ".repeat(200)}).to_string();
        bus.write("sent", json!({"body": body}).to_string());
        bus.run("for own in gzip snappy lz4 zstd; do COMPRESSION=$own $PYTHON ../peer.py put $A <sent; done")
            .succeeds();
        assert_eq!(bus.copy("$BUS - --stream $A --drain").stdout, format!("{body}\n").repeat(4));
    });
}

#[test]
#[ignore = "needs a broker"]
fn tls_and_each_login() {
    check_each(["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"].map(|own| (own, own)), |_, mechanism| {
        let bus = Bus::new("");
        bus.write("gate.py", include_str!("gate.py"));
        bus.write("t.jsonl", "{\"id\":1}\n");
        let certificate = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes";
        let started = bus.run(&format!(
            "{certificate} -subj /CN=ca -keyout ca.key -out ca.crt && {certificate} -subj /CN=broker -CA ca.crt \
             -CAkey ca.key -addext basicConstraints=CA:FALSE -addext subjectAltName=IP:127.0.0.1 -keyout server.key \
             -out server.crt; $PYTHON gate.py {mechanism} >port 2>log & echo $! >pid
             until test -s port || ! kill -0 $!; do sleep 0.05; done; cat log >&2; grep . port"
        ));
        let port = started.succeeds().stdout.trim().to_owned();
        let url = |password: &str| format!("kafkas://app:{password}@127.0.0.1:{port}");
        let set = |side: &str| format!("--set {side}.sasl={mechanism} --set {side}.tls.ca_file=ca.crt");
        bus.copy(&format!("t.jsonl {} {}", url("s3=cr,et"), set("to")));
        assert_eq!(bus.copy(&format!("{} - --drain {}", url("s3=cr,et"), set("from"))).stdout, "{\"id\":1}\n");
        bus.try_copy(&format!("{} - --drain {}", url("wrong"), set("from"))).fails(2, &["check the user"]);
        bus.try_copy(&format!("{} - --drain", url("s3=cr,et"))).fails(1, &["tls.ca_file"]);
        bus.run("kill $(cat pid)").succeeds();
    });
}
