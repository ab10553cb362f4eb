//! Every operation of the OpenAPI file, as nobody, as each role, and from another environment.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;
use serde_json::{Value, json};

use super::{Answer, Client, Server};
use crate::support::{Sandbox, check_each};

/// Who may call what, written without a look at the server's own registry. `E` is an environment's path. `*` marks the
/// reads that show rows or values, and `all` is an administrator of all environments.
const RIGHTS: &str = "
    nobody        GET /health, GET /api/openapi.json, POST /api/session, GET /api/setup, POST /api/setup
    nobody        GET /api/oidc/start, GET /api/oidc/callback
    viewer        GET /api/session, DELETE /api/session, PUT /api/session/password
    viewer        GET /api/tokens, POST /api/tokens, DELETE /api/tokens/{id}
    administrator GET /api/accounts, POST /api/accounts, PATCH /api/accounts/{name}, DELETE /api/accounts/{name}
    administrator GET /api/audit

    viewer        GET /api/environments, GET E, GET E/variables, GET E/secrets, GET E/connections
    operator      PATCH E/variables, PUT E/variables/{name}, DELETE E/variables/{name}
    operator      PUT E/secrets/{name}, DELETE E/secrets/{name}, POST E/connections/{name}/test
    administrator DELETE E
    all           POST /api/environments

    viewer        *GET E/mappings/{list}, *GET E/workbook, GET E/mappings, GET E/flags
    operator      PATCH E/mappings/{list}, PUT E/workbook, PUT E/flags/{name}
    viewer        *GET E/steps/{step}/sample, *GET E/steps/{step}/sample/{rank}, GET E/steps/{step}/approval
    viewer        *GET E/steps/{step}/verification, *GET E/steps/{step}/report, GET E/steps/{step}/undo
    operator      POST E/steps/{step}/sample, POST E/steps/{step}/approval, POST E/steps/{step}/approval/examine
    operator      POST E/steps/{step}/verification, POST E/steps/{step}/undo

    viewer        GET /metrics, GET /api/waiting, GET /api/jobs, GET E/pipelines, GET E/pipelines/{pipeline}
    viewer        GET E/pipelines/{pipeline}/schedule, GET E/runs, GET E/runs/{id}
    viewer        GET E/jobs, GET E/jobs/{id}, GET E/jobs/{id}/log, GET /api/schedules
    operator      POST E/pipelines/{pipeline}/runs, POST E/jobs/{id}/stop
    operator      POST E/pipelines/{pipeline}/schedule/pause, POST E/pipelines/{pipeline}/schedule/resume

    viewer        *GET E/rejects, *GET E/rejects/summary, *GET E/rejects/{id}, *GET E/rejects/file
    operator      PATCH E/rejects/{id}, PUT E/rejects/file, POST E/rejects/{id}/settle, POST E/rejects/discard
    operator      POST E/rejects/retry
    viewer        GET E/schema-changes, GET E/streams, *GET E/streams/{stream}, POST E/query
    viewer        GET E/records, *GET E/records/{stream}, *GET E/records/{stream}/record
    operator      POST E/records/{stream}/fix, POST E/records/{stream}/retract, POST E/records/{stream}/reprocess
    administrator POST E/records/{stream}/forget, POST E/reveal, POST E/reveal/error, *GET E/rejects/{id}/reveal
";
const RANKS: [&str; 5] = ["nobody", "viewer", "operator", "administrator", "all"];
/// After these, the caller or the environment may be gone.
const LAST: [&str; 2] = ["DELETE /api/environments/{env}", "DELETE /api/session"];

/// A project in which `acme` has a run, a store, a reject, records and an open mapping. It names no host.
pub fn under_way() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in/people.csv", "id,stage\n1,New\n2,Phone call\n-3,New\n").write(
        "transship.yaml",
        r#"
vars: {region: north}
connections: {old: in/, new: "out/${run:env}/"}
mappings:
  lists: {stages: {allowed: [New, Hired]}}
  flags: {with_notes: true}
pipelines:
  migrate:
    schedule: {cron: "0 0 29 2 *"}
    steps:
      extract: {from: old, to: store.raw, key: id, checks: ["id > 0"], on_error: reject}
      keep: {from: store.raw, to: store.kept, key: id, records: true}
      load: {from: store.raw, to: new, key: id, map: {stage: stages}, approve: true}
environments: {acme: {}, globex: {}}
"#,
    );
    sandbox.run("transship run --env acme").fails(4, &["stages"]);
    sandbox
}

/// Names in [`under_way`], for the parameters of paths.
pub const NAMES: [(&str, &str); 8] = [
    ("env", "acme"),
    ("pipeline", "migrate"),
    ("step", "load"),
    ("list", "stages"),
    ("stream", "people"),
    ("name", "region"),
    ("id", "1"),
    ("rank", "1"),
];

fn rank(name: &str) -> usize {
    RANKS.iter().position(|rank| *rank == name).unwrap()
}

/// Each operation's least rank, and whether it must be audited.
fn rights() -> BTreeMap<String, (usize, bool)> {
    let mut rights = BTreeMap::new();
    for (who, operations) in RIGHTS.lines().filter_map(|line| line.trim().split_once(' ')) {
        for operation in operations.split(',').map(str::trim) {
            let name = operation.trim_start_matches('*').replace(" E", " /api/environments/{env}");
            rights.insert(name, (rank(who), who != "nobody" && !operation.starts_with("GET")));
        }
    }
    rights
}

