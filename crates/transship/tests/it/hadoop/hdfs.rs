//! HDFS as a file connection.

use super::NAMENODE;
use super::client_of;
use super::relay::{Loss, Relay};
use crate::conformance;
use crate::support::place::{Place, System};
use crate::support::{assert_same, sorted};

#[test]
#[ignore = "needs Hadoop"]
fn a_folder_conforms() {
    conformance::check(System::Hdfs(None));
}

#[test]
#[ignore = "needs Hadoop"]
fn a_file_conforms() {
    conformance::check(System::Hdfs(Some("parquet")));
}

fn with_two_rows() -> Place {
    let place = Place::new(System::Hdfs(None));
    place.sandbox.write("t.csv", "id,name\n1,a\n2,b\n").copy("t.csv $TO");
    place
}

#[track_caller]
fn assert_unchanged_until_rerun(place: &Place) {
    assert_eq!(place.rows("t"), ["1|a", "2|b"]);
    place.sandbox.write("t.csv", "id,name\n3,c\n").copy("t.csv $TO --mode append");
    assert_eq!(place.rows("t"), ["1|a", "2|b", "3|c"]);
    assert_eq!(place.leftovers(&["t"]), [""; 0]);
}

/// More than a block of 1 MiB, even as Parquet.
fn large_csv() -> String {
    let rows = (0..100_000u128)
        .map(|id| format!("{id},x{:032x}\n", id.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)));
    format!("id,name\n{}", rows.collect::<String>())
}

#[test]
#[ignore = "needs Hadoop"]
fn a_full_disk_leaves_the_table_as_it_was() {
    let (place, admin) = (with_two_rows(), client_of("plain"));
    let quota = |call: &str| admin.run(&format!("$HADOOP hdfs.tools.DFSAdmin {call} {}", place.url)).succeeds();
    place.sandbox.write("t.csv", large_csv());
    quota("-setSpaceQuota 1500k");
    let failed = place.sandbox.try_copy("t.csv $TO --mode replace --set to.hadoop.dfs.blocksize=1m");
    assert!(!failed.fails(1, &["quota", "free some space"]).stderr.contains("at org.apache"));
    // There are names enough for the staged files, but not for their partitions' folders too.
    quota("-clrSpaceQuota");
    quota("-setQuota 40");
    place.sandbox.write("t.csv", format!("id,name\n{}", String::from_iter((0..25).map(|id| format!("{id},n{id}\n")))));
    place.sandbox.try_copy("t.csv $TO --mode replace --set partition_by=name").fails(1, &["NameSpace quota"]);
    assert!(!admin.run(&format!("$HADOOP fs.FsShell -ls {}t", place.url)).succeeds().stdout.contains("name="));
    assert_unchanged_until_rerun(&place);
}

#[test]
#[ignore = "needs Hadoop"]
fn a_dropped_connection_leaves_the_table_as_it_was() {
    let (place, relay) = (with_two_rows(), Relay::start(Loss::Server, &[("fsync", ".part")]));
    let url = place.url.replace(NAMENODE, &relay.address);
    let copy = format!("t.csv {url} --mode replace --set to.hadoop.dfs.client.failover.sleep.max.millis=10");
    place.sandbox.try_copy(&copy).fails(1, &["the connection to HDFS failed"]);
    assert_unchanged_until_rerun(&place);
}

/// As in a failover, the calls that write are cut off, one of each kind.
fn survives(loss: Loss) {
    let of_rows = ["create", "addBlock", "complete"].map(|method| (method, ".part"));
    // Only the call for a later block names the pool of the one before.
    let others = [
        ("addBlock", "BP-"),
        ("mkdirs", "stage-"),
        ("rename2", "/manifest-"),
        ("rename2", "/part-"),
        ("delete", "/manifest-"),
    ];
    let (place, relay) = (with_two_rows(), Relay::start(loss, &[&of_rows[..], &others].concat()));
    let url = place.url.replace(NAMENODE, &relay.address);
    place.sandbox.write("t.csv", large_csv());
    place.sandbox.copy(&format!("t.csv {url} --mode replace --threads 1 --set to.hadoop.dfs.blocksize=1m"));
    assert_eq!(relay.unmet(), [("", ""); 0]);
    assert_same(&place.rows("t"), &sorted(large_csv().lines().skip(1).map(|row| row.replace(',', "|")).collect()));
    assert_eq!(place.leftovers(&["t"]), [""; 0]);
}

