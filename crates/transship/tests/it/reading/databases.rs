//! Checks that SQLite and PostgreSQL both pass, each on a database in which [`TABLES`] has run.

use std::cmp::Ordering::{self, Equal, Greater, Less};
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use transship_connectors::{Connection, find};
use transship_core::{
    Bound, Commit, Condition, Kind, Load, Mode, Position, Reading, Ref, Result, Sql, StreamName, Target, Wishes, tag,
};
use transship_transform::Ordinal;

use super::{columns, context, open, rows, source};
use crate::support::{Sandbox, read, sorted};

pub const TABLES: &str = "
    create table shops (id bigint primary key, name text, sum numeric(10,2), at timestamp, ratio double precision);
    insert into shops values (1, 'it''s', 1.50, '2031-01-01 10:00:00', 0.1), (2, '2031', 2.25, '2031-03-01 10:00:00', 0.2),
        (3, 'Zed', -1, '2031-03-01 10:00:00.000001', 0.3), (4, null, null, null, null);
    create table tills (shop bigint references Shops (id), till bigint, primary key (shop, till));
    create table sales (till bigint, shop bigint, foreign key (shop, till) references tills (shop, till));
    create view known as select * from shops";

pub fn query(url: &str, text: &str, values: &[&str], wishes: &Wishes) -> Result<Box<dyn Reading>> {
    let values = values.iter().enumerate().map(|(at, value)| (format!("${{var:{at}}}"), (*value).to_owned().into()));
    source(url).query(&Sql { text: text.to_owned(), values: values.collect() }, wishes)
}

pub fn check_queries(url: &str) {
    let ask = |text: &str, values: &[&str]| query(url, text, values, &Wishes::default());
    let mut table = open(url, "shops", &Wishes::default()).unwrap();
    let mut same = ask("select * from shops -- all; of them\n; /* and; no more */ ", &[]).unwrap();
    assert_eq!((rows(&mut *same), columns(&*same)), (rows(&mut *table), columns(&*table)));
    let repeated = ask("select id, id, ';' as \"true\" from shops -- last", &[]).unwrap();
    assert_eq!(columns(&*repeated), ["id Int64", "id_2 Int64", "true Utf8"]);

    let ids = |test: &str, values: &[&str]| rows(&mut *ask(&format!("select id from shops {test}"), values).unwrap());
    assert_eq!(ids("where id * 5 > ${var:0} order by id desc limit ${var:1}", &["9", "2"]), ["4", "3"]);
    assert_eq!(ids("where at >= '${var:0}' and at < '${var:1} 11:00'", &["2031-02-01", "2031-03-01"]), ["2", "3"]);
    assert_eq!(ids("where name = ${var:0} or name || '' = '${var:1}'", &["it's", "2031"]), ["1", "2"]);
    assert_eq!(ids("where sum + 0 = ${var:0}", &["1.50"]), ["1"]);
    assert!(ids("where name = '${var:0}' or name = ${var:0}", &[r"x\' or 1 = 1 --"]).is_empty());

    for (text, word) in [
        ("select missing from shops", "missing"),
        ("selec 1", "syntax"),
        ("select 1; select 2", "one SELECT"),
        ("delete from sales returning *", "one SELECT"),
        ("drop table sales", "one SELECT"),
    ] {
        let error = ask(text, &[]).err().unwrap();
        assert!(error.kind() == Kind::Usage && error.message().contains(word), "{text}: {error}");
    }
}

pub fn moment(text: &str) -> Bound {
    Bound::Moment(Ordinal::parse(text.as_bytes()).unwrap().value)
}

pub fn wishing(column: &str, wanted: &[Ordering], bound: Bound, or_unknown: bool) -> Wishes {
    let condition = Condition { column: column.to_owned(), wanted: wanted.to_vec(), bound, or_unknown };
    Wishes { conditions: vec![condition], ..Wishes::default() }
}

/// The first value of each row, sorted and joined.
pub fn firsts(reading: Result<Box<dyn Reading>>) -> String {
    let rows = rows(&mut *reading.unwrap());
    sorted(rows.iter().map(|row| row.split('|').next().unwrap()).collect()).join(" ")
}

