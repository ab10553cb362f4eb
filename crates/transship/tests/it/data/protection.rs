//! Health records, protected by the rules that `discover --sensitive` proposes.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::Value;

use super::reading;
use crate::protection::{assert_absent, assert_silent};
use crate::support::Sandbox;

fn query(sandbox: &Sandbox, from: &str, sql: &str) -> Vec<Value> {
    sandbox.copy(&format!("{from} - --sql \"{sql}\"")).rows()
}

fn texts(value: &Value, found: &mut BTreeSet<String>) {
    match value {
        Value::String(text) => found.extend((text.len() > 5).then(|| text.clone())),
        Value::Array(items) => items.iter().for_each(|item| texts(item, found)),
        Value::Object(members) => members.values().for_each(|member| texts(member, found)),
        _ => {}
    }
}

/// `identifying` is SQL for the values that must not get out.
fn run_as_proposed(sandbox: &Sandbox, identifying: &str) {
    let block = sandbox.run("transship discover $IN/ --sensitive | sed 's/^/        /'").succeeds();
    let step =
        "pipelines:\n  p:\n    steps:\n      s:\n        from: ${env:IN}/\n        to: out/\n        format: jsonl\n";
    sandbox.write("transship.yaml", format!("{step}        new_files: true\n{}", block.stdout));
    let (run, mut values) = (sandbox.run("transship run -v").succeeds(), BTreeSet::new());
    texts(&query(sandbox, "$IN/", identifying).into(), &mut values);
    let values: Vec<&str> = values.iter().map(String::as_str).collect();
    assert!(values.len() > 50, "{values:?}");
    [&block, &run].into_iter().for_each(|outcome| assert_silent(outcome, &values));
    assert_absent(sandbox, &["out", ".transship"], &values);
    let date_or_id = Regex::new(r"\d{4}-\d\d-\d\d|[0-9a-f]{8}-[0-9a-f]{4}-").unwrap();
    for file in sandbox.files("out").iter().filter(|file| file.ends_with(".jsonl")) {
        assert_eq!(date_or_id.find(&sandbox.read(file)).map(|found| found.as_str().to_owned()), None, "in {file}");
    }
}

#[test]
#[ignore]
fn synthea_leaves_without_identifiers_and_still_joins() {
    let sandbox = reading("ehr/synthea-csv");
    run_as_proposed(
        &sandbox,
        "select id, ssn, drivers, passport, first, last, maiden, address, birthdate from patients",
    );
    let joined = "select count(*) as n, count(distinct p.id) as patients from conditions c \
                  join encounters e on e.id = c.encounter join patients p on p.id = e.patient and p.id = c.patient";
    let wanted = query(&sandbox, "$IN/", joined);
    assert_eq!((&wanted[0]["n"], query(&sandbox, "out/", joined)), (&438.into(), wanted.clone()));
}

#[test]
#[ignore]
fn fhir_leaves_without_identifiers_and_still_joins() {
    let sandbox = reading("ehr/fhir-ndjson");
    let identifying = "select id, birthDate, name[1].family, name[1].given, address[1].line, telecom[1].value as phone, \
                       identifier[3].value as ssn from \\\"Patient.000\\\"";
    run_as_proposed(&sandbox, identifying);
    let joined = "select count(*) as n from \\\"Encounter.000\\\" e join \\\"Patient.000\\\" p on e.subject.reference = 'Patient/' || p.id";
    assert_eq!(query(&sandbox, "out/", joined)[0]["n"], 1215);
}
