//! Lookups in another stream.

use super::{column, configure};
use crate::support::Sandbox;

const CODES: &str = "from: reference, match: name, take: code";

fn project(lookup: &str, more: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write(
        "countries.csv",
        "name,code,dial\nGermany,DE,49\nFrance,FR,33\nFrance,FR,33\nCongo,CG,242\nCongo,CD,243\nSea,,\n",
    );
    sandbox.write("in/t.csv", "id,country\n1,France\n2,\n3,Germany\n4,Sea\n5,\"\"\n");
    configure(&sandbox, "reference: countries.csv", &format!("lookup: {{country: {{{lookup}}}}}, {more}"));
    sandbox
}

#[test]
fn a_result_replaces_its_value_or_joins_it_in_the_type_of_the_table() {
    let sandbox = project(CODES, "");
    sandbox.run("transship run && transship verify s").succeeds();
    assert_eq!(column(&sandbox, "country"), r#""FR" null "DE" null """#);
    let sandbox =
        project("from: reference, match: NAME, take: dial, as: dial", "checks: ['dial < 50 or dial is null']");
    sandbox.run("transship run").succeeds();
    assert_eq!(column(&sandbox, "dial"), "33 null 49 null null");
    assert!(column(&sandbox, "country").starts_with("\"France\""));
}

#[test]
fn a_value_that_is_not_found_never_passes_in_silence() {
    let run = |lookup: &str, more: &str| {
        let sandbox = project(&format!("from: reference, match: name, take: dial, {lookup}"), more);
        let outcome = sandbox.write("in/t.csv", "id,country\n1,France\n2,france \n3,Mars\n").run("transship run");
        (outcome, sandbox)
    };
    run("", "").0.fails(1, &["does not find \"france \"", "line 3", "\"Mars\"", "on_missing", "Nothing was written"]);
    for (lookup, more, code, words, wanted) in [
        ("on_missing: keep", "", 0, "has kept, 2 values", r#""33" "france " "Mars""#),
        ("on_missing: empty, ignore_case: true", "", 0, "left empty, 1 value: \"Mars\"", "33 33 null"),
        ("", "on_error: reject", 3, "2 rows are set aside", "33"),
    ] {
        let (outcome, sandbox) = run(lookup, more);
        outcome.fails(code, &[words]);
        assert_eq!(column(&sandbox, "country"), wanted);
    }
}

#[test]
fn a_mended_table_lets_the_rejects_through() {
    let sandbox = project(CODES, "on_error: reject");
    sandbox.write("in/t.csv", "id,country\n1,France\n2,Congo\n").run("transship run").fails(3, &[]);
    assert!(sandbox.run("transship rejects list").stdout.contains("more than once, with different results"));
    sandbox.write("countries.csv", "name,code\nCongo,CG\n").run("transship rejects retry").succeeds();
    assert_eq!(column(&sandbox, "country"), r#""FR" "CG""#);
}

#[test]
fn a_rerun_repeats_the_step_whose_table_has_changed() {
    let sandbox = project(CODES, "");
    sandbox.write("transship.yaml", sandbox.read("transship.yaml") + "      last: {from: cut.csv, to: last.csv}\n");
    sandbox.write("cut.csv", "a\n\"").run("transship run").fails(1, &[]);
    sandbox
        .write("countries.csv", sandbox.read("countries.csv").replace("DE", "DEU"))
        .run("transship run")
        .fails(1, &[]);
    assert!(column(&sandbox, "country").contains("DEU"));
}

#[test]
fn lists_numbers_and_the_result_of_sql_are_looked_up_in_the_same_source() {
    let sandbox = Sandbox::new();
    sandbox.write("in/grades.csv", "grade,label\n1.5,good\n2,fair\n2.25,poor\n");
    sandbox.write(
        "in/t.jsonl",
        "{\"g\":\"1.50\",\"all\":[2,null,1.5]}\n{\"g\":\"2\",\"all\":null}\n{\"g\":null,\"all\":[]}\n",
    );
    let table = "{stream: grades, match: grade, take: label}";
    let stream = format!("{{sql: 'select g as one, t.all as many from t', lookup: {{one: {table}, many: {table}}}}}");
    configure(&sandbox, "", &format!("streams: {{t: {stream}}}"));
    sandbox.run("transship run").succeeds();
    assert_eq!(
        [column(&sandbox, "one"), column(&sandbox, "many")],
        [r#""good" "fair" null"#, r#"["fair",null,"good"] null []"#]
    );
}

#[test]
fn wrong_settings_are_refused() {
    for (lookup, words) in [
        ("from: reference", "needs `take`"),
        ("from: referense, take: code", "did you mean \"reference\"?"),
        ("from: reference, match: name, take: cod", "did you mean \"code\"?"),
        ("from: reference, match: name, take: code, as: id", "which exists"),
        ("from: reference, get: 'x?q={value}', take: $.a", "HTTP service"),
        ("from: reference, get: x, take: $.a", "no {value}"),
    ] {
        project(lookup, "").run("transship run").fails(2, &[words]);
    }
}
