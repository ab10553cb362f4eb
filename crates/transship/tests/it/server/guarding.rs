//! What holds for every request: names, origins, headers, limits, TLS and stopping.

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use reqwest::Method;
use reqwest::blocking::ClientBuilder;
use serde_json::json;

use super::{Client, PASSWORD, Server, customers};
use crate::support::check_each;

/// Sends a request's head, and not yet its body.
fn begin(server: &Server, head: &str) -> BufReader<TcpStream> {
    let address = server.url.trim_start_matches("http://");
    let mut socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(Duration::from_secs(20))).unwrap();
    write!(socket, "{head}\r\nHost: {address}\r\nContent-Type: application/json\r\n\r\n").unwrap();
    BufReader::new(socket)
}

fn status(socket: &mut BufReader<TcpStream>) -> String {
    let line = socket.lines().map(Result::unwrap).find(|line| line.starts_with("HTTP/")).unwrap();
    line.split(' ').nth(1).unwrap().to_owned()
}

#[test]
fn a_stranger_gets_401_before_the_body_is_read() {
    let sandbox = customers();
    let server = Server::start(&sandbox);
    for target in
        ["POST /api/accounts", "POST /api/nothing", "PUT /api/accounts", "POST /api", "GET /metrics", "POST /health"]
    {
        let mut socket = begin(&server, &format!("{target} HTTP/1.1\r\nContent-Length: 1000000000"));
        assert_eq!(status(&mut socket), "401", "{target}");
    }
    assert_eq!(server.nobody().get("/api/session").header("www-authenticate"), "Bearer");
    server.get("/api/nothing").fails(404, &["/api/openapi.json"]);
    assert_eq!(server.put("/api/accounts", json!({})).fails(405, &[]).header("allow"), "GET,HEAD,POST");
    assert_eq!(server.nobody().get("/health").ok(), json!({"status": "ok"}));
}

#[test]
fn malformed_and_oversized_requests_get_a_clear_refusal() {
    let sandbox = customers();
    let server = Server::start(&sandbox);
    let send = |path: &str, kind: &str, body: Vec<u8>| {
        server.send(server.request(Method::POST, path).header("content-type", kind).body(body))
    };
    let json = "application/json";
    send("/api/tokens", json, b"{\"name\": ".into()).fails(400, &["line 1"]);
    send("/api/tokens", json, b"{\"name\": \"\xff\"}".into()).fails(400, &["unicode"]);
    send("/api/tokens", json, b"{\"name\": 7}".into()).fails(422, &["name", "string"]);
    send("/api/tokens", json, Vec::new()).fails(422, &["missing field `name`"]);
    send("/api/tokens", "text/plain", b"{}".into()).fails(415, &["application/json"]);
    send("/api/tokens", json, vec![b' '; 9 << 20]).fails(413, &["8 MiB"]);
    send("/api/session", json, vec![b' '; 1 << 20]).fails(413, &["16 KiB"]);
    send("/api/tokens", "Application/JSON; charset=utf-8", "\u{feff}{\"name\": \"marked\"}".into()).ok();
    server.delete("/api/tokens/99999999999999999999").fails(400, &["99999999999999999999"]);
    server.delete("/api/accounts/a%00").fails(400, &["NUL"]);
    server.delete("/api/accounts/a%ff").fails(400, &["UTF-8"]);
    server.get("/api/audit?limit=-1").fails(400, &["limit"]);
}

