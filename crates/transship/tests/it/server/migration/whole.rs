//! The demo's migration, from its mapping to its undoing.

use reqwest::blocking::ClientBuilder;
use serde_json::{Value, json};
use transship_formats::xlsx::Editor;

use super::{api, done, named};
use crate::server::{Client, Server};
use crate::support::Sandbox;

const E: &str = "/api/environments/default";

#[test]
fn an_operator_does_the_whole_migration() {
    let proxy = api();
    let sandbox = Sandbox::new().with("HTTP_PROXY", &proxy.url);
    let server = Server::launch(&sandbox, "demo --serve").entered();
    let operator = server.account("operator", "operator", &["default"]);
    let get = |path: &str| operator.get(&format!("{E}/{path}")).ok();
    let job = |path: &str, body: Value, status: &str| done(&operator, &format!("{E}/{path}"), body, status);
    let run = |body: Value, status: &str| job("pipelines/migrate/runs", body, status);
    let map = |changes: Value| operator.patch(&format!("{E}/mappings/stages"), json!({"changes": changes})).ok();
    let services = named(&get("variables")["variables"], "services")["value"].as_str().unwrap().to_owned();
    let has = |account: &str| {
        let totals = Client::new(&services, ClientBuilder::new()).get("/totals").ok();
        totals[account]["has"].clone()
    };

    assert!(operator.get("/api/waiting").text().contains(r#""kind":"mapping""#));
    for name in ["old", "trial", "live", "blobs"] {
        let tested = operator.post(&format!("{E}/connections/{name}/test"), json!({})).ok();
        assert_eq!(tested["ok"], true, "{tested}");
    }
    assert_eq!(
        (&get("steps/trial/sample")["sample"], &get("steps/load/approval")["state"]),
        (&Value::Null, &json!("unexamined"))
    );
    let open = get("mappings/stages?unmapped=true");
    let suggested = |entry: &Value| json!({"source_value": entry["source_value"], "map_to": entry["suggestion"]});
    assert_eq!(map(open["entries"].as_array().unwrap().iter().map(suggested).collect())["changed"], 3);
    let empty = has("live");
    run(json!({}), "waiting");

    let sample = get("steps/trial/sample?limit=4")["sample"].take();
    assert_eq!((&sample["chosen"], &sample["of"], &sample["next"]), (&json!(10), &json!(200), &json!(4)));
    for (stream, count) in sample["rows"].as_object().unwrap() {
        assert!(has("trial").to_string().contains(&format!("\"{stream}\":{count}")), "{stream}: {}", has("trial"));
    }
    for root in sample["roots"].as_array().unwrap() {
        let related = |stream: &str| root["related"][stream].as_u64().unwrap();
        assert_eq!(root["score"], 5 * related("applications") + related("notes"), "{root}");
    }
    let family = get("steps/trial/sample/1");
    let applications = named(&family["streams"], "applications")["rows"].as_array().unwrap();
    assert!(!applications.is_empty() && applications.iter().all(|row| row[2] == family["key"]), "{family}");
    assert_eq!(family["streams"][0]["rows"], json!([sample["roots"][0]["row"]]));
    operator.get(&format!("{E}/steps/trial/sample/11")).fails(404, &[]);
    operator.post(&format!("{E}/steps/load/sample"), json!({})).fails(404, &["no `sample`"]);

    let seen = get("steps/load/approval");
    assert_eq!((&seen["state"], &seen["covers"]["rows"]["candidates"]), (&json!("waiting"), &json!(200)));
    let stale = json!({"digest": seen["covers"]["digest"]});
    map(json!([{"source_value": "Offer sent", "map_to": "Hired", "was": "Offer"}]));
    run(json!({"steps": ["shape"]}), "done");
    let refused = job("steps/load/approval", stale.clone(), "failed");
    assert!(refused["error"]["message"].as_str().unwrap().contains("have changed since you looked"), "{refused}");
    operator.post(&format!("{E}/steps/load/approval"), stale).fails(409, &["have changed"]);
    job("steps/load/approval", json!({"digest": get("steps/load/approval")["covers"]["digest"]}), "done");
    let given = get("steps/load/approval");
    assert_eq!(
        (&given["state"], &given["approved"]["by"], has("live")),
        (&json!("approved"), &json!("operator"), empty.clone())
    );
    run(json!({"steps": ["load"]}), "done");
    assert_eq!(has("live"), has("old"));

    operator.get(&format!("{E}/steps/load/report")).fails(404, &["not been verified"]);
    job("steps/load/verification", json!({}), "done");
    let verified = get("steps/load/verification")["verification"].take();
    assert_eq!(
        (&verified["agrees"], &named(&verified["streams"], "notes")["destination_rows"]),
        (&json!(true), &json!(200))
    );
    assert_eq!(
        operator.get(&format!("{E}/steps/load/report")).text(),
        sandbox.read("reports/default-migrate-load.html")
    );
    Editor::open("the report", Some(operator.get(&format!("{E}/steps/load/report?format=xlsx")).bytes)).unwrap();
    sandbox.write("reports/default-migrate-load.html", "another's");
    operator.get(&format!("{E}/steps/load/report")).fails(404, &["verify the step again"]);

    operator.post(&format!("{E}/steps/shape/undo"), json!({"confirm": "shape"})).fails(422, &["no API"]);
    operator.post(&format!("{E}/steps/load/undo"), json!({"confirm": "yes"})).fails(422, &["type load"]);
    job("steps/load/undo", json!({"confirm": get("steps/load/undo")["confirm"]}), "done");
    assert_eq!(
        (has("live"), &get("steps/load/verification")["verification"]["is_undone"]),
        (empty.clone(), &json!(true))
    );
    assert_ne!(has("trial"), empty);
    assert_eq!((server.stop(), proxy.asked("").len()), (0, 0));
}
