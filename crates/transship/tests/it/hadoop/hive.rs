//! Tables in a real metastore, as Spark reads them. Spark is slow to start, so they are one test.

use std::net::TcpListener;

use super::judge::Spark;
use super::{client_of, metastore, servers};
use crate::support::{MariaDb, Sandbox, check_each, data, read, sorted};

/// A sandbox in which `$TO` is a folder of tables, with its flags, and their database.
pub fn lake() -> (Sandbox, String) {
    let sandbox = client_of("plain").with("HADOOP_CONF_DIR", servers().join("plain"));
    let database = sandbox.run("printf ${DIR#/}").stdout;
    (sandbox.with("TO", format!("hdfs:///{database}/ --set to.hive.database={database}")), database)
}

const PROJECT: &str = r#"
vars_from: {use: control, query: "select name, value from etl_params"}
connections:
  control: ${env:CONTROL_URL}
  erp: erp.sqlite
  lake: {url: "hdfs://${env:DIR}/", hadoop_conf: "${var:hadoop_conf}", hive: {database: "${var:database}"}}
environments:
  dev: {vars_from: null, connections: {lake: dev/lake/}}
  prod: {vars: {hadoop_conf: "${env:CONF}"}}
pipelines:
  nightly:
    steps:
      lake:
        from: erp
        to: lake
        streams:
          "*": {}
          Invoice: {cursor: InvoiceDate, key: InvoiceId, partition_by: [BillingCountry], checks: ["Total >= 0"]}
"#;

fn chinook_goes_to_a_folder_in_dev_and_to_hive_in_prod(spark: &Spark) {
    let (sandbox, database) = lake();
    let sandbox = sandbox.with("CONTROL_URL", "control.sqlite");
    sandbox.write("transship.yaml", PROJECT).write("etl_params.csv", format!("name,value\ndatabase,{database}\n"));
    sandbox.write("erp.sqlite", std::fs::read(data("relational/chinook/Chinook_Sqlite.sqlite")).unwrap());
    sandbox.copy("etl_params.csv control.sqlite");
    let source = |sql: &str| sorted(read::sqlite(sandbox.path("erp.sqlite"), sql));
    let assert_sums_agree = || {
        let sums = "BillingCountry, count(*), sum(cast(round(Total * 100) as integer)), max(InvoiceDate)";
        let table = format!("{database}.invoice");
        spark.sql(&format!("refresh table {table}"));
        assert_eq!(
            spark.sql(&format!("select {sums} from {table} group by 1")),
            source(&format!("select {sums} from Invoice group by 1"))
        );
        assert_eq!(
            spark.sql(&format!("show partitions {table}")),
            source("select distinct 'billingcountry=' || BillingCountry from Invoice")
        );
    };
    sandbox.run("transship run --env dev && transship run --env prod && transship verify lake --env prod").succeeds();
    assert_eq!(read::folder(sandbox.path("dev/lake/Invoice")).len(), 412);
    let tables = source("select name from sqlite_schema where type = 'table'");
    let counts = |prefix: &str| {
        tables.iter().map(|name| format!("select '{name}', count(*) from {prefix}{name}")).collect::<Vec<_>>()
    };
    assert_eq!(
        spark.sql(&counts(&format!("{database}.")).join(" union all ")),
        source(&counts("").join(" union all "))
    );
    assert_sums_agree();
    let moves = "update Invoice set BillingCountry = 'Elsewhere', InvoiceDate = '2031-01-01 00:00:00' where BillingCountry = 'Chile' or InvoiceId = 1";
    rusqlite::Connection::open(sandbox.path("erp.sqlite")).unwrap().execute_batch(moves).unwrap();
    sandbox.run("transship run --env prod").succeeds();
    assert_sums_agree();
}

