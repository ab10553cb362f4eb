use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use serde_json::json;

use super::mock::{Answer, Mock, ok, status};
use super::{ids, project, query, rows};
use crate::support::{Sandbox, check_each};

#[test]
fn passing_failures_are_retried_and_retry_after_is_obeyed() {
    let mock = Mock::new(|asked| {
        let page = asked.number("page", 1);
        let good = ok(rows(page - 1..page)).next((page < 3).then(|| format!("t?page={}", page + 1)));
        match (page, asked.repeat) {
            (1, 0) => status(503, ""),
            (2, 0 | 1) => status(429, "").with("retry-after", 1),
            (3, 0) => Answer { is_cut: true, ..good },
            (3, 1) => ok(r#"[{"id": 7}, {"id"#),
            _ => good,
        }
    });
    assert_eq!(ids(&project(&mock, "streams: {t: {get: t}}")), [0, 1, 2]);
    let second = mock.asked("/t?page=2");
    assert!(second.len() == 3 && second.windows(2).all(|pair| pair[1].at - pair[0].at >= Duration::from_secs(1)));
}

#[test]
fn the_rate_holds_in_every_window_across_streams() {
    let mock = Mock::new(|asked| ok(rows(0..if asked.path() == "/p" { 15 } else { 1 })));
    let streams = r#"streams: {p: {get: p}, a: {get: "a/{p.id}"}, b: {get: "b/{p.id}"}}"#;
    project(&mock, &format!("rate: 5/200ms, {streams}")).run("transship run").succeeds();
    let times = crate::support::sorted(mock.asked("").iter().map(|asked| asked.at).collect());
    assert!(times.len() == 31 && times.windows(6).all(|six| six[5] - six[0] >= Duration::from_millis(200)));
}

#[test]
fn a_bad_reply_fails_its_stream_and_nothing_is_written() {
    let mock = Mock::new(|asked| match asked.path() {
        "/good" => ok(rows(0..1)),
        "/html" | "/html.csv" => ok("<!DOCTYPE html><html>Sign in</html>"),
        "/cut.csv" => Answer { is_cut: true, ..ok("id\n1\n2\n3\n") },
        "/short" => ok("[{\"id\": 1},"),
        "/blank" => ok(""),
        "/text" => ok("Service unavailable"),
        "/errors" => ok(json!({"data": null, "errors": ["no access"]})),
        "/message" | "/void" if asked.param("page").is_none() => ok(rows(0..3)).next(Some("?page=2".into())),
        "/message" | "/login" => ok(json!({"message": "Internal error"})),
        "/void" => ok("null"),
        "/moved" => status(302, "").with("location", "/session"),
        "/session" => ok(json!({"user": null})),
        "/fragment" => ok("<h1>Bad gateway</h1>\n<p>Sorry</p>").with("content-type", "text/plain"),
        "/part" => status(206, rows(0..3)).with("content-range", "items 0-2/10"),
        "/endless" => Answer { is_endless: true, ..ok("[1],".repeat(50_000)) },
        "/trickle" => Answer { is_endless: true, ..ok(" ") },
        "/loop" => status(302, "").with("location", "/loop"),
        "/later" => status(429, "").with("retry-after", 86_400),
        _ => status(500, "broken"),
    });
    let cases = [
        ("html", "answered 200 OK with an HTML page"),
        ("html.csv", "an HTML page"),
        ("cut.csv", "was cut off"),
        ("short", "was cut off"),
        ("blank", "was cut off"),
        ("text", "is not JSON"),
        ("errors, rows: $.data", "no access"),
        ("errors", "with an error: [\"no access\"]"),
        ("message", "a page that is no list: \"Internal error\""),
        ("void", "a page that is no list"),
        ("login", "only a message"),
        ("moved, key: id", "lacks the stream's `key`"),
        ("fragment, format: csv", "an HTML page"),
        ("part", "by its Content-Range that there are more rows"),
        ("endless", "goes on beyond 3.0 MB"),
        ("trickle", "does not end"),
        ("loop", "redirects more than 10 times"),
        ("later", "come back in 1440 minutes"),
        ("broken", "500 Internal Server Error: broken"),
    ];
    check_each(cases, |path, words| {
        let streams = format!("streams: {{good: {{get: good}}, bad: {{get: {path}}}}}");
        let sandbox = project(&mock, &format!("retries: 1, timeout: 3s, max_reply: 3MB, {streams}"));
        sandbox.try_copy("api out/").fails(1, &[words, "stream \"bad\""]);
        assert!(sandbox.files("out").is_empty());
    });
}

#[test]
fn wrong_settings_are_refused_before_any_request() {
    let mock = Mock::new(|_| ok("[]"));
    let cases = [
        ("rate: fast", "50/10s"),
        ("paginate: {pgae: p}", "page"),
        ("paginate: {cursor: $.next}", "`cursor` with `param`"),
        ("rows: $..x", "a path such as"),
        ("auth: {bearer: a, basic: {user: b}}", "only one"),
        (r#"auth: {bearer: "a\nb"}"#, "cannot be sent"),
        ("auth: {api_key: {header: K}}", "has no value"),
        ("streams: {t: {}}", "with `get` or `post`"),
        (r#"streams: {jobs: {get: j}, t: {get: "{job.id}"}}"#, "jobs"),
        (r#"streams: {t: {get: "{t.id}"}}"#, "hangs on itself"),
        ("streams: {t: {get: t, cursor: {clock: true, param: p}}}", "needs a `key`"),
    ];
    check_each(cases, |options, words| drop(project(&mock, options).run("transship check").fails(2, &[words])));
    project(&mock, "tls: {ca_file: absent.pem}").run("transship run").fails(2, &["absent.pem"]);
    Sandbox::new().try_copy("t.csv - --set from.tls.ca_file=a.pem").fails(2, &["is for HTTP APIs"]);
    assert!(mock.targets("").is_empty());
}

/// Ten pages of parents, each with a child. The first request for `fatal` kills the process that `KILLED` starts.
fn killing(fatal: &'static str, refuses_stale: bool) -> (Mock, Sandbox) {
    let (folder, is_stale) = (Arc::new(OnceLock::<std::path::PathBuf>::new()), AtomicBool::new(false));
    let pid_file = folder.clone();
    let mock = Mock::new(move |asked| {
        let page = asked.number("page", 0);
        if asked.target == fatal && asked.repeat == 0 {
            let kill = format!("kill -9 $(cat {})", pid_file.get().unwrap().display());
            assert!(std::process::Command::new("sh").args(["-c", &kill]).status().unwrap().success());
            is_stale.store(refuses_stale, SeqCst);
        } else if is_stale.swap(false, SeqCst) {
            return status(410, "");
        }
        match asked.path() {
            "/p" => ok(json!([{"id": page, "name": "plain-words"}]))
                .next((page < 9).then(|| format!("p?page={}", page + 1))),
            _ => ok(rows(0..2)),
        }
    });
    let sandbox = project(&mock, r#"concurrency: 1, streams: {p: {get: p}, c: {get: "c/{p.id}", add: {p: "{p.id}"}}}"#);
    folder.set(sandbox.path("pid")).unwrap();
    assert_ne!(sandbox.run("sh -c 'echo $$ > pid; exec transship run'").code, 0);
    sandbox.run("! grep -r plain-words .transship").succeeds();
    (mock, sandbox)
}

#[test]
fn a_killed_extraction_resumes_at_its_page() {
    let cases = [
        ("parent", ("/p?page=6", false, "transship run", 21)),
        ("child", ("/c/4", false, "transship run", 21)),
        ("restarted", ("/p?page=6", false, "transship run --restart", 27)),
        ("lapsed link", ("/p?page=6", true, "transship run", 28)),
        ("torn journal", ("/p?page=6", false, "truncate -s -3 .transship/journals/*/* && transship run", 22)),
    ];
    check_each(cases, |_, (fatal, refuses_stale, rerun, requests)| {
        let (mock, sandbox) = killing(fatal, refuses_stale);
        sandbox.run(rerun).succeeds();
        assert_eq!(mock.targets("").len(), requests);
        assert_eq!(query(&sandbox, "select count(*), count(distinct id) from p"), ["10,10"]);
        assert_eq!(query(&sandbox, "select count(*), count(distinct p) from c"), ["20,10"]);
        assert!(sandbox.files(".transship/journals").is_empty());
    });
}

#[test]
fn a_run_that_a_server_broke_off_goes_on_and_the_next_reads_afresh() {
    let mock = Mock::new(|asked| match (asked.number("page", 0), asked.repeat) {
        (0, _) => ok(rows(0..1)).next(Some("t?page=1".into())),
        (_, 0) => status(503, ""),
        _ => ok(rows(1..2)),
    });
    let sandbox = project(&mock, "retries: 0, streams: {t: {get: t}}");
    sandbox.run("transship run").fails(1, &["503"]);
    sandbox.run("transship run && transship run").succeeds();
    assert_eq!(mock.targets(""), ["/t", "/t?page=1", "/t?page=1", "/t", "/t?page=1"]);
}

#[test]
fn after_one_bad_child_only_its_pages_are_read_again() {
    let mock = Mock::new(|asked| match (asked.target.as_str(), asked.repeat) {
        ("/p", _) => ok(rows(0..4)),
        ("/c/2", _) => ok(rows(0..1)).next(Some("?page=2".into())),
        ("/c/2?page=2", 0) => ok("<html>"),
        _ => ok(rows(1..2)),
    });
    let sandbox = project(&mock, r#"concurrency: 1, streams: {p: {get: p}, c: {get: "c/{p.id}"}}"#);
    sandbox.run("transship run").fails(1, &["an HTML page"]);
    sandbox.run("transship run").succeeds();
    assert_eq!(mock.targets("")[5..], ["/c/2", "/c/2?page=2", "/c/3"]);
    assert_eq!(query(&sandbox, "select count(*) from c"), ["5"]);
}
