use super::{book, with_rows};
use crate::support::{Sandbox, check_each};

#[test]
fn what_is_no_sound_workbook_is_refused() {
    let sheets = [("S", book::sheet(&["a|b", "1|12345"]))];
    let (sound, parts) = (book::of(&sheets), book::parts(&sheets));
    let mut altered = sound.clone();
    altered[sound.windows(5).position(|digits| digits == b"12345").unwrap()] = b'9';
    let claims = |part: &'static str, claimed| {
        book::zipped(&parts, |name, size| if name.contains(part) { claimed } else { size })
    };
    let rows = |rows: &[&str]| book::of(&[("S", book::sheet(rows))]);
    let old = [&[0xd0, 0xcf, 0x11, 0xe0, 0xa1, 0xb1, 0x1a, 0xe1][..], &[0; 2000]].concat();
    let cases = [
        ("empty", (Vec::new(), "not an xlsx workbook")),
        ("text", (b"a,b\n1,2\n".to_vec(), "not an xlsx workbook")),
        ("cut", (sound[..sound.len() / 2].to_vec(), "cut short")),
        ("a changed digit", (altered, "damaged")),
        ("another archive", (book::zipped(&vec![("a.txt".into(), "a".into())], |_, size| size), "not an xlsx")),
        ("old", (old, "old .xls format")),
        ("a bomb", (claims("worksheets", 2 << 30), "too large")),
        ("huge styles", (claims("styles", 200 << 20), "too large")),
        ("a huge cell", (rows(&["a", &"x".repeat(3 << 20)]), "a cell takes more than")),
        ("a cell twice", (rows(&["a", r#"1|<c r="A2"><v>2</v></c>"#]), "out of place")),
        ("a missing text", (rows(&["a", r#"<c t="s"><v>5</v></c>"#]), "damaged")),
    ];
    check_each(cases, |_, (bytes, words)| {
        Sandbox::new().write("in.xlsx", bytes).refuses("in.xlsx out.csv", 1, &["in.xlsx", words]);
    });
    Sandbox::new().write("in.xls", "").refuses("in.xls out.csv", 2, &["save it as an Excel workbook"]);
}

#[test]
fn a_damaged_workbook_stops_only_its_own_stream() {
    let sandbox = with_rows(&["a", "1"]);
    sandbox.write("bad.xlsx", "no").refuses(". out/", 1, &["bad.xlsx"]);
    assert_eq!(sandbox.copy(". - --stream in --format csv").stdout, "a\n1\n");
}

#[test]
fn a_claimed_size_costs_nothing() {
    let far = book::sheet(&["a", "1", r#"<c r="XFD1048576"><v>2</v></c>"#]);
    let sandbox = Sandbox::new();
    sandbox.write("in.xlsx", book::of(&[("S", format!(r#"<dimension ref="A1:XFD1048576"/>{far}"#))]));
    assert_eq!(sandbox.copy("in.xlsx - --format csv").stdout, "a,column_16384\n1,\n,2\n");
}