#[test]
fn another_sites_page_can_do_nothing() {
    let sandbox = customers();
    let server = Server::start(&sandbox);
    let form = || json!({"name": "mine"});
    let cookie_alone = server.nobody().with("cookie", server.credentials["cookie"].to_str().unwrap());
    assert_eq!(cookie_alone.get("/api/session").ok()["name"], "admin");
    cookie_alone.post("/api/tokens", form()).fails(403, &["CSRF"]);
    let of_another_session = server.sign_in("admin").credentials["x-csrf-token"].to_str().unwrap().to_owned();
    cookie_alone.with("x-csrf-token", &of_another_session).post("/api/tokens", form()).fails(403, &["CSRF"]);

    for origin in ["https://other.example", "null", "http://127.0.0.1"] {
        server.with("origin", origin).post("/api/tokens", form()).fails(403, &["another site"]);
        let sign_in = json!({"name": "admin", "password": PASSWORD});
        server.nobody().with("origin", origin).post("/api/session", sign_in).fails(403, &["another site"]);
    }
    assert_eq!(server.get("/api/tokens").ok()["tokens"], json!([]));
    server.with("origin", &server.url).post("/api/tokens", form()).ok();

    // As when that site's name has been made to resolve to this machine.
    for path in ["/", "/api/setup", "/api/session"] {
        server.with("host", "other.example").get(path).fails(421, &["--url"]);
    }
    server.with("host", "other.example").get("/health").ok();
    server.with("host", "localhost:9000").get("/api/session").ok();
}

#[test]
fn every_answer_has_the_protective_headers() {
    let sandbox = customers();
    let server = Server::start(&sandbox);
    for path in ["/", "/sign-in", "/nothing", "/health", "/api/session", "/api/nothing"] {
        for answer in [server.get(path), server.nobody().get(path)] {
            let policy = answer.header("content-security-policy");
            assert!(policy.starts_with("default-src 'none'") && policy.contains("frame-ancestors 'none'"), "{answer}");
            assert!(!policy.contains("unsafe") && !policy.contains('*'), "{policy}");
            assert_eq!(
                [answer.header("x-content-type-options"), answer.header("cache-control")],
                ["nosniff", "no-store"]
            );
        }
    }
    let answer = server.try_sign_in("admin", PASSWORD);
    assert!(answer.header("set-cookie").ends_with("Max-Age=43200; HttpOnly; SameSite=Lax"));
}

#[test]
fn unsafe_or_wrong_settings_stop_the_start() {
    let sandbox = customers();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let in_use = format!("--listen {}", taken.local_addr().unwrap());
    sandbox.write("empty.pem", "");
    // With `--recover` nothing listens, even if the refusal were missing.
    let cases: [(&str, (i32, &[&str])); 9] = [
        ("--recover --listen 0.0.0.0:0", (2, &["unencrypted", "--tls-cert", "--behind-proxy"])),
        ("--recover --listen 0.0.0.0:0 --behind-proxy", (2, &["--url"])),
        ("--recover --behind-proxy --url http://console.example", (2, &["https://"])),
        ("--recover --url https://console.example/transship", (2, &["no path"])),
        ("--recover --listen nonsense", (2, &["127.0.0.1:8080"])),
        ("--listen 0 --tls-cert empty.pem", (2, &["--tls-key"])),
        ("--listen 0 --tls-cert empty.pem --tls-key empty.pem", (2, &["empty.pem", "PEM"])),
        ("--listen 0 --project elsewhere", (2, &["transship init"])),
        (&in_use, (1, &["in use", "--listen"])),
    ];
    check_each(cases, |flags, (code, words)| {
        drop(sandbox.run(&format!("timeout 20 transship serve {flags}")).fails(code, words))
    });

    let oidc = "oidc: {issuer: 'https://id.example', client_id: console";
    let sections: [(String, &[&str]); 5] = [
        ("lisen: '0'".into(), &["lisen", "listen", "line 1"]),
        ("url: '${var:url}'".into(), &["operators can change"]),
        (format!("{oidc}}}"), &["nobody could sign in"]),
        (format!("{oidc}, roles: [{{role: viewer, environments: all}}]}}"), &["rule 1", "`group` or `email`"]),
        ("oidc: {issuer: 'http://id.example'}".into(), &["https://"]),
    ];
    check_each(sections, |section, words| {
        sandbox
            .write("transship.yaml", format!("server: {{{section}}}\n"))
            .run("transship serve --recover")
            .fails(2, words);
    });
}

