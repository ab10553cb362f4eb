//! Against the Gitea, nginx and tinyproxy that `scripts/test gitea` starts.

use serde_json::json;

use super::mock::{Mock, field, ok};
use super::{configure, query, rows};
use crate::support::Sandbox;

const PACK: &str = r#"use: gitea, auth: {bearer: "${env:TOKEN}"}"#;

fn sandbox() -> Sandbox {
    let variable = |name: &str| std::env::var(format!("TRANSSHIP_TEST_GITEA{name}")).expect("run `scripts/test gitea`");
    let names = ["TOKEN", "FILES", "FRONT", "PROXY"].into_iter();
    let sandbox = names.fold(Sandbox::new(), |sandbox, name| sandbox.with(name, variable(&format!("_{name}"))));
    sandbox.with("GITEA", variable(""))
}

#[test]
#[ignore = "needs Gitea"]
fn the_pack_reads_everything_directly_and_through_a_proxy_mutual_tls_and_a_rate_limit() {
    let sandbox = sandbox();
    let fill = r#"set -e
        send() { curl -fsS -o /dev/null -H "Authorization: Bearer $TOKEN" -X ${3:-POST} --json "$2" $GITEA/api/v1/$1; }
        for name in full closed; do send user/repos "{\"name\": \"$name\", \"private\": true}"; done
        send repos/tester/closed '{"has_issues": false, "has_pull_requests": false}' PATCH
        send repos/tester/full/milestones '{"title": "first", "state": "closed"}'
        for n in $(seq 55); do
            send repos/tester/full/issues "{\"title\": \"issue é $n\"}"
            send repos/tester/full/labels "{\"name\": \"label $n\", \"color\": \"ffffff\"}"
            send repos/tester/full/issues/1/comments "{\"body\": \"comment $n\"}"
        done
        send repos/tester/full/issues/2 '{"state": "closed"}' PATCH"#;
    sandbox.run(fill).succeeds();
    let front = r#"url: "${env:FRONT}/api/v1/", retries: 0"#;
    let ca = r#"ca_file: "${env:FILES}/ca.pem""#;
    let tls =
        format!(r#"tls: {{{ca}, cert_file: "${{env:FILES}}/client.pem", key_file: "${{env:FILES}}/client.key"}}"#);
    let throttled = || sandbox.run("grep -c '\" 429 ' $FILES/access.log").stdout.trim().parse::<u32>().unwrap();
    let places = [
        (r#"url: "${env:GITEA}/api/v1/""#.to_owned(), false),
        (format!(r#"{front}, {tls}, proxy: "${{env:PROXY}}", rate: 15/s"#), false),
        (format!("{front}, {tls}"), true),
    ];
    for (place, may_be_throttled) in places {
        configure(&sandbox, &format!("{PACK}, {place}"), "");
        sandbox.run("rm -rf .transship; transship run").succeeds();
        for (stream, count) in
            [("repositories", 2), ("issues", 55), ("labels", 55), ("comments", 55), ("milestones", 1)]
        {
            let counted = query(&sandbox, &format!("select count(*), count(distinct id) from {stream}"));
            assert_eq!(counted, [format!("{count},{count}")], "{stream} at {place}");
        }
        assert_eq!(query(&sandbox, "select title from issues where state = 'closed'"), ["issue é 2"]);
        assert!(may_be_throttled || throttled() == 0);
    }
    sandbox.run("grep -q CONNECT $FILES/proxy.log").succeeds();

    let wrong_proxy = sandbox.run("echo http://tester:not-this-one@${PROXY#*@}").stdout;
    let refusals = [
        (front.to_owned(), "`tls.ca_file`"),
        (format!("{front}, tls: {{{ca}}}"), "400"),
        (format!("{front}, {tls}, proxy: \"{}\"", wrong_proxy.trim()), "`proxy`"),
    ];
    for (place, words) in refusals {
        configure(&sandbox, &format!("{PACK}, {place}"), "");
        assert!(!sandbox.run("transship run").fails(1, &[words]).stderr.contains("not-this-one"));
    }
}

#[test]
#[ignore = "needs the keys that are made for Gitea's proxy"]
fn openssl_accepts_the_signature_of_a_jwt() {
    let mock =
        Mock::new(|asked| ok(if asked.path() == "/token" { json!({"access_token": "access"}) } else { rows(0..1) }));
    let (sandbox, url) = (sandbox(), &mock.url);
    let auth =
        format!(r#"token_url: "{url}/token", client_id: me, jwt: {{private_key: "${{secret:key}}", subject: you}}"#);
    configure(&sandbox, &format!("url: \"{url}/t\", auth: {{oauth2: {{{auth}}}}}"), "");
    sandbox.run("transship secret set key < $FILES/client.key && transship run").succeeds();
    assert_eq!(mock.asked("/t").last().unwrap().header("authorization"), "Bearer access");
    let assertion = field(&mock.asked("/token")[0].body, "assertion").unwrap();
    let (signed, signature) = assertion.rsplit_once('.').unwrap();
    let decode =
        |part: &str| format!("printf %s {part}{} | basenc -d --base64url", "=".repeat(part.len().wrapping_neg() % 4));
    let verify = "openssl dgst -sha256 -prverify $FILES/client.key -signature signature signed";
    sandbox.write("signed", signed).run(&format!("{} > signature && {verify}", decode(signature))).succeeds();
    let claims = sandbox.run(&decode(signed.split_once('.').unwrap().1)).report();
    assert_eq!([&claims["iss"], &claims["sub"], &claims["aud"]], ["me", "you", &format!("{url}/token")]);
}
