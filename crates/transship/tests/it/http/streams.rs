use std::sync::{Arc, Barrier, Mutex};

use serde_json::json;

use super::mock::{Mock, ok, status};
use super::{configure, project, query, rows};
use crate::support::{Sandbox, check_each, sorted};

const MIGRATION: &str = r#"
connections:
  old:
    url: ${var:old_url}
    auth: {bearer: "${secret:old_token}"}
    rate: 50/10s
    paginate: link
    streams:
      jobs: {get: jobs, key: id}
      candidates: {get: candidates, key: id, cursor: {column: updated_at, param: updated_after}}
      applications: {get: "jobs/{jobs.id}/applications", rows: $.data, key: id}
pipelines:
  migrate:
    steps:
      extract:
        from: old
        to: store.raw
        streams:
          "*": {}
"#;

#[test]
fn a_second_run_asks_only_for_what_changed() {
    let people = Arc::new(Mutex::new(vec![(1, "a", "2024-01-01T00:00:00Z"), (2, "b", "2024-03-01T12:00:00Z")]));
    let known = people.clone();
    let mock = Mock::new(move |asked| match asked.path() {
        _ if asked.header("authorization") != "Bearer t0ken" => status(401, ""),
        "/v1/jobs" => ok(rows(1..3)),
        "/v1/candidates" => {
            let after = asked.param("updated_after").unwrap_or_default();
            let newer = known.lock().unwrap().clone().into_iter().filter(|(.., at)| **at > *after);
            ok(json!(newer.map(|(id, name, at)| json!({"id": id, "name": name, "updated_at": at})).collect::<Vec<_>>()))
        }
        path => ok(json!({"data": [{"id": path.split('/').nth(3)}]})),
    });
    let sandbox = Sandbox::new();
    sandbox.write("transship.yaml", MIGRATION).run("printf t0ken | transship secret set old_token").succeeds();
    let run = || sandbox.run(&format!("transship run --var old_url={}/v1/", mock.url)).succeeds();
    run();
    assert_eq!(sorted(mock.targets("/v1/jobs")), ["/v1/jobs", "/v1/jobs/1/applications", "/v1/jobs/2/applications"]);
    *people.lock().unwrap() = vec![(2, "B", "2024-03-02T00:00:00Z"), (3, "c", "2024-03-01T11:55:00Z")];
    run();
    people.lock().unwrap().clear();
    run();
    let bounds: Vec<_> = mock.asked("/v1/candidates").iter().filter_map(|asked| asked.param("updated_after")).collect();
    assert_eq!(bounds, ["2024-03-01T11:50:00Z", "2024-03-01T23:50:00Z"]);
    assert_eq!(query(&sandbox, "select id, name from candidates order by id"), ["1,a", "2,B", "3,c"]);
    assert_eq!(query(&sandbox, "select count(*) from applications"), ["2"]);
}

