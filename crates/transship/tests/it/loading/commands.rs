//! `approve`, `verify` and `undo`.

use serde_json::json;

use super::target::Target;
use super::{STEP, STREAMS, assert_loaded, configure, hiring};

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
