//! `transship test`.

use super::{assert_no_key_file, project};
use crate::support::Sandbox;

fn with_case() -> Sandbox {
    let sandbox = project(
        r#"
master_key: {vault: unreachable}
vars_from: "${env:UNSET}"
connections:
  erp: {url: "postgres://etl@127.0.0.1:1/erp", password: "${secret:erp}"}
  lake: "${var:unset}"
pipelines:
  p:
    steps:
      land: {from: erp, to: store.raw, select: ["*", "!note"]}
      load: {from: store.raw, to: lake, mode: merge, key: id}
"#,
    );
    sandbox.write("tests/p/in/erp/t.csv", "id,price,zip,at,note\n1,1.50,007,2024-01-02 03:04:05,x\n2,2.25,,,y\n");
    sandbox
}

#[test]
fn rows_are_compared_by_value_without_a_server_a_secret_or_state() {
    let sandbox = with_case();
    let want =
        |rows: &str| sandbox.write("tests/p/want/t.csv", format!("zip,id,price,at\n{rows}")).run("transship test");
    want(",2,2.25,\n007,1,1.5,2024-01-02T03:04:05\n").succeeds();
    for wrong in [
        ",2,2.25,\n7,1,1.5,2024-01-02T03:04:05\n",
        "\"\",2,2.25,\n007,1,1.5,2024-01-02T03:04:05\n",
        ",2,2.25,\n,2,2.25,\n",
    ] {
        let said = want(wrong).fails(1, &[]).stdout;
        assert!(said.contains("- expected id:") && said.contains("+ found    id:"), "{said}");
    }
    assert!(!sandbox.path(".transship").exists());
    assert_eq!(sandbox.files("../tmp"), [""; 0]);
    assert_no_key_file(&sandbox);
}

#[test]
fn update_writes_the_expected_files_and_a_destination_may_start_with_rows() {
    let sandbox = with_case();
    sandbox.write("tests/load/in/store.raw/t.jsonl", "{\"id\":1,\"v\":{\"a\":1.0}}\n");
    sandbox.write("tests/load/in/lake/t.jsonl", "{\"id\":1,\"v\":{\"a\":2.5}}\n{\"id\":3,\"v\":null}\n");
    assert!(sandbox.run("transship test").fails(1, &[]).stdout.contains("is missing"));
    sandbox.run("mkdir -p tests/p/want/land; transship test --update && transship test").succeeds();
    assert_eq!(sandbox.read("tests/load/want/t.csv").lines().count(), 3);
    assert!(sandbox.read("tests/p/want/land/t.csv").starts_with("id,price,zip,at\n"));
    assert!(
        sandbox
            .write("tests/load/want/gone.csv", "id\n")
            .run("transship test load")
            .fails(1, &[])
            .stdout
            .contains("no such stream")
    );
}

#[test]
fn having_no_tests_is_an_error() {
    project("").run("transship test").fails(2, &["no tests"]);
}

#[test]
fn order_counts_where_the_sql_orders() {
    let sandbox = Sandbox::new();
    sandbox.run("transship init && transship test").succeeds();
    sandbox.write("tests/totals/want/totals.csv", "country,orders,total\nSwitzerland,1,0.1\nGermany,2,14.5\n");
    assert!(sandbox.run("transship test").fails(1, &[]).stdout.contains("another order"));
}

#[test]
fn a_case_gives_variables_secrets_and_other_connections() {
    let sandbox = project(
        "connections: {rates: \"postgres://etl@127.0.0.1:1/rates\"}
pipelines: {p: {steps: {s: {from: /drop/t.csv, to: o.csv, sql: \"select id * rate as n, ${var:v} || ${secret:s} as w from t, rates.r\"}}}}",
    );
    sandbox
        .write("tests/one/test.yaml", "{step: s, vars: {v: a}, secrets: {s: made-up}}")
        .write("tests/one/in/t.csv", "id\n2\n");
    sandbox
        .write("tests/one/in/rates/r.csv", "rate\n1.5\n")
        .write("tests/one/want/t.jsonl", "{\"n\":3,\"w\":\"amade-up\"}\n");
    sandbox.run("transship test").succeeds();
}

#[test]
fn a_step_that_fails_is_told_with_its_cause_and_later_cases_still_run() {
    let sandbox = Sandbox::new();
    sandbox.write("transship.yaml", "pipelines: {p: {steps: {s: {from: in/, to: out/, sql: select n from a}}}}");
    sandbox.write("tests/bad/in/a.csv", "m\n1\n").write("tests/good/in/a.csv", "n\n1\n");
    sandbox.write("tests/good/want/a.csv", "n\n1\n");
    let report = sandbox.run("transship test --json").report();
    assert!(report["tests"][0]["error"]["message"].as_str().unwrap().contains("\"n\""), "{report}");
    assert!(report["tests"][1]["error"].is_null() && report["tests"][1]["name"] == "good", "{report}");
}
