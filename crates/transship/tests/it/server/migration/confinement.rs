//! No entered value names a file or a program of the server, or leaves its place.

use serde_json::json;

use super::{ACME, api, enter, named, serving, set};
use crate::support::{Sandbox, check_each};

const PROJECT: &str = r#"
vars_from: {url: variables.csv, query: "${var:chosen}"}
connections:
  whole: ${var:whole}
  kept: ${secret:kept}
  own: in/${run:env}/${var:own}.csv
  glued: in/${run:env}${var:glued}/
  shared: in/${var:shared}.csv
  rooted: ${var:rooted}/private.csv
  beside: ./${var:beside}
  store: store.${var:store}
  host: http://${var:host}/api/
  tail: http://HOST${var:tail}
  path: {url: "http://HOST/${var:path}/?q=${var:parameter}", streams: {t: {get: "t/${var:segment}", params: {a: "${var:sent}"}}}}
  database: postgres://user:word@HOST/db?passfile=${var:passfile}
  odbc: odbc:Driver=${var:driver};Server=HOST;PWD=${var:pwd}
  closed:
    url: http://HOST/
    tls: {ca_file: "${var:ca}", cert_file: "${secret:certificate}"}
    hadoop_conf: ${var:conf}
    key_file: ${var:key}
    on_site: ${var:site}
  tap:
    tap: {pip: "${var:pip}", command: [tap, "${var:argument}"], env: {DATA: "${var:env}"}}
    config: {csv_path: "${var:file}", source: "${var:source}", start_date: "${var:start}"}
mappings: {file: "mappings/${run:env}/${var:book}.xlsx"}
pipelines:
  p:
    steps:
      s:
        from: ${var:from}
        to: out/${run:env}/
        archive: done/${run:env}/${var:archive}
        command: {run: "${var:command}"}
        streams: {t: {as: "${var:as}", attachments: {file: {to: "${var:blobs}"}}, lookup: {a: {from: "${var:table}"}}}}
"#;

#[test]
fn a_value_that_would_leave_its_place_is_refused_even_from_an_administrator() {
    let (sandbox, mock) = (Sandbox::new(), api());
    let host = mock.url.trim_start_matches("http://");
    let project = PROJECT.replace("HOST", host);
    let server = serving(sandbox.write("private.csv", "a\n1\n").write("variables.csv", "name,value\n"), &project);
    let (folder, file) = (sandbox.path("").display().to_string(), sandbox.path("private.csv").display().to_string());
    let places = [
        file.clone(),
        "private.csv".into(),
        "*.csv".into(),
        "~/x.csv".into(),
        "-".into(),
        "store.raw".into(),
        "own".into(),
        "${env:HOME}".into(),
        format!("file://{file}"),
        format!("FILE://{file}"),
        format!("sqlite://{folder}.transship/state.sqlite"),
        "sqlite:.transship/state.sqlite".into(),
        format!("odbc:Driver={file}"),
        format!("hdfs://{host}/x/"),
        format!("postgres://user:word@{}/db", folder.replace('/', "%2F")),
        format!("postgres://user:word@{host}/db?passfile={file}"),
        format!("postgres://user:word@{host}/db?host={folder}"),
        format!("postgres://user:word@{host}/db@{host}/db"),
        format!("mysql://user:word@{host}/db?ssl_key={file}"),
        format!("mongodb://{host}/db?tlsCAFile={file}"),
        format!("http://{host}\\@{host}/"),
    ];
    check_each(places.iter().map(|place| (place, ())), |place, ()| {
        set(&server, "whole", place).fails(422, &["the variable whole", "`url`"]);
        enter(&server, json!({}), json!({"kept": place})).fails(422, &["the secret kept"]);
        set(&server, "from", place).fails(422, &[]);
    });
    let names =
        ["..", "../private", "a/../../../private", "*", "{a,b}", ".transship", "", "a\\..\\b", "%2e%2e", file.as_str()];
    for name in ["own", "shared", "glued", "store", "path", "segment", "book", "archive", "as"] {
        check_each(names.map(|value| (value, ())), |value, ()| {
            set(&server, name, value).fails(422, &[name]);
        });
    }
    let closed = "rooted beside passfile driver ca conf key site pip argument file command blobs table chosen";
    check_each(closed.split(' ').map(|name| (name, ())), |name, ()| {
        set(&server, name, "plain").fails(422, &[name]);
    });
    enter(&server, json!({}), json!({"certificate": "private.csv"})).fails(422, &["tls.cert_file"]);
    let others = [
        ("host", format!("{host}/x?")),
        ("host", format!("user@{host}")),
        ("tail", format!("@{host}/")),
        ("shared", "a/b".into()),
        ("parameter", "a&b=c".into()),
        ("sent", "{t.id}".into()),
        ("pwd", format!("x;Driver={file}")),
        ("source", "private.csv".into()),
        ("source", file.clone()),
        ("source", format!("sqlite://{file}")),
        ("source", format!("[{{\"path\": \"{file}\"}}]")),
        ("env", "../x".into()),
    ];
    check_each(others, |name, value| {
        set(&server, name, &value).fails(422, &[name]);
    });

    let allowed = json!({
        "whole": format!("postgres://user:word@{host}/db?sslmode=require"),
        "own": "2024/first quarter",
        "shared": "orders",
        "store": "raw",
        "host": host,
        "path": "v1.2",
        "parameter": "2024-01-01T00:00:00Z",
        "sent": "a&b",
        "pwd": "p@ss=word",
        "source": "Europe/Berlin",
        "start": "2024-01-01",
        "as": "renamed",
    });
    let listed = enter(&server, allowed, json!({"kept": mock.url})).ok();
    assert_eq!(
        ["own", "conf", "pip"].map(|name| named(&listed["variables"], name)["is_editable"] == true),
        [true, false, false]
    );
    assert!(mock.asked("/").is_empty());
}

