use serde_json::json;

use super::rows_of;
use crate::support::{Sandbox, assert_same, check_each};

const NAMED: &str = "--set from.fixed.columns.id=4 --set from.fixed.columns.name=6 --set from.fixed.columns.sum=5";

#[test]
fn every_layout_gives_the_same_rows() {
    let body = "0042Zoë    1.50\n0043 \"a,b\"\n\n0044         -2\n";
    let latin: Vec<u8> = body.chars().map(|letter| letter as u8).collect();
    let positions =
        "--set from.fixed.columns.id=1-4 --set from.fixed.columns.name=5-10 --set from.fixed.columns.sum=11-15";
    let cases: [(String, Vec<u8>); 7] = [
        (NAMED.to_owned(), body.into()),
        (positions.to_owned(), body.replace("-2", "-2 not wanted").into()),
        (NAMED.to_owned(), format!("\u{feff}ID  NAME  SUM\n{body}\u{1a}").replace('\n', "\r\n").into()),
        ("--set from.fixed.widths=4,6,5".to_owned(), format!("id  name  sum\n--- ----- -----\n{body}").into()),
        (format!("{NAMED} --set from.fixed.unit=bytes"), body.replace("ë ", "ë").into()),
        (format!("{NAMED} --set from.fixed.unit=bytes --set from.fixed.encoding=latin1"), latin),
        (
            "--set from.fixed.widths=4,6,5 --set from.fixed.names=id,name,sum --set from.fixed.skip_lines=1 --set from.fixed.skip_footer=1".to_owned(),
            format!("HDR 2024-01-31 and a long title\n{body}TRL 3\n").into(),
        ),
    ];
    let wanted = json!([
        {"id": "0042", "name": "Zoë", "sum": 1.5}, {"id": "0043", "name": "\"a,b\"", "sum": null}, {"id": "0044", "name": null, "sum": -2},
    ]);
    check_each(cases, |settings, bytes| assert_eq!(rows_of("t.txt", bytes, settings), wanted));
}

#[test]
fn lines_that_do_not_fit_stop_or_are_set_aside() {
    let (sandbox, good) = (Sandbox::new(), "0001one       1\n".repeat(3));
    let copy = format!("t.txt t.csv {NAMED}");
    sandbox.write("t.txt", format!("{good}0002two      22 lost\n{good}"));
    sandbox.refuses(&copy, 1, &["the line has 20 characters, but the columns take 15", "t.txt, line 4"]);
    sandbox.try_copy(&format!("{copy} --set on_error=reject")).fails(3, &[]);
    assert_eq!(sandbox.read("t.csv").lines().count(), 7);

    sandbox.write("t.txt", format!("{good}TRL3\n"));
    let flag =
        sandbox.refuses(&format!("t.txt - {NAMED}"), 1, &["line 4", "cut short"]).proposed("from.fixed.skip_footer");
    assert_eq!(
        sandbox.copy(&format!("t.txt - {NAMED} {flag} --set columns.id=integer")).rows(),
        vec![json!({"id": 1, "name": "one", "sum": 1}); 3]
    );
    sandbox.write("t.txt", "000ë\n").refuses(
        &format!("t.txt - {NAMED} --set from.fixed.unit=bytes"),
        1,
        &["within a character"],
    );
    sandbox.write("t.txt", "A long title\nid\n1\n").refuses(
        "t.txt - --set from.fixed.widths=4",
        1,
        &["line 1", "skip_lines"],
    );
    sandbox.refuses("t.txt - --set from.format=fixed", 2, &["from.fixed.widths"]);
}

#[test]
fn added_lines_are_taken_once() {
    let (sandbox, copy) = (Sandbox::new(), "in/ out/ --set from.fixed.widths=2,1 --set new_files=true");
    sandbox.write("in/t.dat", "a b\n1 2\n").copy(copy);
    sandbox.write("in/t.dat", "a b\n1 2\n3 4\n").copy(copy);
    assert_eq!(sandbox.copy("out/t/ - --format csv").stdout, "a,b\n1,2\n3,4\n");
}

#[test]
fn a_large_file_is_read_in_splits() {
    let sandbox = Sandbox::new();
    sandbox.write("t.fwf", (0..12_000).map(|id| format!("{:é<99}{:<99}{id:>6}\r\n", "", "x")).collect::<String>());
    let found = sandbox.copy("t.fwf - --set from.fixed.columns.id=199-204").rows();
    assert_same(&found, &Vec::from_iter((0..12_000).map(|id| json!({"id": id}))));
}
