//! The first administrator, passwords, accounts, tokens and the audit log.

use serde_json::{Value, json};

use super::{Client, PASSWORD, Server, customers};
use crate::support::{Database, Sandbox};

const OTHER_PASSWORD: &str = "another long password";

fn follow(server: &Server, token: &str, name: &str, password: &str) -> super::Answer {
    server.nobody().post("/api/setup", json!({"token": token, "name": name, "password": password}))
}

fn column(list: &Value, key: &str) -> Value {
    list.as_array().unwrap().iter().map(|item| item[key].clone()).collect()
}

fn rights(client: &Client) -> Value {
    let session = client.get("/api/session").ok();
    json!([session["role"], session["environments"]])
}

#[test]
fn the_link_is_printed_until_it_is_used_and_works_once() {
    let sandbox = customers();
    let earlier = Server::launch(&sandbox, "serve -q").setup.clone().unwrap();
    let server = Server::launch(&sandbox, "serve -q");
    let token = server.setup.clone().unwrap();
    assert_eq!(server.get("/api/setup").ok(), json!({"needed": true, "oidc": false}));
    assert!(server.log().contains(&format!("{}/setup?token={token}", server.url)), "{}", server.log());

    follow(&server, "guess", "first", PASSWORD).fails(403, &["link"]);
    follow(&server, &token, "first", "short").fails(422, &["12"]);
    follow(&server, &token, " ", PASSWORD).fails(422, &["name"]);
    server.with("authorization", &format!("Bearer {token}")).get("/api/session").fails(401, &[]);
    let racers = ["first", "second", "third"];
    let mut statuses = std::thread::scope(|scope| {
        let (server, token) = (&server, &token);
        racers
            .map(|name| scope.spawn(move || follow(server, token, name, PASSWORD).status))
            .map(|racer| racer.join().unwrap())
    });
    statuses.sort();
    assert_eq!(statuses, [200, 403, 403]);
    follow(&server, &earlier, "fourth", PASSWORD).fails(403, &["link"]);
    assert_eq!(server.get("/api/setup").ok()["needed"], false);
    assert_eq!(Server::launch(&sandbox, "serve").setup, None);
}

#[test]
fn a_locked_out_administrator_gets_back_in_from_the_shell() {
    let sandbox = customers();
    let server = Server::start(&sandbox);
    let old_token = server.token(json!({"name": "old"}));
    let link = sandbox.run(&format!("transship serve --recover --url {}", server.url)).succeeds().stdout;
    let token = link.trim().strip_prefix(&format!("{}/setup?token=", server.url)).unwrap();
    let back = server.in_session(&follow(&server, token, "Admin", OTHER_PASSWORD));
    assert_eq!(column(&back.get("/api/accounts").ok()["accounts"], "name"), json!(["admin"]));
    server.get("/api/session").fails(401, &[]);
    old_token.get("/api/session").fails(401, &[]);
    server.try_sign_in("admin", PASSWORD).fails(401, &[]);
    follow(&server, token, "again", PASSWORD).fails(403, &[]);
}

#[test]
fn guessing_is_throttled_alike_for_known_and_unknown_names() {
    let sandbox = customers();
    let server = Server::start(&sandbox);
    server.account("known", "viewer", &[]);
    let guesses = |names: [&str; 6]| names.map(|name| server.try_sign_in(name, "a wrong guess"));
    let known = guesses(["known", "KNOWN", " known", "known", "known", "Known"]);
    let unknown = guesses(["typed-in-the-wrong-field"; 6]);
    for (known, unknown) in known.iter().zip(&unknown) {
        assert_eq!(
            (known.status, &known.json()["error"]["message"]),
            (unknown.status, &unknown.json()["error"]["message"])
        );
    }
    assert_eq!(known.map(|answer| answer.status), [401, 401, 401, 401, 401, 429]);
    let right = server.try_sign_in("known", PASSWORD);
    assert!((1..=60).contains(&right.fails(429, &["try again"]).header("retry-after").parse::<u32>().unwrap()));
    // Right passwords use up nothing.
    (0..7).for_each(|_| drop(server.sign_in("admin")));

    let log = server.get("/api/audit").text();
    assert_eq!(log.matches("Fails to sign in").count(), 10);
    assert!(!log.contains("typed-in") && !log.contains("a wrong guess"));
}

#[test]
fn the_state_has_only_hashes() {
    let sandbox = customers();
    let server = Server::start(&sandbox);
    let token = server.token(json!({"name": "one"}));
    let state = String::from_utf8_lossy(&std::fs::read(sandbox.path(".transship/state.sqlite")).unwrap()).into_owned();
    assert!(state.contains("$argon2id$") && !state.contains(PASSWORD));
    for header in [&server.credentials["cookie"], &token.credentials["authorization"]] {
        let secret = &header.to_str().unwrap()[header.len() - 64..];
        assert!(!state.contains(secret) && !server.log().contains(secret));
        assert!(!server.get("/api/tokens").text().contains(secret));
    }
    assert!(!server.get("/api/accounts").text().contains("argon2"));
}