#[test]
#[ignore = "needs Hadoop"]
fn calls_that_were_lost_are_repeated() {
    survives(Loss::Call);
}

#[test]
#[ignore = "needs Hadoop"]
fn calls_whose_answers_were_lost_count_once() {
    survives(Loss::Answer);
}

#[test]
#[ignore = "needs Hadoop"]
fn a_partition_of_another_user_stops_a_commit_before_it_is_decided() {
    let sandbox = client_of("plain").with("HADOOP_CONF_DIR", super::servers().join("plain"));
    let copy = "transship copy t.csv hdfs://$DIR/ --set partition_by=day --mode";
    sandbox.write("t.csv", "id,day\n1,1\n2,2\n").run(&format!("{copy} append")).succeeds();
    sandbox.run("$HADOOP fs.FsShell -chown etl $DIR $DIR/t $DIR/t/_transship $DIR/t/day=1").succeeds();
    sandbox.write("t.csv", "id,day\n3,3\n");
    sandbox.run(&format!("HADOOP_USER_NAME=etl {copy} replace")).fails(1, &["Permission denied", "day=2"]);
    assert_eq!(sandbox.copy("hdfs://$DIR/ - --format csv").stdout, "id,day\n1,1\n2,2\n");
}

#[test]
#[ignore = "needs Hadoop"]
fn a_cluster_that_sends_blocks_in_clear_is_refused_if_they_are_to_be_encrypted() {
    let copy = "t.csv $TO --mode append --set to.hadoop.dfs.encrypt.data.transfer=true";
    with_two_rows().sandbox.try_copy(copy).fails(2, &["dfs.encrypt.data.transfer = true cannot be honoured"]);
}

#[test]
#[ignore = "needs Hadoop"]
fn the_client_reads_no_configuration_of_its_own() {
    let sandbox = client_of("plain").with("HADOOP_CONF_DIR", "other").with("HADOOP_HOME", "other");
    sandbox.write("other/core-site.xml", "<").write("other/etc/hadoop/core-site.xml", "<").write("t.csv", "id\n1\n");
    sandbox.copy("t.csv hdfs://$DIR/t.csv --set to.hadoop_conf=$CONF");
    assert_eq!(
        sandbox.copy(&format!("\"hdfs://{NAMENODE}$DIR/*.csv\" - --format csv --set from.hadoop_conf=$CONF")).stdout,
        "id\n1\n"
    );
    let stranger =
        sandbox.run("HADOOP_CONF_DIR=$CONF HADOOP_USER_NAME=stranger transship copy t.csv hdfs://$DIR/u.csv");
    stranger.fails(1, &["Permission denied: user=stranger", "check its owner"]);
}

#[test]
#[ignore = "needs Hadoop"]
fn files_in_an_encryption_zone_are_encrypted_as_hadoop_does_it() {
    let sandbox = client_of("plain").with("HADOOP_CONF_DIR", super::servers().join("plain"));
    sandbox.write("t.csv", format!("name\n{}", "in the clear\n".repeat(50_000)));
    sandbox
        .run("$HADOOP fs.FsShell -mkdir $DIR && $HADOOP hdfs.tools.CryptoAdmin -createZone -keyName zone -path $DIR")
        .succeeds();
    sandbox.copy("t.csv hdfs://$DIR/ --format csv");
    sandbox.run("transship copy hdfs://$DIR/ - --format csv | cmp - t.csv").succeeds();
    let both = sandbox.run("$HADOOP fs.FsShell -cat \"$DIR/t/part*\" \"/.reserved/raw$DIR/t/part*\"").succeeds().stdout;
    let raw = both.strip_prefix(&sandbox.read("t.csv")).unwrap();
    assert!(raw.len() > 500_000 && !raw.contains("in the clear"));
}

#[cfg(all(feature = "cluster", debug_assertions))]
#[test]
#[ignore = "needs Hadoop"]
fn executors_stage_each_part_once() {
    crate::cluster::engine::assert_a_part_counts_once(System::Hdfs(None));
}
