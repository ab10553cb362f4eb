//! Splits, late surprises, cursors and queries.

use mongodb::bson::oid::ObjectId;
use mongodb::bson::{Bson, DateTime, doc};

use super::Database;
use crate::support::read;

#[test]
#[ignore = "needs MongoDB"]
fn splits_skip_no_type_of_id_and_the_last_document_counts() {
    let database = Database::new();
    let id = |n: i32| match n % 3 {
        _ if n == 0 => Bson::MinKey,
        0 => Bson::Int32(n),
        1 => n.to_string().into(),
        _ => ObjectId::new().into(),
    };
    database.insert("t", (0..3000).map(|n| doc! { "_id": id(n), "n": n, "text": "x".repeat(4500) }));
    database.insert("t", [doc! { "_id": Bson::MaxKey, "n": "last", "late": 1.5 }]);
    let sandbox = database.sandbox();
    sandbox.copy("$DB t.parquet --threads 3 --select n --select late");
    let wanted = (0..3000).map(|n| format!("{n}|∅")).chain([r#""last"|1.5"#.to_owned()]);
    let found = read::parquet(sandbox.path("t.parquet"));
    crate::support::assert_same(&crate::support::sorted(found), &crate::support::sorted(wanted.collect()));

    if cfg!(debug_assertions) {
        sandbox.run("TRANSSHIP_FAULT=2 transship copy $DB $DB --stream t --as u --threads 3").says(&["at PartStaged"]);
    }
    sandbox.copy("$DB $DB --stream t --as u");
    assert!(database.find("u") == database.find("t"));
    assert_eq!(database.collections(), ["t", "u"]);
}

#[test]
#[ignore = "needs MongoDB"]
fn a_cursor_is_pushed_down_and_loses_no_document() {
    let database = Database::new();
    let hour = |n: u32| {
        let id = ObjectId::from_parts(n * 3600, [0; 5], [0; 3]);
        doc! { "_id": id, "n": n, "meta": { "at": DateTime::from_millis(i64::from(n) * 3_600_000) } }
    };
    database.insert("t", (1..=50).map(hour));
    let sandbox = database.sandbox();
    let sync =
        || ["n", "meta.at", "_id"].map(|name| sandbox.copy(&format!("$DB {name}/t.jsonl --stream t --cursor {name}")));
    sync();
    database.insert("t", [hour(51), doc! { "_id": ObjectId::new(), "other": true }]);
    database.run(doc! { "profile": 2 });
    sync();
    database.run(doc! { "profile": 0 });
    for name in ["n", "meta.at", "_id"] {
        assert_eq!(sandbox.read(&format!("{name}/t.jsonl")).lines().count(), 52, "{name}");
    }
    // Only the samples see every document.
    let filter =
        doc! { "ns": format!("{}.t", database.name), "nreturned": { "$gt": 3 }, "command.pipeline.$limit": null };
    assert_eq!(database.all(doc! { "find": "system.profile", "filter": filter }), []);
}

#[test]
#[ignore = "needs MongoDB"]
fn a_query_is_a_filter_or_a_pipeline() {
    let database = Database::new();
    let order = |(id, state): (i32, &str)| doc! { "_id": id, "state": state, "at": DateTime::from_millis(i64::from(id) * 86_400_000) };
    database.insert("orders", [(1, "open"), (2, "open"), (3, "a\"b")].map(order));
    let sandbox = database.sandbox();
    let run = |query: &str| {
        let step = format!("{{from: '${{env:DB}}', to: '-', select: _id, streams: {{orders: {{query: {query:?}}}}}}}");
        sandbox.write(
            "transship.yaml",
            format!("vars: {{state: x, n: x, path: x}}\npipelines: {{p: {{steps: {{s: {step}}}}}}}"),
        );
        sandbox.run(r#"transship run --restart --var 'state=a"b' --var n=2 --var 'path=$state'"#)
    };
    let ids =
        |query: &str| Vec::from_iter(run(query).succeeds().rows().iter().map(|row| row["_id"].to_string())).join(" ");
    assert_eq!(ids(r#"{"state": "open"}"#), "1 2");
    assert_eq!(ids(r#"{state: "${var:state}"}"#), "3");
    assert_eq!(ids("db.orders.find({_id: {$gte: ${var:n}}, at: {$lt: ISODate('1970-01-04')}})"), "2");
    assert_eq!(ids(r#"[{"$match": {"state": "open"}}, {"$group": {"_id": "$state"}}]"#), "\"open\"");
    run(r#"[{"$out": "x"}]"#).fails(2, &["only reads"]);
    run(r#"[{"$project": {"x": "${var:path}"}}]"#).fails(2, &["starts with $"]);
    run(r#"[{"$nothing": 1}]"#).fails(2, &["$nothing", "correct the `query`"]);
    run("select * from orders").fails(2, &["give it as `sql`"]);
    run("db.order.find({})").fails(2, &["did you mean \"orders\""]);
}
