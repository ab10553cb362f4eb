//! `transship demo`.

use serde_json::json;

use crate::support::{Sandbox, names_in};

/// Runs `script` while the services do.
fn served(script: &str) -> String {
    format!(
        "transship demo --services 2> ../served & trap \"kill $!\" EXIT
         until grep -qs 'services are at' ../served; do kill -0 $! || exit 9; sleep 0.05; done; {script}"
    )
}

#[test]
fn it_tells_each_stage_and_leaves_a_project_that_goes_on() {
    let sandbox = Sandbox::new();
    let loaded = "The live account has 12 jobs, 200 candidates, 250 applications, 200 notes, 160 files, and none twice";
    sandbox.run("transship demo").succeeds().says(&[
        "open mappings/default.xlsx",
        "the best 10 of 200 in candidates",
        "transship approve load",
        loaded,
        "The live account got 0 writes",
        "The test account has 0 jobs, 0 candidates, 0 applications, 0 notes, 0 files",
        "transship demo --serve",
    ]);
    assert_eq!(names_in(sandbox.path("reports")), ["default-migrate-load.html", "default-migrate-load.xlsx"]);

    let live = sandbox.read("services/live.jsonl");
    sandbox.run(&served("transship run && transship verify load")).succeeds().says(&["822 there already"]);
    assert_eq!(sandbox.read("services/live.jsonl"), live);
    sandbox.run(&served("transship demo --services")).fails(1, &["may be running already"]);
}

#[test]
fn it_keeps_out_of_a_folder_that_is_in_use() {
    let sandbox = Sandbox::new();
    sandbox.write("transship.yaml", "mine").write("transship-demo/transship.yaml", "mine too");
    let report = sandbox.run("transship demo --json").succeeds().report();
    assert!(report["project"].as_str().unwrap().ends_with("transship-demo-2"), "{report}");
    assert_eq!(report["services"]["live"]["has"], report["services"]["old"]["has"]);
    assert_eq!(report["services"]["live"]["traffic"]["refused"], json!(0));
    assert_eq!(names_in(sandbox.path("")), ["transship-demo", "transship-demo-2", "transship.yaml"]);
    assert_eq!([sandbox.read("transship.yaml"), sandbox.read("transship-demo/transship.yaml")], ["mine", "mine too"]);
}
