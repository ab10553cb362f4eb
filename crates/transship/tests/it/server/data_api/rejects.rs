use reqwest::Method;
use serde_json::{Value, json};

use super::{E, OTHER, each, project, retry};
use crate::http::mock::status;
use crate::loading::target::Target;
use crate::server::{Answer, Client, Server};
use crate::support::{Sandbox, check_each};

pub const STEP: &str = "{from: t.csv, to: out.csv, on_error: reject, columns: {n: integer}, checks: [n >= 0]}";
const MIXED: &str = "id,n,zip\n1,5,0042\n2,five,0043\n3,-1,0044\n4,six,0045\n5,1,0046,extra\n6,-20,=1+1\n7,sept,0048\n";

fn serve(sandbox: &Sandbox) -> Server {
    sandbox.write("t.csv", MIXED).run("transship run").fails(3, &[]);
    Server::start(sandbox)
}

fn listed(client: &Client, query: &str) -> Value {
    client.get(&format!("{E}/rejects?{query}")).ok()["rejects"].take()
}

/// The counts of the causes, which must agree with the rejects themselves.
#[track_caller]
fn counts(client: &Client) -> Value {
    let summary = client.get(&format!("{E}/rejects/summary")).ok();
    assert_eq!(summary["count"], listed(client, "limit=1000").as_array().unwrap().len());
    each(summary.pointer("/streams/0/causes").unwrap_or(&json!([])), "/count")
}

fn mend(client: &Client, id: &Value, version: u32, values: Value) -> Answer {
    client.patch(&format!("{E}/rejects/{id}"), json!({"version": version, "values": values}))
}

fn upload(client: &Client, file: impl Into<Vec<u8>>) -> Answer {
    client.send(client.request(Method::PUT, &format!("{E}/rejects/file")).body(file.into()))
}

pub fn count_mend_retry_and_discard(sandbox: &Sandbox) {
    let server = serve(sandbox);
    assert_eq!(counts(&server), json!([3, 2, 1]));
    let causes = server.get(&format!("{E}/rejects/summary")).ok()["streams"][0]["causes"].take();
    assert_eq!([&causes[0]["error"], &causes[0]["column"]], ["\"…\" is not a whole number", "n"]);
    let words = format!("cause={}", causes[0]["cause"].as_str().unwrap());
    let page = server.get(&format!("{E}/rejects?{words}&limit=2")).ok();
    assert_eq!([each(&page["rejects"], "/values/n"), page["count"].clone()], [json!(["five", "six"]), json!(3)]);
    assert_eq!(each(&listed(&server, &format!("{words}&after={}", page["next"])), "/values/n"), json!(["sept"]));

    let (ids, second) = (each(&listed(&server, ""), "/id"), server.account("second", "operator", &[]));
    let mended = mend(&server, &ids[0], 0, json!({"n": "9007199254740993"})).ok();
    assert_eq!([&mended["originals"], &mended["version"]], [&json!({"n": "five"}), &json!(1)]);
    mend(&second, &ids[0], 0, json!({"n": "55"})).fails(409, &["admin has mended"]);
    mend(&second, &ids[0], 1, json!({"m": "55"})).fails(422, &["\"m\""]);
    mend(&second, &ids[3], 0, json!({"id": "5", "n": "1", "zip": "0046"})).ok();
    assert_eq!(counts(&server), json!([3, 2, 1]));

    assert_eq!(retry(&second, json!({"ids": [ids[0], ids[3]]}))["status"], "done");
    assert_eq!(sandbox.read("out.csv"), "id,n,zip\n1,5,0042\n2,9007199254740993,0043\n5,1,0046\n");
    assert_eq!(counts(&server), json!([2, 2]));
    server.get(&format!("{E}/rejects/{}", ids[0])).fails(404, &[]);
    assert_eq!(retry(&second, json!({}))["result"]["streams"][0]["rejected"], 4);
    assert_eq!(counts(&server), json!([2, 2]));

    let discard = |filter: Value| second.post(&format!("{E}/rejects/discard"), filter);
    discard(json!({})).fails(422, &["which rejects"]);
    assert_eq!(discard(json!({"ids": []})).ok()["discarded"], 0);
    assert_eq!(discard(json!({"stream": "t", "cause": causes[0]["cause"]})).ok()["discarded"], 2);
    assert_eq!(discard(json!({"ids": [listed(&server, "")[0]["id"]]})).ok()["discarded"], 1);
    assert_eq!(counts(&server), json!([1]));
    sandbox.write("t.csv", "id,n,zip\n1,1,1\n").run("transship run").succeeds();
    assert_eq!(counts(&server), json!([]));
}

#[test]
fn rejects_are_counted_by_cause_mended_retried_and_discarded() {
    count_mend_retry_and_discard(&project(STEP));
}

