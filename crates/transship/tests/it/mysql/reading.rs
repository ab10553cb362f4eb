use crate::support::{MariaDb, read, sorted};

const TYPES: &str = r#"set sql_mode = '';
    create table t (id int unsigned primary key, big bigint unsigned, flag tinyint(1), small tinyint(1), bits bit(64),
        wide decimal(65,30), padded decimal(6,2) zerofill, f float, d double, day date, odd date, at datetime(6),
        instant timestamp(3) null, clock time, span time(1), y year, size enum('s','it''s'), tags set('a','b'), doc json,
        latin varchar(9) charset latin1, name text charset utf8mb4, raw varbinary(4), uid /*M! uuid */ /*!80000 char(32) */);
    insert into t values (4000000001, 18000000000000000003, 1, 2, ~0, 12345678901234567890123456789012345.5, 1.5,
        1.2345678, 0.1e0 + 0.2e0, '2024-02-29', '2031-00-09', '2024-01-02 03:04:05.000006', '2024-06-01 00:00:00.5',
        '08:00:00', '-838:59:58.5', 2155, 'it''s', 'a,b', '{"b": 1.25}', 'Größe', '😀 ', x'00ff',
        '123e4567e89b12d3a456426614174000');
    insert into t (id, odd) values (1, '0000-00-00'), (2, null)"#;

#[test]
#[ignore = "needs MariaDB"]
fn every_type_arrives_exactly_and_goes_back() {
    let (database, sandbox) = MariaDb::prepared(TYPES);
    sandbox.copy("$DB t.parquet");
    let rows = read::parquet_cells(sandbox.path("t.parquet"));
    let wanted = "4000000001|18000000000000000003|true|2|18446744073709551615|\
        12345678901234567890123456789012345.500000000000000000000000000000|1.50|1.2345678|0.30000000000000004|2024-02-29|\
        2031-00-09|2024-01-02T03:04:05.000006|2024-06-01T00:00:00.500Z|08:00:00|-838:59:58.500000|2155|it's|a,b|\
        {\"b\": 1.25}|Größe|😀 |00ff|123e4567e89b12d3a456426614174000";
    assert_eq!(rows[2].join("|"), wanted);
    assert_eq!([&rows[0][10], &rows[1][10]], ["0000-00-00", read::NULL]);
    let other = MariaDb::new();
    sandbox.copy(&format!("$DB {}", other.url()));
    sandbox.copy(&format!("t.parquet {} --as back", other.url()));
    sandbox.copy(&format!("t.parquet {} --as back --mode merge --key id", other.url()));
    for table in ["t", "back"] {
        assert_eq!(
            other.query(&format!("select * from {table} order by id")),
            database.query("select * from t order by id")
        );
        assert_eq!(other.columns(table)[..22], database.columns("t")[..22]);
    }
}

#[test]
#[ignore = "needs MariaDB"]
fn constraints_give_keys_and_refs() {
    let (_database, sandbox) = MariaDb::prepared(
        "create table shops (b int, a int, primary key (a, b)); create view seen as select * from shops;
         create table tills (id int primary key, x int, y int, foreign key (x, y) references shops (a, b));
         insert into shops values (1, 2), (3, 4); insert into tills values (1, 2, 1), (2, 4, 3), (3, 4, 3)",
    );
    sandbox
        .copy("$DB out.sqlite --set sample.root=shops --set sample.top=1 --set sample.score.tills=1")
        .says(&["seen"]);
    assert_eq!(read::sqlite(sandbox.path("out.sqlite"), "select id from tills"), ["2", "3"]);
    assert_eq!(
        read::sqlite(sandbox.path("out.sqlite"), "select name from pragma_table_info('shops') order by pk"),
        ["a", "b"]
    );
}

