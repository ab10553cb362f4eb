use serde_json::json;

use super::{rows_of, splits};
use crate::support::{Sandbox, assert_same, check_each, read};

const ROWS: &str = "--set from.xml.rows=a/r";

#[test]
fn elements_get_one_shape_for_the_whole_input() {
    let xml = r#"<a><head>no row</head>
        <r id="1" name="x"><name>A</name><tag>t</tag><price cur="EUR">1.50</price><lines><line><n>1</n></line></lines></r>
        <r id="2"><tag>u</tag><name/><tag>v</tag><price>2</price><lines>
        </lines></r></a>"#;
    let wanted = json!([
        {"id": 1, "@name": "x", "name": "A", "tag": ["t"], "price": {"cur": "EUR", "#text": "1.50"}, "lines": {"line": {"n": "1"}}},
        {"id": 2, "@name": null, "name": "", "tag": ["u", "v"], "price": {"#text": "2"}, "lines": {}},
    ]);
    assert_eq!(rows_of("t.xml", xml, ROWS), wanted);
    let forced = rows_of("t.xml", xml, &format!("{ROWS} --set from.xml.lists=a/r/lines/line --set from.xml.objects=n"));
    assert_eq!(forced[0]["lines"], json!({"line": [{"n": {"#text": "1"}}]}));
}

#[test]
fn values_stay_as_they_are_written() {
    let xml = "<!DOCTYPE a SYSTEM 'a.dtd' [<!-- <!ENTITY no SYSTEM 'x'> --><!ENTITY co 'A &amp; B'>]>\
        <a xmlns:xsi='http://www.w3.org/2001/XMLSchema-instance'><r note='1&#10;2\r\n3 &co;'><zip>0042</zip><pad> 7 </pad><code>12E3</code>\
        <space> </space><data><![CDATA[<b>&amp;]]> &lt;&#xe9;<!-- no -->\r\n&co;</data><nil xsi:nil='true'/>\
        <p>Take <b>two</b> daily</p><raw>a <i x='1'>&amp;</i></raw></r></a>";
    let wanted = json!([{
        "note": "1\n2 3 A & B", "zip": "0042", "pad": " 7 ", "code": "12E3", "space": " ", "data": "<b>&amp; <é\nA & B",
        "nil": null, "p": {"b": "two", "#text": "Take two daily"}, "raw": "a <i x='1'>&amp;</i>",
    }]);
    assert_eq!(rows_of("t.xml", xml, &format!("{ROWS} --set from.xml.raw=raw")), wanted);
}

#[test]
fn columns_get_the_types_that_hold_them() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "t.xml",
        "<a><r n='1' d='12345678901234567.89' b='true' day='2024-01-31' mix='2024-01-31' at='2024-01-31T10:00:00+02:00'/>\
         <r n='' d='1' b='false' mix='2024-01-31T10:00:00'/></a>",
    );
    sandbox.copy("t.xml t.parquet").says(&["the rows are the elements at /a/r"]);
    let types = ["Int64", "Decimal128(38, 2)", "Boolean", "Date32", "Utf8", "Utf8"];
    assert_eq!(read::parquet_types(sandbox.path("t.parquet")), types);
}

#[test]
fn prefixes_count_only_where_names_clash() {
    let sandbox = Sandbox::new();
    sandbox.write("in/1.xml", "<a xmlns='u' xmlns:s='v'><r><race>1</race><s:race>2</s:race><s:only>3</s:only></r></a>");
    sandbox.write("in/2.xml", "<p:a xmlns:p='u'><p:r><race xmlns='v'>5</race><p:race>4</p:race></p:r></p:a>");
    let wanted = [json!({"race": 1, "s:race": 2, "only": 3}), json!({"race": 4, "s:race": 5, "only": null})];
    assert_eq!(sandbox.copy("'in/*.xml' - --set from.xml.rows=//x:r").rows(), wanted);
}

#[test]
fn encodings_compression_and_pipes_make_no_difference() {
    let text = |name: &str| format!("<?xml version='1.0' encoding='{name}'?>\r\n<a><r><v>é€</v></r></a>");
    let wide = |mark: &str, bytes: fn(u16) -> [u8; 2]| {
        (mark.to_owned() + &text("UTF-16")).encode_utf16().flat_map(bytes).collect()
    };
    let narrow = text("windows-1252").replace('€', "\u{80}").chars().map(|letter| letter as u8).collect();
    let cases: [Vec<u8>; 6] = [
        format!("\u{feff}{}", text("utf-8")).into(),
        text("utf-16").into(),
        narrow,
        wide("\u{feff}", u16::to_le_bytes),
        wide("\u{feff}", u16::to_be_bytes),
        wide("", u16::to_be_bytes),
    ];
    check_each(cases.into_iter().enumerate(), |_, bytes| {
        let sandbox = Sandbox::new();
        sandbox.write("t.XML", bytes);
        let script = format!(
            "transship copy t.XML - && gzip -k t.XML && transship copy t.XML.gz - && transship copy - - {ROWS} <t.XML"
        );
        assert_eq!(sandbox.run(&script).succeeds().rows(), vec![json!({"v": "é€"}); 3]);
    });
}

