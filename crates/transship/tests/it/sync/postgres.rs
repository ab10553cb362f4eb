use super::{counts, set_step};
use crate::support::Database;

#[test]
#[ignore = "needs PostgreSQL"]
fn a_transaction_that_commits_behind_the_cursor_is_not_lost() {
    let (database, sandbox) = Database::prepared("create table t (id int primary key, at timestamptz default now())");
    let command = format!("transship copy '{}' out.sqlite --cursor at --set lookback=0", database.url());
    let psql = format!("psql -q -v ON_ERROR_STOP=1 '{}'", database.url());
    // The slow transaction is open while a later one commits and a run reads that.
    let slow =
        format!("begin;\ninsert into t values (1);\n\\! {psql} -c 'insert into t values (2)' && {command}\ncommit;\n");
    sandbox.write("slow.sql", slow).run(&format!("{psql} -f slow.sql")).succeeds().says(&["Copied 1 row"]);
    sandbox.run(&command).succeeds().says(&["Copied 1 row"]);
    assert_eq!(super::rows(&sandbox, "out.sqlite --select id"), ["1", "2"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn tables_are_kept_in_step_and_verified() {
    let (from, sandbox) = Database::prepared(
        "create table t (id int primary key, at timestamp, n numeric, doc jsonb, tags text[], f real, b bytea);
         insert into t select i, '2024-01-01'::timestamp + i * interval '1 hour', i * 1.5, '{\"b\":1.0,\"a\":[]}', '{x,y}', 0.1, 'ab'
         from generate_series(1, 50) i",
    );
    let to = Database::new();
    for place in [to.url(), "out/".to_owned(), "out.sqlite".to_owned(), "out.csv".to_owned(), "store.raw".to_owned()] {
        from.query("delete from t where id > 50");
        set_step(&sandbox, &format!("{{from: '{}', to: '{place}', cursor: at}}", from.url()));
        assert_eq!([counts(&sandbox, "run")[1], counts(&sandbox, "run")[1]], [50, 0], "{place}");
        from.query("update t set n = n + 0.125, at = (select max(at) + '1 day' from t) where id = 7; insert into t (id) values (51)");
        sandbox.run("transship verify load").fails(3, &[]);
        assert_eq!(counts(&sandbox, "run")[1], 2, "{place}");
        sandbox.run("transship verify load").succeeds();
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn values_that_a_table_cannot_hold_are_set_aside() {
    let (database, sandbox) =
        Database::prepared("create table t (id int not null, code varchar(3), day date, note text)");
    let lines = [
        r#"{"id":1,"code":"abc","day":"2024-01-01"}"#,
        r#"{"id":2,"code":"abcd"}"#,
        r#"{"id":null}"#,
        r#"{"id":4,"note":"a\u0000b"}"#,
        r#"{"id":5,"day":"soon"}"#,
        r#"{"id":"six"}"#,
        r#"{"id":7}"#,
    ];
    sandbox.write("t.jsonl", lines.join("\n"));
    assert_eq!(counts(&sandbox, &format!("copy t.jsonl '{}' --set on_error=reject", database.url())), [7, 2, 5]);
    assert_eq!(database.query("select id from t order by 1"), ["1", "7"]);
}