#[test]
fn behind_a_proxy_it_answers_to_its_url_and_throttles_each_client() {
    let sandbox = customers();
    let server = Server::start_with(&sandbox, "--behind-proxy --url https://console.example");
    let proxied = server.with("host", "console.example").with("origin", "https://console.example");
    assert!(
        proxied.post("/api/tokens", json!({"name": "one"})).header("strict-transport-security").starts_with("max-age")
    );
    server.with("host", "other.example").get("/api/session").fails(421, &[]);

    let from = |chain: &str, password: &str| {
        let client = server.nobody().with("x-forwarded-for", chain);
        client.post("/api/session", json!({"name": "admin", "password": password}))
    };
    // Only the last address is the proxy's own word.
    let statuses: Vec<u16> =
        (0..6).map(|claimed| from(&format!("192.0.2.{claimed}, 192.0.2.100"), "guess").status).collect();
    assert_eq!(statuses, [401, 401, 401, 401, 401, 429]);
    let answer = from("192.0.2.101", PASSWORD);
    let cookie = answer.header("set-cookie");
    assert!(cookie.starts_with("__Host-transship_session=") && cookie.ends_with("; Secure"), "{answer}");
}

#[test]
fn it_serves_tls() {
    let sandbox = customers();
    sandbox.write("certificates.sh", include_str!("../../../../../scripts/certificates.sh"));
    sandbox.run("source certificates.sh && make_certificates .").succeeds();
    sandbox.write("transship.yaml", "server: {tls: {certificate: server.crt, key: server.key}}\n");
    let mut server = Server::launch(&sandbox, "serve");
    assert!(server.log().contains("https://127.0.0.1:"), "{}", server.log());

    let url = server.url.replace("http://127.0.0.1", "https://localhost");
    assert!(Client::new(&url, ClientBuilder::new()).request(Method::GET, "/health").send().is_err());
    assert!(server.request(Method::GET, "/health").send().is_err());
    let trusting = || {
        ClientBuilder::new()
            .add_root_certificate(reqwest::Certificate::from_pem(sandbox.read("ca.crt").as_bytes()).unwrap())
    };
    server.admin = Client::new(&url, trusting());
    let server = server.entered();
    server.with("origin", &url).post("/api/tokens", json!({"name": "over HTTP/2"})).ok();
    let answer = Client::new(&url, trusting().http1_only()).try_sign_in("admin", PASSWORD);
    assert!(answer.header("set-cookie").ends_with("; Secure"), "{answer}");
    assert!(answer.header("strict-transport-security").starts_with("max-age"));
}

#[test]
fn a_request_that_has_begun_is_answered_after_sigterm() {
    let sandbox = customers();
    let server = Server::start(&sandbox);
    let body = json!({"name": "admin", "password": PASSWORD}).to_string();
    let head = format!("POST /api/session HTTP/1.1\r\nExpect: 100-continue\r\nContent-Length: {}", body.len());
    let mut socket = begin(&server, &head);
    assert_eq!(status(&mut socket), "100");
    server.terminate();
    std::thread::sleep(Duration::from_millis(300));
    socket.get_mut().write_all(body.as_bytes()).unwrap();
    assert_eq!(status(&mut socket), "200");
    assert_eq!(server.end(), 0);
}

#[test]
fn an_idle_server_keeps_no_backup_or_restore_out() {
    let sandbox = customers();
    let server = Server::start(&sandbox);
    sandbox.run("transship state backup before.backup").succeeds();
    let late = server.account("late", "viewer", &[]);
    sandbox.run("transship state restore before.backup --yes && transship key rotate").succeeds();
    late.get("/api/session").fails(401, &[]);
    assert_eq!(server.get("/api/audit?limit=1").ok()["entries"][0]["user"], "admin");
}

#[test]
fn the_manuals_examples_are_accepted() {
    let manual = std::fs::read_to_string("../../docs/server.md").unwrap();
    let examples = manual.split("```yaml\n").skip(1).map(|part| part.split("```").next().unwrap());
    check_each(examples.enumerate(), |_, example| {
        let sandbox = customers().with("OIDC_SECRET", "shared");
        sandbox.write("transship.yaml", example).run("transship check && transship serve --recover").succeeds();
    });
}
