//! A credential goes only to the address that it was entered for.

use serde_json::{Value, json};

use super::{ACME, api, enter, serving, set};
use crate::server::Client;
use crate::support::{Sandbox, check_each};

fn test(client: &Client, name: &str) -> Value {
    client.post(&format!("{ACME}/connections/{name}/test"), json!({})).ok()
}

#[test]
fn a_new_address_needs_its_secret_again() {
    let (sandbox, own, other) = (Sandbox::new(), api(), api());
    let project = r#"
vars: {url: OTHER}
connections:
  url: {url: "${var:url}", auth: {bearer: "${secret:url}"}}
  token_url: {url: OWN, auth: {oauth2: {token_url: "${var:token_url}", client_id: i, client_secret: "${secret:token_url}"}}}
  origins: {url: OWN, origins: ["${var:origins}"], headers: {X-Key: "${secret:origins}"}}
  proxy: {url: OWN, proxy: "${var:proxy}", params: {key: "${secret:proxy}"}}
  endpoint: {url: "s3://bucket/", endpoint: "${var:endpoint}", access_key_id: i, secret_access_key: "${secret:endpoint}"}
  tap: {tap: {command: [tap]}, config: {api: "${var:tap}", token: "${secret:tap}"}}
  port: {url: "http://127.0.0.1:${var:port}/", auth: {bearer: "${secret:port}"}}
  lookup: ${var:lookup}
  inner: {url: "${var:inner}", auth: {bearer: "${var:word}"}}
  kept: {url: "${secret:address}", auth: {bearer: "${secret:kept}"}}
pipelines:
  p:
    notify: {webhook: "${var:webhook}/${secret:webhook}"}
    steps:
      l: {from: url, to: store.l, lookup: {a: {from: lookup, get: "?q={value}&key=${secret:lookup}", take: $.a}}}
      s: {from: url, to: store.raw, command: {run: cat, env: {API: "${var:command}", TOKEN: "${secret:command}"}}}
"#;
    let server = serving(&sandbox, &project.replace("OWN", &own.url).replace("OTHER", &other.url));
    let operator = server.account("operator", "operator", &["acme"]);
    let port = |url: &str| url.rsplit(':').next().unwrap().to_owned();
    let names = ["url", "token_url", "origins", "proxy", "endpoint", "tap", "webhook", "command", "lookup"];
    let cases = names.map(|name| (name, [own.url.clone(), other.url.clone()]));
    check_each(cases.into_iter().chain([("port", [port(&own.url), port(&other.url)])]), |name, [own, other]| {
        enter(&operator, json!({name: own}), json!({name: "first"})).ok();
        for client in [&operator, &server.admin] {
            set(client, name, &other).fails(422, &[&format!("the secret {name} was not entered")]);
        }
        enter(&operator, json!({name: other}), json!({name: "second"})).ok();
        enter(&operator, json!({name: own}), json!({name: "third"})).ok();
        set(&operator, name, &other).fails(422, &[]);
    });
    let behind = format!("{}@{}", own.url, other.url.trim_start_matches("http://"));
    for moved in [behind, own.url.replace("http:", "https:")] {
        set(&operator, "url", &moved).fails(422, &["was not entered"]);
    }
    operator.delete(&format!("{ACME}/variables/url")).fails(422, &["was not entered"]);
    operator.delete(&format!("{ACME}/variables/proxy")).ok();
    set(&operator, "proxy", &other.url).fails(422, &["was not entered"]);
    set(&operator, "proxy", &own.url).ok();
    enter(&operator, json!({"inner": own.url, "word": "first"}), json!({"address": own.url, "kept": "first"})).ok();
    set(&operator, "inner", &other.url).fails(422, &["the variable word was not entered"]);
    enter(&operator, json!({}), json!({"address": other.url})).fails(422, &["the secret kept was not entered"]);

    set(&operator, "url", &format!("{}/v2/", own.url)).ok();
    assert_eq!(test(&operator, "url")["ok"], true);
    assert_eq!(own.asked("/v2/")[0].header("authorization"), "Bearer third");
    assert!(other.asked("").is_empty());
}

#[test]
fn what_cannot_be_entered_again_is_moved_only_by_an_administrator() {
    let (sandbox, own, other) = (Sandbox::new().with("TOKEN", "of-machine"), api(), api());
    let project = r#"
connections:
  machine: {url: "${var:machine}", auth: {bearer: "${env:TOKEN}"}}
  written: {url: "${var:written}", auth: {bearer: in-the-file}}
  certificate: {url: "${var:certificate}", tls: {cert_file: client.pem}}
  ambient: ${var:ambient}
  path: {url: "OWN/customers/${var:path}/", auth: {bearer: "${env:TOKEN}"}}
  shell: {url: "${var:shell}", auth: {bearer: "${secret:shell}"}}
  early: {url: "${var:early}", auth: {bearer: "${secret:early}"}}
"#;
    let server = serving(&sandbox, &project.replace("OWN", &own.url));
    let [operator, limited] = ["operator", "administrator"].map(|role| server.account(role, role, &["acme"]));
    let login = |url: &str| url.replace("http://", "postgres://user@") + "/db";
    let cases = ["machine", "written", "certificate"].map(|name| (name, [own.url.clone(), other.url.clone()]));
    let more = [("ambient", [login(&own.url), login(&other.url)]), ("path", ["acme".to_owned(), "other".to_owned()])];
    check_each(cases.into_iter().chain(more), |name, [own, other]| {
        set(&operator, name, &own).fails(403, &["administrator"]);
        set(&server, name, &own).ok();
        set(&operator, name, &other).fails(403, &["administrator"]);
        set(&limited, name, &other).fails(403, &["administrator"]);
    });
    assert_eq!(test(&operator, "machine")["ok"], true);

    sandbox.run("echo from-shell | transship secret set shell --env acme").succeeds();
    set(&operator, "shell", &other.url).fails(422, &["was not entered"]);
    set(&server, "shell", &own.url).ok();
    enter(&limited, json!({}), json!({"early": "known to one"})).ok();
    set(&operator, "early", &other.url).fails(422, &["was not entered"]);
    set(&limited, "early", &own.url).ok();
    set(&limited, "early", &other.url).fails(422, &["was not entered"]);
    assert!(other.asked("").is_empty());
}

