//! `approve`, `verify` and `undo`.

use serde_json::json;

use super::target::Target;
use super::{STEP, STREAMS, assert_loaded, configure, hiring};
use crate::http::mock::status;

#[test]
fn an_approval_lapses_when_the_rows_or_the_destination_change() {
    let (target, other) = (Target::calm(), Target::calm());
    let (sandbox, step) = (hiring(&target, 2), format!("approve: true, {STEP}"));
    configure(&sandbox, &target, STREAMS, &step);
    assert_eq!(
        sandbox.run("transship run --json").fails(4, &["jobs: 2", "`transship approve p.load`"]).report()["status"],
        "waiting"
    );
    sandbox.run("transship approve load").succeeds();
    sandbox
        .write("in/jobs.csv", "external_id,title\n0,Welder\n1,Baker\n")
        .run("transship run")
        .fails(4, &["have changed"]);
    sandbox.run("transship approve load").succeeds();
    configure(&sandbox, &other, STREAMS, &step);
    sandbox.run("transship run").fails(4, &["have changed"]);
    assert!(target.is_empty() && other.is_empty());
    configure(&sandbox, &target, &format!("rate: 500/s, {STREAMS}"), &step);
    sandbox.write("in/jobs.csv", "external_id,title\n1,Baker\n0,Welder\n").run("transship run").succeeds();
    assert_loaded(&target, 2);
}

#[test]
fn verify_asks_the_api_and_writes_a_page_and_a_workbook() {
    let target = Target::calm();
    let sandbox = hiring(&target, 3);
    sandbox
        .write("in/jobs.csv", "external_id,title\n0,a\n1,b\n2,c\n3,d\n\"=<i>\",e\n")
        .run("transship verify load")
        .fails(3, &[]);
    assert!(sandbox.read("reports/default-p-load.html").contains("<td>=&lt;i&gt;</td>"));
    let keys = sandbox.copy("reports/default-p-load.xlsx - --stream Differences --select 'Source key'").stdout;
    assert!(keys.contains("\"=<i>\""), "{keys}");

    sandbox
        .write("in/jobs.csv", "external_id,title\n0,a\n1,b\n2,c\n3,d\n")
        .run("transship run && transship verify load")
        .succeeds();
    let id = |key| target.record("jobs", key)["id"].as_u64().unwrap();
    let (changed, removed) = (id(1), id(2));
    assert!(
        sandbox
            .copy("reports/default-p-load.xlsx - --stream Records --format csv")
            .stdout
            .contains(&format!("jobs,1,{changed}\n"))
    );
    let mut records = target.records.lock().unwrap();
    records.all.get_mut(&changed).unwrap().1["title"] = "edited".into();
    records.all.remove(&removed);
    records.add("jobs", json!({"external_id": 3}));
    drop(records);
    sandbox.run("sed -i 1d in/applications.jsonl; sed -i s/c1/c11/ in/candidates.jsonl").succeeds();
    let report = sandbox.run("transship verify load --json").fails(3, &[]).report();
    let keys = |stream: usize| {
        ["missing", "changed", "extra"].map(|kind| report["streams"][stream][kind]["keys"].to_string()).join(" ")
    };
    assert_eq!([0, 1, 2].map(keys), [r#"[] [] ["0"]"#, r#"[] ["1"] []"#, r#"["2"] ["1"] ["3"]"#]);
    assert!(sandbox.read("reports/default-p-load.html").contains("other values in title"));
}

#[test]
fn undo_removes_only_its_own_records_and_leaves_no_orphan() {
    let target = Target::calm();
    let sandbox = hiring(&target, 2);
    sandbox.run("sed -i 's/steps: {/steps: {first: {from: in\\/, to: api, key: external_id, streams: [jobs]}, /' transship.yaml").succeeds();
    sandbox.run("transship run; transship undo first").fails(2, &["--yes"]);
    assert!(sandbox.run("transship undo first --yes").fails(3, &[]).stdout.contains("undo that step first"));
    assert_loaded(&target, 2);
    sandbox.run("transship undo load --yes").succeeds();
    assert_eq!([target.keys("jobs").len(), target.keys("candidates").len()], [2, 0]);
    sandbox.run("transship undo first --yes").succeeds();
    assert!(target.is_empty());
    sandbox.run("transship run").succeeds();
    assert_loaded(&target, 2);
}

#[test]
fn undo_needs_a_way_for_every_stream() {
    let target = Target::calm();
    let sandbox = hiring(&target, 2);
    configure(&sandbox, &target, &STREAMS.replace(r#", undo: {delete: "applications/{new_id}"}"#, ""), STEP);
    sandbox.run("transship run && transship undo load --yes").fails(2, &["how to undo applications"]);
    assert_loaded(&target, 2);
}

#[test]
fn undo_believes_a_404_only_from_a_path_that_works() {
    let target = Target::new(
        |asked, records| if asked.path().starts_with("/wrong") { status(404, "") } else { records.serve(asked) },
    );
    let sandbox = hiring(&target, 2);
    configure(&sandbox, &target, &STREAMS.replace("delete: \"applications", "delete: \"wrong"), STEP);
    assert!(
        sandbox
            .run("transship run && transship undo load --yes")
            .fails(3, &[])
            .stdout
            .contains("check the path of `undo`")
    );
    configure(&sandbox, &target, STREAMS, STEP);
    let one = target.record("applications", 0)["id"].as_u64().unwrap();
    target.records.lock().unwrap().all.remove(&one);
    sandbox.run("transship undo load --yes && transship run").succeeds();
    assert_loaded(&target, 2);
    target.records.lock().unwrap().all.clear();
    sandbox.run("transship undo load --yes --gone && transship run").succeeds();
    assert_loaded(&target, 2);
}

#[test]
fn a_lost_record_can_be_forgotten_and_sent_again() {
    let target = Target::calm();
    let sandbox = hiring(&target, 1);
    sandbox.run("transship run").succeeds();
    let lost = target.record("jobs", 1)["id"].as_u64().unwrap();
    target.records.lock().unwrap().all.remove(&lost);
    sandbox.run("transship verify load --forget-missing; transship run && transship verify load").succeeds();
    assert_loaded(&target, 1);
}

#[test]
fn rejects_are_not_retried_into_a_place_that_was_not_approved() {
    let (target, other) = (Target::new(|_, _| status(422, "no")), Target::calm());
    let (sandbox, step) = (hiring(&target, 1), format!("approve: true, {STEP}"));
    configure(&sandbox, &target, STREAMS, &step);
    sandbox.run("transship approve load && transship run; transship rejects retry").fails(3, &[]);
    configure(&sandbox, &other, STREAMS, &step);
    sandbox.run("transship rejects retry").fails(4, &["not approved"]);
    assert!(other.is_empty());
}
