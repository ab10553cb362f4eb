//! Signing in through a real OpenID Connect provider, which `scripts/oidc-provider.mjs` sets up.

use std::collections::BTreeMap;
use std::net::TcpListener;

use reqwest::Method;
use reqwest::blocking::ClientBuilder;
use serde_json::{Value, json};
use url::Url;

use crate::server::{Answer, Client, Server, customers};
use crate::support::Sandbox;

const ROLES: &str = "
    scopes: [groups]
    roles:
      - {group: owners, role: administrator, environments: all}
      - {group: acme-team, role: operator, environments: [acme]}
      - {group: globex-team, role: operator, environments: [globex]}
      - {email: '*@staff.example', role: viewer, environments: [default]}
";

fn provider() -> Client {
    let issuer = std::env::var("TRANSSHIP_TEST_OIDC").expect("run this with `scripts/test oidc`");
    Client::new(&issuer, ClientBuilder::new())
}

fn project(issuer: &str, secret: &str) -> Sandbox {
    let sandbox = customers();
    let oidc = format!(
        "server:\n  oidc:\n    issuer: {issuer}\n    client_id: console\n    client_secret: ${{secret:oidc}}{ROLES}"
    );
    sandbox.write("transship.yaml", sandbox.read("transship.yaml") + &oidc);
    sandbox.run(&format!("printf {secret} | transship secret set oidc")).succeeds();
    sandbox
}

/// A browser that has been to the provider, and is about to bring its answer back.
struct Return {
    cookie: String,
    path: String,
}

impl Return {
    /// `tamper` may alter the address that the server sends it to.
    fn of(server: &Server, claims: Value, next: &str, tamper: impl Fn(&str) -> String) -> Self {
        let provider = provider();
        provider.post("/people", claims.clone()).ok();
        let start = server.nobody().get(&format!("/api/oidc/start?next={next}"));
        let (mut location, mut jar) = (tamper(start.header("location")), BTreeMap::new());
        while !location.starts_with(&server.url) {
            let path = location.trim_start_matches(&provider.url);
            let browser = provider.with("cookie", &jar.values().cloned().collect::<Vec<String>>().join("; "));
            let mut answer = browser.get(path);
            if answer.status == 200 {
                let prompt = if answer.text().contains("name=\"login\"") { "login" } else { "consent" };
                let form = [("prompt", prompt), ("login", claims["sub"].as_str().unwrap())];
                answer = browser.send(browser.request(Method::POST, path).form(&form));
            }
            assert_eq!(answer.status, 303, "{answer}");
            let cookies = answer.cookies();
            jar.extend(
                cookies
                    .split("; ")
                    .filter_map(|cookie| Some((cookie.split_once('=')?.0.to_owned(), cookie.to_owned()))),
            );
            location = answer.header("location").to_owned();
        }
        Self { cookie: start.cookies(), path: location[server.url.len()..].to_owned() }
    }

    fn arrive(&self, server: &Server) -> Answer {
        server.nobody().with("cookie", &self.cookie).get(&self.path)
    }
}

fn sign_in(server: &Server, claims: Value) -> Answer {
    Return::of(server, claims, "/", str::to_owned).arrive(server)
}

fn session(server: &Server, answer: &Answer) -> Client {
    let browser = server.nobody().with("cookie", &answer.cookies());
    browser.with("x-csrf-token", browser.get("/api/session").ok()["csrf_token"].as_str().unwrap())
}

#[track_caller]
fn assert_failed(answer: &Answer, why: &str) {
    assert_eq!(answer.header("location"), format!("/sign-in?failed={why}"));
    assert!(!answer.cookies().contains("transship_session"));
}

