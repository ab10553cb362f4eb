use proptest::prelude::*;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use super::{counts, project, rows, set_step, sqlite};
use crate::support::{Sandbox, check_each, sorted};

const PLACES: [&str; 4] = ["out/", "out.sqlite", "out.csv", "out.parquet"];

#[test]
fn a_nanosecond_cursor_delivers_each_row_once() {
    let sandbox = project("{from: t.csv, to: out/, cursor: at, lookback: 0}");
    let first = "id,at\n1,2031-04-05 08:00:00.000000200\n";
    sandbox.write("t.csv", first);
    assert_eq!(counts(&sandbox, "run"), [1, 1, 0]);
    assert!(sandbox.run("transship state show").succeeds().stdout.contains("at = 2031-04-05 08:00:00.000000200"));
    sandbox.write("t.csv", format!("{first}2,2031-04-05 08:00:00.000000700\n3,2031-04-05 08:00:00.000000100\n"));
    assert_eq!(counts(&sandbox, "run"), [1, 1, 0]);
    assert_eq!(rows(&sandbox, "out/"), ["1,2031-04-05 08:00:00.000000200", "2,2031-04-05 08:00:00.000000700"]);
}

#[test]
fn boundary_twins_late_rows_and_nulls_arrive_once() {
    check_each(PLACES.map(|to| (to, to)), |_, to| {
        let (sandbox, command) = (Sandbox::new(), format!("copy t.csv {to} --cursor at"));
        let mut lines = vec!["old,2024-05-01 09:00:00", "twin,2024-05-01 10:00:00", "none,"];
        let sync =
            |lines: &[&str]| counts(sandbox.write("t.csv", format!("name,at\n{}\n", lines.join("\n"))), &command)[1];
        assert_eq!(sync(&lines), 3);
        assert_eq!(sync(&lines), 0);
        lines.extend(["twin,2024-05-01 10:00:00", "late,2024-05-01 09:55:00", "none,", "other,"]);
        assert_eq!(sync(&lines), 4);
        // An export that lacks the earlier rows does not make them new to the next one.
        assert_eq!(sync(&["next,2024-05-01 10:01:00"]), 1);
        lines.push("next,2024-05-01 10:01:00");
        assert_eq!(sync(&lines), 0);
        assert_eq!(rows(&sandbox, to), sorted(lines));
    });
}

#[test]
fn the_highest_cursor_wins_a_merge_and_then_the_last_row() {
    check_each(PLACES.map(|to| (to, to)), |_, to| {
        let (sandbox, command) = (Sandbox::new(), format!("copy t.csv {to} --cursor v --key id --set lookback=100"));
        let first = "id,v,name\n1,10,new\n1,9,old\n2,5,first\n2,5,last\n3,1,dated\n3,,undated\n";
        counts(sandbox.write("t.csv", first), &command);
        assert_eq!(rows(&sandbox, to), ["1,10,new", "2,5,last", "3,1,dated"]);
        counts(sandbox.write("t.csv", format!("{first}1,8,late\n2,6,newer\n")), &command);
        assert_eq!(rows(&sandbox, to), ["1,10,new", "2,6,newer", "3,1,dated"]);
    });
}

#[test]
fn text_moments_are_ordered_as_instants() {
    let sandbox = Sandbox::new();
    let line = |id: u8, at: &str| format!("{{\"id\":{id},\"at\":\"{at}\"}}\n");
    let first = line(1, "2024-05-01T12:00:00+05:00");
    assert_eq!(counts(sandbox.write("t.jsonl", &first), "copy t.jsonl out/ --cursor at")[1], 1);
    let more = first + &line(2, "2024-05-01T08:00:00Z") + &line(3, "2024-05-01T13:00:00+09:00");
    assert_eq!(counts(sandbox.write("t.jsonl", more), "copy t.jsonl out/ --cursor at")[1], 1);
    assert_eq!(rows(&sandbox, "out/"), ["1,2024-05-01T12:00:00+05:00", "2,2024-05-01T08:00:00Z"]);
}

#[test]
fn values_without_an_order_or_far_ahead_lose_no_row() {
    for (first, more) in [("A9", "A10"), ("12/01/2024", "01/02/2024"), ("9999-12-31\n2024-01-01", "2024-01-02")] {
        let sandbox = Sandbox::new();
        sandbox.write("t.csv", format!("at\n{first}\n")).copy("t.csv out.jsonl --cursor at");
        let again =
            counts(sandbox.write("t.csv", format!("at\n{first}\n{more}\n")), "copy t.csv out.jsonl --cursor at");
        assert_eq!(again[1], 1, "{more} after {first}");
    }
}

#[test]
fn a_wider_type_or_a_new_column_does_not_make_rows_new() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "at,n\n1,6\n").copy("t.csv out.jsonl --cursor at");
    assert_eq!(
        counts(sandbox.write("t.csv", "n,at,kind\n6.0,1,x\n6.5,1,x\n"), "copy t.csv out.jsonl --cursor at")[1],
        1
    );
    assert_eq!(rows(&sandbox, "out.jsonl --select at,n"), ["1,6", "1,6.5"]);
}

