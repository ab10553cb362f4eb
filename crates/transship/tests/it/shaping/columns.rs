use crate::sync::{counts, project, rows};

#[test]
fn columns_are_renamed_and_read_in_their_formats() {
    let sandbox = project(
        "{from: t.csv, to: out.sqlite, key: Nr, cursor: born, columns: {nr: {as: id, type: integer}, \
         born: {format: MM/DD/YYYY, as: day}, sum: {format: '1.234,56 €'}, at: {format: unix}}}",
    );
    let first = "Nr;born;sum;at\n007;01/02/2024;1.200,5 €;86400\n";
    counts(sandbox.write("t.csv", first), "run");
    assert_eq!(
        sandbox.copy("out.sqlite - --format csv").stdout,
        "id,day,sum,at\n7,2024-01-02,1200.50,1970-01-02T00:00:00Z\n"
    );
    counts(sandbox.write("t.csv", format!("{first}7;02/01/2024;;\n8;12/31/2023;;\n")), "run");
    assert_eq!(rows(&sandbox, "out.sqlite"), ["7,2024-02-01,,"]);
    sandbox.write("t.csv", format!("{first}9;13/01/2024;;\n"));
    sandbox.run("transship run").fails(1, &["\"13/01/2024\" is not spelt like MM/DD/YYYY", "line 3", "\"born\""]);
    sandbox.write("t.csv", format!("{first}9;03/01/2024;0,125;\n")).run("transship run").fails(1, &["0.125", "line 3"]);
}

#[test]
fn dates_are_written_in_a_format() {
    let sandbox = project("{from: t.csv, to: out.csv, columns: {day: {type: text, format: DD.MM.YYYY}}}");
    counts(sandbox.write("t.csv", "day,n\n2024-02-01,1\n,2\n"), "run");
    assert_eq!(sandbox.read("out.csv"), "day,n\n01.02.2024,1\n,2\n");
}

#[test]
fn wrong_rules_are_refused_before_anything_is_written() {
    for (columns, said) in [
        ("{a: {as: b}}", "two columns would be called \"b\""),
        ("{a: {fromat: YYYY}}", "did you mean \"format\""),
        ("{a: {format: soon}}", "is not a format"),
        ("{c: {as: d}}", "\"c\", which does not exist"),
    ] {
        let sandbox = project(&format!("{{from: t.csv, to: out/, columns: {columns}}}"));
        sandbox.write("t.csv", "a,b\n1,2\n").run("transship run").fails(2, &[said]);
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn rules_go_before_sql_and_the_rest_after_it() {
    let sandbox = project(
        "{from: t.csv, to: out.csv, sql: 'select code + 1 as next from t', columns: {zip: {type: integer, as: code}, next: float}}",
    );
    counts(sandbox.write("t.csv", "zip\n0042\n"), "run");
    assert_eq!(sandbox.read("out.csv"), "next\n43.0\n");
}
