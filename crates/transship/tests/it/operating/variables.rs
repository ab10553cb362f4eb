//! Variables that come from a connection.

use super::project;

const STEP: &str = "
vars: {a: vars, b: vars, c: vars, d: vars}
pipelines: {p: {steps: {s: {from: a.csv, to: \"${var:a}-${var:b}-${var:c}-${var:d}.csv\"}}}}
";

#[test]
fn a_table_comes_after_flags_and_the_environment_and_before_vars() {
    let sandbox = project(&format!(
        "vars_from: {{use: control, query: \"select name, value from params where stage = ${{run:env}}\"}}
connections: {{control: control.sqlite}}
environments: {{e: {{vars: {{a: env, b: env}}}}, dev: {{vars_from: null}}}}{STEP}"
    ));
    sandbox.run("transship run --env dev && transship run --var a=1 --var b=2 --var c=3 --var d=4").succeeds();
    sandbox.run("transship run").fails(2, &["control.sqlite", "`vars_from`"]);
    sandbox
        .write("params.csv", "stage,name,value\ne,a,table\ne,b,table\ne,c,007\ne,d,\nother,c,wrong\n")
        .copy("params.csv control.sqlite");
    sandbox.run("transship run --env e --var a=flag && ls vars-vars-vars-vars.csv flag-env-007-vars.csv").succeeds();
    let explained = sandbox.run("transship check --env e --var a=flag --explain --connect").succeeds().stdout;
    for line in [
        "vars.a = flag    (--var)",
        "vars.b = env    (transship.yaml, line 3",
        "vars.c = 007    (vars_from in transship.yaml, line 1",
    ] {
        assert!(explained.contains(line), "{explained}");
    }
}

#[test]
fn a_files_values_stay_as_they_are_written() {
    let sandbox = project(&format!("vars_from: params.csv{STEP}"));
    sandbox.write("params.csv", "name,value\na,1.50\nb,2\n").run("transship run && ls 1.50-2-vars-vars.csv").succeeds();
    sandbox
        .write("params.csv", "name,value\na,${env:HOME}\n")
        .run("transship run && ls '${env:HOME}-vars-vars-vars.csv'")
        .succeeds();
    sandbox.write("params.csv", "name,value\na,1\na,2\n").run("transship run").fails(2, &["two different values"]);
}

#[test]
fn check_stays_offline_and_still_finds_a_typo() {
    let file = |key: &str| {
        format!(
            "vars_from: absent.sqlite\npipelines: {{p: {{steps: {{s: {{from: \"${{var:x}}\", to: o.csv, when: \"${{var:y}}\", {key}: \"${{var:z}}\"}}}}}}}}"
        )
    };
    project(&file("mode")).run("transship check").succeeds().says(&["y, x, z are not checked"]);
    project(&file("mode")).run("transship check --connect").fails(2, &["absent.sqlite"]);
    project(&file("mdoe")).run("transship check").fails(2, &["mdoe"]);
}
