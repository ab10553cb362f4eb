use serde_json::json;

use super::with_rows;
use crate::support::{Sandbox, read};

#[test]
fn values_and_types_read_back_the_same() {
    let sandbox = Sandbox::new();
    let rows = "text,id,price,float,day,at,nanos,zoned,time,ok\n\
        =1+1,1,12.50,0.30000000000000004,2024-02-29,2024-01-01 00:00:00,2024-01-01 10:00:00.000000001,2024-01-01T10:00:00Z,00:00:00,true\n\
        0042,9007199254740993,1234567890123456.78,1e+300,1850-01-01,9999-12-31 23:59:59.999,2024-01-01 10:00:00,,23:59:59.000001,false\n\
        ,,,,,,,,,\n\
        \"\",-5,0.10,NaN,1900-02-28,2024-01-01 10:00:00.123456,,,12:30:00.250,\n\
        \" <a> & _x0041_ \u{1} \u{ffff} \u{1f600}\r\n\",,,-0.0,1900-03-01,,,,,\n";
    sandbox.write("in.csv", rows).copy("in.csv a.parquet --set from.csv.keep_blank_rows=true");
    sandbox.copy("a.parquet book.xlsx");
    sandbox.copy("book.xlsx b.parquet");
    let (before, after) = (sandbox.path("a.parquet"), sandbox.path("b.parquet"));
    assert_eq!(read::parquet(&after), read::parquet(&before));
    assert_eq!(read::parquet_types(after), read::parquet_types(before));
}

#[test]
fn the_sheet_is_named_for_its_stream() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a\n").copy("in.csv out.xlsx --as 'a/b'");
    assert_eq!(sandbox.copy("out.xlsx - --format csv --set from.xlsx.sheet=a_b").stdout, "a\n");
    sandbox.refuses("in.csv new.xlsx --set to.xlsx.sheet=a/b", 2, &["does not allow"]);
    sandbox.refuses("in.csv new.xlsx --set to.xlsx.header=false", 2, &["takes only sheet"]);
    sandbox.refuses("in.csv new.xlsx.gz", 2, &[".xlsx"]);
    sandbox.refuses("in.csv new.xlsm", 2, &["macros"]);
    let piped = "transship copy in.csv - --format xlsx | transship copy - - --format csv --set from.format=xlsx";
    assert_eq!(sandbox.run(piped).succeeds().stdout, "a\n");
}

#[test]
fn what_a_sheet_cannot_hold_stops_the_copy() {
    let sandbox = Sandbox::new();
    sandbox.write("long.csv", format!("a\n{}\n{}\n", "é".repeat(32_767), "x".repeat(32_768)));
    sandbox.refuses("long.csv out.xlsx", 1, &["32,767 characters", "line 3, column \"a\""]);
    sandbox.try_copy("long.csv out/ --format xlsx --set on_error=reject").fails(1, &["32,767", "column \"a\""]);
    sandbox.try_copy("long.csv short.xlsx --set on_error=reject").fails(3, &[]);
    assert_eq!(sandbox.copy("short.xlsx -").rows(), [json!({"a": "é".repeat(32_767)})]);
    sandbox.write("many.csv", format!("a\n{}", "1\n".repeat(1 << 20)));
    sandbox.refuses("many.csv out.xlsx", 1, &["1,048,575", "CSV or Parquet"]);
}

#[test]
fn a_workbook_is_never_written_again() {
    let sandbox = with_rows(&["id"]);
    sandbox.write("src/new.csv", "id\n1\n").write("src/other.csv", "id\n2\n");
    sandbox.refuses("src/new.csv in.xlsx", 2, &["not empty"]);
    sandbox.refuses("src/new.csv in.xlsx --mode append", 2, &["cannot be added", "folder"]);
    sandbox.refuses("src/new.csv in.xlsx --mode merge --key id", 2, &["cannot be merged"]);
    sandbox.refuses("src both.xlsx", 2, &["2 streams", "folder"]);
    sandbox.copy("src/new.csv in.xlsx --mode replace");
    assert_eq!(sandbox.copy("in.xlsx -").rows(), [json!({"id": 1})]);
}

#[test]
fn an_append_to_a_folder_adds_a_workbook() {
    let sandbox = Sandbox::new();
    for id in 0..10 {
        sandbox
            .write("t.csv", format!("id,part\n{id},a\n"))
            .copy("t.csv out/ --format xlsx --mode append --set partition_by=part");
    }
    assert_eq!(sandbox.files("out").iter().filter(|name| name.ends_with(".xlsx")).count(), 10);
    assert_eq!(sandbox.copy("out -").rows(), Vec::from_iter((0..10).map(|id| json!({"id": id, "part": "a"}))));
}

#[test]
fn rejects_are_mended_in_a_workbook() {
    let sandbox = with_rows(&["id|code|n", "1|'007|5", "2|'008|many"]);
    sandbox.try_copy("in.xlsx out.jsonl --set columns.n=integer --set on_error=reject").fails(3, &[]);
    sandbox.run("transship rejects export --to bad.xlsx").succeeds();
    let exported = sandbox.copy("bad.xlsx -").rows();
    assert!(exported[0]["_at"].as_str().unwrap().contains("sheet \"Data\", row 3"), "{exported:?}");
    sandbox.copy("bad.xlsx mended.xlsx --sql 'select _reject, id, code, 6 as n from bad'");
    sandbox.run("transship rejects retry --from mended.xlsx").succeeds();
    let rows = [json!({"id": 1, "code": "007", "n": 5}), json!({"id": 2, "code": "008", "n": 6})];
    assert_eq!(read::json_lines(&sandbox.read("out.jsonl")), rows);
}