pub fn check_conditions(url: &str) {
    let number = |digits, scale| Bound::Number { digits, scale };
    let cases = [
        (wishing("ID", &[Greater], number(15, 1), false), "2 3 4"),
        (wishing("id", &[Less], number(25, 1), false), "1 2"),
        (wishing("id", &[Less, Greater], number(7, 0), false), "1 2 3 4"),
        (wishing("id", &[Less], number(i128::MAX, 0), false), "1 2 3 4"),
        (wishing("sum", &[Greater, Equal], number(225, 2), true), "2 4"),
        (wishing("ratio", &[Equal], number(3, 1), false), "3"),
        (wishing("at", &[Greater], moment("2031-03-01 09:59:59.999999999"), true), "2 3 4"),
        (wishing("at", &[Less], moment("2031-01-01 10:00:00.000000001"), true), "1 4"),
        (wishing("name", &[Greater], Bound::Text("a".to_owned()), false), "1"),
        (wishing("name", &[Equal], Bound::Text("it's".to_owned()), true), "1 2 4"),
    ];
    for (wishes, ids) in cases {
        let readings =
            [open(url, "shops", &wishes), open(url, "known", &wishes), query(url, "select * from shops", &[], &wishes)];
        assert_eq!(readings.map(firsts), [ids; 3], "{:?}", wishes.conditions);
    }
}

pub fn check_refs_and_inspection(url: &str, system: &'static str) {
    let names = |names: &[&str]| Vec::from_iter(names.iter().map(|name| (*name).to_owned()));
    let to = |columns, parent, parent_columns| {
        vec![Ref { columns: names(columns), parent: StreamName::plain(parent), parent_columns: names(parent_columns) }]
    };
    let refs = Vec::from_iter(source(url).streams().unwrap().into_iter().map(|stream| stream.refs));
    assert_eq!(
        refs,
        [vec![], to(&["shop", "till"], "tills", &["shop", "till"]), vec![], to(&["shop"], "shops", &["id"])]
    );

    let wishes = Wishes { system, inspects: Arc::new(|name| name == "at"), ..Wishes::default() };
    let schema = open(url, "shops", &wishes).unwrap().schema();
    assert_eq!(
        Vec::from_iter(schema.fields().iter().map(|field| tag::is_native(field))),
        [true, true, true, false, true]
    );
}

/// Leaves the table `latest`, which must then hold [`LATEST`].
pub fn merge_by_cursor(url: &str) {
    let cursors = [
        (1, Some("2031-01-01T08:00:00Z")),
        (1, Some("2031-01-01T09:00:00+02:00")),
        (2, Some("10")),
        (2, Some("9")),
        (3, Some("-1")),
        (3, None),
        (4, Some("b")),
        (4, Some("a")),
        (5, Some("1.0")),
        (5, Some("1")),
    ];
    let ids: ArrayRef = Arc::new(Int64Array::from_iter_values(cursors.map(|row| row.0)));
    let versions: ArrayRef = Arc::new(StringArray::from_iter(cursors.map(|row| row.1)));
    let rows = RecordBatch::try_from_iter([("id", ids), ("version", versions)]).unwrap();
    let connection = Connection::new(url);
    let destination = find(&connection).unwrap().destination(&connection, &context()).unwrap();
    let prepared = |name: &str, mode| {
        let target = Target { name: StreamName::plain(name), mode, key: Vec::new(), owner: "step".to_owned() };
        let opened = destination.open(&target).unwrap();
        let load = Load {
            target,
            fence: opened.fence,
            existing: opened.existing,
            schema: rows.schema(),
            yielded: Vec::new(),
            key: vec!["id".to_owned()],
            cursor: Some("version".to_owned()),
            parent_key: None,
            removes: false,
            rows_are_whole: false,
            rejects: false,
            refs: Vec::new(),
            partition_by: Vec::new(),
        };
        destination.prepare(&load).unwrap();
        (load, opened.position)
    };
    let ((load, _), (unused, _)) = (prepared("latest", Some(Mode::Merge)), prepared("unused", None));
    let (late, _) = prepared("unused_too", None);
    let mut stager = destination.stage(&load, 0).unwrap();
    stager.write(&rows).unwrap();
    let (parts, position) = (vec![stager.finish().unwrap()], Some(Position("position ".repeat(400_000))));
    destination.abandon(&unused.target, &unused.fence);
    destination.commit(&[Commit { load, parts, position: position.clone() }]).unwrap();
    destination.abandon(&late.target, &late.fence);
    let (load, kept) = prepared("latest", Some(Mode::Merge));
    destination.abandon(&load.target, &load.fence);
    assert!(kept == position);
    assert!(source(url).streams().unwrap().iter().all(|stream| !stream.name.table.starts_with("unused")));
}