fn operations(description: &Value) -> BTreeMap<String, &Value> {
    let paths = description["paths"].as_object().unwrap().iter();
    let of_path = paths.flat_map(|(path, item)| item.as_object().unwrap().iter().map(move |method| (path, method)));
    of_path.map(|(path, (method, operation))| (format!("{} {path}", method.to_uppercase()), operation)).collect()
}

fn filled(operation: &str, environment: &str) -> String {
    let operation = operation.replace("{env}", environment);
    NAMES.iter().fold(operation, |text, (parameter, name)| text.replace(&format!("{{{parameter}}}"), name))
}

fn call(client: &Client, operation: &str) -> Answer {
    let (method, path) = operation.split_once(' ').unwrap();
    let request = client.request(method.parse().unwrap(), path);
    // Enough to reach the check that only this operation makes itself.
    client.send(if operation == "POST /api/environments" { request.json(&json!({"name": "acme"})) } else { request })
}

#[test]
fn each_caller_gets_what_the_table_allows_and_no_more() {
    let sandbox = under_way();
    let server = Server::start(&sandbox);
    let (rights, description) = (rights(), server.nobody().get("/api/openapi.json").ok());
    let described = operations(&description);
    let untold: Vec<&String> = described.keys().filter(|name| !rights.contains_key(*name)).collect();
    let absent: Vec<&String> = rights.keys().filter(|name| !described.contains_key(*name)).collect();
    assert!(untold.is_empty() && absent.is_empty(), "not in the table: {untold:#?}\nnot in the API: {absent:#?}");

    let outsider = server.account("outsider", "administrator", &["globex"]);
    let forged = server.nobody().with("authorization", &format!("Bearer tsp_{}", "0".repeat(64)));
    // Each with its rank, and whether it has `acme`.
    let callers = [
        ("nobody", server.nobody(), "nobody", false),
        ("a forged token", forged, "nobody", false),
        ("a viewer's token", server.token(json!({"name": "reads", "role": "viewer"})), "viewer", true),
        ("a token of globex", server.token(json!({"name": "far", "environments": ["globex"]})), "administrator", false),
        ("globex's administrator", outsider, "administrator", false),
        ("a viewer", server.account("viewer", "viewer", &["acme"]), "viewer", true),
        ("an operator", server.account("operator", "operator", &["acme"]), "operator", true),
        ("acme's administrator", server.account("local", "administrator", &["acme"]), "administrator", true),
        ("the administrator", server.sign_in("admin"), "all", true),
    ];
    let mut order: Vec<&String> = rights.keys().collect();
    order.sort_by_key(|name| LAST.iter().position(|last| last == name));
    check_each(order.into_iter().map(|name| (name, rights[name])), |name, (least, is_audited)| {
        assert_eq!(described[name]["security"] == json!([]), least == 0);
        let needs_session = ["POST /api/tokens", "DELETE /api/session", "PUT /api/session/password"].contains(&name);
        let request = filled(name, "acme");
        for (who, client, own_rank, has_acme) in &callers {
            let (answer, own_rank) = (call(client, &request), rank(own_rank));
            if own_rank == 0 && least > 0 {
                assert_eq!(answer.status, 401, "{who}: {answer}");
            } else if own_rank < least || name.contains("{env}") && !has_acme {
                assert_eq!(answer.status, 403, "{who}: {answer}");
            } else if !(needs_session && who.contains("token")) {
                assert!(answer.status < 500 && ![401, 403].contains(&answer.status), "{who}: {answer}");
            }
        }
        if is_audited && !LAST.contains(&name) {
            let log = server.get("/api/audit?limit=3").ok();
            let is_it = |entry: &Value| {
                entry["user"] == "admin" && entry["what"][0] == request.as_str() && entry["status"] != 403
            };
            assert!(log["entries"].as_array().unwrap().iter().any(is_it), "it is not audited: {log}");
        }
    });
}

#[test]
fn nothing_of_an_environment_is_found_through_another() {
    let sandbox = under_way();
    let server = Server::start(&sandbox);
    server.post("/api/environments/acme/pipelines/migrate/runs", json!({})).ok();
    server.account("of-acme", "operator", &["acme"]).token(json!({"name": "for acme"}));
    let outsider = server.account("outsider", "administrator", &["globex"]);
    let mut found_at_home = 0;
    for name in
        rights().keys().filter(|name| name.starts_with("GET") || name.contains("{id}") && name.contains("{env}"))
    {
        let answer = call(&outsider, &filled(name, "globex"));
        assert!(!answer.text().contains("acme") && !answer.text().contains("Phone call"), "{answer}");
        if name.contains("{id}") {
            assert!(answer.status >= 400, "{answer}");
            found_at_home += usize::from(name.starts_with("GET") && call(&server, &filled(name, "acme")).status == 200);
        }
    }
    assert!(found_at_home >= 4, "the run, the job, its log and the reject are there to be found");
}

#[test]
fn the_description_is_whole() {
    let sandbox = super::customers();
    let answer = Server::start(&sandbox).nobody().get("/api/openapi.json");
    let (description, text, mut ids) = (answer.ok(), answer.text(), BTreeSet::new());
    let references = Regex::new(r##""\$ref":"#([^"]+)""##).unwrap();
    let targets = references.captures_iter(&text).map(|found| found[1].to_owned());
    assert_eq!(
        targets.filter(|target| description.pointer(target).is_none()).collect::<BTreeSet<_>>(),
        BTreeSet::new()
    );
    for (name, operation) in operations(&description) {
        assert!(ids.insert(operation["operationId"].to_string()), "{name} has another's id");
        assert!(operation["summary"].is_string(), "{name} has no summary");
    }
}
