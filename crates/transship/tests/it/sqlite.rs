//! SQLite as source and destination, checked with SQL.

use crate::support::{Sandbox, read};

pub fn with_database(sql: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    rusqlite::Connection::open(sandbox.path("db.sqlite")).unwrap().execute_batch(sql).unwrap();
    sandbox
}

#[test]
fn an_integer_column_with_text_in_it_is_text() {
    let sandbox = with_database("create table t (n integer); insert into t values (12), (''), ('tbc'), (null)");
    sandbox.copy("db.sqlite out.parquet");
    assert_eq!(read::parquet(sandbox.path("out.parquet")), ["12", "", "tbc", "∅"]);
    assert_eq!(read::parquet_types(sandbox.path("out.parquet")), ["Utf8"]);
}

#[test]
fn a_database_arrives_with_its_keys_and_storage_classes() {
    let sandbox = with_database(
        "create table lines (sale integer, line integer, note varchar(9) not null, primary key (line, sale)) without rowid;
         create table mixed (v); create table vacant (id integer primary key);
         insert into lines values (1, 2, '007'); insert into mixed values (1), (1.5), ('1'), (x'31'), (null)",
    );
    sandbox.copy("db.sqlite out.sqlite");
    let queries = [
        "select name, lower(type), \"notnull\", pk from pragma_table_info('lines')",
        "select name, pk from pragma_table_info('vacant')",
        "select * from lines",
        "select typeof(v), v from mixed",
    ];
    for sql in queries {
        assert_eq!(read::sqlite(sandbox.path("out.sqlite"), sql), read::sqlite(sandbox.path("db.sqlite"), sql));
    }
}

#[test]
fn long_numbers_keep_every_digit() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "id,sum\n12345678901234567890,12345678901234567.89\n").copy("t.csv db.sqlite");
    assert_eq!(
        read::sqlite(sandbox.path("db.sqlite"), "select * from t"),
        ["12345678901234567890|12345678901234567.89"]
    );
}

#[test]
fn an_existing_table_keeps_its_types_index_and_view() {
    let sandbox = with_database(
        "create table t (id integer primary key, code text); create index by_code on t (code);
         create view v as select code from t; insert into t values (1, 'old')",
    );
    let query = |sql| read::sqlite(sandbox.path("db.sqlite"), sql);
    sandbox.write("t.csv", "CODE,id,added\n7,2,x\n").copy("t.csv db.sqlite --mode append");
    assert_eq!(query("select *, typeof(code) from t"), ["1|old|∅|text", "2|7|x|text"]);
    sandbox.write("t.csv", "id,code\n3,new\n").copy("t.csv db.sqlite --mode replace");
    assert_eq!(query("select * from v"), ["new"]);
    assert_eq!(query("select name from sqlite_schema order by 1"), ["by_code", "t", "v"]);
}

#[test]
fn a_value_that_the_table_would_change_or_refuse_stops_the_run() {
    let sandbox =
        with_database("create table t (id integer primary key, n integer not null); insert into t values (1, 1)");
    for (rows, words) in
        [("2,0042", ["line 2", "\"n\""]), ("2,2\n3,", ["line 3", "\"n\""]), ("2,2\n1,1", ["id", "merge"])]
    {
        sandbox.write("t.csv", format!("id,n\n{rows}\n")).try_copy("t.csv db.sqlite --mode append").fails(1, &words);
        assert_eq!(read::sqlite(sandbox.path("db.sqlite"), "select * from t"), ["1|1"]);
    }
}

#[test]
fn a_table_can_be_copied_within_its_database() {
    let sandbox = with_database("create table t (id integer); insert into t values (1), (2)");
    sandbox.copy("db.sqlite db.sqlite --stream t --as u");
    assert_eq!(read::sqlite(sandbox.path("db.sqlite"), "select * from u"), ["1", "2"]);
}

#[test]
fn a_table_that_ignores_conflicts_loses_no_row() {
    let sandbox = with_database("create table t (id integer, v text unique on conflict ignore)");
    sandbox.write("t.csv", "id,v\n1,a\n2,a\n").refuses("t.csv db.sqlite", 1, &["UNIQUE"]);
}

#[test]
fn an_existing_table_gets_values_in_its_own_form() {
    let sandbox = with_database(
        "create table t (at timestamp primary key, mixed int, bytes blob); insert into t values ('2020-01-01T10:00:00', 0, null)",
    );
    sandbox.write("t.csv", "at,bytes\n2020-01-01 10:00:00,\\x00ff\n").copy("t.csv db.sqlite --mode merge");
    sandbox.write("t.jsonl", r#"{"at":"a","mixed":1} {"at":"b","mixed":"x"}"#).copy("t.jsonl db.sqlite --mode merge");
    let rows = read::sqlite(sandbox.path("db.sqlite"), "select at, mixed, hex(bytes) from t order by at");
    assert_eq!(rows, ["2020-01-01T10:00:00|0|00FF", "a|1|", "b|x|"]);
}

#[test]
fn a_replace_that_changes_a_type_keeps_other_columns_and_indexes() {
    let sandbox =
        with_database("create table t (id integer primary key, v int, other text); create index i on t (other)");
    sandbox.write("t.csv", "id,v\n1,0042\n").copy("t.csv db.sqlite --mode replace").says(&["warning"]);
    assert_eq!(read::sqlite(sandbox.path("db.sqlite"), "select * from t indexed by i"), ["1|0042|∅"]);
}