#[test]
fn the_connections_cursor_yields_to_the_step() {
    let cases = [
        ("", &["/t", "/t?since=6", "/u", "/u"][..]),
        ("streams: [t]", &["/t", "/t?since=6"]),
        ("streams: {T: {select: [id]}}", &["/t", "/t?since=6"]),
        (r#"streams: ["!u"]"#, &["/t", "/t?since=6"]),
        (r#"streams: {"*": {}, t: {when: false}}"#, &["/u", "/u"]),
        (r#"streams: {"${env:NAME}": {}}"#, &["/t", "/t?since=6"]),
        ("streams: [u]", &["/u", "/u"]),
        ("streams: {t: {cursor: null}}", &["/t", "/t"]),
        ("streams: [t], mode: replace", &["/t", "/t"]),
        (r#"sql: "select count(*) as n from t where id >= 3""#, &["/t", "/t"]),
    ];
    check_each(cases, |step, targets| {
        let (mock, sandbox) = (Mock::new(|_| ok(rows(5..8))), Sandbox::new().with("NAME", "t"));
        let streams = "streams: {t: {get: t, cursor: {column: id, param: since}}, u: {get: u}}";
        configure(&sandbox, &format!("url: \"{}\", {streams}", mock.url), step);
        sandbox.run("transship run && transship run").succeeds();
        assert_eq!(sorted(mock.targets("")), targets);
    });
}

#[test]
fn children_of_an_incremental_parent_are_all_read() {
    let mock = Mock::new(|asked| ok(if asked.path() == "/p" { rows(asked.number("since", 0)..5) } else { rows(0..1) }));
    let streams = r#"streams: {p: {get: p, key: id, cursor: {column: id, param: since}}, c: {get: "c/{p.id}"}}"#;
    let sandbox = project(&mock, streams);
    sandbox.run("transship run && transship run").succeeds();
    assert_eq!(query(&sandbox, "select count(*) from c"), ["5"]);
}

#[test]
fn a_parents_value_stays_data_in_every_place() {
    let odd = "a/b?c=d&e#\"{p.n} é";
    let parents = format!(r#"[{{"id": {0}, "n": 12345678901234567890}}, {{"id": null}}]"#, json!(odd));
    let mock = Mock::new(move |asked| match asked.path() {
        "/p" => ok(&parents),
        "/dots" => ok(json!([{"id": ".."}])),
        _ => ok(rows(7..8)),
    });
    let streams = r#"streams: {p: {get: p},
      c: {post: "c/{p.id}?q={p.id}", params: {r: "{p.id}"}, body: {text: "id {p.id}", n: "{p.n}", all: true}},
      g: {get: "g/{p.n}/{c.id}", add: {of: "{p.id}"}}}"#;
    let sandbox = project(&mock, streams);
    assert_eq!(sandbox.copy("api - --stream g").rows(), [json!({"id": 7, "of": odd})]);
    let [parent, child, grandchild] = &mock.asked("")[..] else { panic!("{:?}", mock.targets("")) };
    assert_eq!([&parent.method, &child.method, &grandchild.target], ["GET", "POST", "/g/12345678901234567890/7"]);
    assert_eq!(child.path(), "/c/a%2Fb%3Fc%3Dd%26e%23%22%7Bp.n%7D%20%C3%A9");
    assert_eq!([child.param("q").unwrap(), child.param("r").unwrap()], [odd, odd]);
    assert_eq!(child.body, format!(r#"{{"text":{},"n":12345678901234567890,"all":true}}"#, json!(format!("id {odd}"))));
    let child_of = |parent: &str, column: &str| {
        project(&mock, &format!("streams: {{p: {{get: {parent}}}, c: {{get: \"c/{{p.{column}}}\"}}}}"))
            .run("transship run")
    };
    child_of("dots", "id").fails(1, &["cannot be part of a URL's path"]);
    child_of("p", "idd").fails(2, &["no row has {p.idd}"]);
}

#[test]
fn children_are_fetched_side_by_side_and_a_missing_one_is_not_passed_over() {
    let together = Barrier::new(4);
    let mock = Mock::new(move |asked| match asked.path().strip_prefix("/c/") {
        None => ok(rows(0..4)),
        Some(id) => {
            together.wait();
            if id == "2" { status(404, "") } else { ok(json!({"id": id.parse::<u8>().unwrap()})) }
        }
    });
    let with = |more: &str| {
        let streams = format!("streams: {{p: {{get: p}}, c: {{get: \"c/{{p.id}}\", {more}}}}}");
        project(&mock, &format!("timeout: 20s, retries: 0, {streams}")).try_copy("api - --stream c --format csv")
    };
    with("").fails(1, &["/c/2 answered 404", "`ignore: [404]`"]);
    assert_eq!(with("ignore: [404]").succeeds().stdout, "id\n0\n1\n3\n");
}

#[test]
fn an_export_is_started_polled_and_downloaded() {
    let files = Arc::new(Mock::new(|_| ok("id,zip\n1,0042\n")));
    let link = format!("{}/result.csv?signature=s", files.url);
    let mock = Mock::new(move |asked| match (asked.path(), asked.repeat) {
        ("/good" | "/bad" | "/slow", _) => status(202, json!({"id": &asked.path()[1..]})),
        ("/exports/good", 2..) => ok(json!({"state": "Ready", "url": link})),
        ("/exports/bad", _) => ok(json!({"state": "failed", "why": "too large"})),
        _ => ok(json!({"state": "running"})),
    });
    let export = r#"poll: "exports/{export.id}", status: $.state, done: ready, download: "{export.url}", every: 10ms"#;
    let copy = |path: &str, within: &str| {
        let stream = format!("{{post: {path}, export: {{{export}, within: {within}}}}}");
        project(&mock, &format!("auth: {{bearer: t0ken}}, streams: {{t: {stream}}}")).try_copy("api -")
    };
    assert_eq!(copy("good", "1m").succeeds().rows(), [json!({"id": 1, "zip": "0042"})]);
    assert_eq!(mock.targets(""), ["/good", "/exports/good", "/exports/good", "/exports/good"]);
    assert_eq!(files.asked("")[0].header("authorization"), "");
    copy("bad", "1m").fails(1, &["has failed", "too large"]);
    copy("slow", "50ms").fails(1, &["is not done after 50ms"]);
}

#[test]
fn copies_of_urls_that_differ_in_their_query_have_their_own_cursors() {
    let mock = Mock::new(|asked| ok(rows(asked.number("from", 0)..asked.number("from", 0) + 2)));
    let sandbox = Sandbox::new().with("URL", &mock.url);
    for from in [5, 1, 5] {
        sandbox.copy(&format!("\"$URL/t?from={from}\" t.sqlite --cursor id --mode append"));
    }
    assert_eq!(sandbox.copy("t.sqlite - --format csv").stdout, "id\n5\n6\n1\n2\n");
}

#[test]
fn a_reply_is_read_in_its_charset_unless_it_is_utf_8() {
    let mock = Mock::new(|asked| {
        let (media_type, body) = match asked.path() {
            "/long" => ("text/csv", [b"a\n", &b"abc\n".repeat(300_000)[..], b"\xe9\n"].concat()),
            "/json" => ("application/json", b"[{\"a\": \"\xe9\"}]".to_vec()),
            _ => ("text/csv", "a\né\n".into()),
        };
        super::mock::Answer { body, ..ok("") }.with("content-type", format!("{media_type}; charset=ISO-8859-1"))
    });
    for path in ["long", "json", "mislabelled"] {
        let copied = project(&mock, &format!("streams: {{t: {{get: {path}}}}}")).copy("api - --format csv");
        assert_eq!(copied.stdout.lines().last(), Some("é"), "{path}");
    }
}
