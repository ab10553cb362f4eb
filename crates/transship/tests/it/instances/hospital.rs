//! Two instances de-identify a hospital's exports into MongoDB.

use super::KEY;
use super::sharing::three_instances;
use crate::support::{Database, sorted};

const PROJECT: &str = r#"
state: ${env:STATE_URL}
connections:
  epic: {url: drop/epic/, csv: {delimiter: "\t"}}
  meditech: {url: drop/meditech/, csv: {delimiter: "|", encoding: iso-8859-1}}
  cloud: ${secret:mongo_url}
pipelines:
  upload:
    steps:
      epic:
        from: epic
        to: cloud
        new_files: true
        streams:
          patients:
            protect: {"*": drop, id: token, gender: keep, birthdate: birth_year, zip: zip3}
          encounters:
            protect: {"*": drop, patient: token, start: year, code: keep}
"#;

#[test]
#[ignore = "needs PostgreSQL and MongoDB"]
fn tokens_join_across_instances_and_nothing_leaks() {
    let (state, cloud) = (Database::new(), crate::mongodb::Database::new());
    let sandbox = cloud.sandbox().with("STATE_URL", state.url()).with("TRANSSHIP_KEY", KEY);
    for file in 0..24 {
        let patient = format!("id\tname\tgender\tbirthdate\tzip\nPatient{file}\tFamily{file}\tF\t1980-02-03\t10001\n");
        let encounter = format!("patient\tstart\tcode\nPatient{}\t2020-04-05\tA1\n", 23 - file);
        sandbox.write(&format!("drop/epic/patients/Family{file}.csv"), patient);
        sandbox.write(&format!("drop/epic/encounters/Family{file}.csv"), encounter);
    }
    sandbox.write("a/transship.yaml", PROJECT).write("b/transship.yaml", PROJECT);
    let outcome = sandbox.run(
        "set -e; ln -s ../drop a; ln -s ../drop b; echo $DB | transship --project a secret set mongo_url
        transship --project a run & transship --project b run; wait $!; transship --project a run",
    );
    let log = outcome.succeeds().stderr;
    let tokens = |collection, column| {
        sorted(cloud.find(collection).iter().map(|row| row.get_str(column).unwrap().to_owned()).collect())
    };
    let mut patients = tokens("patients", "id");
    assert_eq!(patients, tokens("encounters", "patient"));
    patients.dedup();
    assert_eq!(patients.len(), 24);
    let kept = sandbox.run("pg_dump $STATE_URL; transship copy $DB - --stream patients").succeeds().stdout;
    for word in ["Patient", "Family", "1980-02", "2020-04", &cloud.name] {
        assert!(!kept.contains(word), "{word}");
    }
    assert!(!log.contains("Patient") && !log.contains("Family"), "{log}");
}

#[test]
#[ignore = "needs PostgreSQL and MongoDB"]
fn a_field_has_one_type_whichever_round_took_its_file() {
    let (state, cloud) = (Database::new(), crate::mongodb::Database::new());
    let sandbox = three_instances(cloud.sandbox(), &state, "");
    sandbox.write("in/t/100.csv", "id,kind,file\n5000,07,100\n");
    sandbox.run("set -e; export TO=$DB; transship --project a run & transship --project b run; wait $!").succeeds();
    let rows = cloud.find("t");
    assert_eq!(rows.len(), 199 * 50 + 1);
    assert!(rows.iter().all(|row| row.get_str("kind").is_ok() && row.get_i64("id").is_ok()));
}
