//! Hadoop's configuration and tables for Hive, as far as they need no server.

use std::collections::BTreeMap;
use std::fs::File;
use std::net::TcpListener;
use std::sync::Arc;

use arrow_array::types::TimestampSecondType;
use arrow_array::{ArrayRef, Date32Array, ListArray, RecordBatch, TimestampNanosecondArray, UInt64Array};
use parquet::arrow::ArrowWriter;
use parquet::file::reader::{FileReader, SerializedFileReader};

use crate::support::{Sandbox, check_each, read, sorted};

pub fn xml(body: &str) -> String {
    format!("<configuration xmlns:xi=\"http://www.w3.org/2001/XInclude\">\n{body}</configuration>\n")
}

/// From lines like `name=value`. A `!` before the name makes it final.
pub fn properties(lines: &str) -> String {
    let property = |line: &str| {
        let (name, value) = line.trim_start_matches('!').split_once('=').unwrap();
        format!(
            "<property><name>{name}</name><value>{value}</value><final>{}</final></property>\n",
            line.starts_with('!')
        )
    };
    lines.lines().map(property).collect()
}

/// A project that writes to a connection with these options.
pub fn project(lake: &str) -> Sandbox {
    let sandbox = Sandbox::new().with("USER", "etl");
    let step = "pipelines: {p: {steps: {s: {from: t.csv, to: lake}}}}";
    sandbox.write("transship.yaml", format!("connections:\n  lake: {lake}\n{step}\n")).write("t.csv", "id\n1\n");
    sandbox
}

/// Each property that `check --explain` shows, with its value and origin.
pub fn explained(sandbox: &Sandbox) -> BTreeMap<String, (String, String)> {
    let report = sandbox.run("transship check --explain --json").succeeds().report();
    let property = |option: &serde_json::Value| {
        let [name, value, origin] = ["option", "value", "origin"].map(|key| option[key].as_str().unwrap().to_owned());
        Some((name.split_once(".hadoop.")?.1.to_owned(), (value, origin)))
    };
    report["options"].as_array().unwrap().iter().filter_map(property).collect()
}