#[test]
fn the_bounds_hold_after_the_project_file_has_changed() {
    let sandbox = Sandbox::new();
    let project = |step: &str| format!("pipelines: {{p: {{steps: {{s: {{{step}, to: out.csv}}}}}}}}");
    let server =
        serving(sandbox.write("private.csv", "a\n1\n").write("in/private.csv", "a\n1\n"), &project("from: t.csv"));
    enter(&server, json!({"file": "private.csv", "program": "touch ran"}), json!({"file": "private.csv"})).ok();
    let steps = [
        ("from: '${var:file}'", "cannot be used for `url`"),
        ("from: '${secret:file}'", "cannot be used for `url`"),
        ("from: 'in/${var:file}'", "other environments may share"),
        ("from: private.csv, command: '${var:program}'", "only the project file"),
        ("from: private.csv, lookup: {a: {from: '${var:file}', take: a}}", "lookup.a.from"),
    ];
    for (step, words) in steps {
        sandbox.write("transship.yaml", project(step)).run("transship run --env acme").fails(2, &[words]);
    }
    assert!(!sandbox.path("out.csv").exists() && !sandbox.path("ran").exists());

    // Whoever has a shell may name any file.
    sandbox.write("transship.yaml", project("from: '${var:file}'"));
    sandbox.run("transship run --env acme --var file=private.csv").succeeds();
    sandbox.write("transship.yaml", project("from: '${secret:file}'"));
    sandbox.run("echo in/private.csv | transship secret set file --env acme && transship run --env acme").succeeds();
}

#[test]
fn an_operator_chooses_only_within_the_environments_own_folder() {
    let sandbox = Sandbox::new();
    sandbox.write("in/acme/mine.csv", "a\n1\n").write("in/other/theirs.csv", "a\n2\n");
    let server = serving(&sandbox, "connections: {own: 'in/${run:env}/${var:file}.csv', any: 'in/${var:customer}/'}");
    let operator = server.account("operator", "operator", &["acme"]);
    set(&operator, "file", "mine").ok();
    assert_eq!(operator.post(&format!("{ACME}/connections/own/test"), json!({})).ok()["streams"], 1);
    set(&operator, "customer", "other").fails(403, &["administrator"]);
    set(&server, "customer", "acme").ok();
    set(&operator, "customer", "other").fails(403, &["administrator"]);
    set(&operator, "file", "absent").ok();
    assert_eq!(operator.post(&format!("{ACME}/connections/any/test"), json!({})).ok()["streams"], 1);
}
