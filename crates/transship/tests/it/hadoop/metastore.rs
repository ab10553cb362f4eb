//! What the metastore keeps beside a table's columns, and what it refuses. Those that need Spark run with its other tests.

use transship_connectors::Connection;

use super::hive::lake;
use super::judge::Spark;
use crate::conformance;
use crate::support::place::System;

#[test]
#[ignore = "needs Hadoop"]
fn a_table_conforms() {
    conformance::check_through(System::Hdfs(None), |place| {
        let database = place.url.split('/').nth(3);
        let hive = serde_json::json!({"database": database, "metastore": ["thrift://localhost:19083"]});
        Connection { hive: serde_json::from_value(hive).unwrap(), ..place.connection() }
    });
}

#[cfg(debug_assertions)]
#[test]
#[ignore = "needs Hadoop"]
fn a_killed_load_resumes_on_hdfs_and_in_a_bucket() {
    use crate::resuming::{ROWS, check_into};
    use crate::support::MariaDb;
    use crate::support::place::Place;
    let metastore = "--set to.hive.metastore=thrift://localhost:19083";
    for (system, flags) in [(System::Hdfs(None), metastore), (System::Prefix, "")] {
        let (database, _) = MariaDb::prepared(&format!(
            "create table t (id int primary key, v int, pad char(200));
             insert into t select seq, seq, repeat('x', 200) from {}; analyze table t",
            MariaDb::counting(ROWS as usize)
        ));
        let mut place = Place::new(system);
        place.sandbox = place.sandbox.with("FROM", database.url());
        let to = format!("$TO --set to.hive.database=resumed {flags}");
        check_into(&place.sandbox, &to, || place.local_path(), |sql| drop(database.query(sql)));
    }
}

pub fn grants_outlast_a_replace(spark: &Spark) {
    let (sandbox, database) = lake();
    let table = format!("{database}.t");
    sandbox.write("t.csv", "note,total,day\na,5,x\n").copy("t.csv $TO --set partition_by=day");
    spark.sql(&format!("grant {table}"));
    spark.sql(&format!("grant {table} total"));
    spark.sql(&format!("create view {database}.v as select count(*) n from {table}"));
    let assert_kept = |row: &str| {
        assert_eq!(spark.select("*", &table), [row]);
        assert_eq!(spark.sql(&format!("grants {table}")), ["analysts SELECT"]);
        assert_eq!(spark.sql(&format!("grants {table} total")), ["analysts SELECT"]);
        assert_eq!(spark.sql(&format!("select * from {database}.v")), ["1"]);
    };
    sandbox
        .write("t.csv", "note,total,day\ntrue,2031-01-02,7\n")
        .copy("t.csv $TO --mode replace --set partition_by=day");
    assert_kept("true|2031-01-02|7");
    // Each run is killed a point later. The partition columns change whenever one has got as far as its commit.
    for fault in 1.. {
        let (column, row) = [("note", "2031-01-02|7|true"), ("day", "2031-01-02|true|7")][(fault + 1) % 2];
        let replace = format!("transship copy t.csv $TO --mode replace --set partition_by={column}");
        let is_done = sandbox.run(&format!("TRANSSHIP_FAULT={fault} {replace}")).code == 0;
        sandbox.run(&replace).succeeds();
        if is_done {
            assert_kept(row);
            break;
        }
    }
    assert_eq!(spark.sql(&format!("show tables in {database}")).len(), 2);
}

pub fn statistics_go_with_the_rows_that_they_describe(spark: &Spark) {
    let (sandbox, database) = lake();
    sandbox.write("t.csv", "id,day\n1,1\n2,1\n3,2\n4,3\n").copy("t.csv $TO --set partition_by=day");
    spark.sql(&format!("analyze table {database}.t partition (day) compute statistics"));
    sandbox.write("t.csv", "id,day\n1,2\n").copy("t.csv $TO --mode merge --key id");
    let has_count = |day: u8| {
        let described = spark.sql(&format!("describe formatted {database}.t partition (day = {day})"));
        described.iter().any(|line| line.starts_with("Partition Statistics") && line.contains("rows"))
    };
    assert_eq!([1, 2, 3].map(has_count), [false, false, true]);
}

pub fn a_refused_partition_can_be_replaced(spark: &Spark) {
    let (sandbox, database) = lake();
    // Hive counts each of these characters twice, and then finds the name too long.
    let (value, flags) = ("😀".repeat(61), "t.csv $TO --set partition_by=a,b,c,d,e,f,g");
    sandbox.write("t.csv", format!("id,a,b,c,d,e,f,g\n1{}\n", format!(",{value}").repeat(7)));
    for _ in 0..2 {
        sandbox.try_copy(flags).fails(1, &["refused add_partitions_req"]);
    }
    sandbox.write("t.csv", "id,a,b,c,d,e,f,g\n1,a,b,c,d,e,f,g\n").copy(&format!("{flags} --mode replace"));
    assert_eq!(spark.select("id, g", &format!("{database}.t")), ["1|g"]);
}

pub fn an_adopted_table_keeps_its_partitions(spark: &Spark) {
    let (sandbox, database) = lake();
    spark.sql(&format!("create database {database}"));
    let location = format!("stored as parquet location '/{database}/t'");
    spark.sql(&format!("create external table {database}.t (id bigint) partitioned by (day bigint) {location}"));
    spark.sql(&format!("alter table {database}.t add partition (day = 1) location '/{database}/elsewhere'"));
    let copy = "t.csv $TO --mode append --set to.hive.adopt=true";
    sandbox.write("t.csv", "id,day\n1,1\n").try_copy(copy).fails(2, &[r#"is partitioned by ["day"]"#]);
    sandbox.try_copy(&format!("{copy} --set partition_by=day")).fails(1, &["elsewhere, so Hive misses its new rows"]);
}
