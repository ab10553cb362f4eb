use serde_json::json;

use super::{book, with_rows};
use crate::support::{Sandbox, read};

fn csv(sandbox: &Sandbox, flags: &str) -> String {
    sandbox.copy(&format!("in.xlsx - --format csv {flags}")).stdout
}

fn streams(sandbox: &Sandbox, arguments: &str) -> Vec<String> {
    sandbox.run("rm -rf out").succeeds();
    sandbox.copy(&format!("{arguments} out/"));
    crate::support::names_in(sandbox.path("out")).into_iter().filter(|name| !name.starts_with(['.', '_'])).collect()
}

#[test]
fn a_gap_never_ends_the_read() {
    let sandbox = with_rows(&["a|b||d", "1|2||3", "4|5||6", "", "7|8||9||x"]);
    assert_eq!(csv(&sandbox, ""), "a,b,d,column_6\n1,2,3,\n4,5,6,\n7,8,9,x\n");
}

#[test]
fn cells_keep_their_kinds_and_digits() {
    let sandbox = with_rows(&[
        "code|id|price|day|at|time|length|ok",
        r#"'0042|9007199254740993|1.1000000000000001|45292@1|45292@2|0.5@3|1.5@4|<c t="b"><v>1</v></c>"#,
        r#"'7|2|1E-7|59@1|45292.999988425923@1|0@3|-0.25@4|<c t="b"><v>0</v></c>"#,
    ]);
    assert_eq!(
        csv(&sandbox, ""),
        "code,id,price,day,at,time,length,ok\n\
         0042,9007199254740993,1.1,2024-01-01,2024-01-01 00:00:00,12:00:00,PT36H0M0S,true\n\
         7,2,0.0000001,1900-02-28,2024-01-01 23:59:59,00:00:00,-PT6H0M0S,false\n"
    );
    sandbox.copy("in.xlsx out.parquet");
    let types = read::parquet_types(sandbox.path("out.parquet"));
    let wanted = ["Utf8", "Int64", "Decimal128(18, 7)", "Date32", "Timestamp", "Time64", "Utf8", "Boolean"];
    assert!(types.iter().zip(wanted).all(|(found, wanted)| found.starts_with(wanted)), "{types:?}");
}

#[test]
fn types_settle_over_the_whole_sheet() {
    let rows = [vec!["a|b|c|d"], vec!["1|1||45292@1"; 6000], vec!["'0042|1.5|7|45292.5@2|late"]].concat();
    let sandbox = with_rows(&rows);
    let rows = sandbox.copy("in.xlsx -").says(&["column \"a\" is read as text"]).rows();
    assert_eq!(rows[0], json!({"a": "1", "b": 1, "c": null, "d": "2024-01-01T00:00:00", "column_5": null}));
    assert_eq!(rows[6000], json!({"a": "0042", "b": 1.5, "c": 7, "d": "2024-01-01T12:00:00", "column_5": "late"}));
}

#[test]
fn titles_are_skipped_and_notes_stop_the_copy() {
    let sandbox = with_rows(&["Sales in March", "", "|id|sum|sum", "|1|2|3", "|4|5|6", "", "|Source: the ledger"]);
    let skip = sandbox.refuses("in.xlsx out.csv", 1, &["row 7", "looks like a note"]).proposed("from.xlsx.skip_footer");
    let outcome = sandbox.copy(&format!("in.xlsx - --format csv {skip}")).says(&["taken for a title", "sum_2"]);
    assert_eq!(outcome.stdout, "id,sum,sum_2\n1,2,3\n4,5,6\n");
    let bare = format!("{skip} --set from.xlsx.skip_lines=4 --set from.xlsx.header=false");
    assert_eq!(csv(&sandbox, &bare), "column_2,column_3,column_4\n4,5,6\n");
    with_rows(&["1|2", "3|4"]).copy("in.xlsx -").says(&["from.xlsx.header=false"]);
    with_rows(&["name|n", "a|1", "Total|1"]).copy("in.xlsx -").says(&["looks like a total"]);
}

