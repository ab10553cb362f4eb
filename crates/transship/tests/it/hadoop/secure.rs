//! Kerberos, encrypted wires and failover. It is one test, since it ends a NameNode.

use super::client_of;

#[test]
#[ignore = "needs Hadoop"]
fn logins_last_through_a_failover() {
    let sandbox = client_of("secure").with("HADOOP_CONF_DIR", super::servers().join("secure"));
    let sandbox = sandbox.with("KRB5CCNAME", "FILE:tickets");
    sandbox.write("t.csv", "id,region\n1,north\n");
    let append = "hdfs://pair$DIR/ --as t --mode append --set partition_by=region --set to.hive.database=${DIR#/}";
    let keytab = "--set to.kerberos.keytab=$SERVERS/etl.keytab";

    sandbox.try_copy(&format!("t.csv {append}")).fails(1, &["cannot log in with Kerberos", "kinit"]);
    sandbox
        .try_copy(&format!("t.csv {append} {keytab} --set to.kerberos.principal=hdfs/localhost"))
        .fails(1, &["klist -k"]);
    sandbox.copy(&format!("t.csv {append} {keytab}"));
    sandbox.run("kinit -l 1s -kt $SERVERS/etl.keytab etl && sleep 2").succeeds();
    sandbox.try_copy(&format!("t.csv {append}")).fails(1, &["expired", "kinit"]);
    let unaware = "HADOOP_CONF_DIR= transship copy t.csv hdfs://localhost:28021$DIR/u.csv";
    sandbox.run(unaware).fails(1, &["asks for Kerberos"]);
    let unaware = format!("t.csv {append} {keytab} --set to.hadoop.hive.metastore.sasl.enabled=false");
    sandbox.try_copy(&unaware).fails(1, &["hive.metastore.sasl.enabled"]);

    // The copy has its connection before it reads. By the end of its input, its first ticket and NameNode are gone.
    let failover =
        "KRB5CCNAME=FILE:$SERVERS/tickets $HADOOP hdfs.tools.DFSHAAdmin -transitionToActive n2 --forceactive";
    let input = format!("echo id,region; sleep 2; kill -9 $(<$SERVERS/n1.pid); sleep 3; {failover} >&2; echo 2,south");
    sandbox.run("kinit -l 5s -r 1h -kt $SERVERS/etl.keytab etl").succeeds();
    sandbox.run(&format!("({input}) | transship copy - {append} --set from.format=csv")).succeeds();
    let read = sandbox.copy("hdfs://$DIR/ - --format csv --set from.kerberos.keytab=$SERVERS/etl.keytab");
    assert_eq!(read.stdout, "id,region\n1,north\n2,south\n");

    // The DataNode comes back with less protection than the settings ask.
    let weaker = "kill -9 $(<$SERVERS/secure-datanode.pid); sleep 1
        KRB5CCNAME=FILE:$SERVERS/tickets $HADOOP hdfs.server.datanode.DataNode -Ddfs.data.transfer.protection=integrity &>log &
        trap \"kill $!\" EXIT";
    let accepting = "--set from.hadoop.dfs.data.transfer.protection=privacy,integrity";
    let read = "transship copy hdfs://$DIR/ - --set from.kerberos.keytab=$SERVERS/etl.keytab";
    let refused = sandbox.run(&format!(
        "{weaker}; for _ in {{1..60}}; do {read} {accepting} 2>/dev/null && break; sleep 1; done
         {read}; transship copy t.csv hdfs://$DIR/u.csv {keytab}"
    ));
    assert_eq!(refused.stdout.lines().count(), 2);
    assert_eq!(
        refused.stderr.matches("dfs.data.transfer.protection = privacy cannot be honoured").count(),
        2,
        "{}",
        refused.stderr
    );
}
