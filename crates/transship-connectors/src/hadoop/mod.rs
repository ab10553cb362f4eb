//! What HDFS and Hive share: a cluster's configuration, and Kerberos.

mod options;

pub use self::options::{Kerberos, Override};