#[test]
fn unclear_rows_are_suggested_and_nothing_is_left_out_unasked() {
    let sandbox = Sandbox::new();
    sandbox.write("t.xml", "<export><made>today</made><rows><row id='1'/><row id='2'/></rows></export>");
    let flag = sandbox.refuses("t.xml -", 2, &["which elements are the rows"]).proposed("from.xml.rows");
    assert_eq!(sandbox.copy(&format!("t.xml - {flag}")).rows(), [json!({"id": 1}), json!({"id": 2})]);
    sandbox.refuses("t.xml - --set from.xml.rows=rows/rwo", 2, &["no element is at", "export/rows/row"]);
    sandbox.write("late.xml", format!("<a>{}\n<total>9</total></a>", "<r><id>1</id></r>".repeat(20_000)));
    sandbox.refuses("late.xml t.csv", 2, &["<total> stands beside", "late.xml, line 2"]);
    sandbox.write("none.xml", "<a/>").copy(&format!("none.xml - {ROWS}")).says(&["no rows at a/r"]);
    sandbox.refuses("t.xml out.xml --set from.xml.rows=row", 2, &["can be read, but not written"]);
}

#[test]
fn bad_documents_are_refused_with_their_line() {
    let laughs: String = (1..10).map(|n| format!("<!ENTITY e{n} '{}'>", format!("&e{};", n - 1).repeat(10))).collect();
    let wide = format!("<!DOCTYPE a [<!ENTITY e '{}'>]>\n<a><r>{}</r></a>", "x".repeat(1000), "&e;".repeat(100_000));
    let cases = [
        ("entity expansion", format!("\n<!DOCTYPE a [<!ENTITY e0 'lol'>{laughs}]><a><r>&e9;</r></a>")),
        ("entity expansion", wide),
        ("external entity", "\n<!DOCTYPE a [<!ENTITY e SYSTEM 't.xml'>]><a><r>&e;</r></a>".to_owned()),
        ("external entity", "\n<!DOCTYPE a [<!ENTITY % e SYSTEM 't.xml'>%e;]><a/>".to_owned()),
        ("nested more than 100", format!("<a>\n<r>{}", "<b>".repeat(100_000))),
        ("nested more than 100", format!("<a>\n{}", "<b>".repeat(100_000))),
        ("</c> stands where <b>", "<a><r>\n<b></c></r></a>".to_owned()),
        ("</c> stands where <a>", "<a><r/>\n</c>".to_owned()),
        ("&nbsp; is not defined", "<a><r>\n&nbsp;</r></a>".to_owned()),
        ("`&amp;`", "<a><r>\nA & B</r></a>".to_owned()),
        ("`&lt;`", "<a><r>\n1 < 2</r></a>".to_owned()),
        ("given twice", "<a>\n<r b='1' b='2'/></a>".to_owned()),
        ("cut short", "<a><r/>\n<r><b>1</b".to_owned()),
        ("cut short", "<a><r/>\n".to_owned()),
        ("outside the root", "<a>\n<r/></a>x".to_owned()),
    ];
    check_each(cases, |words, xml| {
        Sandbox::new().write("t.xml", xml).refuses(&format!("t.xml t.csv {ROWS}"), 1, &[words, "t.xml, line 2"]);
    });
    let deep = format!("<a><r>{}x{}</r></a>", "<b>".repeat(99), "</b>".repeat(99));
    Sandbox::new()
        .write("t.xml", deep)
        .copy(&format!("t.xml t.parquet {ROWS} --set 'from.xml.lists=*' --set 'from.xml.objects=*'"));
}

#[test]
fn a_value_that_does_not_fit_stops_or_is_set_aside() {
    let sandbox = Sandbox::new();
    sandbox.write("t.xml", "<a>\n<r><n>007</n></r>\n<r><n>x</n></r></a>");
    let arguments = format!("t.xml t.csv {ROWS} --set columns.n=integer");
    sandbox.refuses(&arguments, 1, &["t.xml, line 3, column \"n\""]);
    sandbox.try_copy(&format!("{arguments} --set on_error=reject")).fails(3, &[]);
    assert_eq!(sandbox.read("t.csv"), "n\n7\n");
}

#[test]
fn a_later_run_keeps_the_lists_of_an_earlier_one() {
    let sandbox = Sandbox::new();
    sandbox.write("in/t/1.xml", "<a><r><v>x</v><v u='1'>y</v></r></a>").write("more/t.xml", "<a><r><v>z</v></r></a>");
    sandbox.copy(&format!("in/ out/ {ROWS}"));
    sandbox.copy(&format!("more/ out/ --mode append {ROWS}"));
    assert_eq!(sandbox.copy("out/t/ -").rows()[1], json!({"v": [{"u": null, "#text": "z"}]}));
}

/// Each input has a late repeat and a late text, and all but the first have tags that only look like rows.
#[test]
fn a_large_document_is_cut_only_where_that_is_safe() {
    const COUNT: usize = 12_000;
    let decoys = "<r id='0'/>".repeat(24);
    let fillers = ["é".repeat(132), format!("<!--{decoys}-->"), format!("<skip><a>{decoys}</a></skip>")];
    check_each(fillers.into_iter().enumerate(), |case, filler| {
        let is_odd = |id| id == COUNT * 5 / 11;
        let row =
            |id| format!("<r id='{id}'><v>{id}</v>{}<f>{filler}</f></r>\n", if is_odd(id) { "<v>x</v>" } else { "" });
        let sandbox = Sandbox::new();
        sandbox.write("t.xml", format!("<a>{}</a>", (0..COUNT).map(row).collect::<String>()));
        let wanted = |id: usize| json!({"id": id, "v": if is_odd(id) { json!([id.to_string(), "x"]) } else { json!([id.to_string()]) }});
        let found = sandbox.copy(&format!("t.xml - {ROWS} --select id --select v --threads 2")).rows();
        assert_same(&found, &Vec::from_iter((0..COUNT).map(wanted)));
        if case == "0" {
            assert_eq!(splits(&sandbox, |own| own.xml.rows = "r".to_owned().try_into().ok(), "t.xml"), 3);
        }
    });
}
