//! The health record packs, on public exports.

use std::collections::HashSet;

use serde_json::Value;

use super::{expected, reading};
use crate::support::{Sandbox, check_each, sorted};

/// Each folder with its pack, and how many patients and encounters it has.
fn exports() -> [(&'static str, (&'static str, [u64; 2])); 4] {
    let expected = Value::Object(expected("ehr"));
    let count = |value: &Value| value.as_u64().unwrap();
    let bundles = expected["fhir-bundles"].as_object().unwrap();
    let kinds = ["Patient", "Encounter"];
    [
        (
            "synthea-csv",
            ("synthea", ["patients", "encounters"].map(|name| count(&expected["synthea-csv"]["rows"][name]))),
        ),
        (
            "fhir-ndjson",
            ("fhir", kinds.map(|kind| count(&expected["fhir-ndjson"][format!("{kind}.000.ndjson")]["resources"]))),
        ),
        ("fhir-bundles", ("fhir", kinds.map(|kind| bundles.values().map(|bundle| count(&bundle[kind])).sum()))),
        // Two documents are about one patient. Three are about an encounter, and the other lists one.
        ("ccda", ("ccda", [3, 4])),
    ]
}

/// The patients and the encounters, each of which must have its patient.
fn joined(sandbox: &Sandbox, source: &str) -> [Vec<Value>; 2] {
    let [patients, encounters] =
        ["patients", "encounters"].map(|stream| sandbox.copy(&format!("{source} - --stream {stream}")).rows());
    let ids: HashSet<&str> = patients.iter().map(|row| row["id"].as_str().unwrap()).collect();
    assert_eq!(ids.len(), patients.len());
    assert!(encounters.iter().all(|row| ids.contains(row["patient"].as_str().unwrap())));
    [patients, encounters]
}

#[test]
#[ignore = "needs the public data sets"]
fn documents_give_their_patients() {
    let patients = reading("ehr/ccda").copy("$IN/ - --set from.use=ccda --stream patients").rows();
    let found = patients.iter().map(|row| format!("{} {}", row["family_name"], row["birthdate"]).replace('-', ""));
    let documents = expected("ehr")["ccda"].as_object().unwrap().clone();
    let mut wanted =
        sorted(documents.values().map(|own| format!("{} {}", own["patient_family"], own["birth_time"])).collect());
    wanted.dedup();
    assert_eq!(sorted(found.collect::<Vec<_>>()), wanted);
}

#[test]
#[ignore = "needs the public data sets"]
fn nothing_that_identifies_leaves_and_joins_hold() {
    check_each(exports(), |folder, (pack, counts)| {
        let sandbox = reading(&format!("ehr/{folder}"));
        let project = r#"
pipelines:
  upload:
    steps:
      site:
        from: site
        to: out/
        format: jsonl
        new_files: true
        streams:
          patients: {protect: {"*": drop, id: token, gender: keep, birthdate: birth_year, zip: zip3}}
          encounters: {protect: {"*": drop, patient: token, start: year, code: keep}}
"#;
        sandbox
            .write("transship.yaml", format!("connections: {{site: {{use: {pack}, url: '${{env:IN}}/'}}}}{project}"));
        let clear = joined(&sandbox, "site");
        assert_eq!(clear.each_ref().map(|rows| rows.len() as u64), counts);
        assert!(
            clear[0].iter().all(|row| ["family_name", "gender", "birthdate"].iter().all(|name| row[name].is_string()))
        );
        assert!(clear[1].iter().all(|row| row["start"].is_string()));

        let identifying = ["id", "family_name", "given_name", "address", "birthdate", "deathdate", "start", "stop"];
        let values = clear.iter().flatten().flat_map(|row| identifying.map(|name| row[name].as_str())).flatten();
        // The start of a time is its day. A very short name would turn up in random bytes.
        let starts = values.flat_map(|value| [value, value.get(..10).unwrap_or(value)]).filter(|value| value.len() > 5);
        let is_telling = |value: &&str| !value.starts_with("2.16.840");
        sandbox.write("../identifying", starts.filter(is_telling).collect::<Vec<_>>().join("\n"));
        sandbox.run("transship run -v >log 2>&1 && transship run --log-format json --json >>log 2>&1").succeeds();
        assert_eq!(sandbox.run("grep -rlaFf ../identifying out log .transship ../tmp").fails(1, &[]).stdout, "");
        assert_eq!(joined(&sandbox, "out/").map(|rows| rows.len() as u64), counts);
    });
}