#[test]
fn properties_resolve_as_in_hadoop() {
    let sandbox =
        project("{url: 'hdfs:///w/', hadoop_conf: conf, hadoop: {own: '7', unset: '', my.secret.key: hunter2}}");
    let core = "fs.default.name=hdfs://pair\n!fixed=first\nlater=first\nkept=first\nown=1\nunset=1\n!blank=\n\
                home=/u/${user.name}/${later}\nnested=${${kept}}\nfirst=found\nunknown=${nothing}\nself=${self}\n\
                set=${env.USER}\ndefault=${env.UNSET:-other}\ndb.password=hunter2\nmade=x${db.password}\n\
                jdbc=jdbc:mysql://db/hive?user=hive&amp;PASSWORD=hunter2";
    let includes = "<xi:include href='more/a.xml'/>\n<xi:include href='absent.xml'><xi:fallback>\
                    <property name='fallback' value='taken'/></xi:fallback></xi:include>\n";
    let hdfs = "fixed=second\nlater=second\nkept=\nblank=second\ndfs.ha.namenodes.pair= a, b \n\
                dfs.namenode.rpc-address.pair.a=a.example.com:1\ndfs.namenode.rpc-address.pair.b=b.example.com:1";
    sandbox
        .write("conf/core-site.xml", format!("\u{feff}{}", xml(&(properties(core) + includes)).replace('\n', "\r\n")));
    sandbox
        .write("conf/hdfs-site.xml", xml(&properties(hdfs)))
        .write("conf/more/a.xml", xml("<xi:include href='b.xml'/>"));
    sandbox.write(
        "conf/more/b.xml",
        b"<?xml version='1.0' encoding='ISO-8859-1'?><property name='included' value='\xe9'/>",
    );
    let found = explained(&sandbox);
    let wanted = "fs.defaultFS=hdfs://pair fixed=first later=second kept=first own=7 home=/u/etl/second nested=found \
                  unknown=${nothing} self=${self} set=etl default=other fallback=taken included=é db.password=*** made=***";
    for (name, value) in wanted.split(' ').filter_map(|pair| pair.split_once('=')) {
        assert_eq!(found[name].0, value, "{name}");
    }
    assert!(!found.contains_key("blank") && found.get("unset").is_none_or(|(value, _)| value.is_empty()));
    assert!(found["later"].1.ends_with("conf/hdfs-site.xml, line 3"), "{:?}", found["later"]);
    assert!(!sandbox.run("transship check --explain").succeeds().stdout.contains("hunter2"));
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let pair = |more: &str| xml(&properties(&format!("fs.defaultFS=hdfs://pair\ndfs.ha.namenodes.pair=a\n{more}")));
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let whole = |more: &str| pair(&format!("dfs.namenode.rpc-address.pair.a={address}\n{more}"));
    let cases = [
        ("<configuration>\n<property>\n</configuration>".to_owned(), "core-site.xml, line 3"),
        (String::new(), "the XML is malformed"),
        ("<configuration>".repeat(100_000), "more than 16 deep"),
        (whole("hive.exec.default.partition.name=none"), "hive.exec.default.partition.name = none"),
        (
            whole(&format!("metastore.thrift.uris={address}\nmetastore.catalog.default=spark")),
            "catalog.default = spark",
        ),
        (whole(&format!("metastore.thrift.uris={address}\nmetastore.client.auth.mode=PLAIN")), "auth.mode = PLAIN"),
        ("<html/>".to_owned(), "not Hadoop's configuration"),
        (xml(&format!("<xi:include href='http://{address}/a.xml'/>")), "only local files"),
        (xml("<xi:include href='absent.xml'/>"), "absent.xml"),
        (xml("<xi:include href='core-site.xml'/>"), "includes itself"),
        (xml(&properties("a=${b}\nb=${c}${c}\nc=${b}${b}")), "refer to each other"),
        (xml(""), "fs.defaultFS"),
        (xml(&properties("fs.defaultFS=viewfs://all")), "fs.defaultFS = viewfs://all"),
        (whole("fs.defaultFS=hdfs://piar"), "did you mean \"pair\""),
        (pair(""), "dfs.namenode.rpc-address.pair.a is not set"),
        (whole("!dfs.replication=3"), "dfs.replication is final"),
        (whole("hadoop.security.authentication=token"), "hadoop.security.authentication = token"),
        (whole("hadoop.rpc.protection=privacy"), "hadoop.rpc.protection = privacy"),
        (whole("dfs.client.failover.proxy.provider.pair=com.example.Own"), "dfs.client.failover.proxy.provider.pair"),
        (whole("dfs.client.socket-timeout=soon"), "dfs.client.socket-timeout"),
    ];
    check_each(cases.map(|(core, words)| (words, core)), |words, core| {
        let sandbox = project("{url: 'hdfs:///w/', hadoop_conf: conf, hadoop: {dfs.replication: 1}, hive: {}}");
        sandbox.write("conf/core-site.xml", core).run("transship check").fails(2, &[words]);
        sandbox.run("transship run").fails(2, &[words]);
    });
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
    let absent = project("{url: 'hdfs:///w/', hadoop_conf: conf}");
    absent.run("transship check").succeeds().says(&["conf does not exist here"]);
    absent.run("transship run").fails(2, &["conf, does not exist"]);
}