#[test]
#[ignore = "needs MariaDB"]
fn ranges_share_a_snapshot_and_keep_to_the_cap() {
    let (database, sandbox) = MariaDb::prepared(&format!(
        "create table t (id int primary key, n int, pad char(200), day date);
         insert into t select seq, 0, repeat('x', 200), '2024-01-01' from {};
         create table u (code varchar(40) primary key, id int, pad char(200));
         insert into u select concat(elt(id % 3 + 1, 'a', 'B', 'é'), left(sha2(id, 256), 32)), id, pad from t;
         set sql_mode = ''; update t set day = 0 where id = 29999; analyze table t, u",
        MariaDb::counting(30000)
    ));
    // Every snapshot has the sum 0.
    let writer = "(while [ ! -e done ]; do echo 'update t set n = n + if(id = 1, 1, -1) where id in (1, 30000);'; sleep 0.002; done | $CLIENT) &";
    sandbox
        .run(&format!("{writer} transship copy $DB out/ --threads 3; code=$?; touch done; wait; exit $code"))
        .succeeds();
    let rows = read::folder(sandbox.path("out/t"));
    assert_eq!(rows.iter().map(|row| row.split('|').nth(1).unwrap().parse::<i64>().unwrap()).sum::<i64>(), 0);
    assert!(rows.len() == 30000 && rows[29998].ends_with("0000-00-00") && sandbox.files("out/u").len() > 2);
    let ids = read::folder(sandbox.path("out/u"))
        .into_iter()
        .map(|row| row.split('|').nth(1).unwrap().parse::<i32>().unwrap());
    assert_eq!(sorted(ids.collect()), Vec::from_iter(1..=30000));

    let MariaDb { name, port, .. } = &database;
    database.query(&format!("create user {name} with max_user_connections 1; grant select on {name}.* to {name}"));
    let url = format!("mysql://{name}@127.0.0.1:{port}/{name}");
    let join = "select count(*) as n from t join u using (id) where t.pad = u.pad";
    let joined = sandbox.copy(&format!("{url} - --sql '{join}' --threads 3 --set from.max_connections=1"));
    assert_eq!(joined.stdout, "{\"n\":30000}\n");
    database.query(&format!("alter user {name} with max_user_connections 0"));
    sandbox.copy(&format!("{url} u.csv --stream u --threads 3")).says(&["30,000", "LOCK TABLES"]);
}

#[test]
#[ignore = "needs MariaDB"]
fn cursors_filters_and_queries_run_in_the_server() {
    let (database, sandbox) = MariaDb::prepared(&format!(
        "create table t (id int primary key, at timestamp(6) null, name varchar(9), n decimal(30,2), index (at));
         insert into t select seq, '2024-01-01' + interval seq day, if(seq = 7, 'B', 'a'), seq + 1 from {}",
        MariaDb::counting(3000)
    ));
    let sync =
        || sandbox.copy("$DB out.sqlite --stream t --cursor at --json").report()["streams"][0]["written"].clone();
    assert_eq!([sync(), sync()], [3000, 0]);
    database
        .query("insert into t values (0, null, 'a', 0); update t set at = '2035-01-01 00:00:00.000001' where id = 1");
    assert_eq!([sync(), sync()], [2, 0]);
    database.query("set global log_output = 'TABLE', general_log = 1");
    let ids = |condition: &str| {
        sandbox.copy(&format!("$DB - --format csv --sql \"select id from t where {condition}\"")).stdout
    };
    assert_eq!([ids("name < 'a'"), ids("name = 'b'"), ids("n > 3000.5")], ["id\n7\n", "id\n", "id\n3000\n"]);
    let logged =
        "set global general_log = 0; select count(*) > 0 from mysql.general_log where argument like '%`n` > 3000.5%'";
    assert_eq!(database.query(logged), ["1"]);

    let query =
        "select id, id, '<${env:V}>' as v, n / 8 as part from t where name <> ${env:V} order by id desc limit 1;";
    let found =
        sandbox.write("query", query).run(r#"V="x' or \\" transship copy $DB - --set "query=$(cat query)""#).succeeds();
    assert_eq!(found.stdout, "{\"id\":3000,\"id_2\":3000,\"v\":\"<x' or \\\\>\",\"part\":375.125000}\n");
    sandbox.try_copy("$DB - --set 'query=delete from t returning id'").fails(2, &["one SELECT"]);
    sandbox.try_copy("$DB - --set 'query=select nope from t'").fails(2, &["nope"]);
}
