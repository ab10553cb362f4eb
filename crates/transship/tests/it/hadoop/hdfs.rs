//! HDFS as a file connection.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use super::{NAMENODE, client_of};
use crate::conformance;
use crate::support::place::{Place, System};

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

#[test]
#[ignore = "needs Hadoop"]
fn a_full_disk_leaves_the_table_as_it_was() {
    let (place, admin) = (with_two_rows(), client_of("plain"));
    let quota = |call: &str| admin.run(&format!("$HADOOP hdfs.tools.DFSAdmin {call} {}", place.url)).succeeds();
    let rows = (0..100_000u128)
        .map(|id| format!("{id},x{:032x}\n", id.wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)));
    place.sandbox.write("t.csv", format!("id,name\n{}", rows.collect::<String>()));
    quota("-setSpaceQuota 1500k");
    let failed = place.sandbox.try_copy("t.csv $TO --mode replace --set to.hadoop.dfs.blocksize=1m");
    assert!(!failed.fails(1, &["quota", "free some space"]).stderr.contains("at org.apache"));
    quota("-clrSpaceQuota");
    assert_unchanged_until_rerun(&place);
}

#[test]
#[ignore = "needs Hadoop"]
fn a_dropped_connection_leaves_the_table_as_it_was() {
    let (place, listener) = (with_two_rows(), TcpListener::bind("127.0.0.1:0").unwrap());
    let url = place.url.replace(NAMENODE, &listener.local_addr().unwrap().to_string());
    let url = format!("{url} --set to.hadoop.dfs.client.failover.sleep.max.millis=10");
    // It passes calls on until the first file of rows is being written.
    let relay = std::thread::spawn(move || {
        let (client, server) = (listener.accept().unwrap().0, TcpStream::connect(NAMENODE).unwrap());
        std::thread::scope(|scope| {
            scope.spawn(|| std::io::copy(&mut &server, &mut &client));
            let mut call = [0; 4096];
            while let Ok(count @ 1..) = (&client).read(&mut call) {
                let text = String::from_utf8_lossy(&call[..count]);
                if text.contains("fsync") && text.contains(".part") {
                    break;
                }
                (&server).write_all(&call[..count]).unwrap();
            }
            drop(listener);
            [&client, &server].iter().for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        });
    });
    place.sandbox.try_copy(&format!("t.csv {url} --mode replace")).fails(1, &["the connection to HDFS failed"]);
    relay.join().unwrap();
    assert_unchanged_until_rerun(&place);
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
