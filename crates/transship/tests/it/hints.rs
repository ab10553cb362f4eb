//! Pasting the setting that a message proposes gives the right rows.

use crate::support::{Sandbox, check_each, read};

struct Hint {
    input: &'static [u8],
    flags: &'static str,
    /// Whether the first copy stops, or only remarks.
    stops: bool,
    rows: &'static [&'static str],
}

#[test]
fn following_a_hint_works() {
    let stop = |input, flags, rows| Hint { input, flags, stops: true, rows };
    let remark = |input, rows| Hint { input, flags: "", stops: false, rows };
    let hints = [
        ("columns.unit", stop(b"id,unit\n1,7\n2,12B\n", "--set columns.unit=integer", &["1|7", "2|12B"])),
        ("columns.unit no", stop(b"id,unit no\n1,7\n2,12B\n", "--set 'columns.unit no=integer'", &["1|7", "2|12B"])),
        ("from.csv.encoding", stop(b"id,name\n1,Zo\xeb\n", "", &["1|Zoë"])),
        ("from.csv.pad_short_rows", stop(b"a,b,c\n1,2,3\n4,5\n6,7,8\n", "", &["1|2|3", "4|5|∅", "6|7|8"])),
        ("from.csv.skip_footer", stop(b"a,b,c\n1,2,3\n4,5,6\n\nSource: survey\nRounded\n", "", &["1|2|3", "4|5|6"])),
        ("from.csv.skip_footer", stop(b"a,b,c\n1,2,3\n4,5,6\n,,\nSource: survey,,\n", "", &["1|2|3", "4|5|6"])),
        ("from.csv.date_order=dmy", remark(b"id,day\n1,03/04/2024\n", &["1|2024-04-03"])),
        ("from.csv.decimal=comma", remark(b"id;sum\n1;1,234\n", &["1|1.234"])),
        ("columns.at", remark(b"id,at\n1,2024-01-02T03:04:05+02:00\n", &["1|2024-01-02T01:04:05Z"])),
    ];
    check_each(hints, |key, Hint { input, flags, stops, rows }| {
        let sandbox = Sandbox::new();
        sandbox.write("in.csv", input);
        let call = format!("in.csv first.parquet {flags}");
        let first = if stops { sandbox.refuses(&call, 1, &["in.csv, line"]) } else { sandbox.copy(&call) };
        sandbox.copy(&format!("in.csv second.parquet {flags} {}", first.proposed(key)));
        assert_eq!(read::parquet(sandbox.path("second.parquet")), rows);
    });
}

#[test]
fn following_the_hint_replaces_rows_with_none() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "a,b\n").write("out.csv", "a,b\n1,2\n");
    let flag = sandbox.refuses("in.csv out.csv --mode replace", 1, &[]).proposed("allow_empty");
    sandbox.copy(&format!("in.csv out.csv --mode replace {flag}"));
    assert_eq!(sandbox.read("out.csv"), "a,b\n");
}
