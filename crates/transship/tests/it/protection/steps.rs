//! `protect` beside a step's other options and commands.

use serde_json::json;

use super::{assert_absent, assert_silent, column, project, rules};
use crate::support::Sandbox;

#[test]
fn a_merge_by_a_token_follows_a_cursor_that_leaves_only_as_a_year() {
    let sandbox = Sandbox::new();
    let step = "from: t.csv, to: out.sqlite, key: id, cursor: at, protect: {'*': keep, id: token, at: year}";
    project(&sandbox, step);
    let rows = "id,at,v\n7391,2020-05-07 10:00:00,new\n7391,2020-05-06 10:00:00,old\n7392,2020-05-06 10:00:00,old\n";
    sandbox.write("t.csv", rows).run("transship run").succeeds();
    sandbox
        .write("t.csv", format!("{rows}7392,2020-05-09 10:00:00,new\n"))
        .run("transship run && transship verify s")
        .succeeds();
    assert_eq!(column(&sandbox.copy("out.sqlite -").rows(), "v"), json!(["new", "new"]));
    assert_silent(&sandbox.run("transship state show && transship runs -v --json").succeeds(), &["2020-05"]);
    assert_absent(&sandbox, &["out.sqlite", ".transship"], &["2020-05", "\"cursor\"", "15889"]);
    sandbox.write("t.csv", format!("{rows}7392,2020-05-09 10:00:00,changed\n"));
    assert_silent(&sandbox.run("transship verify s").fails(3, &[]), &["\"7392\""]);
    project(&sandbox, "from: t.csv, to: out.sqlite, key: id, cursor: at");
    sandbox.run("transship run").fails(2, &["written with `protect`"]);
}

#[test]
fn a_large_window_is_encrypted_and_still_knows_its_rows() {
    let sandbox = Sandbox::new();
    let rows: String = (0..21_000).map(|number| format!("{number},1234567890\n")).collect();
    let copy = format!("t.csv out/ --cursor at --json {}", rules("*=drop n=keep"));
    sandbox.write("t.csv", format!("n,at\n{rows}")).copy(&copy);
    let report = sandbox.write("t.csv", format!("n,at\n{rows}-1,1234567890\n")).copy(&copy).report();
    assert_eq!(report["streams"][0]["written"], 1);
    let window = sandbox.files("../home").into_iter().find(|file| file.contains("windows")).unwrap();
    let bytes = std::fs::read(sandbox.path(window)).unwrap();
    assert!(bytes.len() > 500_000 && !bytes.windows(8).any(|own| own == 1_234_567_890i64.to_be_bytes()));
}

#[test]
fn checks_see_the_clear_values_and_compare_tokens_with_the_destination() {
    let sandbox = Sandbox::new();
    let patients = "patients: {key: id, checks: ['age >= 0'], protect: {'*': drop, id: token, age: age}}";
    let visits = "visits: {refs: {patient: patients}, checks: [no_orphans, 'unique(id)'], protect: {'*': drop, id: hash, patient: token}}";
    project(
        &sandbox,
        &format!("from: in/, to: out.sqlite, new_files: true, on_error: reject, streams: {{{patients}, {visits}}}"),
    );
    sandbox.write("in/patients/Family1_Given1.csv", "id,age\n1,95\n").write("in/visits/1.csv", "id,patient\n10,1\n");
    sandbox.run("transship run && rm in/patients/*").succeeds();
    sandbox
        .write("in/patients/2.csv", "id,age\n2,40\n")
        .write("in/visits/2.csv", "id,patient\n11,1\n12,2\n13,3\n10,2\n");
    sandbox.run("transship run").fails(3, &["2 rows are set aside"]);
    let joined = "out.sqlite - --sql 'select age from visits v join patients p on p.id = v.patient order by 1'";
    assert_eq!(column(&sandbox.copy(joined).rows(), "age"), json!([40, 90, 90]));
    assert_absent(&sandbox, &["out.sqlite", ".transship"], &["Family1"]);
}

#[test]
fn the_result_of_sql_is_protected() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "id,name\n12,Given1\n");
    let plain = sandbox.copy(&format!("t.csv - {}", rules("*=drop id=token"))).rows();
    let sql = format!(
        "t.csv - --sql 'select id, id + 0 as same, upper(name) as name from t' {}",
        rules("*=drop id=token same=token")
    );
    assert_eq!(sandbox.copy(&sql).rows(), [json!({"id": plain[0]["id"], "same": plain[0]["id"]})]);
}