#[test]
fn options_that_would_be_ignored_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a-b.csv", "id\n1\n").write("in/a_b.csv", "id\n1\n");
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let cases = [
        ("in/a_b.csv t.parquet", 2, "only for a folder"),
        ("in/a_b.csv hdfs:/out/", 2, "write it like hdfs:///path"),
        ("in/a_b.csv -", 2, "only for HDFS and other folders"),
        ("in/a_b.csv db.sqlite", 2, "only for HDFS and other folders"),
        ("in/a_b.csv out/ --format csv", 2, "writes Parquet"),
        ("in/a_b.csv out/ --set 'to.hive.database=a;b'", 2, "does not allow a database"),
        ("in/ out/ --set to.hadoop.hive.metastore.uris=http://localhost", 2, "hive.metastore.uris = http"),
        ("in/ out/", 2, "would both be the Hive table a_b"),
        (&format!("in/a_b.csv out/ --set to.hive.metastore={closed}"), 1, "cannot connect to the metastore"),
    ];
    for (arguments, code, words) in cases {
        sandbox.refuses(&format!("{arguments} --set to.hive.adopt=false"), code, &[words]);
    }
    sandbox.copy("in/a_b.csv out/");
    sandbox.refuses("in/a_b.csv out/ --mode append --set to.hive.database=erp", 2, &["written without `hive`"]);
    sandbox.copy("in/a_b.csv out/ --mode replace --set to.hive.database=erp");
    sandbox.refuses("in/a_b.csv out/ --mode append", 2, &["written with `hive`"]);
}

#[test]
fn files_have_the_types_that_hive_reads_and_come_back_exactly() {
    let moments = [Some(vec![Some(-15_000_000_000), None]), None];
    let columns: [(&str, ArrayRef); 5] = [
        ("Big`one", Arc::new(UInt64Array::from(vec![u64::MAX, 1]))),
        ("At", Arc::new(TimestampNanosecondArray::from(vec![Some(-1000), None]).with_timezone("UTC"))),
        ("at", Arc::new(TimestampNanosecondArray::from(vec![1, 2]))),
        ("Far", Arc::new(Date32Array::from(vec![0, 3_000_000]))),
        ("All", Arc::new(ListArray::from_iter_primitive::<TimestampSecondType, _, _>(moments))),
    ];
    let (sandbox, rows) = (Sandbox::new(), RecordBatch::try_from_iter(columns).unwrap());
    let mut writer =
        ArrowWriter::try_new(File::create(sandbox.path("t.parquet")).unwrap(), rows.schema(), None).unwrap();
    writer.write(&rows).and_then(|()| writer.close()).unwrap();
    for _ in 0..2 {
        sandbox.copy("t.parquet \"it's/\" --mode append --set to.hive.database=ERP").says(&["t/_transship/table.sql"]);
    }
    let ddl = sandbox.read("it's/t/_transship/table.sql");
    let table = "`erp`.`t` (\n  `big_one` decimal(20,0),\n  `at` timestamp,\n  `at_2` string,\n  `far` string,\n  `all` array<timestamp>\n)";
    assert!(ddl.contains(table) && ddl.contains(r"it\'s/t'"), "{ddl}");
    let file =
        SerializedFileReader::new(File::open(sandbox.path(sandbox.files("it's").pop().unwrap())).unwrap()).unwrap();
    let stored = file.metadata().row_group(0).columns().iter().map(|column| column.column_type().to_string());
    assert_eq!(Vec::from_iter(stored), ["FIXED_LEN_BYTE_ARRAY", "INT96", "BYTE_ARRAY", "BYTE_ARRAY", "INT96"]);
    let printed = |from: &str| sandbox.copy(&format!("{from} - --format csv --set to.csv.header=false")).stdout;
    assert_eq!(printed("\"it's/\""), printed("t.parquet").repeat(2));
}

