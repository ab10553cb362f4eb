//! Queries, conditions and merges by cursor, through the connector.

use std::cmp::Ordering::{Equal, Greater};
use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use transship_core::{Bound, Wishes};

use crate::reading::databases::{self, TABLES, firsts, moment, query, wishing};
use crate::reading::{columns, open, rows, source};
use crate::support::Database;

#[test]
#[ignore = "needs PostgreSQL"]
fn queries() {
    let (database, _) = Database::prepared(TABLES);
    let url = &database.url();
    databases::check_queries(url);
    let text = r"select date '${var:0}' + interval '${var:1} days', $$'${var:2}$$, e'\'${var:2}'";
    let mut reading = query(url, text, &["2031-01-01", "2", "$$'"], &Wishes::default()).unwrap();
    assert_eq!(rows(&mut *reading), ["2031-01-03T00:00:00|'$$'|'$$'"]);
    let error = query(url, "select 1 ${var:0}", &["planted"], &Wishes::default()).err().unwrap();
    assert!(error.message().contains("planted"), "a secret must stay findable: {error}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_query_of_a_table_that_was_emptied_since_the_snapshot_stops() {
    let (database, _) = Database::prepared("create table t as select 1 as id");
    let reading = query(&database.url(), "select count(*) from t", &[], &Wishes::default()).unwrap();
    database.query("truncate t");
    let error = reading.read(&reading.splits()[0], &mut |_| Ok(())).unwrap_err();
    assert!(error.message().contains("emptied"), "{error}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn conditions_refs_and_merges() {
    let (database, _) = Database::prepared(TABLES);
    databases::check_conditions(&database.url());
    databases::check_refs_and_inspection(&database.url(), "postgres");
    databases::merge_by_cursor(&database.url());
    assert_eq!(database.query("select * from latest order by id"), databases::LATEST);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn conditions_keep_odd_values_and_ignore_collations() {
    let (database, _) = Database::prepared(
        r#"create table t (id int, at timestamptz, n numeric, word text collate "und-x-icu");
        insert into t values (1, '-infinity', '-Infinity', 'a'), (2, '2031-01-01 10:00+02', 1, 'B'),
            (3, '2031-01-01 10:00-02', 'NaN', 'é');
        do $$ begin execute format('alter database %I set timezone = ''Asia/Tokyo''', current_database()); end $$"#,
    );
    let found = |column, bound| firsts(open(&database.url(), "t", &wishing(column, &[Greater], bound, false)));
    assert_eq!(found("at", moment("2031-01-01 10:00")), "1 3");
    assert_eq!(found("n", Bound::Number { digits: 1, scale: 0 }), "1 3");
    assert_eq!(found("word", Bound::Text("Z".to_owned())), "1 3");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_few_rows_come_by_index_in_the_types_of_a_full_read() {
    let (database, _) = Database::prepared(
        "create table t as select id, timestamp '2031-01-01' + id * interval '1s' as at,
            case id when 90000 then 0.125 else 1 end as n from generate_series(1, 150000) as id;
        create index on t (at)",
    );
    let mut full = open(&database.url(), "t", &Wishes::default()).unwrap();
    assert!(rows(&mut *full).len() == 150_000 && full.splits().len() > 1);
    let wishes = wishing("at", &[Greater, Equal], moment("2031-01-02 17:39:59"), true);
    let mut few = open(&database.url(), "t", &Wishes { existing: Some(full.schema()), ..wishes }).unwrap();
    assert_eq!((rows(&mut *few).len(), few.splits().len(), columns(&*few)), (2, 1, columns(&*full)));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_oldest_open_transaction_is_another_clients() {
    let database = Database::new();
    let ours = source(&database.url());
    assert_eq!([ours.oldest_open_transaction(), source(&database.url()).oldest_open_transaction()], [None; 2]);
    let mut other = Command::new("psql")
        .args(["-XAtq", &database.url()])
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    writeln!(other.stdin.as_ref().unwrap(), "begin; select (extract(epoch from now()) * 1e6)::int8;").unwrap();
    let began: i64 = BufReader::new(other.stdout.take().unwrap()).lines().next().unwrap().unwrap().parse().unwrap();
    let in_zone = |zone: &str| {
        database.query(&format!("alter database {} set timezone = '{zone}'", database.name));
        source(&database.url()).oldest_open_transaction()
    };
    assert_eq!([in_zone("Etc/GMT-2"), in_zone("Etc/GMT+1")], [Some(began), Some(began - 3_600_000_000)]);
    other.wait().unwrap();
}