pub const LATEST: [&str; 5] = ["1|2031-01-01T08:00:00Z", "2|10", "3|-1", "4|b", "5|1"];

fn sqlite(sql: &str) -> (Sandbox, String) {
    let sandbox = crate::sqlite::with_database(sql);
    let path = sandbox.path("db.sqlite").display().to_string();
    (sandbox, path)
}

#[test]
fn sqlite_answers_queries() {
    check_queries(&sqlite(TABLES).1);
}

#[test]
fn sqlite_leaves_out_unwanted_rows() {
    check_conditions(&sqlite(TABLES).1);
}

#[test]
fn sqlite_gives_refs_and_decodes_what_is_inspected() {
    check_refs_and_inspection(&sqlite(TABLES).1, "sqlite");
}

#[test]
fn sqlite_compares_text_by_bytes_in_any_collation() {
    let (_sandbox, path) = sqlite("create table t (word text collate nocase); insert into t values ('a'), ('B')");
    assert_eq!(firsts(open(&path, "t", &wishing("word", &[Greater], Bound::Text("Z".to_owned()), false))), "a");
}

#[test]
fn sqlite_looks_a_cursor_up_in_its_index() {
    // Rows that are found by index come in its order.
    let (_sandbox, path) = sqlite(
        "create table t (id integer primary key, at timestamp not null, n integer);
         create index by_time on t (at); create index by_number on t (n);
         insert into t values (1, '2031-06-01 00:00:00', 9), (2, '2031-05-01 00:00:00', 8), (3, '2020-01-01 00:00:00', 1)",
    );
    for (column, bound) in [("at", moment("2031-01-01")), ("n", Bound::Number { digits: 5, scale: 0 })] {
        let wishes = wishing(column, &[Greater, Equal], bound, true);
        for reading in
            [open(&path, "t", &wishes), query(&path, "select * from t where n > ${var:0} or 1", &["0"], &wishes)]
        {
            assert_eq!(Vec::from_iter(rows(&mut *reading.unwrap()).iter().map(|row| row[..1].to_owned())), ["2", "1"]);
        }
    }
}

#[test]
fn sqlite_merges_by_cursor() {
    let (_sandbox, path) = sqlite("");
    merge_by_cursor(&path);
    assert_eq!(read::sqlite(&path, "select * from latest order by id"), LATEST);
}

#[test]
fn sqlite_keeps_later_times_in_any_spelling_and_values_of_other_kinds() {
    let (_sandbox, path) = sqlite(
        "create table t (id text, at datetime); create index by_time on t (at);
         insert into t values ('a', '2031-02-28T23:30:00-12:00'), ('b', '2031-03-01 10:00:00'), ('c', '2031-03-01 01:05 PM'),
            ('d', '20 Dec 2031'), ('e', '2031 Dec 20'), ('f', '2031/03/02'), ('g', 1930000000), ('h', x'00'), ('i', ''),
            ('j', null), ('k', '2031-03-01T05:00-0600'),
            ('old', '2031-03-01T11:00:00+02:00'), ('old', '2031-02-28'), ('old', '1999-12-31 10:00:00')",
    );
    let wishes = wishing("at", &[Greater, Equal], moment("2031-03-01 10:00:00"), true);
    assert_eq!(firsts(open(&path, "t", &wishes)), "a b c d e f g h i j k");
}
