//! Where a CSV file's table starts and ends. Misjudging either loses rows.

use crate::support::{Sandbox, check_each};

#[test]
fn rows_are_never_taken_for_a_title_or_a_note() {
    let tables = [
        ("name\nAnna\nBob\nSmith; John\n", "name\nAnna\nBob\n\"Smith; John\"\n"),
        ("tags\nred;blue\ngreen;grey\n", "tags\n\"red;blue\"\n\"green;grey\"\n"),
        ("# name,city\nx,Rome\ny,Oslo\n", "# name,city\nx,Rome\ny,Oslo\n"),
        ("name,\nx,Rome\ny,Oslo\n", "name,column_2\nx,Rome\ny,Oslo\n"),
        ("name,,,note\nx,Rome,IT,a\n", "name,column_2,column_3,note\nx,Rome,IT,a\n"),
        (",,value\nA,x,high\nB,y,low\n", "column_1,column_2,value\nA,x,high\nB,y,low\n"),
        ("title,year\nOne,1975\nPart IV: The Long Way,\n", "title,year\nOne,1975\nPart IV: The Long Way,\n"),
        ("id,tags;x\n1,a;b\n", "id,\"tags;x\"\n1,a;b\n"),
    ];
    check_each(tables, |saved, clean| assert_eq!(as_clean_csv(saved), clean));
}

#[test]
fn a_title_makes_no_difference() {
    let titles = [
        "Sales report, March 2024\n\n",
        "Sales, by region, 2024\n",
        "Sales report,2024\n",
        "Account,12345\nPeriod,2024\n\n",
        "Account,12345,\nPeriod,2024,\n,,\n",
        "# Exported: 2024-03-31\n# From: ledger\n",
        "Report,,\n",
    ];
    let table = "id,name,amount\n1,a,2\n2,b,3\n";
    check_each(titles.map(|title| (title, ())), |title, ()| {
        assert_eq!(as_clean_csv(&format!("{title}{table}")), table)
    });
}

#[test]
fn notes_stop_the_copy_until_they_are_skipped() {
    let files = [
        ("a,b\n1,2\n3,\n,\nSource: the office,\n", "a,b\n1,2\n3,\n"),
        ("a,b\n1,2\n3,4\n,\nConfidential,\n", "a,b\n1,2\n3,4\n"),
        ("a,b,c\n1,2,3\n,Source: the office,\n", "a,b,c\n1,2,3\n"),
        ("a,b\nx,2\n\nSource: the office, 2024\n", "a,b\nx,2\n"),
        ("a\n1\n3\n\nSource: the office\n", "a\n1\n3\n"),
    ];
    check_each(files, |saved, clean| {
        let sandbox = Sandbox::new();
        let skip =
            sandbox.write("in.csv", saved).refuses("in.csv out.csv", 1, &["note"]).proposed("from.csv.skip_footer");
        assert_eq!(sandbox.copy(&format!("in.csv - --format csv {skip}")).stdout, clean);
    });
}

#[test]
fn wider_rows_under_a_header_are_ragged_and_no_hint_drops_them() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a,b\nx,y,z\n4,5,6\n");
    assert!(!sandbox.refuses("in.csv out.csv", 1, &["line 2"]).stderr.contains("skip_footer"));
}

#[test]
fn quoting_every_field_keeps_nulls_null() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "\"n\",\"text\",\"\"\n\"1\",\"\",\"\"\n\"\",\"x\",\"\"\n");
    let copied = sandbox.copy("in.csv - --format csv");
    assert_eq!(copied.stdout, "n,text\n1,\n,x\n");
    let keep = copied.proposed("from.csv.keep_empty_strings");
    assert_eq!(sandbox.copy(&format!("in.csv - --format csv {keep}")).stdout, "n,text\n1,\"\"\n,x\n");
}

fn as_clean_csv(saved: &str) -> String {
    Sandbox::new().write("in.csv", saved).copy("in.csv - --format csv").stdout
}