#[test]
fn a_reject_is_not_found_through_another_environment() {
    let sandbox = project(STEP);
    let server = serve(&sandbox);
    let id = &listed(&server, "")[0]["id"];
    assert_eq!(server.get(&format!("{OTHER}/rejects")).ok()["rejects"], json!([]));
    server.get(&format!("{OTHER}/rejects/{id}")).fails(404, &[]);
    server.get(&format!("{OTHER}/rejects/{id}/reveal")).fails(404, &[]);
    server.patch(&format!("{OTHER}/rejects/{id}"), json!({"values": {"n": "1"}})).fails(404, &[]);
    for operation in ["discard", "retry"] {
        server.post(&format!("{OTHER}/rejects/{operation}"), json!({"ids": [id]})).fails(404, &[]);
    }
    let file = server.request(Method::PUT, &format!("{OTHER}/rejects/file")).body(format!("_reject,n\n{id},1\n"));
    server.send(file).fails(409, &["no reject"]);
    assert_eq!(each(&listed(&server, ""), "/version"), json!([0, 0, 0, 0, 0, 0]));
}

#[test]
fn a_file_comes_back_as_it_went_and_overwrites_nobody() {
    let sandbox = project(STEP);
    let server = serve(&sandbox);
    let download = |format: &str| server.get(&format!("{E}/rejects/file?format={format}"));
    let (file, ids) = (download("csv").text(), each(&listed(&server, ""), "/id"));
    mend(&server.account("second", "operator", &[]), &ids[2], 0, json!({"n": "6"})).ok();
    upload(&server, file.replace(",five,", ",5,")).fails(409, &["second has mended"]);
    assert_eq!(listed(&server, "")[0]["values"]["n"], "five");
    let file = download("csv").text();
    assert_eq!(upload(&server, file.replace(",five,", ",5,").replace('\n', "\r\n")).ok()["mended"], 1);
    assert_eq!(upload(&server, file.replace(",five,", ",50,")).ok()["mended"], 1);
    assert_eq!(upload(&server, format!("_reject;n\n{};7\n", ids[5])).ok()["mended"], 1);
    assert_eq!(each(&listed(&server, ""), "/values/n"), json!(["50", "-1", "6", null, "-20", "7"]));

    for bad in [&b""[..], b"a,b\n1,2\n", b"PK\x03\x04broken", b"{\"_reject\": ", b"\x00\xff\xfe\x01"] {
        upload(&server, bad).fails(422, &[]);
    }
    sandbox.run("transship rejects retry").fails(3, &[]);
    assert_eq!(sandbox.read("out.csv"), "id,n,zip\n1,5,0042\n2,50,0043\n4,6,0045\n7,7,0048\n");
}

#[test]
fn no_format_changes_a_value_that_nobody_has_touched() {
    let sandbox = project("{from: t.jsonl, to: out.jsonl, on_error: reject, checks: [n > 0]}");
    let first = r#"{"n":0,"long":123456789012345678901234,"d":1.50,"o":{"a":[2.0]},"e":"","m":"12","s":" a\r\nb ","_mended":3}"#;
    sandbox.write("t.jsonl", format!("{first}\n{{\"n\":0,\"d\":2.125,\"m\":12}}\nnot JSON\n"));
    sandbox.run("transship run").fails(3, &[]);
    let server = Server::start(&sandbox);
    check_each(["xlsx", "csv", "jsonl"].map(|format| (format, ())), |format, ()| {
        let file = server.get(&format!("{E}/rejects/file?format={format}")).bytes;
        assert_eq!(upload(&server, file).ok(), json!({"ids": [1, 2, 3], "mended": 0}));
    });
}

#[test]
fn causes_are_few_and_huge_values_are_cut() {
    let checks: Vec<String> = (0..60).map(|n| format!("n <> {n}")).collect();
    let sandbox = project(&format!("{{from: t.csv, to: out.csv, on_error: reject, checks: [{}]}}", checks.join(", ")));
    let rows: String = (1..60).map(|n| format!("{n},x\n")).collect();
    sandbox.write("t.csv", format!("n,text\n0,{}\n{rows}", "é".repeat(5000))).run("transship run").fails(3, &[]);
    let server = Server::start(&sandbox);
    let causes = counts(&server);
    assert_eq!((causes.as_array().unwrap().len(), &causes[0]), (51, &json!(10)));
    let first = &listed(&server, "limit=1")[0];
    assert_eq!(first["values"]["text"], json!({"start": "é".repeat(1024), "bytes": 10_000}));
    assert_eq!(server.get(&format!("{E}/rejects/{}", first["id"])).ok()["values"]["text"], "é".repeat(5000));
}

#[test]
fn a_row_in_doubt_is_settled_and_not_sent_again() {
    let target = Target::new(|asked, records| match asked.body.contains("Welder") {
        true => status(500, "oops"),
        false => records.serve(asked),
    });
    let to = format!("{{url: '{}/', settle: 50ms, new_id: $.id, streams: {{jobs: {{post: jobs}}}}}}", target.mock.url);
    let sandbox = project(&format!("{{from: jobs.csv, to: {to}, key: external_id}}"));
    sandbox.write("jobs.csv", "external_id,title\n0,Baker\n1,Welder\n").run("transship run").fails(3, &["settle"]);
    let server = Server::start(&sandbox);
    let reject = &listed(&server, "")[0];
    assert_eq!(reject["in_doubt"], true);
    let settle = |body: Value| server.post(&format!("{E}/rejects/{}/settle", reject["id"]), body);
    settle(json!({})).fails(422, &["either"]);
    assert_eq!(settle(json!({"id": "4711"})).ok()["settled"], true);
    assert_eq!(retry(&server, json!({"stream": "jobs"}))["status"], "done");
    assert_eq!((counts(&server), target.mock.asked("/jobs").len()), (json!([]), 2));
}