/// With MariaDB in Oracle's place, and without Kerberos.
fn the_manuals_project_runs_in_prod_whenever_it_is_killed(spark: &Spark) {
    let conf = servers().join("plain").display().to_string();
    let (erp, sandbox) = MariaDb::prepared(&format!(
        "create table etl_params (name text, value text); insert into etl_params values ('hadoop_conf', '{conf}');
         create table orders (id int primary key, region text, total decimal(9,2), updated_at datetime(6));
         insert into orders select seq, concat('r/', seq % 5), seq / 100, '2031-01-01' + interval seq hour from {}",
        MariaDb::counting(5000)
    ));
    let yaml = crate::lake::manuals_project()
        .replace("oracle://etl@erp/ORCL", &erp.url().replace(&format!(":{}", erp.password), ""))
        .replace("vars: {hadoop_conf: /etc/hadoop/conf}", "")
        .replace(", kerberos: {keytab: /etc/security/etl.keytab}", "");
    let sandbox = sandbox.with("CONTROL_URL", erp.url());
    let secret = format!("echo {} | transship secret set erp --env prod", erp.password);
    sandbox.write("transship.yaml", yaml).run(&secret).succeeds();
    let moves =
        "update orders set region = 'new', total = total + 1, updated_at = '2032-01-01' where id % 5 = 0 or id = 1";
    for change in ["select 1", moves] {
        erp.query(change);
        let run = |step: i32| {
            sandbox.run(&format!("timeout -s KILL {} transship run --env prod || exit", 0.01 * 1.4_f64.powi(step)))
        };
        let (kills, last) = (0..).map(run).enumerate().find(|(_, outcome)| outcome.code != 137).unwrap();
        assert!(last.succeeds().code == 0 && kills > 0);
        let sums = "select region, count(*), sum(total) from";
        spark.sql("refresh table erp.orders");
        assert_eq!(
            spark.sql(&format!("{sums} erp.orders group by 1")),
            sorted(erp.query(&format!("{sums} orders group by 1")))
        );
        assert_eq!(spark.sql("show partitions erp.orders").len(), 5);
    }
}

/// The merge adds a column and a partition, and empties another.
fn a_killed_merge_is_finished_by_its_rerun(spark: &Spark) {
    let (sandbox, database) = lake();
    sandbox.write("old.csv", "id,region\n1,north\n2,south\n").write("new.csv", "id,region,note\n2,west,moved\n");
    let mut tables = Vec::new();
    for fault in 1.. {
        let merge = format!("transship copy new.csv $TO --as t{fault} --mode merge --key id");
        sandbox.copy(&format!("old.csv $TO --as t{fault} --set partition_by=region"));
        if sandbox.run(&format!("TRANSSHIP_FAULT={fault} {merge}")).code == 0 {
            break;
        }
        sandbox.run(&merge).succeeds();
        tables.push(format!("{database}.t{fault}"));
    }
    // Release builds have no fault points.
    assert!(tables.len() > 7 || !cfg!(debug_assertions), "{tables:?}");
    for table in tables {
        assert_eq!(spark.sql(&format!("select * from {table}")), ["1|∅|north", "2|moved|west"], "{table}");
        assert_eq!(spark.sql(&format!("show partitions {table}")), ["region=north", "region=west"], "{table}");
    }
}

const TYPES: &str = r#"{"Id":1,"At":"2024-02-29T03:04:05.123456","Fine":"2024-01-01T00:00:00.000000001","Day":"1500-01-02","Sum":-12.50,"Wide":12345678901234567890.123,"Odd, name":{"Tags":[1.5,null],"Empty":null},"select":true,"line":"red/blue ../é"}
{"Id":2,"At":"1500-01-02T03:04:05","line":"NULL"}
{"Id":3,"line":null}
"#;

fn values_arrive_exactly_and_the_ddl_makes_the_same_table(spark: &Spark) {
    let (sandbox, database) = lake();
    let types = "--set columns.At=timestamp --set columns.Day=date --set partition_by=line";
    sandbox.write("t.jsonl", TYPES).copy(&format!("t.jsonl $TO {types}"));
    let wanted = [
        "1|2024-02-29 03:04:05.123456|2024-01-01T00:00:00.000000001|1500-01-02|-12.50|12345678901234567890.123|{[1.5, null], null}|true|red/blue ../é",
        "2|1500-01-02 03:04:05|∅|∅|∅|∅|∅|∅|NULL",
        "3|∅|∅|∅|∅|∅|∅|∅|∅",
    ];
    assert_eq!(spark.select("*", &format!("{database}.t")), wanted);
    // Spark then reads with Hive's own classes.
    spark.sql("set spark.sql.hive.convertMetastoreParquet=false");
    let by_hive =
        spark.sql(&format!("select id, at, sum, wide, odd__name.tags[0], line from {database}.t where id = 1"));
    spark.sql("reset spark.sql.hive.convertMetastoreParquet");
    assert_eq!(by_hive, ["1|2024-02-29 03:04:05.123456|-12.50|12345678901234567890.123|1.5|red/blue ../é"]);

    let unregistered = format!("t.jsonl $TO --as u {types} --set to.hadoop.hive.metastore.uris=\\ ");
    sandbox.copy(&unregistered).says(&["nothing is registered"]);
    let ddl = sandbox.run("$HADOOP fs.FsShell -cat $DIR/u/_transship/table.sql").succeeds().stdout;
    ddl.split_terminator(";\n").for_each(|statement| drop(spark.sql(statement)));
    assert_eq!(spark.select("*", &format!("{database}.u")), wanted);
}

