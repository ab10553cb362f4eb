//! The built-in packs, and a user's own.

use serde_json::{Value, json};

use crate::support::Sandbox;

const PACKS: [&str; 3] = ["fhir", "ccda", "synthea"];

/// A project with a connection `NAME_drop` to each built-in pack's fixtures.
fn with_fixtures(pipelines: &str) -> Sandbox {
    let (sandbox, packs) = (Sandbox::new(), std::fs::canonicalize("../../packs").unwrap());
    let connection = |pack: &str| {
        sandbox.run(&format!("cp -r '{}'/{pack}/tests/*/in {pack}", packs.display())).succeeds();
        format!("  {pack}_drop: {{use: {pack}, url: {pack}/}}\n")
    };
    sandbox.write("transship.yaml", format!("connections:\n{}{pipelines}", PACKS.map(connection).concat()));
    sandbox
}

fn query(sandbox: &Sandbox, sql: &str) -> Vec<Value> {
    sandbox.run(&format!("transship copy out.sqlite - --sql \"{sql}\"")).succeeds().rows()
}

#[test]
fn the_built_in_packs_pass_their_cases_and_have_one_model() {
    let sandbox = with_fixtures("");
    assert!(sandbox.run("transship test").succeeds().stdout.contains("3 of 3 tests passed"));
    let model = |pack| {
        let streams = sandbox.run(&format!("transship discover {pack}_drop --json")).succeeds().report();
        let describe = |stream: &Value| format!("{} {} {}", stream["name"], stream["key"], stream["columns"]);
        streams["streams"].as_array().unwrap().iter().map(describe).collect::<Vec<_>>()
    };
    let [fhir, ccda, synthea] = PACKS.map(model);
    assert_eq!((&fhir, &fhir), (&ccda, &synthea));
    assert!(fhir[0].starts_with(r#""patients" ["id"] {"id":"text""#), "{fhir:?}");
}

#[test]
fn a_copy_takes_a_pack_and_sql_on_top_of_it() {
    let sandbox = with_fixtures("");
    let sql =
        "select p.id, count(*) as visits from patients p join encounters e on e.patient = p.id group by 1 order by 1";
    let joined = sandbox.run(&format!("rm transship.yaml; transship copy fhir/ - --set from.use=fhir --sql '{sql}'"));
    let wanted = [("003", 3), ("p1", 1), ("p2", 1)].map(|(id, visits)| json!({"id": id, "visits": visits}));
    assert_eq!(joined.succeeds().rows(), wanted);
    let one = sandbox.copy("synthea/patients.csv - --set from.use=synthea --select id,zip");
    assert_eq!(one.rows(), [json!({"id": "001", "zip": "02155"}), json!({"id": "002", "zip": null})]);
    sandbox.refuses("fhir/ out/ --set from.use=fihr", 2, &["there is no pack", "fhir"]);
    sandbox.refuses("ccda/ out/ --set from.use=fhir", 2, &["there are no files to read", "*.json"]);
    sandbox.refuses("fhir/ out/ --set from.use=fhir --set from.options.id_prefx=a", 2, &["id_prefx", "id_prefix"]);
    sandbox.write("fhir/cut.json", r#"{"resourceType": "Bundle", "entry": ["#);
    sandbox.try_copy("fhir/ - --set from.use=fhir --stream patients").fails(1, &["cut.json"]);
}

#[test]
fn two_instances_take_new_files_with_their_own_options() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "transship.yaml",
        r#"
vars: {site: "it's-"}
connections:
  north: {use: synthea, url: north/, options: {id_prefix: "${var:site}"}}
  south: {use: synthea, url: south/, csv: {delimiter: "|"}}
pipelines:
  p:
    steps:
      north: {from: north, to: out.sqlite, new_files: true}
      south: {from: south, to: out.sqlite, new_files: true, mode: merge}
"#,
    );
    sandbox.write("north/2024/patients.csv", "Id,BIRTHDATE,GENDER\n1,1970-01-02,F\n");
    sandbox.write("south/PATIENTS_1.csv", "id|birthdate|gender|zip\n1|1980-01-02|M|00501\n");
    sandbox.write("south/Family1.pdf", "");
    assert!(!sandbox.run("transship run").succeeds().stderr.contains("Family1"));
    sandbox.write("north/2025/patients.csv", "Id,BIRTHDATE,GENDER\n2,1990,M\n1,1971,F\n");
    let report = sandbox.run("transship run --json").succeeds().report();
    assert_eq!(report["streams"].to_string().matches(r#""read":2"#).count(), 1, "{report}");
    let wanted = [("1", "1980-01-02", Some("00501")), ("it's-1", "1971", None), ("it's-2", "1990", None)];
    assert_eq!(
        query(&sandbox, "select id, birthdate, zip from patients order by id"),
        wanted.map(|(id, birthdate, zip)| json!({"id": id, "birthdate": birthdate, "zip": zip}))
    );
}

#[test]
fn new_bundles_are_merged_and_their_references_hold() {
    let step = "{from: fhir_drop, to: out.sqlite, new_files: true, streams: {patients: {select: [id, gender]}, encounters: {}}}";
    let sandbox = with_fixtures(&format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}"));
    sandbox.run("transship run").succeeds();
    sandbox.write("fhir/later/a.ndjson", r#"{"resourceType":"Patient","id":"p2","gender":"other"}"#);
    sandbox
        .write("fhir/later/b.ndjson", r#"{"resourceType":"Encounter","id":"e7","subject":{"reference":"Patient/p2"}}"#);
    sandbox.run("transship run && transship run").succeeds();
    let sql = "select e.id from encounters e join patients p on e.patient = p.id where gender = 'other' order by 1";
    assert_eq!(query(&sandbox, sql), [json!({"id": "e2"}), json!({"id": "e7"})]);
    assert_eq!(query(&sandbox, "select count(*) as n from encounters"), [json!({"n": 7})]);
}

#[test]
fn a_bad_bundle_holds_up_no_other_and_is_not_archived() {
    let step = "{from: fhir_drop, to: out.sqlite, new_files: true, archive: done/}";
    let sandbox = with_fixtures(&format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}"));
    sandbox.write("fhir/sub/cut.json", r#"{"resourceType": "Bundle", "entry": ["#);
    sandbox.write("fhir/sub/more.json", r#"{"resourceType": "Patient", "id": "p4"}"#);
    sandbox.run("transship run").fails(1, &["cut.json"]);
    assert_eq!(sandbox.files("fhir"), ["fhir/sub/cut.json"]);
    assert!(sandbox.files("done").contains(&"done/sub/more.json".to_owned()), "{:?}", sandbox.files("done"));
    assert_eq!(query(&sandbox, "select count(*) as n from patients"), [json!({"n": 4})]);
    assert_eq!(query(&sandbox, "select count(*) as n from encounters"), [json!({"n": 6})]);
}

#[test]
fn a_watched_folder_takes_bundles_as_they_arrive() {
    let step = "{from: {use: fhir_drop, url: drop/}, to: out.sqlite, new_files: true, settle: 200ms, archive: done/}";
    let sandbox = with_fixtures(&format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}"));
    let script = "mkdir drop; cp fhir/bundles.json drop/; timeout 60 transship run --watch & watcher=$!
        await() { until [ -e done/$1 ]; do kill -0 $watcher || exit 1; sleep 0.1; done; }
        await bundles.json; cp fhir/*.ndjson drop/; await Patient.ndjson; await Encounter.ndjson
        kill $watcher; wait $watcher";
    sandbox.run(script).succeeds();
    assert_eq!(query(&sandbox, "select count(*) as n from patients"), [json!({"n": 3})]);
    assert_eq!(query(&sandbox, "select count(*) as n from encounters"), [json!({"n": 6})]);
}

#[test]
fn a_folder_is_a_pack() {
    let sandbox = Sandbox::new();
    sandbox.write("packs/own/pack.yaml", "options: {least: 0}\ninputs: {people: {files: ['p*.csv'], text: [mrn]}}\n");
    sandbox.write("packs/own/patients.sql", "select mrn as id from people where age >= ${option:least}");
    sandbox.write("packs/own/ages.sql", "select count(*) as n from people");
    for folder in ["packs/own/tests/one/in", "drop"] {
        sandbox.write(&format!("{folder}/p1.csv"), "mrn,age\n7,10\n8,30\n");
    }
    sandbox
        .write("packs/own/tests/one/want/patients.csv", "id\n7\n8\n")
        .write("packs/own/tests/one/want/ages.csv", "n\n2\n");
    let project = |pack: &str| format!("connections: {{c: {{use: {pack}, url: drop/, options: {{least: 18}}}}}}");
    sandbox.write("transship.yaml", project("packs/own"));
    assert_eq!(sandbox.copy("c - --stream patients").rows(), [json!({"id": "8"})]);
    sandbox.try_copy("c out/ --set new_files=true").fails(2, &["partial"]);
    assert!(sandbox.run("transship test").succeeds().stdout.contains("own/one: ok"));
    sandbox.write("packs/own/tests/one/want/ages.csv", "n\n3\n");
    sandbox.run("cd packs/own && transship test").fails(1, &[]);
    sandbox.write("packs/own/ages.sql", "select ${var:x} as n from people");
    sandbox.try_copy("c -").fails(2, &["${var:x}", "options", "ages"]);
    sandbox.write("transship.yaml", project("packs/onw")).run("transship check").fails(2, &["there is no pack"]);
}

#[test]
fn paths_step_through_lists() {
    let sandbox = Sandbox::new();
    sandbox.write("t.jsonl", r##"{"d": {"a": [{"k": "x", "v": [1, 2]}, {"v": {"#text": " t "}}, null], "b": 1.50}}"##);
    let sql = "select json_texts(d, 'a.v') as every, json_text(d, 'c', 'a[k!=x].v') as other, json_text(d, 'a[!k].k') as nothing, \
               json_text(d, '[b].a[k=x].v') as one, hl7_time('2013081510+0100') as hour, hl7_time('UNK') as odd from t";
    let wanted = json!({"every": ["1", "2", "t"], "other": "t", "nothing": null, "one": "1", "hour": "2013-08-15T10:00+01:00", "odd": "UNK"});
    assert_eq!(sandbox.write("q", sql).copy("t.jsonl - --sql \"$(cat q)\"").rows(), [wanted]);
    sandbox.try_copy("t.jsonl - --sql \"select json_text(d, 'a[0]') from t\"").fails(2, &["is not a path"]);
}
