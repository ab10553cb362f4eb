//! Adding and erasing environments, their variables and secrets, and their connections.

use serde_json::json;

use super::{ACME, api, enter, named, serving, set};
use crate::http::mock::{Mock, ok, status};
use crate::support::Sandbox;

pub const PROJECT: &str = r#"
vars: {label: none}
connections:
  old: {url: "${var:old_url}", auth: {bearer: "${secret:old_token}"}, streams: {jobs: {get: jobs}}}
  out: out/${run:env}/
pipelines:
  p: {steps: {s: {from: old, to: out, format: csv, streams: {jobs: {sql: "select id, ${var:label} as label from jobs"}}}}}
environments:
  pattern: {vars: {label: patterned}}
"#;

/// Also for a state in PostgreSQL.
pub fn an_environment_lives_and_is_erased(sandbox: &Sandbox, project: &str) {
    let (server, old) = (serving(sandbox, project), api());
    let needs = server.get(&format!("{ACME}/variables")).ok();
    assert_eq!(needs["missing"], 2, "{needs:#}");
    assert_eq!(named(&needs["variables"], "old_url")["steers"], json!(["old_token"]));
    assert_eq!(named(&needs["variables"], "label")["used_by"], json!(["p.s"]));

    let label = "${env:HOME} ${secret:old_token}";
    let needs = enter(&server, json!({"old_url": old.url, "label": label}), json!({"old_token": "t0ps3cret"})).ok();
    assert_eq!((&needs["missing"], &named(&needs["secrets"], "old_token")["by"]), (&json!(0), &json!("admin")));
    sandbox.run("transship run --env acme").succeeds();
    assert_eq!(old.asked("/jobs")[0].header("authorization"), "Bearer t0ps3cret");
    assert_eq!(sandbox.run("cat out/acme/jobs/*.csv").stdout, format!("id,label\n1,{label}\n"));
    let explained = sandbox.run("transship check --explain --env acme --json").succeeds().report();
    let option = explained["options"].as_array().unwrap().iter().find(|own| own["option"] == "vars.old_url");
    assert_eq!(option.unwrap(), &json!({"option": "vars.old_url", "value": old.url, "origin": "the console"}));
    sandbox.run("transship run --env acme --var label=given && grep -q given out/acme/jobs/*.csv").succeeds();
    assert_eq!(sandbox.run("transship secret list --env acme").stdout, "old_token\n");

    server.delete(&format!("{ACME}?confirm=other")).fails(422, &["type acme"]);
    server.delete(&format!("{ACME}?confirm=acme")).ok();
    server.get(ACME).fails(404, &[]);
    sandbox.run("transship run --env acme").fails(2, &["there is no environment"]);
    server.post("/api/environments", json!({"name": "acme", "like": "pattern"})).ok();
    let needs = server.get(&format!("{ACME}/variables")).ok();
    assert_eq!((&needs["missing"], &named(&needs["variables"], "label")["value"]), (&json!(2), &json!("patterned")));
    sandbox.run("transship erase --env acme --yes").succeeds();
    server.get(ACME).fails(404, &[]);
}

#[test]
fn the_command_line_sees_what_was_entered_until_it_is_erased() {
    an_environment_lives_and_is_erased(&Sandbox::new(), PROJECT);
}

#[test]
fn names_are_plain_and_lists_are_the_callers() {
    let sandbox = Sandbox::new();
    let server = serving(&sandbox, PROJECT);
    for name in ["", "..", "../x", "a/b", "a b", "*", "-x", "${env:HOME}", "a\0", &"x".repeat(64)] {
        server.post("/api/environments", json!({"name": name})).fails(422, &["name"]);
    }
    for name in ["acme", "ACME", "Default", "pattern"] {
        server.post("/api/environments", json!({"name": name})).fails(409, &["already"]);
    }
    server.post("/api/environments", json!({"name": "x", "like": "acme"})).fails(422, &["to be like"]);
    server.delete("/api/environments/default?confirm=default").fails(409, &[]);
    let limited = server.account("limited", "administrator", &["acme"]);
    limited.post("/api/environments", json!({"name": "x"})).fails(403, &[]);
    assert_eq!(
        limited.get("/api/environments").ok(),
        json!({"environments": [{"name": "acme", "is_added": true, "like": null}]})
    );
    assert_eq!(server.get("/api/environments").ok()["environments"].as_array().unwrap().len(), 3);
    set(&server, "label", &"x".repeat(65_537)).fails(422, &["64 KiB"]);
    set(&server, "label", "a\0").fails(422, &["NUL"]);
    enter(&server, json!({"label": "kept?"}), json!({"old_token": ""})).fails(422, &["empty"]);
    assert_eq!(named(&server.get(&format!("{ACME}/variables")).ok()["variables"], "label")["value"], "none");
}

