//! Tests with unixODBC and its drivers for PostgreSQL and SQLite, which `scripts/test odbc` provides.

use crate::support::{Database, Sandbox, read, sorted};
use crate::sync::sqlite;

/// A database after `sql`, and a sandbox in which `$ODBC` is its connection string and `erp` its data source.
fn postgres(sql: &str) -> (Database, Sandbox) {
    let (database, sandbox) = Database::prepared(sql);
    let Database { user, password, port, name } = &database;
    let place = format!("Driver=PostgreSQL Unicode;Servername=127.0.0.1;Port={port};Database={name}");
    sandbox.write("../home/.odbc.ini", format!("[erp]\n{}\n", place.replace(';', "\n")));
    let (sources, url) = (sandbox.path("../home/.odbc.ini"), format!("odbc:{place};UID={user};PWD={password}"));
    (database, sandbox.with("ODBCINI", sources).with("ODBC", url))
}

#[test]
fn a_missing_driver_manager_says_what_to_install() {
    let sandbox = Sandbox::new().with("TRANSSHIP_ODBC_LIBRARY", "./absent.so");
    let refused = sandbox.refuses("'odbc:DSN=erp;PWD={p;w}}d}' out/", 2, &["install unixODBC"]);
    assert!(!refused.stderr.contains("p;w"));
    sandbox.write("t.csv", "a\n1\n").refuses("t.csv odbc://erp", 2, &["not written"]);
}

#[test]
#[ignore = "needs unixODBC"]
fn values_are_those_that_the_native_connector_reads() {
    let (database, sandbox) = postgres(
        r#"create table "Größe" (id int primary key, "名" text, v varchar, n numeric(38,10), free numeric, f real, d float8,
            b bytea, ok bool, day date, odd date, clock time, at timestamp, instant timestamptz, uid uuid, doc jsonb);
        insert into "Größe" values (1, repeat('é😀', 50000), e'a\r\nb\n', 1234567890123456789012345678.0123456789,
            0.7182818284590452353602874, 0.1, 0.1::float8 + 0.2, decode(repeat('00ff', 40000), 'hex'), true, '0001-01-01',
            'infinity', '23:59:59.999999', '2024-01-02 03:04:05.000006', '2024-06-01 12:00+05:30', gen_random_uuid(), '[1.10]');
        insert into "Größe" (id, "名", free, b, d) values (2, '', 6, '', 'NaN')"#,
    );
    sandbox.copy("$DB native.parquet");
    sandbox.copy("\"$ODBC\" string.parquet");
    sandbox.copy(&format!("odbc://{}@erp source.parquet --set from.password={}", database.user, database.password));
    for file in ["string.parquet", "source.parquet"].map(|name| sandbox.path(name)) {
        crate::support::assert_same(
            &read::parquet_cells(&file).concat(),
            &read::parquet_cells(sandbox.path("native.parquet")).concat(),
        );
        assert_eq!(read::parquet_names(&file)[1], "名");
    }
    // Without long values, rows come in blocks.
    let short = |from: &str| sandbox.copy(&format!("{from} - --select '!名' --select '!b' --select '!doc'")).rows();
    assert_eq!(short("\"$ODBC\"")[1]["d"], short("$DB")[1]["d"]);
    assert_eq!(short("\"$ODBC\"")[0]["f"], 0.1);
    let refused = sandbox.refuses(&format!("odbc://{}:not-this@erp out/", database.user), 1, &["password"]);
    assert!(!refused.stderr.contains("not-this"));
    sandbox.copy("\"$ODBC\" saved/ --save");
    assert!(!sandbox.read("transship.yaml").contains(&database.password));
    sandbox.run("transship run").succeeds();
    sandbox.try_copy("odbc://nowhere out/").fails(1, &["odbcinst -q -s"]);
}

