use super::{project, records, run, scrape};
use crate::support::{Sandbox, check_each, read, sorted};

#[test]
fn tables_and_files_merge_by_key_and_lose_a_forgotten_row() {
    let places = [
        ("out.sqlite", ""),
        ("out.csv", ""),
        ("out.parquet", ""),
        ("out/", ""),
        ("lake/", ", partition_by: [state]"),
        ("store.kept", ""),
    ];
    check_each(places, |to, more| {
        let sandbox = project(to, &format!("key: id, records: true, columns: {{id: {{as: bill}}}}{more}"));
        let lines = ["a", "b", "c"].map(|id| format!(r#"{{"id":"{id}","state":"OH","title":"T","n":1}}"#));
        scrape(&sandbox, &lines.each_ref().map(String::as_str));
        records(&sandbox, r#"fix bills a --merge '{"title":null,"n":2}'"#);
        records(&sandbox, "forget bills b");
        run(&sandbox);
        let rows = || {
            let copy = sandbox.copy(&format!("{to} - --format csv --select bill,title,n"));
            sorted(Vec::from_iter(copy.stdout.lines().map(str::to_owned)))
        };
        assert_eq!(rows(), ["a,,2", "bill,title,n", "c,T,1"]);
        // A destination that has lost its rows gets them all again.
        sandbox.run("rm -rf out* lake").succeeds();
        run(&sandbox);
        assert_eq!(rows(), ["a,,2", "bill,title,n", "c,T,1"]);
    });
}

#[test]
fn a_forgotten_record_leaves_its_child_tables_too() {
    check_each([("out.sqlite", ()), ("out/", ())], |to, ()| {
        let sandbox = project(to, "key: id, records: true, nested: tables");
        scrape(&sandbox, &[r#"{"id":"a","tags":[{"t":1}]}"#, r#"{"id":"b","tags":[{"t":2}]}"#]);
        records(&sandbox, "forget bills a");
        run(&sandbox);
        assert_eq!(sandbox.copy(&format!("{to} - --stream bills__tags --select t --format csv")).stdout, "t\n2\n");
        sandbox.run("transship verify curate").fails(2, &["cannot be verified"]);
    });
}

#[test]
fn a_database_is_read_by_its_own_key_and_a_cursor_beside_other_streams() {
    let sandbox = Sandbox::new();
    let source = rusqlite::Connection::open(sandbox.path("in.sqlite")).unwrap();
    let tables = "create table bills (id integer primary key, title text, v integer); create table notes (t text);
        create table fixes (id text, op text, keys text, merge text, patch text);
        insert into bills values (1, 'one', 1), (2, 'two', 2); insert into notes values ('n')";
    source.execute_batch(tables).unwrap();
    let step = "{from: in.sqlite, to: out.sqlite, streams: {'*': {}, bills: {cursor: v, records: {commands: fixes}}}}";
    run(sandbox.write("transship.yaml", format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}")));
    let changes = r#"update bills set title = 'new', v = 3 where id = 2;
        insert into fixes values ('c-1', 'fix', '[1]', '{"title": "fixed"}', null)"#;
    source.execute_batch(changes).unwrap();
    let report = sandbox.run("transship run --json").succeeds().report();
    let bills = report["streams"].as_array().unwrap().iter().find(|stream| stream["name"] == "bills").unwrap();
    assert_eq!((bills["read"].as_u64(), bills["written"].as_u64()), (Some(1), Some(2)));
    let out = |sql| read::sqlite(sandbox.path("out.sqlite"), sql);
    assert_eq!(out("select *, typeof(v) from bills"), ["1|fixed|1|integer", "2|new|3|integer"]);
    assert_eq!(
        (out("select * from notes"), out("select 1 from sqlite_schema where name = 'fixes'").len()),
        (vec!["n".to_owned()], 0)
    );
}

#[test]
fn json_rows_stay_as_written_under_a_cursor_and_gain_their_folders_columns() {
    let sandbox = project("-", "key: id, cursor: v, records: true");
    let left =
        run(sandbox
            .write("in/scraped/state=OH/1.jsonl", "{\"v\":1,\"id\":1,\"n\":null}\n{\"id\":2,\"v\":2,\"x\":1.50}"));
    assert_eq!(left, [r#"{"v":1,"id":1,"n":null,"state":"OH"}"#, r#"{"id":2,"v":2,"x":1.50,"state":"OH"}"#]);
}

#[test]
fn a_step_without_streams_keeps_the_dates_of_a_file() {
    let sandbox = Sandbox::new();
    let step = "{from: bills.csv, to: out.parquet, key: id, records: true}";
    sandbox.write("transship.yaml", format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}"));
    run(sandbox.write("bills.csv", "id,day\n0042,2031-01-02\n"));
    records(&sandbox, r#"fix bills 0042 --merge '{"day":"2031-01-03"}'"#);
    run(&sandbox);
    assert_eq!(read::parquet(sandbox.path("out.parquet")), ["0042|2031-01-03"]);
    assert_eq!(read::parquet_types(sandbox.path("out.parquet")), ["Utf8", "Date32"]);
}

#[test]
fn two_steps_cannot_send_one_streams_records_to_two_places() {
    let step = |to| format!("{{from: bills.csv, to: {to}, as: bills, key: id, records: true}}");
    let sandbox = Sandbox::new();
    sandbox.write(
        "transship.yaml",
        format!("pipelines: {{p: {{steps: {{a: {}, b: {}}}}}}}", step("a.csv"), step("b.csv")),
    );
    sandbox.write("bills.csv", "id\n1").run("transship run").fails(2, &["two steps", "bills"]);
}

mod postgres {
    use super::*;
    use crate::support::Database;

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn types_outlast_the_records_and_a_tombstone_deletes() {
        let (database, sandbox) = Database::prepared(
            "create table scraped (id int primary key, at timestamptz, total numeric(20, 2), title text);
             insert into scraped values (1, '2031-01-02 03:04:05Z', 12345678901234567.89, 'one'), (2, null, 1, 'two')",
        );
        let step =
            format!("{{from: '{0}', to: '{0}', streams: {{scraped: {{as: bills, records: true}}}}}}", database.url());
        run(sandbox.write("transship.yaml", format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}")));
        database.query("delete from scraped where id = 2");
        records(&sandbox, r#"fix bills 1 --merge '{"title":"fixed"}'"#);
        records(&sandbox, "forget bills 2");
        run(&sandbox);
        let query = "select id, extract(year from at), total, title from bills";
        assert_eq!(database.query(query), ["1|2031|12345678901234567.89|fixed"]);
    }
}
