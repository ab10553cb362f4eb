//! Damaged files and the stated limits. The wording of plainer errors is pinned in `tests/cases`.

use transship_core::limits;

use crate::support::{Sandbox, check_each, read};

#[test]
fn a_cut_file_stops_the_run() {
    let rows: String = (0..2000).map(|id| format!("{id},name {}\n", id * 7919)).collect();
    let names = ["cut.csv.gz", "cut.csv.zst", "cut.jsonl.gz", "cut.jsonl", "cut.json", "cut.parquet"];
    check_each(names.map(|name| (name, ())), |name, ()| {
        let sandbox = Sandbox::new();
        sandbox.write("in.csv", format!("id,name\n{rows}")).write("out.csv", "id,name\n1,kept\n");
        sandbox.copy(&format!("in.csv {name}"));
        let whole = std::fs::read(sandbox.path(name)).unwrap();
        for length in [whole.len() / 2, whole.len() - 3] {
            sandbox.write(name, &whole[..length]).refuses(
                &format!("{name} out.csv --mode replace"),
                1,
                &[name, "hint: "],
            );
        }
    });
}

#[test]
fn a_file_that_is_not_what_its_name_says_stops_the_run() {
    check_each(["in.parquet", "in.sqlite", "in.json", "in.singer"].map(|name| (name, ())), |name, ()| {
        Sandbox::new().write(name, "id,name\n1,a\n".repeat(20)).refuses(&format!("{name} out/"), 1, &[name]);
    });
}

#[test]
fn one_bad_stream_stops_them_all() {
    let sandbox = Sandbox::new();
    sandbox.write("in/good.csv", "a,b\n1,2\n").write("in/ragged.csv", "a,b\n1,2\n3,4,5\n6,7\n");
    for to in ["out/", "out.sqlite"] {
        sandbox.refuses(&format!("in/ {to}"), 1, &["ragged.csv, line 3"]);
        assert!(!sandbox.path(to).exists());
    }
}

#[test]
fn every_file_of_a_glob_is_read_or_the_run_stops() {
    let sandbox = Sandbox::new();
    for file in 0..60 {
        let rows = serde_json::Value::from_iter((0..25).map(|row| serde_json::json!({"id": file * 25 + row})));
        sandbox.write(&format!("in/{file:02}.json"), rows.to_string());
    }
    for threads in [1, 8] {
        sandbox.copy(&format!("'in/*.json' out.parquet --mode replace --threads {threads}"));
        assert_eq!(read::parquet(sandbox.path("out.parquet")), Vec::from_iter((0..1500).map(|id| id.to_string())));
    }
    sandbox.write("in/31.json", "[{\"id\":").refuses("'in/*.json' out.parquet --mode replace", 1, &["31.json"]);
}

#[test]
fn columns_are_limited() {
    let sandbox = Sandbox::new();
    let csv = |count| {
        format!("{}\n{}\n", Vec::from_iter((0..count).map(|at| format!("c{at}"))).join(","), vec!["1"; count].join(","))
    };
    sandbox.write("wide.csv", csv(limits::COLUMNS)).copy("wide.csv out.csv");
    assert!(sandbox.read("out.csv") == csv(limits::COLUMNS));
    let keys = serde_json::Value::from_iter((0..=limits::COLUMNS).map(|at| (format!("c{at}"), 1)));
    sandbox.write("wider.csv", csv(limits::COLUMNS + 1)).write("wider.jsonl", keys.to_string());
    for name in ["wider.csv", "wider.jsonl"] {
        sandbox.refuses(&format!("{name} out.parquet"), 1, &[name, &limits::COLUMNS.to_string()]);
    }
}

#[test]
fn nesting_is_limited() {
    let sandbox = Sandbox::new();
    let nested = |depth| format!("{{\"a\":{}1{}}}\n", "[".repeat(depth), "]".repeat(depth));
    sandbox.write("deep.jsonl", nested(limits::NESTING - 2)).copy("deep.jsonl deep.parquet");
    assert_eq!(sandbox.copy("deep.parquet -").stdout, nested(limits::NESTING - 2));
    sandbox.write("deeper.jsonl", nested(100_000));
    sandbox.refuses("deeper.jsonl out.parquet", 1, &["deeper.jsonl, line 1", &limits::NESTING.to_string()]);
}

#[test]
fn row_size_is_limited() {
    let sandbox = Sandbox::new();
    let long = "x".repeat(limits::ROW_BYTES + (1 << 20));
    sandbox.write("in.jsonl", format!("{{\"a\":\"x\"}}\n{{\"a\":\"{long}\"}}\n"));
    sandbox.try_copy("in.jsonl out.parquet").fails(1, &["in.jsonl, line 2", &(limits::ROW_BYTES >> 20).to_string()]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_stdout_is_an_error() {
    Sandbox::new().write("in.csv", "a\n1\n").try_copy("in.csv - >/dev/full").fails(1, &["No space left"]);
}