#[test]
#[ignore = "needs oidc-provider"]
fn groups_and_verified_addresses_decide_the_role() {
    let sandbox = project(&provider().url, "shared");
    let server = Server::start(&sandbox);
    assert_eq!(server.nobody().get("/api/setup").ok()["oidc"], true);
    let who = |claims: Value| {
        let found = session(&server, &sign_in(&server, claims)).get("/api/session").ok();
        json!([found["name"], found["role"], found["environments"]])
    };
    assert_eq!(who(json!({"sub": "a1", "groups": ["owners"]})), json!(["a1", "administrator", null]));
    let staff = json!({"sub": "a2", "email": "Person2@Staff.example", "email_verified": true});
    assert_eq!(who(staff), json!(["Person2@Staff.example", "viewer", ["default"]]));
    let several = json!({"sub": "a3", "email": "p3@staff.example", "email_verified": true, "groups": ["acme-team", "globex-team"]});
    assert_eq!(who(several), json!(["p3@staff.example", "operator", ["acme", "globex"]]));

    for outsider in [
        json!({"sub": "a4", "groups": ["others"]}),
        json!({"sub": "a5", "email": "p5@staff.example", "email_verified": false}),
        json!({"sub": "a6", "email": "p6@notstaff.example", "email_verified": true}),
    ] {
        assert_failed(&sign_in(&server, outsider), "unknown");
    }
    assert_failed(
        &sign_in(&server, json!({"sub": "a7", "preferred_username": "Admin", "groups": ["acme-team"]})),
        "taken",
    );
    server.try_sign_in("a1", "").fails(401, &[]);
    server.patch("/api/accounts/a1", json!({"password": "a password of its own"})).fails(409, &["identity provider"]);
    assert!(server.get("/api/audit").text().contains("Signs in through OIDC"));
}

#[test]
#[ignore = "needs oidc-provider"]
fn each_sign_in_renews_the_role() {
    let sandbox = project(&provider().url, "shared");
    let server = Server::start(&sandbox);
    let with_groups = |group: &str| sign_in(&server, json!({"sub": "b1", "groups": [group]}));
    let token = session(&server, &with_groups("owners")).token(json!({"name": "kept"}));
    token.get("/api/accounts").ok();
    with_groups("acme-team");
    token.get("/api/accounts").fails(403, &[]);
    assert_failed(&with_groups("former"), "unknown");
    token.get("/api/session").fails(401, &[]);
}

#[test]
#[ignore = "needs oidc-provider"]
fn an_answer_holds_only_for_the_browser_that_asked_and_only_once() {
    let sandbox = project(&provider().url, "shared");
    let server = Server::start(&sandbox);
    let person = || json!({"sub": "c1", "groups": ["owners"]});
    let visit = |next: &str| Return::of(&server, person(), next, str::to_owned);
    let (one, two) = (visit("/accounts%3Fa=b"), visit("//other.example/"));
    assert_failed(&server.nobody().get(&one.path), "expired");
    assert_failed(&Return { cookie: two.cookie.clone(), path: one.path.clone() }.arrive(&server), "expired");
    assert_eq!(one.arrive(&server).header("location"), format!("{}/accounts?a=b", server.url));
    assert_failed(&one.arrive(&server), "provider");
    assert_eq!(two.arrive(&server).header("location"), "/");

    for (parameter, logged) in [("nonce", "nonce"), ("code_challenge", "invalid_grant")] {
        let altered = Return::of(&server, person(), "/", |location| {
            let url = Url::parse(location).unwrap();
            let (_, value) = url.query_pairs().find(|(name, _)| name == parameter).unwrap();
            location.replace(&*value, &"A".repeat(43))
        });
        let before = server.log().len();
        assert_failed(&altered.arrive(&server), "provider");
        assert!(server.log()[before..].contains(logged), "{}", server.log());
    }
}

#[test]
#[ignore = "needs oidc-provider"]
fn a_wrong_secret_or_an_absent_provider_is_told_in_the_log() {
    let sandbox = project(&provider().url, "mistaken");
    let server = Server::start(&sandbox);
    assert_failed(&sign_in(&server, json!({"sub": "d1", "groups": ["owners"]})), "provider");
    assert!(server.log().contains("invalid_client") && !server.log().contains("mistaken"), "{}", server.log());

    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let sandbox = project(&format!("http://{closed}"), "shared");
    let server = Server::start(&sandbox);
    assert_failed(&server.nobody().get("/api/oidc/start"), "provider");
    assert!(server.log().contains("refused"), "{}", server.log());
}