#[test]
fn sessions_end() {
    let sandbox = customers();
    let server = Server::start(&sandbox);
    let (here, there) = (server.account("person", "viewer", &["acme"]), server.sign_in("person"));
    let change = |current: &str| {
        here.put("/api/session/password", json!({"current_password": current, "password": OTHER_PASSWORD}))
    };
    change("not it").fails(422, &["current password"]);
    there.get("/api/session").ok();
    let here = here.in_session(&change(PASSWORD));
    there.get("/api/session").fails(401, &[]);
    here.get("/api/session").ok();

    server.patch("/api/accounts/person", json!({"password": PASSWORD})).ok();
    here.get("/api/session").fails(401, &[]);
    let again = server.sign_in("person");
    again.delete("/api/session").ok();
    again.get("/api/session").fails(401, &[]);

    let token = server.token(json!({"name": "aging"}));
    let state = rusqlite::Connection::open(sandbox.path(".transship/state.sqlite")).unwrap();
    state.execute("update credentials set expires = expires - 13 * 3600 * 1000", []).unwrap();
    server.get("/api/session").fails(401, &["ended"]);
    token.get("/api/session").ok();
    state.execute("update credentials set expires = expires - 90 * 24 * 3600 * 1000", []).unwrap();
    token.get("/api/session").fails(401, &["ended"]);
}

#[test]
fn a_token_never_exceeds_its_owner() {
    let sandbox = customers();
    let server = Server::start(&sandbox);
    let owner = server.account("owner", "operator", &["acme", "globex"]);
    for (key, more) in
        [("role", json!("administrator")), ("environments", json!("all")), ("environments", json!(["default"]))]
    {
        owner.post("/api/tokens", json!({"name": "more", key: more})).fails(403, &[]);
    }
    owner.post("/api/tokens", json!({"name": "ever", "days": 4000})).fails(422, &["3650"]);
    let whole = owner.token(json!({"name": "whole"}));
    let narrow = owner.token(json!({"name": "narrow", "role": "viewer", "environments": ["acme"]}));
    assert_eq!(
        [rights(&whole), rights(&narrow)],
        [json!(["operator", ["acme", "globex"]]), json!(["viewer", ["acme"]])]
    );
    narrow.post("/api/tokens", json!({"name": "child"})).fails(403, &["API token"]);
    assert_eq!(column(&narrow.get("/api/tokens").ok()["tokens"], "name"), json!(["narrow"]));

    server.patch("/api/accounts/owner", json!({"role": "viewer", "environments": ["globex"]})).ok();
    assert_eq!([rights(&whole), rights(&narrow)], [json!(["viewer", ["globex"]]), json!(["viewer", []])]);
    server.patch("/api/accounts/owner", json!({"role": "administrator", "environments": "all"})).ok();
    assert_eq!(
        [rights(&owner), rights(&whole)],
        [json!(["administrator", null]), json!(["operator", ["acme", "globex"]])]
    );

    let path = format!("/api/tokens/{}", server.get("/api/tokens").ok()["tokens"][1]["id"]);
    server.account("stranger", "operator", &[]).delete(&path).fails(404, &[]);
    server.delete(&path).ok();
    narrow.get("/api/session").fails(401, &[]);
    server.delete("/api/accounts/owner").ok();
    server.account("owner", "administrator", &[]);
    whole.get("/api/session").fails(401, &[]);
    owner.get("/api/session").fails(401, &[]);
}

#[test]
fn an_administrator_of_some_environments_stays_within_them() {
    let sandbox = customers();
    let server = Server::start(&sandbox);
    let local = server.account("local", "administrator", &["acme"]);
    server.account("both", "viewer", &["acme", "globex"]).token(json!({"name": "of both"}));
    let add = |environments: Value| {
        local.post(
            "/api/accounts",
            json!({"name": "new", "password": PASSWORD, "role": "viewer", "environments": environments}),
        )
    };
    for wider in [json!("all"), json!(["*"]), json!(["acme", "globex"]), json!(["absent"])] {
        add(wider.clone()).fails(403, &[]);
        local.patch("/api/accounts/local", json!({"environments": wider})).fails(403, &[]);
    }
    add(json!([])).fails(422, &["at least one"]);
    add(json!(["acme"])).ok();
    add(json!(["acme"])).fails(409, &["taken"]);
    assert_eq!(column(&local.get("/api/accounts").ok()["accounts"], "name"), json!(["local", "new"]));
    assert_eq!(local.get("/api/tokens").ok()["tokens"], json!([]));
    for name in ["admin", "both", "absent"] {
        let path = format!("/api/accounts/{name}");
        local.patch(&path, json!({"password": OTHER_PASSWORD, "environments": ["acme"]})).fails(404, &["no account"]);
        local.delete(&path).fails(404, &["no account"]);
    }
    local.get("/api/audit?environment=globex").fails(404, &[]);
    assert_eq!(server.account("at-home", "administrator", &["default"]).get("/api/audit").ok()["entries"], json!([]));
    server.patch("/api/accounts/new", json!({"environments": ["acne"]})).fails(422, &["acme"]);
}

