use serde_json::{Value, json};

use super::{Bus, each, numbered};
use crate::http::mock::{Mock, ok, status};
use crate::support::sorted;

pub fn bodies_and_headers_are_relayed_unchanged(bus: &Bus) {
    let bodies =
        [r#"{"n": 12345678901234567.890, "s": "0042"}"#, "{\n \"other\": {\"a\": null}, \"n\": 1E3\n}", "{}", "{}"];
    let headers = json!({"traceparent": "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01", ":odd": "é"});
    bus.put(
        "$A",
        bodies.iter().enumerate().map(|(id, body)| json!({"body": body, "id": format!("m{id}"), "headers": headers})),
    );
    bus.copy("$BUS $BUS --stream $A --as $B --drain");
    bus.copy("$BUS $BUS --stream $A --as $B --drain");
    let relayed = bus.take("$B", 4);
    assert_eq!((each(&relayed, "body"), each(&relayed, "id")), (bodies.to_vec(), vec!["m0", "m1", "m2", "m3"]));
    assert!(relayed.iter().all(|message| message["headers"] == headers), "{relayed:?}");
}

pub fn headers_pass_every_transform(bus: &Bus) {
    let bodies = [
        r#"{"id":1,"kind":"a","secret":1,"price":1.50,"tags":["x","y"],"of":{"p":1}}"#,
        r#"{"id":2,"kind":"skip","tags":["z"]}"#,
        r#"{"id":3,"kind":"b","price":null,"tags":["w"],"of":{"q":2}}"#,
        r#"{"id":4,"kind":"b","tags":[]}"#,
    ];
    let through = |options: &str, wanted: &[(&str, &str)]| {
        let bus = Bus::new(bus.run("echo $BUS").stdout.trim());
        bus.write("kinds.csv", "from,to\na,Alpha\nb,Beta\nskip,Skip\n");
        bus.put(
            "$A",
            bodies.iter().zip(1..).map(|(body, id)| json!({"body": body, "headers": {"trace": format!("t{id}")}})),
        );
        bus.project(&format!("{{from: bus, to: bus, drain: true, streams: {{$A: {{as: $B, {options}}}}}}}"));
        let outcome = bus.run("transship run");
        let sent = bus.take("$B", if outcome.code == 0 { wanted.len() } else { 0 });
        let found: Vec<_> =
            sent.iter().map(|own| (own["body"].as_str().unwrap(), own["headers"]["trace"].as_str().unwrap())).collect();
        assert_eq!(found, wanted, "{outcome}");
    };
    through(
        "select: ['!secret', '!tags', '!kind'], columns: {id: {type: text, as: code}}, checks: ['code is not null']",
        &[
            (r#"{"code":"1","price":1.50,"of":{"p":1}}"#, "t1"),
            (r#"{"code":"2"}"#, "t2"),
            (r#"{"code":"3","price":null,"of":{"q":2}}"#, "t3"),
            (r#"{"code":"4"}"#, "t4"),
        ],
    );
    through(
        "sql: \"with kept as (select id, tags from $A where kind <> 'skip' and gone is null) select id * 2 as n, unnest(tags) as tag from kept\"",
        &[(r#"{"n":2,"tag":"x"}"#, "t1"), (r#"{"n":2,"tag":"y"}"#, "t1"), (r#"{"n":6,"tag":"w"}"#, "t3")],
    );
    through(
        "select: [kind, 'x_*'], lookup: {kind: {from: kinds.csv, match: from, take: to}}",
        &[
            (r#"{"kind":"Alpha"}"#, "t1"),
            (r#"{"kind":"Skip"}"#, "t2"),
            (r#"{"kind":"Beta"}"#, "t3"),
            (r#"{"kind":"Beta"}"#, "t4"),
        ],
    );
    bus.put(
        "$A",
        bodies[..2].iter().zip(1..).map(|(body, id)| json!({"body": body, "headers": {"trace": format!("t{id}")}})),
    );
    bus.copy("$BUS $BUS --stream $A --as $B --drain --select id --select tags --key id --set nested=tables");
    let child = |own: &Value| {
        let body: serde_json::Map<_, _> = serde_json::from_str(own["body"].as_str().unwrap()).unwrap();
        format!("{} {}", Value::from_iter(body.into_values()), own["headers"]["trace"])
    };
    assert_eq!(
        sorted(bus.take("${B}__tags", 3).iter().map(child).collect()),
        [r#"[1,1,"x"] "t1""#, r#"[1,2,"y"] "t1""#, r#"[2,1,"z"] "t2""#]
    );
    assert_eq!(sorted(each(&bus.take("$B", 2), "body")), [r#"{"id":1}"#, r#"{"id":2}"#]);
}

pub fn a_value_waits_for_its_mapping(bus: &Bus) {
    let message = |state: &str| json!({"body": json!({"state": state}).to_string(), "headers": {"trace": state}});
    bus.project("{from: bus, to: bus, streams: {$A: {as: $B, map: {state: states}}}}\nmappings: {file: m.xlsx, lists: {states: {allowed: [New]}}}");
    bus.put("$A", [message("New")]);
    bus.run("transship run --drain").succeeds();
    bus.put("$A", [message("odd")]);
    for _ in 0..2 {
        bus.run("transship run --drain").fails(4, &["\"odd\""]);
    }
    let sent = bus.take("$B", 1);
    assert_eq!((each(&sent, "body"), &sent[0]["headers"]), (vec![r#"{"state":"New"}"#], &json!({"trace": "New"})));
}

pub fn bad_messages_are_set_aside_whole_and_come_back(bus: &Bus) {
    let long = format!(r#"{{"id":5,"n":1,"text":"{}"}}"#, "x".repeat(2000));
    let bodies = [
        r#"{"id":1,"n":4}"#,
        "{\"id\":2,",
        r#"{"n":3}"#,
        "[1]",
        &long,
        r#"{"id":6,"n":0}"#,
        r#"{"id":7,"n":-1}"#,
        r#"{"id":8,"n":2}"#,
    ];
    let sent = bodies
        .iter()
        .zip(1..)
        .map(|(body, id)| json!({"body": body, "id": format!("m{id}"), "headers": {"trace": format!("t{id}")}}));
    bus.put("$A", sent.chain([json!({"hex": "ff00", "id": "m9"})]));
    bus.project(
        "{from: {use: bus, max_message: 1kB}, to: bus, drain: true, streams: {$A: {as: $B, key: id, \
         sql: 'select id, cast(8 / n as bigint) as share from $A', checks: ['share > 0']}}}",
    );
    bus.run("transship run").fails(3, &["7 rows are set aside"]);
    assert_eq!(sorted(each(&bus.take("$B", 2), "body")), [r#"{"id":1,"share":2}"#, r#"{"id":8,"share":4}"#]);
    let mut rejects = bus.run("transship rejects export").succeeds().rows();
    rejects.sort_by_key(|reject| reject["_message_id"].to_string());
    assert_eq!(each(&rejects, "_message_id"), ["m2", "m3", "m4", "m5", "m6", "m7", "m9"]);
    assert_eq!(each(&rejects, "_unread"), [bodies[1], "", "[1]", "", "", "", r"\xff00"]);
    assert_eq!((&rejects[4]["_headers"], &rejects[4]["n"]), (&json!({"trace": "t6"}), &json!(0)));
    assert_eq!(rejects[3]["text"].as_str().unwrap().len(), 2000);

    rejects[4]["n"] = json!(1);
    bus.write("mended.jsonl", rejects[4].to_string());
    bus.run("transship rejects retry --from mended.jsonl");
    let mended = bus.take("$B", 1).into_iter().find(|message| message["id"] == "m6").unwrap();
    assert_eq!((&mended["body"], &mended["headers"]), (&json!(r#"{"id":6,"share":8}"#), &json!({"trace": "t6"})));
    assert_eq!(bus.run("transship rejects export").rows().len(), 6);
}

pub fn json_that_is_no_row_is_exported_as_it_came(bus: &Bus) {
    let bodies = [r#"{"a":"\ud800"}"#, r#"{"a":1,"a":2}"#, r#"{"a":[{"b":"\udc00"}]}"#];
    bus.put("$A", bodies.map(|body| json!({"body": body})));
    bus.try_copy("$BUS db.sqlite --stream $A --key id --drain").fails(3, &[]);
    assert_eq!(each(&bus.run("transship rejects export").succeeds().rows(), "_unread"), bodies);
}

pub fn rows_of_a_file_become_messages(bus: &Bus) {
    bus.write("t.csv", "id,zip,sum\n1,0042,1.50\n2,,\n2,,\n");
    bus.copy("t.csv $BUS --as $A");
    let sent = bus.take("$A", 3);
    let twin = r#"{"id":2,"zip":null,"sum":null}"#;
    assert_eq!(each(&sent, "body"), [r#"{"id":1,"zip":"0042","sum":1.50}"#, twin, twin]);
    assert_ne!(sent[1]["id"], sent[2]["id"]);
    bus.copy("t.csv $BUS --as $B --cursor id");
    bus.write("t.csv", "id,zip,sum\n1,0042,1.50\n2,,\n2,,\n3,,\n");
    bus.copy("t.csv $BUS --as $B --cursor id");
    assert_eq!(bus.take("$B", 4).len(), 4);
    bus.write("bad.csv", "id\n1\nx\n");
    bus.try_copy("bad.csv $BUS --as $C --set columns.id=integer").fails(1, &["line 3"]);
    assert_eq!(bus.take("$C", 0).len(), 0);
}

pub fn avro_bodies(bus: &Bus) {
    let schema = json!({"type": "record", "name": "Bill", "fields": [
        {"name": "id", "type": "long"},
        {"name": "sum", "type": ["null", {"type": "bytes", "logicalType": "decimal", "precision": 22, "scale": 2}]},
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}},
        {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["new", "law"]}},
        {"name": "votes", "type": {"type": "map", "values": ["int", "string"]}},
        {"name": "tags", "type": {"type": "array", "items": "string"}},
    ]});
    let row = r#"{"id":7,"sum":-12345678901234567.89,"at":"2031-04-05T06:07:08.000009Z","state":"law","votes":{"a":1,"b":"x"},"tags":["p"]}"#;
    bus.write("bill.avsc", schema.to_string()).write("bills.jsonl", row);
    let encode = "import datetime as d, decimal, fastavro, io, json; out = io.BytesIO(); row = json.load(open('bills.jsonl'), parse_float=decimal.Decimal); \
        row['at'] = d.datetime.fromisoformat(row['at']); fastavro.schemaless_writer(out, json.load(open('bill.avsc')), row); print(out.getvalue().hex(), end='')";
    let datum = bus.run(&format!("$PYTHON -c \"{encode}\"")).succeeds().stdout;
    bus.copy("bills.jsonl $BUS --as $A --set to.avro.schema=bill.avsc --set to.avro.id=258");
    assert_eq!(each(&bus.take("$A", 1), "hex"), [format!("0000000102{datum}")]);
    bus.put("$B", [json!({"hex": datum}), json!({"hex": format!("{datum}00")}), json!({"hex": datum[..10]})]);
    let read =
        bus.try_copy("$BUS - --stream $B --drain --set from.avro.schema=bill.avsc").fails(3, &["2 rows are set aside"]);
    assert_eq!(read.stdout.trim(), row);
    bus.write("inexact.jsonl", row.replace(".89", ".891"));
    bus.try_copy("inexact.jsonl $BUS --as $C --set to.avro.schema=bill.avsc")
        .fails(1, &["does not fit the Avro schema", "\"sum\""]);
    bus.copy("bills.jsonl $BUS --as $C --set to.avro.schema=bill.avsc --set to.avro.framing=container");
    assert_eq!(bus.copy("$BUS - --stream $C --drain").stdout.trim(), row);
}

pub fn an_api_refuses_one_message(bus: &Bus) {
    let api = Mock::new(|asked| if asked.body.contains('1') { status(403, "no") } else { ok("{}") });
    bus.put("$A", numbered(0..3).map(|message| json!({"body": message["body"], "headers": {"trace": "t"}})));
    bus.project(&format!("{{from: bus, to: {{url: '{}', streams: {{items: {{post: items}}}}}}, streams: {{$A: {{as: items, key: id}}}}}}", api.url));
    bus.run("transship run --drain").fails(3, &["1 row is set aside"]);
    bus.run("transship run --drain").succeeds();
    assert_eq!(
        sorted(api.asked("").into_iter().map(|asked| asked.body).collect()),
        [r#"{"id":0}"#, r#"{"id":1}"#, r#"{"id":2}"#]
    );
    let rejects = bus.run("transship rejects export").rows();
    assert_eq!((rejects.len(), &rejects[0]["id"], &rejects[0]["_headers"]), (1, &json!(1), &json!({"trace": "t"})));
    assert!(rejects[0]["_error"].as_str().unwrap().contains("403"));
}

pub fn wrong_settings_are_refused(bus: &Bus) {
    bus.put("$A", numbered(0..2).chain([json!({"body": "oops"})]));
    bus.write("full.csv", "id\n9\n");
    for (arguments, words) in [
        ("$BUS", "both read and written"),
        ("full.csv", "is not empty"),
        ("t.csv --mode replace", "`mode: replace` is not for a queue"),
        ("t.csv --cursor id", "`cursor` is not for a queue"),
        ("- --format csv", "only as JSON Lines"),
        ("t.csv --sql \"select count(*) from $A\"", "partial result"),
        ("t.csv --sql \"select nonesuch(id) from $A\"", "nonesuch"),
    ] {
        bus.try_copy(&format!("$BUS {arguments} --stream $A --drain")).fails(2, &[words]);
    }
    bus.try_copy("$BUS t.csv --stream $A --drain --set on_error=stop").fails(1, &["not valid JSON"]);
    bus.project("{from: bus, to: t.csv, streams: [$A]}\n      next: {from: t.csv, to: u.csv}");
    for command in ["check", "run"] {
        bus.run(&format!("transship {command}")).fails(2, &["must be the last"]);
    }
    assert_eq!(bus.take("$A", 3).len(), 3);
}
