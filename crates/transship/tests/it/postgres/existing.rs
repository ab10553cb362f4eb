//! What the server would do in silence to values bound for a table that a person made, or to a table being read.

use transship_connectors::{Connection, Context, find};
use transship_core::Wishes;

use crate::support::{Database, check_each};

#[test]
#[ignore = "needs PostgreSQL"]
fn the_server_rounds_cuts_and_guesses_nothing() {
    let columns = [
        ("money", "1.239"),
        ("interval(0)", "1.6 seconds"),
        ("interval year", "1 year 5 months"),
        ("\"char\"", "hello"),
        ("date", "03/04/2024"),
        ("date[]", "{03/04/2024}"),
        ("real[]", "{16777217}"),
        ("positive", "-5000000000"),
    ];
    let (database, sandbox) = Database::prepared("create domain positive as integer check (value > 0)");
    check_each(columns, |column, value| {
        database.query(&format!("drop table if exists t; create table t (v {column})"));
        sandbox.write("t.csv", format!("v\n{value}\n")).refuses("t.csv $DB", 1, &["column \"v\""]);
        assert_eq!((database.query("table t"), database.tables()), (vec![], vec!["t".to_owned()]));
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_servers_own_csv_loads() {
    let (database, sandbox) = Database::prepared("create table t (b boolean, a integer[], d date)");
    sandbox.write("t.csv", "b,a,d\nt,\"{1,2}\",infinity\nf,{},2024-01-31\n").copy("t.csv $DB");
    assert_eq!(database.query("table t"), ["t|{1,2}|infinity", "f|{}|2024-01-31"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_merge_may_point_an_old_row_at_a_new_one_and_moves_the_sequence() {
    let (database, sandbox) = Database::prepared(
        "create table t (id serial primary key, boss integer references t); insert into t default values",
    );
    sandbox.write("t.csv", "id,boss\n1,7\n7,\n").copy("t.csv $DB --mode merge");
    sandbox.write("none.jsonl", "").copy("none.jsonl $DB --as t --mode merge");
    assert_eq!(database.query("insert into t default values; table t order by id"), ["1|7", "7|∅", "8|∅"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_table_that_is_refilled_after_the_snapshot_is_not_read_as_empty() {
    let (database, _) = Database::prepared("create table t as select 1 as id");
    let connection = Connection::new(database.url());
    let context = Context::new(std::sync::Arc::new(|| unreachable!()), 1);
    let source = find(&connection).unwrap().source(&connection, &context).unwrap();
    let reading = source.open(&source.streams().unwrap()[0], &Wishes::default()).unwrap();
    database.query("begin; truncate t; insert into t values (2); commit");
    let error = reading.read(&reading.splits()[0], &mut |_| Ok(())).unwrap_err();
    assert!(error.message().contains("during the copy"), "{error}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_step_owns_its_table_and_not_a_later_one_of_that_name() {
    let (database, sandbox) = Database::prepared("");
    sandbox.write("transship.yaml", "pipelines: {p: {steps: {s: {from: t.csv, to: \"${env:DB}\"}}}}");
    for id in ["1", "2"] {
        sandbox.write("t.csv", format!("id\n{id}\n")).run("transship run").succeeds();
        assert_eq!(database.query("table t"), [id]);
    }
    database.query("drop table t; create table t as select 9 as id");
    sandbox.run("transship run").fails(2, &["is not empty"]);
    assert_eq!(database.query("table t"), ["9"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_merge_writes_only_the_rows_that_differ() {
    let (database, sandbox) = Database::prepared(
        "create domain code as varchar(3); create table t (id int primary key, n numeric, doc json, code code);
        insert into t values (1, 1.0, '{}', 'a'), (2, 1.0, '{}', 'a'), (3, 1.0, '{}', 'a');
        create table ruled as table t; create rule quiet as on delete to ruled do instead nothing",
    );
    sandbox.write("t.csv", "id,n,doc,code\n1,1.0,{},a\n2,1.00,{},a\n3,1.0,{},\n4,,,\n");
    for table in ["t", "ruled"] {
        sandbox.copy(&format!("t.csv $DB --as {table} --mode merge --key id --set columns.n=text"));
        let rows = database.query(&format!("select id, n, code from {table} order by id"));
        assert_eq!(rows, ["1|1.0|a", "2|1.00|a", "3|1.0|∅", "4|∅|∅"]);
    }
    assert_eq!(database.query("select id from t where ctid <= '(0,3)'"), ["1"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn first_values_give_the_type() {
    let (database, sandbox) = crate::support::Database::prepared("");
    crate::merges::check_first_values_give_the_type(&sandbox, "$DB");
    database.query("update append set never = '007'");
    sandbox.write("in.jsonl", r#"{"k":4,"never":5}"#);
    sandbox.try_copy("in.jsonl $DB --as append --mode append").fails(1, &["has text already"]);
}