#[test]
fn nobody_inherits_a_new_environment_with_an_erased_ones_name() {
    let sandbox = customers();
    let server = Server::start(&sandbox);
    let add = || server.post("/api/environments", json!({"name": "pilot"})).ok();
    add();
    let former = server.account("former", "administrator", &["pilot"]);
    let token = server.token(json!({"name": "of the pilot", "environments": ["acme", "pilot"]}));
    server.delete("/api/environments/pilot?confirm=pilot").ok();
    assert_eq!(server.get("/api/audit?limit=1").ok()["entries"][0]["action"], "Erases an environment");
    add();
    former.get("/api/environments/pilot").fails(403, &[]);
    assert_eq!(rights(&token), json!(["administrator", ["acme"]]));
    assert_eq!(token.get("/api/accounts").ok()["accounts"], json!([]));
}

#[test]
fn the_last_administrator_stays() {
    let sandbox = customers();
    let server = Server::start(&sandbox);
    server.account("local", "administrator", &["acme"]);
    server.delete("/api/accounts/admin").fails(409, &["last administrator"]);
    for change in [json!({"role": "operator"}), json!({"environments": ["acme"]})] {
        server.patch("/api/accounts/admin", change).fails(409, &["last administrator"]);
    }
    server.patch("/api/accounts/local", json!({"environments": "all"})).ok();
    server.delete("/api/accounts/admin").ok();
}

#[test]
fn the_audit_log_has_the_console_and_the_shell_and_is_paged() {
    let sandbox = customers();
    let server = Server::start(&sandbox);
    let viewer = server.account("reader", "viewer", &["acme"]);
    viewer.get("/api/accounts").fails(403, &["administrator"]);
    sandbox.run("transship reveal --env acme --reason asked tok_unknown");
    server.token(json!({"name": "robot"})).delete("/api/accounts/reader").ok();

    let all = server.get("/api/audit").ok();
    let told = |at: usize| ["user", "action", "what", "status"].map(|key| all["entries"][at][key].clone());
    let what = json!(["DELETE /api/accounts/reader", "with the token \"robot\""]);
    assert_eq!(json!(told(0)), json!(["admin", "Removes an account, with its sessions and tokens", what, 204]));
    assert_eq!([&all["entries"][2]["environment"], &all["entries"][2]["reason"]], ["acme", "asked"]);
    assert_eq!(json!(told(3)), json!(["reader", "Lists the accounts", ["GET /api/accounts"], 403]));
    assert_eq!(told(5)[2], json!(["POST /api/accounts", "reader: viewer in acme"]));

    let (mut paged, mut next) = (Vec::new(), json!(i64::MAX));
    while !next.is_null() {
        let mut page = server.get(&format!("/api/audit?limit=3&before={next}")).ok();
        paged.append(page["entries"].as_array_mut().unwrap());
        next = page["next"].take();
    }
    assert_eq!(json!(paged), all["entries"]);
    assert_eq!(column(&server.get("/api/audit?environment=acme").ok()["entries"], "action"), json!(["reveal"]));
    assert!(sandbox.run("transship audit").succeeds().stdout.contains("reader  Lists the accounts (status 403)"));
}

mod postgres {
    use super::*;

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn two_servers_share_accounts() {
        let database = Database::new();
        let site = || {
            let sandbox = Sandbox::new().with("TRANSSHIP_KEY", format!("{}=", "A".repeat(43)));
            sandbox.write("transship.yaml", format!("state: {}\nenvironments: {{acme: {{}}}}\n", database.url()));
            sandbox
        };
        let sites = [site(), site()];
        let (one, two) = (Server::start(&sites[0]), Server::start(&sites[1]));
        let at_two = |client: &Client| {
            let mut moved = client.clone();
            moved.url.clone_from(&two.url);
            moved
        };
        let session = at_two(&one.account("person", "operator", &["acme"]));
        let token = session.token(json!({"name": "shared"}));
        assert_eq!(rights(&token), json!(["operator", ["acme"]]));
        one.patch("/api/accounts/person", json!({"environments": "all", "password": OTHER_PASSWORD})).ok();
        session.get("/api/session").fails(401, &[]);
        let connections = || database.query("select sessions from pg_stat_database where datname = current_database()");
        let before: u32 = connections()[0].parse().unwrap();
        (0..30).for_each(|_| drop(token.get("/api/environments/acme/rejects").ok()));
        assert!(connections()[0].parse::<u32>().unwrap() < before + 20, "requests share their connections");
        one.try_sign_in("per\0son", PASSWORD).fails(401, &[]);
        one.delete("/api/accounts/admin").fails(409, &["last administrator"]);
        one.delete("/api/accounts/person").ok();
        token.get("/api/session").fails(401, &[]);
        assert_eq!(two.get("/api/audit?limit=1").ok()["entries"][0]["what"][0], "DELETE /api/accounts/person");
    }
}
