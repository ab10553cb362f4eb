use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use transship_connectors::{Connection, Context, find};
use transship_core::Wishes;

use crate::support::{Database, assert_same, names_in, read, sorted};

#[test]
#[ignore = "needs PostgreSQL"]
fn a_database_arrives_with_keys_and_not_null() {
    let (source, sandbox) = Database::prepared(
        r#"create table lines (sale integer, line smallint, note varchar(9) not null, extra text, primary key (line, sale));
           create schema sales; create table sales."Odd ""name" (id uuid primary key);
           create table logs (day integer) partition by range (day);
           create table logs_all partition of logs default; create view recent as select * from logs;
           insert into lines values (1, 2, 'x', null); insert into logs values (7)"#,
    );
    let target = Database::new();
    sandbox.copy(&format!("$DB {}", target.url()));
    assert_eq!(target.tables(), ["Odd \"name", "lines", "logs"]);
    for table in ["lines", "logs", r#"sales."Odd ""name""#] {
        let facts = |database: &Database| {
            (database.columns(table), database.key(table), database.query(&format!("table {table}")))
        };
        assert_eq!(facts(&target), facts(&source));
    }
    sandbox.copy("$DB out/ --stream 'public.*'");
    assert_eq!(names_in(sandbox.path("out")), ["lines", "logs"]);
    sandbox.copy("$DB out.sqlite --stream lines");
    let columns =
        read::sqlite(sandbox.path("out.sqlite"), "select name, \"notnull\", pk from pragma_table_info('lines')");
    assert_eq!(columns, ["sale|1|2", "line|1|1", "note|1|0", "extra|0|0"]);
}

const LARGE: &str = "create table t as select id, 0 as version, repeat('x', 200) as filler from generate_series(1, 40000) id; analyze t";