fn a_table_follows_its_folder(spark: &Spark) {
    let (sandbox, database) = lake();
    let table = format!("{database}.t");
    sandbox.write("t.csv", "id,total,region\n1,5,north\n").copy("t.csv $TO --set partition_by=region");
    sandbox.write("t.csv", "id,total,region\n2,0.25,south\n").copy("t.csv $TO --mode append");
    assert_eq!(spark.select("*", &table), ["1|5.00|north", "2|0.25|south"]);
    sandbox
        .write("t.csv", "total,day,region\nmuch,2031-01-02,west\n")
        .copy("t.csv $TO --mode replace --set partition_by=day");
    assert_eq!(spark.select("*", &table), ["much|west|2031-01-02"]);
    sandbox.write("t.csv", "total,day,region\ntrue,2031-01-03,7\n");
    sandbox.copy("t.csv $TO --mode replace --set partition_by=day");
    assert_eq!(spark.select("*", &table), ["true|7|2031-01-03"]);
    // Dropping it leaves the files, and the next run brings it back.
    spark.sql(&format!("drop table {table}"));
    sandbox.copy("t.csv $TO --mode append");
    assert_eq!(spark.select("count(*)", &table), ["2"]);
}

fn a_table_of_others_is_not_altered_unasked(spark: &Spark) {
    let (sandbox, database) = lake();
    spark.sql(&format!("create database {database}"));
    for (name, folder) in [("t", "t"), ("u", "elsewhere")] {
        spark.sql(&format!("create external table {database}.{name} (id bigint, own string) stored as parquet location '/{database}/{folder}'"));
    }
    sandbox.write("t.csv", "id,note\n1,a\n");
    sandbox.try_copy("t.csv $TO --mode replace").fails(2, &["transship did not make it", "hive.adopt"]);
    sandbox.try_copy("t.csv $TO --as u --set to.hive.adopt=true").fails(2, &["its rows are in", "elsewhere"]);
    assert_eq!(spark.select("count(*)", &format!("{database}.t")), ["0"]);
    // The first metastore is down.
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    sandbox.copy(&format!(
        "t.csv $TO --set to.hive.adopt=true --set to.hive.metastore=thrift://{closed},thrift://localhost:19083"
    ));
    assert_eq!(spark.select("*", &format!("{database}.t")), ["1|∅|a"]);
    sandbox.copy("t.csv $TO --mode append");
    assert_eq!(spark.select("*", &format!("{database}.t")), ["1|∅|a", "1|∅|a"]);
}

#[test]
#[ignore = "needs Hadoop"]
fn spark_reads_the_tables() {
    let checks = [
        ("chinook", chinook_goes_to_a_folder_in_dev_and_to_hive_in_prod as fn(&Spark)),
        ("manual", the_manuals_project_runs_in_prod_whenever_it_is_killed),
        ("grants", metastore::grants_outlast_a_replace),
        ("statistics", metastore::statistics_go_with_the_rows_that_they_describe),
        ("refused", metastore::a_refused_partition_can_be_replaced),
        ("elsewhere", metastore::an_adopted_table_keeps_its_partitions),
        ("killed", a_killed_merge_is_finished_by_its_rerun),
        ("values", values_arrive_exactly_and_the_ddl_makes_the_same_table),
        ("changes", a_table_follows_its_folder),
        ("others", a_table_of_others_is_not_altered_unasked),
    ];
    let spark = Spark::start();
    check_each(checks, |_, check| check(&spark));
}