#[test]
fn no_reply_shows_a_credential_or_the_servers_environment() {
    let (sandbox, old) = (Sandbox::new().with("HIDDEN", "hidden-by-machine"), api());
    let host = old.url.trim_start_matches("http://");
    let project = r#"
vars: {indirect: "${env:HIDDEN}", plain: hidden-in-file}
connections:
  a: {url: "${var:url}"}
  b: {url: "${secret:whole}"}
  c: {url: "http://HOST/${var:indirect}/", auth: {bearer: "${var:plain}"}}
  d: {url: "http://user:${var:word}@HOST/", headers: {X-Api-Key: "${var:header}"}}
pipelines:
  p: {notify: {webhook: "${var:hook}"}, steps: {s: {from: a, to: store.raw}}}
"#;
    let server = serving(&sandbox, &project.replace("HOST", host));
    let variables = json!({
        "url": format!("http://user:hidden-in-url@{host}/?key=hidden-in-query"),
        "word": "hidden/word",
        "header": "hidden-header",
        "hook": format!("{}/hidden-hook", old.url),
    });
    let mut replies =
        enter(&server, variables, json!({"whole": format!("{}/hidden-secret", old.url)})).ok().to_string();
    let shown = named(&server.get(&format!("{ACME}/variables")).ok()["variables"], "url")["value"].clone();
    assert_eq!(shown, format!("http://user:***@{host}/?key=***"));
    // A form that sends it back changes nothing.
    enter(&server, json!({"url": shown}), json!({})).ok();
    for name in ["a", "b", "c", "d"] {
        let tested = server.post(&format!("{ACME}/connections/{name}/test"), json!({})).ok();
        assert_eq!(tested["ok"], true, "{tested}");
        replies += &tested.to_string();
    }
    assert_eq!(old.targets("/"), ["/?key=hidden-in-query", "/hidden-secret", "/hidden-by-machine/", "/"]);
    assert_eq!(old.asked("/")[3].header("authorization"), "Basic dXNlcjpoaWRkZW4vd29yZA==");
    for path in [&format!("{ACME}/connections"), &format!("{ACME}/secrets"), "/api/audit"] {
        replies += &server.get(path).ok().to_string();
    }
    let replies = replies.replace("is_hidden", "");
    assert!(!replies.contains("hidden") && replies.contains("secret whole"), "{replies}");
    assert!(!sandbox.run("grep -rl hidden- .transship").stdout.contains("state"));
}

#[test]
fn a_test_of_a_connection_really_asks_it() {
    let (sandbox, project) =
        (Sandbox::new(), PROJECT.replace("connections:", "connections:\n  absent: in/\n  there: t.csv"));
    let old =
        Mock::new(|asked| if asked.header("authorization") == "Bearer right" { ok("[]") } else { status(401, "no") });
    let server = serving(sandbox.write("t.csv", "id\n1\n"), &project);
    let test = |name: &str| server.post(&format!("{ACME}/connections/{name}/test"), json!({}));
    let fault = |name: &str| test(name).ok()["error"]["message"].as_str().unwrap_or_default().to_owned();
    let listed = server.get(&format!("{ACME}/connections")).ok();
    let unset = json!({"name": "old", "kind": null, "place": "${var:old_url}", "missing": ["old_url", "old_token"]});
    assert_eq!(named(&listed["connections"], "old"), &unset);
    assert_eq!(fault("old"), "${var:old_url} is not set");
    enter(&server, json!({"old_url": old.url}), json!({"old_token": "wrong"})).ok();
    assert!(fault("old").contains("401"));
    server.put(&format!("{ACME}/secrets/old_token"), json!({"value": "right"})).ok();
    assert_eq!(test("old").ok(), json!({"name": "old", "ok": true, "streams": 1, "error": null}));
    assert_eq!(["there", "out", "absent"].map(|name| test(name).ok()["ok"] == true), [true, true, false]);
    test("t.csv").fails(404, &[]);
}