#[test]
fn a_partition_value_stays_in_its_folder() {
    let sandbox = Sandbox::new();
    sandbox
        .write("t.csv", "id,Line\n1,\n2,NULL\n3,red/blue\n4,../..\n")
        .copy("t.csv out/ --set partition_by=Line --set to.hive.database=erp");
    assert_eq!(
        sorted(read::folder(sandbox.path("out/t"))),
        ["1|__HIVE_DEFAULT_PARTITION__", "2|NULL", "3|red%2Fblue", "4|..%2F.."]
    );
    sandbox.write("t.csv", "id,Line\n5,\"\"\n");
    sandbox.refuses("t.csv out/ --mode append --set to.hive.database=erp", 1, &["read back as null"]);
    sandbox.write("t.csv", "id,Line\n5,\"NULL \"\n");
    sandbox.refuses("t.csv out/ --mode append --set to.hive.database=erp", 1, &["cannot tell it from"]);
    sandbox.write("t.csv", format!("{},a,b,c,d\n1{}\n", "n".repeat(129), format!(",{}", "x".repeat(200)).repeat(4)));
    let replace = "t.csv out/ --mode replace --set to.hive.database=erp --set partition_by";
    sandbox.refuses(&format!("{replace}=a,b,c,d"), 1, &["keeps only 767 characters"]);
    sandbox.refuses(&format!("{replace}={}", "n".repeat(129)), 2, &["longer than Hive's metastore keeps"]);
}

#[test]
fn a_merge_sees_the_files_that_hive_wrote() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "id,name\n1,old\n2,old\n").copy("t.csv out/t/day=1/000000_0 --format parquet");
    sandbox
        .write("t.csv", "id,name,day\n2,new,2\n")
        .copy("t.csv out/ --mode merge --key id --set to.hive.database=erp");
    assert_eq!(read::folder(sandbox.path("out/t")), ["1|old|1", "2|new|2"]);
}

#[test]
fn files_end_near_their_size_and_merge_in_order() {
    let row = |at: u64| format!("{},{},x{:016x},{at}\n", at % 150_000, at % 2, at.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    for flags in ["", "--set partition_by=half"] {
        let sandbox = Sandbox::new();
        sandbox.write("t.csv", format!("id,half,text,at\n{}", (0..160_000).map(row).collect::<String>()));
        sandbox.copy(&format!("t.csv out/ --mode merge --key id --threads 1 --set to.file_size=200KB {flags}"));
        let parts = sandbox.files("out").into_iter().filter(|name| name.contains("part-"));
        let sizes: Vec<u64> = parts.map(|name| sandbox.path(name).metadata().unwrap().len()).collect();
        assert!((3..10).contains(&sizes.len()) && sizes.iter().all(|size| *size < 500_000), "{sizes:?}");
        let read = sandbox.copy("out/ - --format csv --sql 'select count(*) as n, min(at) as first from t'");
        assert_eq!(read.stdout, "n,first\n150000,10000\n");
    }
}

#[test]
fn the_template_runs_at_once_in_dev() {
    let sandbox = Sandbox::new();
    sandbox.run("transship init lake && transship run --env dev && transship run --env dev").succeeds();
    assert_eq!(read::folder(sandbox.path("dev/lake/orders")).len(), 4);
    assert!(sandbox.read("dev/lake/orders/_transship/table.sql").contains("PARTITIONED BY (\n  `region` string\n)"));
    sandbox.run("transship check --env dev").succeeds();
}

pub fn manuals_project() -> String {
    let manual = std::fs::read_to_string("../../docs/lake.md").unwrap();
    manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap().to_owned()
}

#[test]
fn the_manuals_project_runs_in_dev_and_is_valid_in_prod() {
    let sandbox = Sandbox::new();
    sandbox.write("transship.yaml", manuals_project().replace("/etc/hadoop/conf", "conf"));
    sandbox.write("conf/core-site.xml", xml(&properties("fs.defaultFS=hdfs://namenode.example.com")));
    sandbox.write("orders.csv", "id,region,total,updated_at\n1,north,5,2031-01-01 00:00:00\n");
    sandbox.run("transship copy orders.csv dev/erp.sqlite && transship run --env dev").succeeds();
    assert_eq!(read::folder(sandbox.path("dev/lake/orders")).len(), 1);
    let check = "echo hunter2 | transship secret set erp --env prod && transship check --explain --env prod";
    assert!(sandbox.run(check).succeeds().stdout.contains("hadoop.fs.defaultFS = hdfs://namenode.example.com"));
}
