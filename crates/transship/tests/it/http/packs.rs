//! The packs that cannot meet their service, on mocks that keep to its documented rules.

use serde_json::json;

use super::mock::{Mock, field, ok, status};
use super::{project, query, rows};
use crate::support::Sandbox;

#[test]
fn greenhouse() {
    let mock = Mock::new(|asked| {
        let row = |id: u8| json!([{"id": id, "updated_at": format!("2024-01-0{id}T10:00:00.000Z")}]);
        let is_client = asked.header("authorization") == "Basic aWQ6c2VjcmV0";
        match asked.param("cursor") {
            _ if asked.path() == "/token" && is_client => {
                assert_eq!(field(&asked.body, "grant_type").unwrap(), "client_credentials");
                ok(json!({"access_token": "access", "expires_in": 3600}))
            }
            _ if asked.header("authorization") != "Bearer access" => status(401, ""),
            Some(_) if asked.target.contains('&') => status(422, ""),
            Some(_) => ok(row(1)),
            None if asked.number("per_page", 100) > 500 => status(422, ""),
            None => ok(row(2)).next(Some(format!("http://{}{}?cursor=abc", asked.header("host"), asked.path()))),
        }
    });
    let (sandbox, url) = (Sandbox::new(), &mock.url);
    let auth = format!("{{oauth2: {{token_url: {url}/token, client_id: id, client_secret: secret}}}}");
    let connection = format!("greenhouse: {{use: greenhouse, url: {url}/v3/, auth: {auth}}}");
    let pipeline = "p: {steps: {extract: {from: greenhouse, to: store.raw}}}";
    sandbox.write("transship.yaml", format!("connections:\n  {connection}\npipelines:\n  {pipeline}\n"));
    let report = sandbox.run("transship run --json").succeeds().report();
    let streams = report["streams"].as_array().unwrap();
    assert!(streams.len() == 21 && streams.iter().all(|stream| stream["written"] == 2), "{report}");
    assert_eq!(mock.targets("/token").len(), 1);
    sandbox.run("transship run").succeeds();
    assert_eq!(mock.asked("/v3/candidates?per")[1].param("updated_at").unwrap(), "gte|2024-01-02T09:50:00Z");
    assert_eq!(query(&sandbox, "select count(*) from candidates"), ["2"]);
}

#[test]
fn lever() {
    let mock = Mock::new(|asked| {
        let last = |data| json!({"data": data, "hasNext": false});
        let body = match (asked.path(), asked.param("offset").as_deref()) {
            _ if asked.header("authorization") != "Basic a2V5LTE6" || asked.number("limit", 0) > 100 => {
                return status(400, "");
            }
            ("/opportunities", _) if asked.param("updated_at_start").is_some() => {
                last(json!([{"id": "o2", "name": "new"}]))
            }
            ("/opportunities", None) => {
                json!({"data": [{"id": "o1", "updatedAt": null}], "hasNext": true, "next": "%5B1%5D"})
            }
            ("/opportunities", Some("%5B1%5D")) if asked.param("confidentiality").unwrap() == "all" => {
                last(json!([{"id": "o2", "name": "old"}]))
            }
            (path, _) if path.ends_with("/notes") => last(json!([{"id": path}])),
            ("/users", _) => last(rows(0..1)),
            _ => last(json!([])),
        };
        ok(body).with("date", "Mon, 01 Jan 2024 00:10:00 GMT")
    });
    let sandbox = project(&mock, "use: lever, rate: 1000/s, auth: {basic: {user: key-1}}");
    sandbox.run("transship run").succeeds();
    assert_eq!(mock.targets("/opportunities?").len(), 2);
    sandbox.run("transship run").succeeds();
    let bounds: Vec<_> = mock.asked("").iter().filter_map(|asked| asked.param("updated_at_start")).collect();
    assert_eq!(bounds, ["1704067200000"]);
    assert_eq!(query(&sandbox, "select id, name from opportunities order by id"), ["o1,", "o2,new"]);
    assert_eq!(query(&sandbox, "select opportunity_id from notes order by 1"), ["o1", "o2"]);
}