#[test]
#[ignore = "needs unixODBC"]
fn ranges_keys_cursors_and_queries() {
    let (database, sandbox) = postgres(
        "create schema sales; create table sales.shops (id int primary key); insert into sales.shops values (1), (2);
         create table t (id bigint primary key, shop int references sales.shops, at timestamptz, note text);
         insert into t select i, 1 + (i = 5)::int, '2024-01-01'::timestamptz + i * interval '1 hour',
            repeat('x', case when i = 44000 then 9000 else 1 end) from generate_series(1, 45000) i",
    );
    sandbox.copy("\"$ODBC\" out/ --threads 2 --set from.max_connections=2").says(&["share no snapshot"]);
    let rows = read::folder(sandbox.path("out/t"));
    assert!(rows.len() == 45000 && rows[43999].ends_with(&"x".repeat(9000)) && sandbox.files("out/t").len() > 2);
    database.query("delete from t where id > 10");
    sandbox.copy("\"$ODBC\" sample/ --set sample.root=sales.shops --set sample.top=1 --set sample.score.t=1");
    assert_eq!(read::folder(sandbox.path("sample/t")).len(), 9);
    let sync =
        || sandbox.copy("\"$ODBC\" out.sqlite --stream t --cursor at --json").report()["streams"][0]["written"].clone();
    assert_eq!([sync(), sync()], [10, 0]);
    database.query("update t set at = '2030-01-01' where id = 1");
    assert_eq!([sync(), sync()], [1, 0]);
    let query = "'query=select id, at from t where id = ${env:ID}'";
    let found = sandbox.run(&format!("ID=1 transship copy \"$ODBC\" - --set {query}")).succeeds();
    assert_eq!(found.stdout, "{\"id\":1,\"at\":\"2030-01-01T00:00:00Z\"}\n");
}

#[test]
#[ignore = "needs unixODBC"]
fn sqlite_gives_what_it_gives_without_odbc() {
    let sandbox = Sandbox::new();
    sqlite(
        &sandbox,
        "é.sqlite",
        r#"create table "Größe" (id integer primary key, "名" varchar(3), n numeric(10,2), f real, b blob, at datetime, mixed integer);
        insert into "Größe" values (9007199254740993, 'it''s 😀' || hex(zeroblob(40000)), 1.5, 0.1 + 0.2, x'00ff', '2024-01-02 03:04:05.000006', 12),
            (2, 'NULL', null, 1e300, x'', null, 'tbc');
        create table c (id integer primary key, parent references "Größe");
        with recursive n (i) as (select 1 union all select i + 1 from n where i < 5000) insert into c select i, 2 from n"#,
    );
    sandbox.copy("é.sqlite native/");
    sandbox.copy("'odbc:Driver=SQLite3;Database=é.sqlite' odbc/");
    for table in ["Größe", "c"] {
        let rows = |folder: &str| sorted(read::folder(sandbox.path(format!("{folder}/{table}"))));
        assert!(!rows("odbc").is_empty());
        crate::support::assert_same(&rows("odbc"), &rows("native"));
    }
    let query = "--set 'query=select count(*) as n, 0.1 + 0.2 as f from c'";
    assert_eq!(
        sandbox.copy(&format!("'odbc:Driver=SQLite3;Database=é.sqlite' - {query}")).stdout,
        "{\"n\":5000,\"f\":0.30000000000000004}\n"
    );
    sandbox.refuses("'odbc:Driver=SQLite3;Database=absent.db' out/", 1, &["absent.db"]);
}

#[cfg(debug_assertions)]
#[test]
#[ignore = "needs unixODBC"]
fn a_killed_load_resumes_with_and_without_odbc() {
    for variable in ["ODBC", "DB"] {
        let (database, sandbox) = postgres(&format!(
            "create table t (id int primary key, v int, pad text);
             insert into t select i, i, repeat('x', 200) from generate_series(1, {}) i",
            crate::resuming::ROWS
        ));
        let url = sandbox.run(&format!("printf %s \"${variable}\"")).stdout;
        crate::resuming::check(&sandbox.with("FROM", url), |sql| drop(database.query(sql)));
    }
}
