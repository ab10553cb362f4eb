//! Inputs whose types are guessed, and more rows than fit in memory.

use super::{assert_rows, query};
use crate::support::{Sandbox, assert_same, check_each, read};

const ROWS: usize = 30_000;
/// No sample is likely to see it.
const RARE: usize = ROWS * 5 / 11;
const PLANTED: &str = "planted-9f27c1";

fn table(rows: usize, row: impl Fn(usize) -> String) -> String {
    let filler = "lorem ".repeat(20);
    (0..rows).fold("id,code,note\n".to_owned(), |text, id| text + &format!("{id},{},{filler}{PLANTED}\n", row(id)))
}

#[test]
fn a_late_value_decides_the_types_of_any_query() {
    let sandbox = Sandbox::new();
    sandbox.write("in/t.csv", table(ROWS, |id| if id == RARE { "0.25".to_owned() } else { "1".to_owned() }));
    let late = |id| {
        format!("{{\"id\":{id},\"note\":\"{}\"{}}}\n", "x".repeat(99), if id == RARE { ",\"late\":5" } else { "" })
    };
    sandbox.write("in/j.jsonl", (0..ROWS).map(late).collect::<String>());
    let cases = [
        ("select sum(code) from t", "29999.25"),
        ("select code from t limit 1", "1.00"),
        ("select code from t where id = 3", "1.00"),
        // As whole numbers, this would divide by zero.
        ("select max(1 / (code / 2)) from t", "8.000000000000"),
        ("select late from j where late is not null", "5"),
    ];
    assert_rows(&sandbox, &cases);
    check_each(cases, |sql, wanted| {
        sandbox.copy(&query(&sandbox, sql, "out.csv --mode replace"));
        assert_eq!(sandbox.read("out.csv").lines().skip(1).collect::<Vec<_>>(), [wanted]);
    });
}

#[test]
fn rows_keep_their_order_across_splits() {
    let sandbox = Sandbox::new();
    let like_rows = format!("\"\n{}\"", "1,2,3\n".repeat(40));
    sandbox.write("in/t.csv", table(ROWS, |_| like_rows.clone()));
    let ids = || (0..ROWS).filter(|id| id % 3 > 0).map(|id| id.to_string());
    let cases = [("", ids().collect::<Vec<_>>()), ("order by id desc", ids().rev().collect())];
    check_each(cases, |order, wanted| {
        let sql = format!("select id from t where id % 3 > 0 {order}");
        sandbox.copy(&query(&sandbox, &sql, "out.parquet --mode replace --threads 3"));
        assert_same(&read::parquet(sandbox.path("out.parquet")), &wanted);
    });
}

#[test]
fn a_malformed_row_keeps_its_own_error() {
    let sandbox = Sandbox::new();
    sandbox.write("in/t.csv", table(ROWS, |id| if id == RARE { "1,2" } else { "1" }.to_owned()));
    check_each(
        ["select id from t", "select count(*) from t", "select id from t limit 1"].map(|sql| (sql, ())),
        |sql, ()| {
            sandbox.refuses(&query(&sandbox, sql, "out.csv"), 1, &[&format!("t.csv, line {}", RARE + 2)]);
        },
    );
}

const SPILLED_ROWS: usize = 150_000;

fn too_large() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in/t.csv", table(SPILLED_ROWS, |id| (id * 7919 % SPILLED_ROWS).to_string()));
    sandbox
}

#[test]
fn joins_and_aggregates_spill() {
    let sandbox = too_large();
    let queries = [
        "select sum(n) from (select a.id % 7, count(*) as n, max(b.note) as m from t a left join t b on a.id = b.code and a.note = b.note group by 1 order by 1) where m > ''",
        "select sum(n) from (select count(*) as n from t group by note || code)",
    ];
    check_each(queries.map(|sql| (sql, ())), |sql, ()| {
        let printed = sandbox.copy(&query(&sandbox, sql, "- --format csv --memory 64MiB")).stdout;
        assert_eq!(printed.lines().last(), Some(SPILLED_ROWS.to_string().as_str()));
    });
}

/// The spill files have no names, so they are read through the process's open files while it waits on its pipe.
#[cfg(target_os = "linux")]
#[test]
fn a_sort_spills_no_value_in_the_clear() {
    let sandbox = too_large();
    let arguments = query(&sandbox, "select code, note from t order by code", "- --format csv --memory 64MiB");
    let script = format!(
        "mkfifo pipe; transship copy {arguments} > pipe & exec 3< pipe; read -r header <&3; read -r first <&3
         for file in /proc/$!/fd/*; do [[ $(readlink $file) = $TMPDIR/* ]] && cat $file; done > spilled
         {{ echo $first; cat <&3; }} | cut -d, -f1 > codes; wait $!"
    );
    sandbox.run(&script).succeeds();
    let spilled = std::fs::read(sandbox.path("spilled")).unwrap();
    assert!(spilled.len() > 8 << 20, "only {} bytes were spilled", spilled.len());
    assert!(!String::from_utf8_lossy(&spilled).contains(PLANTED));
    let codes: Vec<usize> = sandbox.read("codes").lines().map(|code| code.parse().unwrap()).collect();
    assert_same(&codes, &(0..SPILLED_ROWS).collect::<Vec<_>>());
}

#[test]
fn a_signal_stops_a_query_that_has_no_rows_yet() {
    let sandbox = Sandbox::new();
    sandbox.write("in/t.csv", "id\n1\n");
    let endless = query(&sandbox, "select max(value % 7) from t, range(9000000000000000)", "out.csv");
    sandbox
        .run(&format!("timeout --preserve-status --kill-after 60 1 transship copy {endless}"))
        .fails(1, &["interrupted"]);
    assert!(!sandbox.path("out.csv").exists());
}
