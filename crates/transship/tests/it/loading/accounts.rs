//! Which ledger a connection writes in.

use std::collections::HashMap;
use std::sync::Mutex;

use super::target::{Records, Target};
use super::{STEP, STREAMS, assert_loaded, configure, counts, hiring};
use crate::http::mock::status;

fn with_token(token: &str, streams: &str) -> String {
    format!("auth: {{bearer: {token}}}, {streams}")
}

#[test]
fn new_credentials_keep_the_ledger_only_if_they_lead_to_its_records() {
    let others = Mutex::new(HashMap::<String, Records>::new());
    let target = Target::new(move |asked, records| match asked.header("authorization") {
        "Bearer first" | "Bearer rotated" => records.serve(asked),
        other => others.lock().unwrap().entry(other.to_owned()).or_default().serve(asked),
    });
    let sandbox = hiring(&target, 3);
    let runs = [
        ("first", "load", 3),
        ("rotated", "load", 0),
        ("sandbox", "trial", 3),
        ("first", "load", 0),
        ("sandbox", "load", 0),
    ];
    for (token, step, written) in runs {
        configure(&sandbox, &target, &with_token(token, STREAMS), STEP);
        sandbox.run(&format!("sed -i s/load:/{step}:/ transship.yaml")).succeeds();
        assert_eq!(
            counts(&sandbox.run("transship run --json").succeeds().report(), "candidates")[1],
            written,
            "{token}"
        );
    }
    assert_loaded(&target, 3);
    configure(&sandbox, &target, &with_token("unknown", STREAMS), STEP);
    sandbox.run("transship run").fails(2, &["`account"]);
}

#[test]
fn a_find_that_has_never_found_anything_tells_no_accounts_apart() {
    let target =
        Target::new(|asked, records| if asked.method == "GET" { status(404, "") } else { records.serve(asked) });
    let sandbox = hiring(&target, 3);
    configure(&sandbox, &target, &with_token("first", STREAMS), STEP);
    sandbox
        .run("transship run; sed -i 's/load:/other:/; s/first/second/' transship.yaml; transship run")
        .fails(2, &["`account: default`"]);
    assert_loaded(&target, 3);
}

#[test]
fn where_that_cannot_be_told_another_step_must_name_the_account() {
    let target = Target::calm();
    let (sandbox, step) = (hiring(&target, 3), "key: external_id, streams: [candidates]");
    configure(&sandbox, &target, &with_token("first", STREAMS), step);
    sandbox.run("transship run").succeeds();
    configure(&sandbox, &target, &with_token("second", STREAMS), step);
    sandbox.run("transship run").succeeds().says(&["taken to be for the same account"]);
    sandbox.run("transship undo load --yes").fails(2, &["`account: default`"]);
    sandbox
        .run("sed -i 's/load:/other:/; s/second/third/' transship.yaml; transship run")
        .fails(2, &["`account: default`"]);
    sandbox.run("sed -i 's/auth:/account: default, auth:/' transship.yaml; transship run").succeeds();
    assert_eq!(target.keys("candidates"), [0, 1, 2]);
}