#[test]
fn a_boundary_too_large_for_the_position_is_kept_in_a_file() {
    let (sandbox, command) = (project("{from: t.csv, to: out.sqlite, cursor: day}"), "run");
    let csv =
        |count: u32| (0..count).fold("day,n\n".to_owned(), |csv, n| csv + &format!("2024-01-01,{}\n", n % 30_000));
    let windows =
        || sandbox.files(".transship").into_iter().filter(|name| name.contains("/windows/")).collect::<Vec<_>>();
    assert_eq!(counts(sandbox.write("t.csv", csv(45_000)), command)[1], 45_000);
    assert_eq!(counts(sandbox.write("t.csv", csv(45_007)), command)[1], 7);
    assert_eq!(windows().len(), 1);
    std::fs::remove_file(sandbox.path(&windows()[0])).unwrap();
    sandbox.write("t.csv", csv(45_008)).run("transship run").fails(1, &["which rows were delivered"]);
}

#[test]
fn a_cursor_owns_only_what_it_made() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "id\n1\n").write("u.csv", "id\n2\n").copy("t.csv out.sqlite --cursor id");
    sandbox.refuses("u.csv out.sqlite --as t --cursor id", 2, &["is not empty"]);
    sandbox.refuses("t.csv out.sqlite --cursor id --mode replace", 2, &["cannot replace"]);
    sandbox.refuses("t.csv - --cursor id", 2, &["a pipe cannot remember"]);
    sandbox.refuses("t.csv new/ --cursor di", 2, &["\"di\"", "id"]);
    sandbox
        .write("t.csv", "id\n1\n3\n")
        .run("mkdir sub && cd sub && transship copy ../t.csv ../out.sqlite --cursor id")
        .succeeds();
    assert_eq!(rows(&sandbox, "out.sqlite"), ["1", "3"]);
}

#[test]
fn an_emptied_destination_or_a_reset_starts_afresh() {
    let sandbox = project("{from: in.sqlite, to: out.sqlite, cursor: v}");
    sqlite(
        &sandbox,
        "in.sqlite",
        "create table t (id integer primary key, v integer); insert into t values (1, 1), (2, 2)",
    );
    assert_eq!([counts(&sandbox, "run")[1], counts(&sandbox, "run")[1]], [2, 0]);
    sqlite(&sandbox, "out.sqlite", "delete from t");
    assert_eq!(counts(&sandbox, "run")[1], 2);
    sandbox.run("transship state reset load").succeeds();
    assert_eq!([counts(&sandbox, "run")[1], counts(&sandbox, "run")[1]], [2, 0]);
    assert_eq!(rows(&sandbox, "out.sqlite"), ["1,1", "2,2"]);
}

#[test]
fn a_step_that_gains_a_cursor_doubles_nothing() {
    let sandbox = project("{from: t.csv, to: out/}");
    counts(sandbox.write("t.csv", "a,b\n1,9\n"), "run");
    set_step(&sandbox, "{from: t.csv, to: out/, cursor: a}");
    counts(&sandbox, "run");
    counts(sandbox.write("t.csv", "a,b\n1,9\n2,8\n"), "run");
    assert_eq!(rows(&sandbox, "out/"), ["1,9", "2,8"]);
    sandbox.run("transship state reset").fails(2, &["a second time", "--yes"]);
    set_step(&sandbox, "{from: t.csv, to: out/, cursor: b}");
    sandbox.run("transship run").fails(2, &["another cursor"]);
}

#[test]
fn sql_sees_only_the_new_rows_and_may_not_sum_them() {
    let (sandbox, command) =
        (Sandbox::new(), "copy t.csv out/ --cursor id --sql 'select n * 2 as twice from t where n > 0'");
    counts(sandbox.write("t.csv", "id,n\n1,5\n2,0\n"), command);
    counts(sandbox.write("t.csv", "id,n\n1,5\n2,0\n3,5\n"), command);
    assert_eq!(rows(&sandbox, "out/"), ["10", "10"]);
    sandbox.refuses("t.csv sums/ --cursor id --sql 'select sum(n) from t'", 2, &["partial"]);
}

