use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::mock::{Mock, field, ok, status};
use super::{configure, ids, project, query, rows};
use crate::support::{Sandbox, check_each};

const OAUTH: &str = r#"token_url: "${env:URL}/token", client_id: me, client_secret: hush-hush"#;

#[test]
fn each_fixed_credential_is_sent_on_every_page() {
    let cases = [
        ("bearer: t0ken", "authorization", "Bearer t0ken"),
        ("basic: {user: a, password: b}", "authorization", "Basic YTpi"),
        ("api_key: {header: X-Key, value: k3y}", "x-key", "k3y"),
        ("api_key: {query: key, value: \"a&b c\"}", "", "a&b c"),
    ];
    check_each(cases.map(|(auth, name, value)| (auth, (name, value))), |auth, (name, value)| {
        let mock = Mock::new(move |asked| match asked.param("key").unwrap_or(asked.header(name).into()) == value {
            true => ok(rows(0..1)).next(asked.param("page").is_none().then(|| "t?page=2".into())),
            false => status(401, ""),
        });
        assert_eq!(ids(&project(&mock, &format!("auth: {{{auth}}}, streams: {{t: {{get: t}}}}"))).len(), 2);
    });
}

#[test]
fn a_login_gives_a_token_or_cookies() {
    let mock = Mock::new(|asked| match (asked.path(), asked.body.as_str()) {
        ("/login", r#"{"pin":"1234"}"#) => ok(json!({"session": {"id": "s-1"}})),
        ("/login", "pin=1234") => status(302, "").with("location", "/").with("set-cookie", "sid=s-1; HttpOnly"),
        ("/t", _) if asked.header("x-session") == "s-1" || asked.header("cookie") == "sid=s-1" => ok(rows(0..1)),
        _ => status(401, ""),
    });
    let with =
        |login: &str| project(&mock, &format!("auth: {{login: {{post: login, {login}}}}}, streams: {{t: {{get: t}}}}"));
    assert_eq!(ids(&with("body: {pin: 1234}, token: $.session.id, header: X-Session")), [0]);
    assert_eq!(ids(&with("form: {pin: 1234}")), [0]);
    with("form: {pin: 9999}").try_copy("api -").fails(1, &["/login answered 401"]);
    assert_eq!(mock.targets("/login").len(), 3);
}

#[test]
fn a_lapsed_token_is_renewed_once_for_all_requests() {
    let (issued, served) = (AtomicUsize::new(0), AtomicUsize::new(0));
    let mock = Mock::new(move |asked| match asked.path() {
        // This server wants the secret in the body.
        "/token" if field(&asked.body, "client_secret").is_none() => status(401, r#"{"error":"invalid_client"}"#),
        "/token" => ok(json!({"access_token": format!("token-{}", issued.fetch_add(1, SeqCst)), "expires_in": 3600})),
        _ if served.fetch_add(1, SeqCst) > 30 && asked.header("authorization") != "Bearer token-1" => status(401, ""),
        "/p" => ok(rows(0..100)),
        _ => ok(rows(0..1)),
    });
    let streams = r#"streams: {p: {get: p}, c: {get: "c/{p.id}"}}"#;
    let sandbox = project(&mock, &format!("auth: {{oauth2: {{{OAUTH}}}}}, {streams}"));
    sandbox.run("transship run").succeeds();
    assert_eq!(query(&sandbox, "select count(*) from c"), ["100"]);
    assert_eq!(mock.asked("/token").iter().filter(|asked| asked.body.contains("client_secret")).count(), 2);
}

#[test]
fn a_new_token_that_is_refused_too_fails_the_run() {
    let mock = Mock::new(|asked| match asked.path() {
        "/token" => ok(json!({"access_token": "fresh-token"})),
        _ => status(401, asked.header("authorization")),
    });
    let sandbox = project(&mock, &format!("auth: {{oauth2: {{{OAUTH}}}}}, streams: {{t: {{get: t}}}}"));
    sandbox.run("transship run").fails(1, &["/t answered 401 Unauthorized: Bearer ***"]);
    assert_eq!(mock.targets(""), ["/token", "/t", "/token", "/t"]);
}

#[test]
fn a_rotated_refresh_token_is_saved_sealed_even_if_the_run_fails() {
    let valid = AtomicUsize::new(0);
    let mock = Mock::new(move |asked| match asked.path() {
        "/token" if field(&asked.body, "refresh_token") == Some(format!("refresh-{}", valid.load(SeqCst))) => ok(
            json!({"access_token": "access", "refresh_token": format!("refresh-{}", valid.fetch_add(1, SeqCst) + 1)}),
        ),
        "/token" => status(400, r#"{"error":"invalid_grant"}"#),
        _ if asked.repeat == 0 => status(400, ""),
        _ => ok(rows(0..1)),
    });
    let sandbox =
        project(&mock, &format!("auth: {{oauth2: {{{OAUTH}, refresh_token: refresh-0}}}}, streams: {{t: {{get: t}}}}"));
    sandbox.run("transship run").fails(1, &["400"]);
    sandbox.run("transship run && transship run && ! grep -r refresh- .transship").succeeds();
    let flags = "--set from.auth.oauth2.token_url=$URL/token --set from.auth.oauth2.refresh_token=refresh-3";
    Sandbox::new().with("URL", &mock.url).try_copy(&format!("$URL/t - {flags}")).fails(2, &["only a project"]);
}

#[test]
fn credentials_reach_another_origin_only_if_it_is_listed() {
    let other = Arc::new(Mock::new(|_| ok(rows(1..2))));
    let far = other.url.clone();
    let mock = Mock::new(move |asked| match asked.path() {
        "/moved" => status(307, "").with("location", format!("{far}{}", asked.target)),
        _ => ok(rows(0..1)).next(Some(format!("{far}{}", asked.target))),
    });
    let auths = ["bearer: secret-1", "api_key: {query: key, value: secret-1}", "api_key: {header: K, value: secret-1}"];
    for (auth, path) in auths.iter().flat_map(|auth| [(auth, "moved"), (auth, "linked")]) {
        for (origins, sent) in [(String::new(), 0), (other.url.clone(), 2)] {
            let options = format!("auth: {{{auth}}}, headers: {{T: secret-2}}, origins: \"{origins}\"");
            assert!(ids(&project(&mock, &format!("{options}, streams: {{t: {{get: {path}}}}}"))).contains(&1));
            assert_eq!(format!("{:?}", other.asked("").last()).matches("secret-").count(), sent, "{auth} {path}");
        }
    }
    let before = other.asked("").len();
    project(&mock, "streams: {t: {post: moved, body: {a: b}}}").try_copy("api -").fails(1, &["`origins`"]);
    assert_eq!(other.asked("").len(), before);
}

#[test]
fn use_keeps_credentials_only_within_the_origin() {
    let [first, second] = [(); 2].map(|()| Mock::new(|_| ok(rows(0..1))));
    let (a, b, sandbox) = (&first.url, &second.url, Sandbox::new());
    sandbox.write(
        "transship.yaml",
        format!(
            "connections:
  base: {{url: {a}/v1, auth: {{bearer: secret}}, headers: {{X-Api-Key: secret, Accept: rows}}, streams: {{t: {{get: t}}}}}}
  near: {{use: base, url: {a}/v2}}
  basic: {{use: base, auth: {{basic: {{user: a, password: b}}}}}}
  far: {{use: base, url: {b}/v1}}"
        ),
    );
    sandbox.run("for name in near basic far; do transship copy $name - || exit; done").succeeds();
    let seen = |mock: &Mock| -> Vec<String> {
        let headers = ["authorization", "x-api-key", "accept"];
        mock.asked("").iter().map(|asked| headers.map(|name| asked.header(name)).join("|")).collect()
    };
    assert_eq!(seen(&first), ["Bearer secret|secret|rows", "Basic YTpi|secret|rows"]);
    assert_eq!(seen(&second), ["||rows"]);
}

#[test]
fn a_key_that_the_server_repeats_is_shown_nowhere() {
    let mock = Mock::new(|asked| status(400, json!({"url": asked.target, "key": asked.param("key")})));
    let sandbox = Sandbox::new();
    for place in [
        r#"auth: {api_key: {query: key, value: "${secret:k}"}}, streams: {t: {get: things}}"#,
        r#"params: {key: "${secret:k}"}, streams: {t: {get: things}}"#,
        r#"streams: {t: {get: things, params: {key: "${secret:k}"}}}"#,
    ] {
        configure(&sandbox, &format!("url: \"{}\", {place}", mock.url), "");
        sandbox.run("printf 'zebra/+ =&quagga' | transship secret set k").succeeds();
        let outcome = sandbox.run("transship run -v --json").fails(1, &[]);
        let shown = format!("{outcome}{}", sandbox.run("transship runs 1 --json"));
        assert!(
            shown.contains("/things answered 400") && !shown.contains("zebra") && !shown.contains("quagga"),
            "{shown}"
        );
        sandbox.run("! grep -r quagga .transship").succeeds();
    }
}
