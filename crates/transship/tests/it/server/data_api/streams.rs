use serde_json::{Value, json};

use super::{E, OTHER, each, project};
use crate::server::Server;
use crate::support::{Sandbox, check_each};

const ROWS: usize = 9000;

fn stored() -> (Sandbox, Server) {
    let sandbox = project("{from: in/, to: store.raw}").with("PRIVATE", "of the server");
    let rows: String = (0..ROWS).map(|id| format!("{id},{}\n", id % 3)).collect();
    sandbox.write("in/jobs.csv", format!("id,kind\n{rows}")).write("private.csv", "a\nof the server\n");
    let long = "x".repeat(3000);
    sandbox.write("in/odd one.csv", format!("n,d,text\n123456789012345678901,12345678901234567.89,{long}\n,,\"\"\n"));
    sandbox.write("transship.yaml", sandbox.read("transship.yaml") + "connections: {files: ./}\nvars: {v: 1}\n");
    sandbox.run("transship run").succeeds();
    let server = Server::start(&sandbox);
    (sandbox, server)
}

#[test]
fn a_preview_has_every_row_once_and_every_digit() {
    let (_sandbox, server) = stored();
    let streams = server.get(&format!("{E}/streams")).ok()["streams"].take();
    assert_eq!(each(&streams, "/sql_name"), json!(["store.raw.jobs", "store.raw.\"odd one\""]));
    let (mut ids, mut after) = (Vec::new(), json!(""));
    while let Some(next) = after.as_str() {
        let mut page = server.get(&format!("{E}/streams/store.raw.jobs?limit=1000&after={next}")).ok();
        ids.extend(each(&page["rows"], "/0").as_array().unwrap().clone());
        after = page["next"].take();
    }
    assert_eq!(ids, Vec::from_iter((0..ROWS).map(|id| json!(id.to_string()))));

    let odd = server.get(&format!("{E}/streams/odd%20one")).ok();
    let cut = json!({"start": "x".repeat(2048), "bytes": 3000});
    assert_eq!(odd["rows"], json!([["123456789012345678901", "12345678901234567.89", cut], [null, null, ""]]));
    assert_eq!(odd["columns"][2], json!({"name": "text", "type": "text"}));

    for name in ["private.csv", "..%2F..%2F..%2Fprivate.csv", "files.private", "store.raw"] {
        server.get(&format!("{E}/streams/{name}")).fails(404, &["has no stream"]);
    }
    server.get(&format!("{OTHER}/streams/store.raw.jobs")).fails(404, &[]);
    server.get(&format!("{E}/streams/jobs?after=x")).fails(422, &["`after`"]);
}

#[test]
fn sql_reads_the_store_and_nothing_else() {
    let (sandbox, server) = stored();
    let viewer = server.account("viewer", "viewer", &["default"]);
    let query = |sql: &str| viewer.post(&format!("{E}/query"), json!({"sql": sql, "limit": 2}));
    let result = query("select kind, count(*) from store.raw.jobs group by 1 order by 1").ok();
    assert_eq!([&result["rows"], &result["more"]], [&json!([["0", "3000"], ["1", "3000"]]), &json!(true)]);
    let exact = query("select max(d) + 0.01, '${env:PRIVATE}' from \"odd one\"").ok();
    assert_eq!([&exact["rows"], &exact["more"]], [&json!([["12345678901234567.90", "${env:PRIVATE}"]]), &json!(false)]);

    let absolute = format!("select * from \"{}\"", sandbox.path("private.csv").display());
    let refused = [
        (absolute.as_str(), "has no stream"),
        ("select * from 'private.csv'", "has no stream"),
        ("select * from files.private", "has no stream"),
        ("select (select max(a) from \"./private.csv\") from jobs", "has no stream"),
        ("select * from store.\"../../../..\".private", "has no stream"),
        ("select * from information_schema.df_settings", "has no stream"),
        ("select * from read_csv('private.csv')", "no table function"),
        ("select ${env:PRIVATE}", "not valid"),
        ("select ${var:v}", "not valid"),
        ("copy (select 1) to 'made.csv'", "one query"),
        ("select 1; drop table jobs", "one query"),
        ("select nope from jobs", "does not exist"),
    ];
    check_each(refused, |sql, words| assert!(!query(sql).fails(422, &[words]).text().contains("of the server")));
    assert!(!sandbox.path("made.csv").exists());
    server.post(&format!("{OTHER}/query"), json!({"sql": "select * from jobs"})).fails(422, &["has no stream"]);
    assert!(server.get("/api/audit?environment=default").text().contains("select kind, count(*)"));
}

#[test]
fn sql_that_takes_too_long_or_too_much_is_ended_and_the_server_is_not() {
    let (_sandbox, server) = stored();
    let query = |request: Value| server.post(&format!("{E}/query"), request);
    let endless = "with recursive r as (select 1 n union all select n from r) select count(*) from r";
    query(json!({"sql": endless, "seconds": 1})).fails(422, &["more than 1 s"]);
    query(json!({"sql": "select repeat('0123456789', 100000000)"})).fails(422, &["memory"]);
    assert_eq!(query(json!({"sql": "select * from generate_series(1, 1000000000000)"})).ok()["more"], true);
}

#[test]
fn the_schema_log_is_paged_from_the_newest() {
    let sandbox = project("{from: t.csv, to: store.raw}");
    for rows in ["a\n1\n", "a,b\n1,x\n", "a,b,c\n1,x,2\n", "a,c\n1,2\n"] {
        sandbox.write("t.csv", rows).run("transship run").succeeds();
    }
    let server = Server::start(&sandbox);
    let page = server.get(&format!("{E}/schema-changes?limit=2")).ok();
    assert_eq!(
        [each(&page["changes"], "/column"), each(&page["changes"], "/before")],
        [json!(["b", "c"]), json!(["text", null])]
    );
    let last = server.get(&format!("{E}/schema-changes?before={}", page["next"])).ok();
    assert_eq!([each(&last["changes"], "/after"), last["next"].clone()], [json!(["text"]), json!(null)]);
    assert_eq!(server.get(&format!("{OTHER}/schema-changes")).ok()["changes"], json!([]));
}
