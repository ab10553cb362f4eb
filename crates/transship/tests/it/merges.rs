//! Which rows a merge takes for the same, where the destination has no types to go by.

use crate::support::{Sandbox, check_each, sorted};

const PLACES: [&str; 5] = ["t.csv", "t.jsonl", "t.parquet", "t.sqlite", "out/ --format csv"];

fn values(sandbox: &Sandbox, place: &str) -> Vec<String> {
    let source = place.split(' ').next().unwrap();
    sorted(
        sandbox
            .copy(&format!("{source} - --select v --format csv"))
            .stdout
            .lines()
            .skip(1)
            .map(str::to_owned)
            .collect(),
    )
}

#[test]
fn keys_match_by_value_whatever_each_run_inferred() {
    let merges: [(&str, &str, &[&str]); 6] = [
        ("k,v\n1.10,a\n1.1,b\nx,c\n", "k,v\n1.1,new\n", &["a", "c", "new"]),
        ("k,v\n1.5,a\n2,b\n", "k,v\n1.50,new\n", &["b", "new"]),
        ("k,v\n01,a\n1,b\n", "K,V\n1,new\n", &["a", "new"]),
        ("k,v\n03/04/2024,a\n", "k,v\n03/04/2024,new\n25/04/2024,b\n", &["b", "new"]),
        ("k,v\nTRUE,a\nx,b\n", "k,v\nTRUE,new\n", &["b", "new"]),
        ("k,v\n2024-01-01T10:00:00,a\n", "k,v\n2024-01-01 10:00:00.000,new\n", &["new"]),
    ];
    let cases = PLACES.iter().flat_map(|place| merges.map(|merge| (format!("{place} {merge:?}"), (place, merge))));
    check_each(cases, |_, (place, (first, second, wanted))| {
        let sandbox = Sandbox::new();
        sandbox.write("first.csv", first).write("second.csv", second);
        for source in ["first.csv", "second.csv"] {
            sandbox.copy(&format!("{source} {place} --as t --mode merge --key k"));
        }
        assert_eq!(values(&sandbox, place), wanted);
    });
}

#[test]
fn a_key_matches_in_the_spelling_that_the_file_has() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "k;v\n25.12.2024;a\n").write("new.csv", "k;v\n25.12.2024;new\n");
    sandbox.copy("new.csv t.csv --mode merge --key k");
    assert_eq!(sandbox.read("t.csv"), "k;v\n25.12.2024;new\n");
}

#[test]
fn the_last_row_wins_across_partitions() {
    let sandbox = Sandbox::new();
    sandbox.write("in.csv", "k,p,v\n1,b,kept\n2,a,old\n2,b,new\n");
    sandbox.copy("in.csv out/ --set partition_by=p --mode merge --key k");
    assert_eq!(values(&sandbox, "out/"), ["kept", "new"]);
}

#[test]
fn earlier_rows_that_share_a_key_stay_unless_it_comes_again() {
    check_each(PLACES.map(|place| (place, ())), |place, ()| {
        let sandbox = Sandbox::new();
        sandbox.write("first.csv", "k,v\n1,a\n1,b\n").write("second.csv", "k,v\n2,c\n");
        sandbox.copy(&format!("first.csv {place} --as t"));
        sandbox.copy(&format!("second.csv {place} --as t --mode merge --key k"));
        assert_eq!(values(&sandbox, place), ["a", "b", "c"]);
    });
}

#[test]
fn a_key_that_stays_text_in_one_run_stops_rather_than_double_its_row() {
    check_each(PLACES.map(|place| (place, ())), |place, ()| {
        let (sandbox, merge) = (Sandbox::new(), format!("{place} --as t --mode merge --key k"));
        sandbox.write("first.csv", "k,v\n25.12.2024,a\n01.02.2024,b\n").copy(&format!("first.csv {merge}"));
        sandbox.write("second.csv", "k,v\n01.02.2024,new\n");
        let order = sandbox.refuses(&format!("second.csv {merge}"), 1, &["line 2"]).proposed("from.csv.date_order");
        sandbox.copy(&format!("second.csv {merge} {order}"));
        assert_eq!(values(&sandbox, place), ["a", "new"]);
    });
}

/// A first load says nothing of a column's type if it has only nulls there.
pub fn check_first_values_give_the_type(sandbox: &Sandbox, place: &str) {
    let rows = [
        r#"{"k":1,"n":null,"t":null,"b":null,"o":null,"l":[],"never":null}"#,
        r#"{"k":2,"n":null,"t":"5","b":null,"o":null,"l":[],"never":null}"#,
        r#"{"k":3,"n":5,"t":"x","b":true,"o":{"a":1},"l":[2],"never":null}"#,
    ];
    for mode in ["append", "merge"] {
        let place = place.replace("NAME", mode);
        for row in rows {
            sandbox.write("in.jsonl", row).copy(&format!("in.jsonl {place} --as {mode} --mode {mode} --key k"));
        }
        let stream = if place == "$DB" { format!("--stream {mode}") } else { String::new() };
        let read = sandbox.copy(&format!("{place} - {stream}")).stdout.replace(": ", ":");
        assert_eq!(sorted(read.lines().map(str::to_owned).collect()), rows);
    }
}

#[test]
fn first_values_give_the_type() {
    check_each(["NAME.parquet", "NAME.sqlite", "NAME/"].map(|place| (place, ())), |place, ()| {
        check_first_values_give_the_type(&Sandbox::new(), place);
    });
}

#[test]
fn files_of_one_folder_each_keep_their_cursor() {
    let sandbox = Sandbox::new();
    for rows in ["id\n1\n", "id\n1\n2\n"] {
        sandbox.write("t.csv", rows);
        for file in ["a.csv", "b.csv"] {
            sandbox.copy(&format!("t.csv {file} --cursor id"));
            assert_eq!(sandbox.read(file), rows);
        }
    }
}