#[test]
fn a_change_of_the_project_file_sends_no_secret_to_an_entered_address() {
    let (sandbox, mock) = (Sandbox::new(), api());
    let project = |auth: &str| {
        format!("pipelines: {{p: {{steps: {{s: {{from: {{url: '${{var:url}}/rows', {auth}}}, to: out.csv}}}}}}}}")
    };
    let server = serving(&sandbox, &project("rate: 9/s"));
    enter(&server, json!({"url": mock.url}), json!({"token": "for elsewhere"})).ok();
    sandbox.write("transship.yaml", project("auth: {bearer: '${secret:token}'}"));
    sandbox.run("transship run --env acme").fails(2, &["the secret token was not entered"]);
    set(&server, "unrelated", "x").ok();
    sandbox.run("transship run --env acme").fails(2, &["the secret token was not entered"]);
    let lookup = "rate: 9/s}, lookup: {id: {get: 'x?q={value}&key=${secret:token}', take: $.a}";
    sandbox.write("transship.yaml", project(lookup)).run("transship run --env acme").fails(2, &["was not entered"]);
    sandbox.write("transship.yaml", project("auth: {bearer: '${secret:token}'}"));
    assert!(mock.asked("").is_empty());
    enter(&server, json!({}), json!({"token": "for here"})).ok();
    sandbox.run("transship run --env acme").succeeds();
    assert_eq!(mock.asked("/rows")[0].header("authorization"), "Bearer for here");
}

#[test]
fn what_is_bound_in_a_query_goes_only_to_its_database() {
    let (sandbox, own, other) = (Sandbox::new().with("TENANT", "of-machine"), api(), api());
    let project = r#"
connections: {named: "${var:stream}", beside: "${var:joined}"}
mappings:
  file: mappings.xlsx
  lists: {l: {allowed_from: {url: "${var:list}", query: "select a from t where k = ${secret:list}"}}}
pipelines:
  p:
    steps:
      query: {from: "${var:query}", to: store.q, query: "select * from t where k = ${secret:query}"}
      stream: {from: named, to: store.s, streams: {t: {query: "select ${secret:stream} -- ${secret:unused}"}}}
      sql: {from: "${var:sql}", to: store.c, sql: "select * from t where k = ${secret:sql}"}
      joined: {from: store.q, to: store.j, sql: "select * from beside.t where k = ${secret:joined}"}
      machine: {from: "${var:machine}", to: store.m, query: "select * from t where k = ${env:TENANT}"}
      api: {from: "${var:api}/rows", to: out.csv, sql: "select id from rows where ${env:TENANT} <> ${var:word}"}
"#;
    let server = serving(&sandbox, project);
    let operator = server.account("operator", "operator", &["acme"]);
    let login = |url: &str| url.replace("http://", "postgres://user:word@") + "/db";
    let cases = ["query", "stream", "sql", "joined", "list"].map(|name| (name, [login(&own.url), login(&other.url)]));
    check_each(cases, |name, [own, other]| {
        set(&operator, name, &own).ok();
        enter(&operator, json!({}), json!({name: "first"})).ok();
        set(&operator, name, &other).fails(422, &[&format!("the secret {name} was not entered")]);
        enter(&operator, json!({name: other}), json!({name: "second"})).ok();
    });
    set(&operator, "machine", &login(&own.url)).fails(403, &["administrator"]);
    set(&server, "machine", &login(&own.url)).ok();
    enter(&operator, json!({"api": own.url, "word": "any"}), json!({})).ok();
    sandbox.run("transship check --env acme").succeeds();

    sandbox.write("transship.yaml", project.replace("${secret:query}", "${secret:early}"));
    sandbox.run("echo from-shell | transship secret set early --env acme").succeeds();
    sandbox.run("transship check --env acme").fails(2, &["the secret early was not entered"]);
}

#[test]
fn an_address_and_its_secret_change_together() {
    let (sandbox, mocks) = (Sandbox::new(), [api(), api()]);
    let server = serving(&sandbox, "connections: {c: {url: '${var:url}', auth: {bearer: '${secret:token}'}}}");
    let point = |at: usize| enter(&server, json!({"url": mocks[at].url}), json!({"token": format!("for-{at}")})).ok();
    point(0);
    std::thread::scope(|scope| {
        scope.spawn(|| (0..20).for_each(|turn| drop(point(turn % 2))));
        (0..20).for_each(|_| assert_eq!(test(&server, "c")["ok"], true));
    });
    for (at, mock) in mocks.iter().enumerate() {
        assert!(mock.asked("").iter().all(|asked| asked.header("authorization") == format!("Bearer for-{at}")));
    }
}