#[test]
fn formulas_give_their_saved_values_and_errors_are_told() {
    let empty = r#"<c t="str"><f>""</f><v></v></c>"#;
    let rows = ["a|b", "1|<c><f>A2*2</f><v>2</v></c>", r#"2|<c t="e"><f>NA()</f><v>#N/A</v></c>"#];
    let sandbox = with_rows(&[&rows[..], &[&format!("3|{empty}"), &format!("|{empty}")]].concat());
    let outcome = sandbox.copy("in.xlsx -").says(&["cells with errors", "sheet \"Data\", row 3"]);
    assert_eq!(outcome.rows()[1], json!({"a": 2, "b": "#N/A"}));
    assert_eq!(csv(&sandbox, &outcome.proposed("from.xlsx.nulls")), "a,b\n1,2\n2,\n3,\n");

    let sandbox = with_rows(&["a|b", "1|<c><f>A2*2</f><v/></c>"]);
    sandbox.refuses("in.xlsx out.csv", 1, &["no saved value", "row 2, column \"b\""]);
    assert_eq!(csv(&sandbox, "--set select=a"), "a\n1\n");
}

#[test]
fn a_formula_outside_the_cells_is_no_value() {
    let (sandbox, list) = (Sandbox::new(), "<extLst><ext><xm:f>Lists!A1:A9</xm:f></ext></extLst>");
    sandbox.write("in.xlsx", book::of(&[("S", book::sheet(&["a|b", "1|"]) + list)]));
    assert_eq!(csv(&sandbox, ""), "a,b\n1,\n");
}

#[test]
fn merged_cells_are_filled_on_request() {
    let merged = r#"<mergeCells><mergeCell ref="A2:A3"/><mergeCell ref="B4:C4"/></mergeCells>"#;
    let sandbox = Sandbox::new();
    sandbox.write("in.xlsx", book::of(&[("S", book::sheet(&["a|b|c", "x|1|2", "|3|4", "|5"]) + merged)]));
    let outcome = sandbox.copy("in.xlsx - --format csv");
    assert_eq!(outcome.stdout, "a,b,c\nx,1,2\n,3,4\n,5,\n");
    assert_eq!(csv(&sandbox, &outcome.proposed("from.xlsx.fill_merged")), "a,b,c\nx,1,2\nx,3,4\n,5,5\n");
}

#[test]
fn each_sheet_with_cells_is_a_stream() {
    let (sandbox, sheet) = (Sandbox::new(), |value| book::sheet(&["n", value]));
    let several =
        book::of(&[("Jobs", sheet("1")), ("Notes", sheet("2")), (".lists", sheet("3")), ("Spare", book::sheet(&[]))]);
    sandbox.write("books/a.xlsx", &several).write("books/b.xlsx", &several).write("books/~$a.xlsx", "lock");
    sandbox.write("books/one.xlsx", book::of(&[("Spare", book::sheet(&[])), ("Jobs", sheet("4"))]));
    assert_eq!(streams(&sandbox, "books/a.xlsx"), ["Jobs", "Notes"]);
    assert_eq!(streams(&sandbox, "books/one.xlsx"), ["one"]);
    assert_eq!(streams(&sandbox, "books"), ["a_Jobs", "a_Notes", "b_Jobs", "b_Notes", "one"]);
    assert_eq!(streams(&sandbox, "'books/*.xlsx'"), ["books_Jobs", "books_Notes"]);
    assert_eq!(sandbox.copy("'books/*.xlsx' - --format csv --set from.xlsx.sheet=jobs").stdout, "n\n1\n1\n4\n");
    sandbox.refuses("books/a.xlsx out.csv", 2, &["2 streams", "--stream", "Notes"]);
    assert_eq!(sandbox.copy("books/a.xlsx - --stream Notes").says(&["hidden", ".lists"]).rows(), [json!({"n": 2})]);
    assert_eq!(sandbox.copy("books/a.xlsx - --set from.xlsx.sheet=.lists").rows(), [json!({"n": 3})]);
    sandbox.refuses("books/a.xlsx out.csv --set from.xlsx.sheet=Job", 2, &["no sheet", "Jobs"]);
    sandbox.write("books/a_Jobs.csv", "n\n5\n").refuses("books again/", 2, &["both be the stream a_Jobs"]);
}

#[test]
fn declared_and_existing_types_are_followed() {
    let sandbox = with_rows(&["id|n", "1|'0042", "", "2|many", "3|7"]);
    sandbox.refuses("in.xlsx out.csv --set columns.n=integer", 1, &["\"many\"", "sheet \"Data\", row 4, column \"n\""]);
    sandbox.write("first.csv", "id,n\nx,y\n").copy("first.csv out.parquet");
    sandbox.copy("in.xlsx out.parquet --mode append");
    assert_eq!(sandbox.copy("out.parquet -").rows()[1], json!({"id": "1", "n": "0042"}));
}

#[test]
fn a_table_above_another_is_not_skipped_as_its_title() {
    let sandbox = with_rows(&["id|name", "1|a", "2|b", "", "code|x|y", "q|1|2"]);
    let skip = sandbox.refuses("in.xlsx -", 1, &["another table", "row 5"]).proposed("from.xlsx.skip_lines");
    assert_eq!(sandbox.copy(&format!("in.xlsx - {skip}")).rows().len(), 1);
    let labelled = with_rows(&["Customer|Acme", "Made|45000@1", "Rows|1", "", "code|x|y", "q|1|2"]);
    assert_eq!(labelled.copy("in.xlsx -").rows().len(), 1);
}

#[test]
fn notes_are_skipped_only_where_the_workbook_marks_its_table() {
    let rows = ["Staff||as of|today", "id|name|city|age", "1|a|x|30", "2|b|y|40", "Some", "|words||here"];
    let sandbox = with_rows(&rows);
    let outcome =
        sandbox.copy("in.xlsx - --set from.xlsx.skip_lines=1").says(&["seems to end in notes", "skip_footer=2"]);
    assert_eq!(outcome.rows().len(), 4);
    let marked = |range: &str| {
        let mut parts = book::parts(&[("S", book::sheet(&rows))]);
        let link = r#"<Relationship Id="t" Type="x/relationships/table" Target="../tables/t.xml"/>"#;
        parts.push(("xl/worksheets/_rels/0.xml.rels".to_owned(), format!("<Relationships>{link}</Relationships>")));
        parts.push(("xl/tables/t.xml".to_owned(), format!(r#"<table ref="{range}"/>"#)));
        sandbox.write("in.xlsx", book::zipped(&parts, |_, size| size));
    };
    marked("A2:D4");
    let outcome = sandbox.copy("in.xlsx - --format csv").says(&["notes below the Excel table"]);
    assert_eq!(outcome.stdout, "id,name,city,age\n1,a,x,30\n2,b,y,40\n");
    assert_eq!(sandbox.copy("in.xlsx - --set from.xlsx.skip_footer=0").rows().len(), 4);
    marked("C3:D4");
    assert!(!sandbox.copy("in.xlsx -").stdout.contains("\"30\":"), "a table beside others gave the header");
    // A program has added a row without widening the table.
    marked("A2:D3");
    assert_eq!(sandbox.copy("in.xlsx -").rows().len(), 4);
}

#[test]
fn a_heading_that_is_merged_across_names_is_not_the_header() {
    for (rows, ranges, wanted) in [
        (&["Staff", "name|city", "Ann|Rome"][..], &["A1:B1"][..], "name,city\nAnn,Rome\n"),
        (
            &["Person||Job", "id|name|code|title", "1|Ann|2|Dev"],
            &["A1:B1", "C1:D1"],
            "id,name,code,title\n1,Ann,2,Dev\n",
        ),
        (&["id|Name", "|first|last", "a|Ann|Lee"], &["A1:A2", "B1:C1"], "id,first,last\na,Ann,Lee\n"),
        (&["Name||city", "Ann|Lee|Rome", "Bo|Li|Oslo"], &["A1:B1"], "Name,column_2,city\nAnn,Lee,Rome\nBo,Li,Oslo\n"),
    ] {
        let merged: String = ranges.iter().map(|range| format!(r#"<mergeCell ref="{range}"/>"#)).collect();
        let (sandbox, sheet) = (Sandbox::new(), format!("{}<mergeCells>{merged}</mergeCells>", book::sheet(rows)));
        sandbox.write("in.xlsx", book::of(&[("S", sheet)]));
        assert_eq!(csv(&sandbox, ""), wanted);
    }
    with_rows(&["Acme Ltd||Page 1", "id|name|n", "1|Ann|2"]).copy("in.xlsx -").says(&["from.xlsx.skip_lines"]);
}

#[test]
fn days_before_1900_are_dates() {
    let sandbox = with_rows(&["born|at", "-29@1|-1.25@2", "45292@1|45292@2"]);
    assert_eq!(csv(&sandbox, ""), "born,at\n1899-12-01,1899-12-28 18:00:00\n2024-01-01,2024-01-01 00:00:00\n");
}
