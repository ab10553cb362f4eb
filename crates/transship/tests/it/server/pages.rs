//! The console's pages, without a browser. The module `browser` has the tests with one.

use std::collections::BTreeMap;

use regex::Regex;

use super::{Client, Server};
use crate::support::Sandbox;

const PROJECT: &str = r#"
mappings:
  lists:
    stages: {allowed: ["<b>Hired</b>", New]}
  flags: {import_all: true}
environments:
  acme: {}
  globex: {}
pipelines:
  migrate:
    schedule: {cron: "30 2 29 2 *"}
    steps:
      land: {from: in/, to: store.raw, key: id, on_error: reject, columns: {age: integer}}
      shape: {from: store.raw, to: out/, map: {stage: stages}, approve: true}
"#;
const ROWS: &str = "id,<b>name</b>,age,stage\n1,<b>One</b>,31,<b>Won</b>\n2,\"\"\"><b>Two\",<b>old</b>,New\n";

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("transship.yaml", PROJECT).write("in/<b>people #1?.csv", ROWS);
    sandbox.run("transship run --env acme; test $? = 4").succeeds();
    sandbox
}

/// Each page that links lead to from the home page, by its address.
fn crawl(client: &Client) -> BTreeMap<String, String> {
    let link = Regex::new(r#"<a [^>]*href="([^"]*)""#).unwrap();
    let (mut pages, mut open) = (BTreeMap::new(), vec!["/".to_owned()]);
    while let Some(path) = open.pop() {
        if !path.starts_with('/') || path.starts_with("/api/") || pages.contains_key(&path) {
            continue;
        }
        let answer = client.get(&path);
        assert_eq!(answer.status, 200, "{answer}");
        let page = answer.text();
        open.extend(link.captures_iter(&page).map(|found| found[1].replace("&#x2f;", "/").replace("&amp;", "&")));
        pages.insert(path, page);
    }
    pages
}

#[test]
fn each_role_is_offered_only_what_it_may_use_and_markup_stays_text() {
    let sandbox = project();
    let server = Server::start(&sandbox);
    let operation = Regex::new(r#"data-api="([^"]*)""#).unwrap();
    for role in ["viewer", "operator"] {
        let pages = crawl(&server.account(role, role, &["acme"]));
        for part in ["/mappings", "/rejects/", "/streams/", "/runs/", "/approval", "/settings"] {
            assert!(pages.keys().any(|path| path.contains(part)), "no {part} in {:?}", pages.keys());
        }
        assert!(pages["/environments/acme/mappings"].contains("&lt;b&gt;Won"));
        for (path, page) in &pages {
            assert!(!page.contains("<b>") && !page.contains("globex"), "{path}: {page}");
        }
        let offered = pages.values().flat_map(|page| operation.captures_iter(page).map(|found| found[1].to_owned()));
        let is_everyones = |name: &String| ["session", "tokens", "query"].iter().any(|own| name.contains(own));
        let changes: Vec<String> = offered.filter(|name| !is_everyones(name)).collect();
        assert_eq!(changes.is_empty(), role == "viewer", "{changes:?}");
    }
}

#[test]
fn a_page_sends_nobody_to_sign_in_and_only_assets_are_cached() {
    let sandbox = Sandbox::new();
    sandbox.write("transship.yaml", PROJECT);
    let server = Server::start(&sandbox);
    let nobody = server.nobody();
    let answer = nobody.get("/environments/acme/runs?before=3");
    assert_eq!(answer.header("location"), "/sign-in?next=%2Fenvironments%2Facme%2Fruns%3Fbefore%3D3");
    assert_eq!(server.get("/").header("cache-control"), "no-store");

    let page = nobody.get("/sign-in").text().replace("&#x2f;", "/");
    let script = Regex::new(r#"src="(/assets/console.js[^"]*)""#).unwrap().captures(&page).unwrap()[1].to_owned();
    assert!(nobody.get(&script).header("cache-control").contains("immutable"));
    assert_eq!(nobody.get("/assets/console.js?old").header("cache-control"), "no-cache");

    let odd = ["%FF", "acme/runs/x", "acme/runs?before=%00", "acme/jobs/99999999999999999999", "acme/steps/%2F./undo"];
    for path in odd {
        let answer = server.get(&format!("/environments/{path}"));
        assert!((400..500).contains(&answer.status) && answer.text().contains("Go to the home page"), "{answer}");
    }
}