#[test]
#[ignore = "needs PostgreSQL"]
fn ranges_share_one_snapshot() {
    let (database, _) = Database::prepared(LARGE);
    let context = Context::new(std::sync::Arc::new(|| unreachable!()), 3);
    let connection = Connection::new(database.url());
    let source = find(&connection).unwrap().source(&connection, &context).unwrap();
    let reading = source.open(&source.streams().unwrap()[0], &Wishes { threads: 3, ..Wishes::default() }).unwrap();
    let splits = reading.splits();
    assert!(splits.len() > 1);
    // Moves rows to other pages after the snapshot is taken. Each range is then read by a session of its own.
    database.query("update t set version = 1 where id % 3 = 0; delete from t where id % 3 = 1");
    let all_started = std::sync::Barrier::new(splits.len());
    let read = |split| {
        let (mut rows, started) = (Vec::new(), AtomicBool::new(false));
        let mut emit = |chunk: transship_core::Chunk| {
            if !started.swap(true, Relaxed) {
                all_started.wait();
            }
            rows.extend(read::rows(&chunk.rows.project(&[0, 1]).unwrap()));
            Ok(())
        };
        let outcome = reading.read(split, &mut emit);
        if !started.load(Relaxed) {
            all_started.wait();
        }
        outcome.map(|()| rows).unwrap()
    };
    let rows: Vec<String> = std::thread::scope(|scope| {
        let readers = Vec::from_iter(splits.iter().map(|split| scope.spawn(|| read(split))));
        readers.into_iter().flat_map(|reader| reader.join().unwrap()).collect()
    });
    assert_same(&rows, &Vec::from_iter((1..=40_000).map(|id| format!("{id}|0"))));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_large_table_arrives_whole() {
    let (database, sandbox) = Database::prepared(LARGE);
    sandbox.copy("$DB out/ --threads 3");
    assert_same(&sorted(read::folder(sandbox.path("out/t"))), &sorted(database.query("table t")));
    sandbox.copy("$DB $DB --as u --threads 3");
    assert_same(&database.query("table u order by id"), &database.query("table t order by id"));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn existing_types_and_defaults_win() {
    let (database, sandbox) = Database::prepared(
        "create type size as enum ('s', 'm');
         create table t (n serial, code text, small smallint, price numeric(6,3), size size, kind text default 'plain')",
    );
    let before = database.columns("t");
    sandbox.write("t.csv", "Price,code,small,size\n1.5,1.50,7,m\n2,2.5,8,\n").copy("t.csv $DB");
    assert_eq!(database.query("table t"), ["1|1.50|7|1.500|m|plain", "2|2.5|8|2.000|∅|plain"]);
    assert_eq!(database.columns("t"), before);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_later_run_widens_and_adds_columns() {
    let (database, sandbox) =
        Database::prepared("create table t (id integer, price numeric(4,1)); insert into t values (1, 2.5)");
    sandbox.write("t.csv", "id,price,note\n4000000001,0.125,new\n").copy("t.csv $DB --mode append");
    assert_eq!(
        database.query("select id, trim_scale(price), note from t order by id"),
        ["1|2.5|∅", "4000000001|0.125|new"]
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_value_that_the_table_would_change_or_refuse_stops_the_run() {
    let (database, sandbox) = Database::prepared(
        "create table t (id integer primary key, day date not null, n integer check (n > 0), at timestamp(0));
         insert into t values (1, '2024-01-01', 1, null)",
    );
    let before = (database.columns("t"), database.query("table t"));
    let rows: [(&str, &[&str]); 6] = [
        ("3,soon,1,", &["t.csv, line 3", "\"day\""]),
        ("3,,1,", &["t.csv, line 3", "\"day\""]),
        ("3,2024-01-01,0042,", &["t.csv, line 3", "\"n\""]),
        ("3,2024-01-01,1,2024-01-01 00:00:00.5", &["t.csv, line 3", "\"at\""]),
        ("3,2024-01-01,-1,", &["t_n_check"]),
        ("1,2024-01-01,1,", &["merge"]),
    ];
    crate::support::check_each(rows, |row, words| {
        sandbox.write("t.csv", format!("id,day,n,at,added\n2,2024-01-02,2,,x\n{row},x\n"));
        sandbox.refuses("t.csv $DB --mode append", 1, words);
        assert_eq!((database.columns("t"), database.query("table t")), before);
        assert_eq!(database.tables(), ["t"]);
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn text_is_never_cut_to_fit() {
    let (database, sandbox) = Database::prepared("create table t (code varchar(3)); insert into t values ('old')");
    // PostgreSQL itself would drop the spaces in silence.
    let outcome = sandbox.write("t.jsonl", "{\"code\":\"abc  \"}\n").try_copy("t.jsonl $DB --mode append");
    let rows: &[&str] = if outcome.code == 0 { &["old", "abc  "] } else { &["old"] };
    assert_eq!(database.query("table t"), rows, "{outcome}");
}

#[test]
#[ignore = "needs PostgreSQL"]
fn replace_keeps_grants_views_and_indexes() {
    let (database, sandbox) = Database::prepared(
        "create table t (id integer primary key, name text); create index by_name on t (name);
         create view v as select name from t; grant select on t to public; insert into t values (1, 'old')",
    );
    let facts = || {
        database.query("select relname, relacl from pg_class where relnamespace = 'public'::regnamespace order by 1")
    };
    let before = facts();
    sandbox.write("t.csv", "id,name\n2,new\n").refuses("t.csv $DB", 2, &["--mode"]);
    sandbox.copy("t.csv $DB --mode replace");
    sandbox.write("t.csv", "id,name\n").refuses("t.csv $DB --mode replace", 1, &["allow_empty"]);
    assert_eq!(database.query("table v"), ["new"]);
    assert_eq!(facts(), before);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_merge_uses_the_primary_key_and_refuses_a_null_in_it() {
    let (database, sandbox) = Database::prepared("");
    sandbox.write("t.csv", "shop,till,sum\n1,1,5\n1,2,6\n").copy("t.csv $DB --key shop --key till");
    sandbox.write("t.csv", "shop,till,sum\n1,2,7\n2,1,8\n1,2,9\n").copy("t.csv $DB --mode merge");
    sandbox.write("t.csv", "shop,till,sum\n1,1,0\n1,,0\n").refuses(
        "t.csv $DB --mode merge",
        1,
        &["line 3", "\"till\""],
    );
    assert_eq!(database.query("table t order by 1, 2"), ["1|1|5", "1|2|9", "2|1|8"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn long_names_stay_apart_in_every_run() {
    let (database, sandbox) = Database::prepared("");
    let stem = "n".repeat(69);
    sandbox.write("t.csv", format!("{stem}a,{stem}b\n1,2\n"));
    for _ in 0..2 {
        let outcome = sandbox.copy("t.csv $DB --mode append");
        let columns = database.columns("t");
        outcome.says(&Vec::from_iter(columns.iter().filter_map(|column| column.split(' ').next())));
    }
    assert_eq!(database.query("table t"), ["1|2", "1|2"]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_read_keeps_to_its_cap_on_connections() {
    let (database, sandbox) = Database::prepared(LARGE);
    let (Database { name, port, .. }, rows) = (&database, database.query("select count(*) from t").concat());
    for cap in [1, 2] {
        let role = format!("{name}_{cap}");
        database.query(&format!(
            "create role {role} login password 'p' connection limit {cap}; grant select on t to {role}"
        ));
        let from = format!("postgres://{role}:p@127.0.0.1:{port}/{name} --threads 4 --set from.max_connections={cap}");
        sandbox.copy(&format!("{from} out{cap}/"));
        assert_eq!(read::folder(sandbox.path(format!("out{cap}/t"))).len().to_string(), rows);
    }
}
