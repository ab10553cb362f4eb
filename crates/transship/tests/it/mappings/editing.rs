//! Workbooks as people leave them.

use super::{BOOK, STAGES, rows, texts, with_stages, written};
use crate::support::Sandbox;
use crate::xlsx::book;

const OWN_PART: &str = "<drawing>only a person's program knows this</drawing>";

fn save(sandbox: &Sandbox, stages: &[&str]) {
    let mut parts = book::parts(&[("Mine", book::sheet(&["keep|1"])), ("STAGES", book::sheet(stages))]);
    parts.push(("[Content_Types].xml".to_owned(), "<Types/>".to_owned()));
    parts.push(("xl/drawings/own.xml".to_owned(), OWN_PART.to_owned()));
    sandbox.write(BOOK, book::zipped(&parts, |_, size| size));
}

#[test]
fn titles_moved_columns_notes_and_other_sheets_are_kept() {
    let sandbox = with_stages(STAGES, &texts(&["Won", "7", "2031-01-02", "Lead"]));
    let formula = r#"<c t="str"><f>"Of"&amp;"fer"</f><v>Offer</v></c>|7"#;
    save(&sandbox, &["For Acme", "", "map to|Source Value|Why", "HIRED|Won|asked", formula, "New|47850@1", "|Won"]);
    sandbox.run("transship run").fails(4, &["1 value", "\"Lead\""]);
    let kept =
        ["For Acme||", "||", "map to|Source Value|Why", "HIRED|Won|asked", "Offer|7|", "New|2031-01-02|", "|Won|"];
    assert_eq!(rows(&sandbox, "stages"), [&kept[..], &["|Lead|"]].concat());
    assert_eq!(rows(&sandbox, "Mine"), ["keep|1"]);
    assert!(String::from_utf8_lossy(&std::fs::read(sandbox.path(BOOK)).unwrap()).contains(OWN_PART));
    super::set_stages(&sandbox, &texts(&["Won", "7", "2031-01-02"]));
    sandbox.run("transship run").succeeds();
    assert_eq!(written(&sandbox, "a", "stage"), ["Hired", "Offer", "New"]);
}

#[test]
fn a_code_that_a_save_turned_into_a_number_keeps_its_choice_and_gives_it_to_no_other() {
    let sandbox = with_stages("lists: {stages: {allowed: [01, 02]}}", &texts(&["007"]));
    sandbox.run("transship run").fails(4, &[]);
    save(&sandbox, &["Source value|Map to", "7|2"]);
    sandbox.run("transship run").succeeds();
    assert_eq!(written(&sandbox, "a", "stage"), ["02"]);
    super::set_stages(&sandbox, &texts(&["7"]));
    sandbox.run("transship run").fails(4, &["\"7\""]);
    assert_eq!(rows(&sandbox, "stages")[1..], ["007|2", "7|"]);
}

#[test]
fn a_wrong_cell_is_named_and_left_alone() {
    let header = "Source value|Rows|Suggestion|Map to";
    for (sheet, words) in [
        (&[header, "Won|1|Hired|Hird"][..], &["sheet \"stages\", cell D2", "did you mean \"Hired\""][..]),
        (&[header, "Won|1||Hired", "Won|1||Offer"], &["cell D3", "disagrees with D2"]),
        (&[header, "Won|1||<c><f>C2</f></c>"], &["cell D2", "no saved result"]),
        (&[header, "Won|1|Hired|"], &["fill in \"Map to\" for \"Won\""]),
        (&["Source value|Rows|Mine", "Won|1|Hired"], &["one headed \"Map to\"", BOOK]),
    ] {
        let sandbox = with_stages(STAGES, &texts(&["Won"]));
        save(&sandbox, sheet);
        let before = rows(&sandbox, "stages");
        sandbox.run("transship run").fails(4, words);
        assert_eq!(rows(&sandbox, "stages"), before);
    }
}

#[test]
fn a_damaged_workbook_is_not_replaced() {
    let sandbox = with_stages(STAGES, &texts(&["Won"]));
    sandbox.write(BOOK, "PK half a file").run("transship run").fails(1, &["damaged", BOOK]);
    assert_eq!(sandbox.read(BOOK), "PK half a file");
}

#[test]
fn a_file_is_not_replaced_once_someone_else_has_written_it() {
    let sandbox = Sandbox::new();
    let file = transship_connectors::files::Location::local(sandbox.path("new/book"));
    assert!(file.replace(b"ours", None).unwrap());
    assert!(!file.replace(b"again", None).unwrap());
    let (stat, _) = file.read_revision(100).unwrap().unwrap();
    sandbox.write("new/book", "a person's");
    assert!(!file.replace(b"later", Some(&stat)).unwrap());
    assert_eq!((sandbox.read("new/book"), sandbox.files("")), ("a person's".to_owned(), vec!["new/book".to_owned()]));
}
