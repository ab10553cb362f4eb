use serde_json::{Value, json};

use super::{expected, reading};
use crate::support::{check_each, read};

const OPTIONS: &str = "--set from.xml.lists=item,amendment";

/// Each field under its name in either format.
fn summary(bill: &Value) -> Value {
    let text = |names: &[&str]| {
        let value = names.iter().map(|name| &bill[name]).find(|value| !value.is_null()).unwrap();
        value.as_str().map_or_else(|| value.to_string(), str::to_owned)
    };
    let items = |list: &str, item: &str| bill[list][item].as_array().cloned().unwrap_or_default();
    json!({
        "congress": text(&["congress"]),
        "type": text(&["type", "billType"]),
        "number": text(&["number", "billNumber"]),
        "title": text(&["title"]),
        "update_date": text(&["updateDate"]),
        "sponsors": Vec::from_iter(items("sponsors", "item").iter().map(|item| item["bioguideId"].clone())),
        "actions": items("actions", "item").len(),
        "cosponsors": items("cosponsors", "item").len(),
        "amendments": items("amendments", "amendment").len(),
    })
}

#[test]
#[ignore = "needs the public data sets"]
fn every_bill_gives_its_answers() {
    let bills = Vec::from_iter(expected("legislation").into_iter().filter(|(name, _)| name.starts_with("billstatus/")));
    assert_eq!(bills.len(), 22);
    check_each(bills.clone(), |name, mut wanted| {
        let sandbox = reading(&format!("legislation/{name}"));
        let whole = &sandbox.copy("$IN - --set from.xml.rows=billStatus").rows()[0];
        let version = wanted.as_object_mut().unwrap().remove("version").unwrap();
        assert_eq!(*whole.get("version").unwrap_or(&whole["bill"]["version"]), version);
        assert_eq!(
            summary(&sandbox.copy(&format!("$IN - --set from.xml.rows=billStatus/bill {OPTIONS}")).rows()[0]),
            wanted
        );
    });
    let sandbox = reading("legislation/billstatus");
    sandbox.copy(&format!("\"$IN/*/*.xml\" all.parquet --set from.xml.rows=billStatus/bill {OPTIONS}"));
    let found = sandbox.copy("all.parquet -").rows();
    assert_eq!(found.len(), bills.len());
    for (bill, (_, mut wanted)) in found.iter().zip(bills) {
        wanted.as_object_mut().unwrap().remove("version");
        assert_eq!(summary(bill), wanted);
    }
}

/// The project is the one in the manual.
#[test]
#[ignore = "needs the public data sets"]
fn upgrades_bring_an_old_bill_to_the_new_shape() {
    let manual = include_str!("../../../../../docs/xml.md");
    let project =
        manual.split("```yaml\n").filter_map(|part| part.split("```").next()).find(|yaml| yaml.contains("upgrades:"));
    let [old, new] = ["old-format", "new-format"].map(|folder| {
        let sandbox = reading(&format!("legislation/billstatus/{folder}"));
        sandbox.write("transship.yaml", project.unwrap());
        sandbox.run("mkdir -p in/bills && cp $IN/* in/bills && transship run").succeeds();
        read::json_lines(&sandbox.read("bills.jsonl"))
    });
    assert_eq!((old.len(), new.len()), (4, 4));
    for (old, new) in old.iter().zip(&new) {
        for path in [
            "/number",
            "/type",
            "/committees/item/0/systemCode",
            "/summaries/summary/0/versionCode",
            "/subjects/legislativeSubjects/item/0/name",
        ] {
            assert_eq!(old.pointer(path), new.pointer(path), "{path}");
        }
        assert!(old["number"].is_string() && old.get("billNumber").is_none() && old["summaries"]["summary"].is_array());
    }
}

#[test]
#[ignore = "needs the public data sets"]
fn clinical_documents_and_bundles_are_read_whole() {
    let sandbox = reading("ehr");
    sandbox.copy("\"$IN/ccda/*.xml\" ccda.parquet --set from.xml.rows=ClinicalDocument");
    let patient = &sandbox.copy("ccda.parquet -").rows()[0]["recordTarget"]["patientRole"];
    assert_eq!(patient["patient"]["name"][0]["family"]["#text"], "Betterhalf");
    let entries = |name: &String| {
        read::json(crate::support::data("ehr/fhir-bundles").join(name))["entry"].as_array().unwrap().clone()
    };
    let bundles = crate::support::names_in(crate::support::data("ehr/fhir-bundles"));
    let wanted = bundles
        .iter()
        .filter(|name| name.ends_with(".json"))
        .flat_map(entries)
        .map(|entry| json!({"id": entry["resource"]["id"]}));
    let found =
        sandbox.copy("\"$IN/fhir-bundles/*.json\" - --set 'from.json.rows=entry[*].resource' --select id").rows();
    assert_eq!(found, Vec::from_iter(wanted));
}
