//! HDFS, Kerberos and the Hive metastore, with Spark as the judge.

mod hdfs;
mod hive;
mod judge;
mod metastore;
mod relay;
mod secure;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::Value;

use crate::support::Sandbox;

/// Of the plain cluster. The servers have a network to themselves, so their ports are fixed.
const NAMENODE: &str = "localhost:18020";
const WEB: &str = "http://localhost:19870/webhdfs/v1";

fn servers() -> PathBuf {
    std::env::var_os("TRANSSHIP_TEST_HADOOP").expect("run `scripts/test hadoop`").into()
}

/// A sandbox for the cluster `plain` or `secure`. `$HADOOP` runs one of Hadoop's own classes, and `$DIR` is a new path.
fn client_of(cluster: &str) -> Sandbox {
    let conf = servers().join(cluster);
    let sandbox = Sandbox::new().with("HADOOP", conf.join("hadoop")).with("CONF", conf).with("DIR", Directory::new().0);
    sandbox.with("SERVERS", servers()).with("KRB5_CONFIG", servers().join("krb5.conf"))
}

/// A folder of a test's own in the plain cluster. It is looked into with curl.
pub struct Directory(String);

fn get(path: &str, operation: &str) -> Vec<u8> {
    let url = format!("{WEB}{path}?op={operation}&user.name=root");
    let output = Command::new("curl").args(["-sSL", "--noproxy", "*", &url]).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

impl Directory {
    pub fn new() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        Self(format!("/test_{}_{}", std::process::id(), MADE.fetch_add(1, Relaxed)))
    }

    pub fn url(&self) -> String {
        servers();
        format!("hdfs://{NAMENODE}{}", self.0)
    }

    /// Makes a local folder its copy.
    pub fn download(&self, to: &Path) {
        let _ = std::fs::remove_dir_all(to);
        std::fs::create_dir_all(to).unwrap();
        let listing: Value = serde_json::from_slice(&get(&self.0, "LISTSTATUS")).unwrap();
        for entry in listing["FileStatuses"]["FileStatus"].as_array().into_iter().flatten() {
            let name = entry["pathSuffix"].as_str().unwrap();
            let path = format!("{}/{name}", self.0);
            match entry["type"] == "DIRECTORY" {
                true => Self(path).download(&to.join(name)),
                false => std::fs::write(to.join(name), get(&path, "OPEN")).unwrap(),
            }
        }
    }
}
