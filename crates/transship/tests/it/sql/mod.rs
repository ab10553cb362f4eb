//! SQL through the binary.

mod exact;
mod json;
mod language;
mod large;
mod pitfalls;

use crate::support::{Sandbox, check_each};

const ORDERS: &str = "\
ID,Customer,Total,Placed,Paid,Zip
1,7,10.10,2024-01-31,true,0042
2,7,0.20,2024-02-01,false,10115
3,9,100.00,2024-03-05,true,9
4,,,,,
";

const PEOPLE: &str = r#"{"id":7,"Name":"Ada","Resume":{"Path":"a.pdf","pages":2},"tags":["x","y"],"seen":"2024-01-31T10:00:00Z","any":{"n":12345678901234567890.123,"s":"é"}}
{"id":9,"Name":"Bo","Resume":{"Path":"b.pdf","pages":11},"tags":[],"seen":"2024-02-01T00:00:00.5Z","any":[10,{"k":null}]}
"#;

const EDGES: &str = "\
big,long,real,wide
9223372036854775807,100000000000000000000000000000000000000001,1e-300,99999999999999999999999999999999999999
-9223372036854775808,9.5,0.1,99999999999999999999999999999999999999
2,-10,2.5,1
";

/// A folder `in` with the streams `Orders`, `people` and `edges`.
fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in/Orders.csv", ORDERS).write("in/people.jsonl", PEOPLE).write("in/edges.csv", EDGES);
    sandbox
}

/// The arguments of a copy of the result of `sql`.
fn query(sandbox: &Sandbox, sql: &str, to: &str) -> String {
    sandbox.write("query.sql", sql);
    format!("in/ {to} --sql \"$(cat query.sql)\"")
}

/// Each query must print its lines of CSV, which are given here with `;` between them, without the header.
fn assert_rows(sandbox: &Sandbox, cases: &[(&str, &str)]) {
    check_each(cases.iter().copied(), |sql, wanted| {
        let printed = sandbox.copy(&query(sandbox, sql, "- --format csv")).stdout;
        assert_eq!(printed.lines().skip(1).collect::<Vec<_>>().join(";"), wanted);
    });
}

/// Each query must fail with `code`, say its words and write nothing.
fn assert_refused(sandbox: &Sandbox, code: i32, cases: &[(&str, &str)]) {
    check_each(cases.iter().copied(), |sql, words| {
        sandbox.refuses(&query(sandbox, sql, "out.csv"), code, &words.split('|').collect::<Vec<_>>());
    });
}