#[test]
fn any_history_within_the_lookback_ends_as_a_full_copy() {
    let change = (0..6u8, prop::option::weighted(0.8, 0..10i64), 0..3u8);
    let histories = prop::collection::vec(prop::collection::vec(change, 0..5), 1..5);
    let config = Config { cases: 8, failure_persistence: None, ..Config::default() };
    let mut runner = TestRunner::new_with_rng(config, TestRng::deterministic_rng(RngAlgorithm::ChaCha));
    let check = |history: Vec<Vec<(u8, Option<i64>, u8)>>| {
        let sandbox = Sandbox::new();
        let tables = "create table log (id integer, v integer, n integer); create table keyed (id integer primary key, v integer, n integer)";
        sqlite(&sandbox, "in.sqlite", tables);
        for (round, changes) in history.iter().enumerate() {
            for (id, behind, n) in changes {
                let v = behind.map_or("null".to_owned(), |behind| (round as i64 * 4 - behind).to_string());
                sqlite(
                    &sandbox,
                    "in.sqlite",
                    &format!("insert into log values ({id}, {v}, {n}); replace into keyed values ({id}, {v}, {n})"),
                );
            }
            sandbox.copy("in.sqlite out/ --cursor v --set lookback=10");
        }
        for stream in ["log", "keyed"] {
            prop_assert_eq!(
                rows(&sandbox, &format!("out/ --stream {stream}")),
                rows(&sandbox, &format!("in.sqlite --stream {stream}"))
            );
        }
        Ok(())
    };
    runner.run(&histories, check).unwrap();
}

#[test]
fn a_cursor_counts_although_it_is_not_written() {
    let sandbox = Sandbox::new();
    sandbox
        .write("t.csv", "id,u,v\n1,9,new\n1,8,old\n")
        .copy("t.csv a.sqlite --cursor u --key id --select id,v --set lookback=5");
    sandbox
        .write("t.csv", "id,u,v\n1,9,new\n1,8,old\n1,7,late\n")
        .copy("t.csv a.sqlite --cursor u --key id --select id,v --set lookback=5");
    assert_eq!(rows(&sandbox, "a.sqlite"), ["1,new"]);
    sandbox
        .try_copy("t.csv b.sqlite --cursor u --key id --sql 'select id, v from t'")
        .fails(2, &["leaves out the cursor"]);
    for u in [1, 2] {
        assert_eq!(
            counts(sandbox.write("t.csv", format!("u,v\n{u},a\n")), "copy t.csv c.sqlite --cursor u --select v")[1],
            1
        );
    }
}

#[test]
fn a_cursor_may_be_a_member_of_an_object() {
    let (sandbox, command) = (Sandbox::new(), "copy t.jsonl out.sqlite --cursor meta.at --key id --select id,v");
    let line = |at: u8| format!("{{\"id\":1,\"v\":{at},\"meta\":{{\"at\":{at}}}}}\n");
    counts(sandbox.write("t.jsonl", line(5) + &line(4)), command);
    assert_eq!(counts(sandbox.write("t.jsonl", line(3)), command)[1], 0);
    assert_eq!(rows(&sandbox, "out.sqlite"), ["1,5"]);
}

#[test]
fn a_delivered_row_does_not_come_back_over_a_newer_one() {
    let (sandbox, command) = (Sandbox::new(), "copy t.csv out.sqlite --cursor u --key id --set lookback=5");
    let first = "id,u,v\n1,,old\n1,1,new\n2,50,x\n";
    counts(sandbox.write("t.csv", first), command);
    assert_eq!(counts(sandbox.write("t.csv", format!("{first}3,51,y\n")), command)[1], 1);
    counts(sandbox.write("t.csv", format!("{first}3,51,y\n4,49,late\n")), command);
    assert_eq!(rows(&sandbox, "out.sqlite"), ["1,1,new", "2,50,x", "3,51,y", "4,49,late"]);
}

#[test]
fn a_date_that_means_never_does_not_move_even_a_new_cursor() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "u\n9999-12-31\n").copy("t.csv out/ --cursor u");
    sandbox.run("date -u -d tomorrow +%F >> t.csv").succeeds();
    assert_eq!(counts(&sandbox, "copy t.csv out/ --cursor u")[1], 1);
}

#[test]
fn a_key_that_the_new_json_lacks_is_null() {
    for to in ["out/", "out.sqlite"] {
        let options = "cursor: u, key: id, schema: freeze, columns: {a: integer}, select: [id, u, a], checks: [a > 0]";
        let sandbox = project(&format!("{{from: t.jsonl, to: {to}, {options}}}"));
        counts(sandbox.write("t.jsonl", r#"{"id":1,"u":1,"a":"1"}"#), "run");
        counts(sandbox.write("t.jsonl", r#"{"id":1,"u":2}"#), "run");
        assert_eq!(rows(&sandbox, to), ["1,2,"]);
    }
}

#[test]
fn a_changed_query_is_pointed_out_and_a_stored_cursor_stays_sealed() {
    let step =
        |least: u8| format!("{{from: t.csv, to: store.raw, cursor: u, sql: 'select u from t where u > {least}'}}");
    let sandbox = project(&step(5));
    counts(sandbox.write("t.csv", "u\n1\n77310044\n"), "run");
    set_step(&sandbox, &step(0));
    sandbox.run("transship run").succeeds().says(&["SQL has changed"]);
    assert!(
        sandbox
            .run("! grep -r -a 77310044 .transship && transship state show")
            .succeeds()
            .stdout
            .contains("u = 77310044")
    );
}