#[test]
fn records_and_their_tombstones_leave_with_tokens() {
    for to in ["'-'", "out.sqlite"] {
        let sandbox = Sandbox::new();
        project(
            &sandbox,
            &format!("from: t.jsonl, to: {to}, key: id, records: true, protect: {{'*': drop, id: token, v: keep}}"),
        );
        sandbox.write("t.jsonl", "{\"id\":\"mrn-1\",\"name\":\"Given1\",\"v\":1}\n{\"id\":\"mrn-2\",\"v\":2}\n");
        let first = sandbox.run("transship run").succeeds();
        sandbox
            .write("t.jsonl", "{\"id\":\"mrn-2\",\"v\":2}\n")
            .run("transship records forget t mrn-1 --yes")
            .succeeds();
        let second = sandbox.run("transship run").succeeds();
        [&first, &second].into_iter().for_each(|outcome| assert_silent(outcome, &["mrn-", "Given1"]));
        if to == "out.sqlite" {
            assert_eq!(column(&sandbox.copy("out.sqlite -").rows(), "v"), json!([2]));
        } else {
            assert_eq!(second.rows(), [json!({"id": first.rows()[0]["id"], "_deleted": true})]);
        }
    }
}

#[test]
fn fixtures_can_expect_tokens() {
    let sandbox = Sandbox::new();
    project(&sandbox, "from: in/, to: out/, protect: {'*': drop, id: token, name: encrypt, day: shift}");
    sandbox.write("tests/s/in/t.csv", "id,name,day\nmrn-1,Given1,2020-05-06\n");
    sandbox.run("transship test --update && transship test").succeeds();
    assert_absent(&sandbox, &["tests/s/want"], &["mrn-1", "Given1", "2020-05-06"]);
}

#[test]
fn a_proposal_shows_no_value_and_runs_as_it_is() {
    let sandbox = Sandbox::new();
    let rows = "PatientId,dob,x1,x2,postalCode,last_name,gender,admitted,url,x3\n7391,1980-02-03,a1@example.com,999-10-1000,02155,Family1,F,3/4/2020,https://example.com/1,20200304\n";
    sandbox.write("in/t.csv", rows).write("in/headless.csv", "Given1,1980-02-03\nGiven2,1981-02-03\n");
    let found = sandbox.run("transship discover in/ --sensitive --json").succeeds();
    assert_silent(&found, &["7391", "1980", "example", "999", "02155", "Family1", "Given"]);
    let wanted = json!({
        "*": "drop", "PatientId": "token", "dob": "birth_year", "x1": "drop", "x2": "drop", "postalCode": "zip3",
        "last_name": "drop", "gender": "keep", "admitted": "year", "url": "drop", "x3": "year",
    });
    assert_eq!(found.report()["streams"][1]["protect"], wanted);
    let block =
        sandbox.run("rm in/headless.csv; transship discover in/ --sensitive | sed 's/^/        /'").succeeds().stdout;
    sandbox.write(
        "transship.yaml",
        format!("pipelines:\n  p:\n    steps:\n      s:\n        from: in/\n        to: out/\n{block}"),
    );
    sandbox.run("transship run").succeeds().says(&["its rules fit Safe Harbor"]);
}

#[test]
fn a_taps_records_state_and_log_show_no_value() {
    let sync = r#"echo 'INFO fetching Zyxwv 999-10-1000' >&2; schema a id; n=$(reached a)
        record a "{\"id\":$((n + 73911)),\"name\":\"Zyxwv\"}"; state "{\"a\":$((n + 1)),\"last\":\"Zyxwv\"}""#;
    let entry = crate::singer::entry("a", "INCREMENTAL", &["id"], json!({"name": {"type": "string"}}));
    let sandbox = crate::singer::project(&[entry], "to: out.sqlite, protect: {'*': drop, id: token}", sync);
    let outcome = sandbox.run("transship run -v && transship run && transship state show").succeeds();
    assert_silent(&outcome.says(&["INFO"]), &["Zyxwv", "999-10"]);
    assert_eq!(sandbox.copy("out.sqlite -").rows().len(), 2);
    assert_absent(&sandbox, &["out.sqlite", ".transship"], &["Zyxwv", "73911"]);
}
