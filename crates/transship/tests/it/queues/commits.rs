use std::collections::BTreeSet;

use serde_json::json;

use super::{Bus, each, numbered};
use crate::support::{check_each, read, sorted};

fn send(bus: &Bus, bodies: &[&str]) {
    bus.put("$A", bodies.iter().map(|body| json!({"body": body, "headers": {"trace": "t"}})));
}

pub fn types_are_declared_or_json(bus: &Bus) {
    let all = [
        r#"{"id":1,"v":1,"w":null}"#,
        r#"{"id":2,"v":"0042","w":null}"#,
        r#"{"id":3,"v":12345678901234567.890,"w":{"a":[]}}"#,
    ];
    let places = ["db.sqlite", "lake/", "t.jsonl"];
    check_each(places.map(|to| (to, to)), |_, to| {
        let bus = Bus::new(bus.run("echo $BUS").stdout.trim());
        let copy = format!("$BUS {to} --stream $A --as t --drain --set columns.id=integer");
        for bodies in [&[r#"{"id":1,"v":1}"#][..], &all[1..]] {
            send(&bus, bodies);
            bus.copy(&copy);
        }
        send(&bus, &[r#"{"id":"x"}"#]);
        bus.try_copy(&copy).fails(3, &["1 row is set aside"]);
        bus.copy(&copy);
        assert_eq!(bus.copy(&format!("{to} -")).stdout.lines().collect::<Vec<_>>(), all);
    });
}

pub fn a_merge_keeps_the_latest_message(bus: &Bus) {
    let copy = "$BUS db.sqlite --stream $A --as t --key id --drain --set columns.name=text --set columns.note=text";
    send(bus, &[r#"{"id":1,"name":"a","note":"x"}"#, r#"{"id":2,"name":"b"}"#, r#"{"id":2,"name":"c"}"#]);
    bus.copy(copy);
    send(bus, &[r#"{"id":1,"name":"d"}"#, r#"{"name":"no key"}"#]);
    bus.try_copy(copy).fails(3, &[]);
    assert_eq!(
        read::sqlite(bus.path("db.sqlite"), "select id, name, note is null from t order by id"),
        ["1|d|1", "2|c|1"]
    );
    assert!(bus.run("transship rejects list").stdout.contains("no value for its key"));
}

pub fn a_stop_is_clean_and_the_next_run_carries_on(bus: &Bus) {
    bus.project("{from: bus, to: db.sqlite, columns: {id: integer}, streams: {$A: {as: t}, $B: {as: idle}}}");
    for end in [20, 40] {
        bus.put("$A", numbered(end - 20..end));
        let count = "transship copy db.sqlite - --stream t -q 2>/dev/null | wc -l";
        let wait = format!("for _ in $(seq 600); do [[ $({count}) == {end} ]] && break; sleep 0.1; done");
        bus.run(&format!("transship run & {wait}; kill -TERM $!; wait $!")).succeeds();
        assert_eq!(
            read::sqlite(bus.path("db.sqlite"), "select count(*), count(distinct id) from t"),
            [format!("{end}|{end}")]
        );
    }
}

#[cfg_attr(not(debug_assertions), allow(dead_code))]
pub fn a_kill_at_any_point_leaves_each_row_once(bus: &Bus) {
    check_each(["db.sqlite", "lake/", "bus"].map(|to| (to, to)), |_, to| {
        let (bus, mut sent) = (Bus::new(bus.run("echo $BUS").stdout.trim()), 0);
        bus.project(&format!(
            "{{from: bus, to: {to}, drain: true, columns: {{id: integer}}, streams: {{$A: {{as: $B}}}}}}"
        ));
        for point in 1.. {
            bus.put("$A", numbered(sent..sent + 3));
            sent += 3;
            if bus.run(&format!("TRANSSHIP_FAULT={point} transship run")).code == 0 {
                assert!(point > 2);
                break;
            }
            bus.run("transship run").succeeds();
        }
        let wanted = sorted((0..sent).map(|id| format!("{{\"id\":{id}}}")).collect());
        if to != "bus" {
            return assert_eq!(sorted(bus.copy(&format!("{to} -")).stdout.lines().collect()), wanted);
        }
        // What is sent again has the same id.
        let found = bus.take("$B", sent);
        let distinct: BTreeSet<_> = each(&found, "body").into_iter().zip(each(&found, "id")).collect();
        assert_eq!(distinct.iter().map(|(body, _)| *body).collect::<Vec<_>>(), wanted);
    });
}
