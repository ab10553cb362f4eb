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

#[test]
fn a_continued_run_repeats_sql_whose_bound_values_or_other_tables_have_changed() {
    let sandbox = project(
        "connections: {db: db.sqlite, a: \"${secret:only_an_alias}\"}
pipelines: {p: {steps: {
  load: {from: b.csv, to: db},
  mix: {from: a.csv, to: o.csv, sql: \"select ${var:x} as x, '${env:Y}' as y, b.id from a, DB.b where a.id = 1\"},
  last: {from: late.csv, to: t.csv}}}}",
    );
    let row = |x: &str, y: &str| {
        sandbox.run(&format!("Y={y} transship run --var \"x={x}\"")).fails(2, &["late.csv"]);
        sandbox.read("o.csv").lines().last().unwrap().to_owned()
    };
    assert_eq!(
        [row("it's", "first"), row("b", "first"), row("b", "second")],
        ["it's,first,2", "b,first,2", "b,second,2"]
    );
    sandbox.write("b.csv", "id\n33\n");
    assert_eq!(row("b", "second"), "b,second,33");
}

#[test]
fn a_misspelt_flag_does_not_leave_the_default_in_force() {
    let sandbox = project(
        "vars: {region: east, spare: null}
pipelines: {p: {steps: {s: {from: a.csv, to: \"${var:region}.csv\"}}}}
environments: {e: {connections: {c: \"${var:elsewhere}\"}}}",
    );
    for command in ["run", "check"] {
        sandbox.run(&format!("transship {command} --var regoin=west")).fails(2, &["regoin", "mean \"region\""]);
    }
    sandbox.run("transship run --var region=west --var spare=1 --var elsewhere=2").succeeds();
    sandbox.run("test -f west.csv && test ! -e east.csv").succeeds();
}

#[test]
fn a_flag_may_set_a_variable_that_only_a_used_file_has() {
    let sandbox = project("pipelines: {p: {steps: {s: {use: outer.yaml}}}}");
    sandbox.write("outer.yaml", "{use: inner.yaml, from: a.csv}").write("inner.yaml", "to: \"${var:region}.csv\"");
    sandbox.run("transship run --var region=west && test -f west.csv").succeeds();
}
