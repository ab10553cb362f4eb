//! What HDFS and Hive share: a cluster's configuration, and Kerberos.

pub(crate) mod cluster;
pub(crate) mod gss;
mod login;
mod options;
mod properties;
pub(crate) mod s3a;
mod xml;

use transship_core::{Error, Notice, Result};

use self::cluster::{Cluster, is_hdfs};
pub(crate) use self::login::{LOGIN_HINT, Login};
pub use self::options::{Kerberos, Override};
pub(crate) use self::properties::{Level, user_name};
pub use self::properties::{Properties, Property, is_secret};
use crate::hive::Endpoints;
use crate::{Connection, Connector, files, sqlite};

/// Finds what is wrong with a connection's Hadoop settings, with no network. A project may be checked far from its
/// cluster, so files that are not there are only a warning.
pub fn check(connection: &Connection) -> Result<(Properties, Option<Notice>)> {
    let (url, folders) = (connection.url.expose(), properties::folders(connection));
    let unchecked = |why: String| {
        Ok((Properties::default(), Some(Notice::warning(format!("{why}, so Hadoop's settings are not checked")))))
    };
    if !is_hdfs(url)
        && connection.hive.is_none()
        && connection.hadoop_conf.is_empty()
        && s3a::bucket(connection).is_none()
    {
        return Ok(Default::default());
    }
    if let Some(folder) = folders.iter().find(|folder| !folder.exists()) {
        return unchecked(format!("{} does not exist here", folder.display()));
    }
    let properties = Properties::of(connection)?;
    if is_hdfs(url) {
        if folders.is_empty() && properties.get("fs.defaultFS").is_none() && !cluster::split(url)?.0.contains(':') {
            return unchecked(format!("{url} needs `hadoop_conf` or HADOOP_CONF_DIR, and neither is known here"));
        }
        Cluster::of(url, &properties)?;
    }
    s3a::completed(connection)?;
    connection.hive.iter().try_for_each(|hive| hive.database().and(Endpoints::of(hive, &properties)).map(drop))?;
    Ok((properties, None))
}

/// Refuses a lake's options where they would be ignored.
pub(crate) fn refuse_stray_options(connection: &Connection) -> Result<()> {
    let Connection { url, hadoop_conf, hadoop, kerberos, hive, file_size, .. } = connection;
    // It would be taken for a local path.
    if url.expose().starts_with("hdfs:") && !is_hdfs(url.expose()) {
        return Err(Error::usage(format!("{} is not an HDFS URL", url.expose())).hint("write it like hdfs:///path"));
    }
    let has_files =
        files::Remote.accepts(url.expose()) || (files::is_local(connection) && !sqlite::Sqlite.accepts(url.expose()));
    let given = [
        ("hive", hive.is_some()),
        ("hadoop_conf", !hadoop_conf.is_empty()),
        ("hadoop", !hadoop.is_empty()),
        ("kerberos", *kerberos != Kerberos::default()),
        ("file_size", file_size.is_some()),
    ];
    let stray = given.iter().find(|(_, is_given)| *is_given && !has_files);
    stray.map_or(Ok(()), |(name, _)| {
        Err(Error::usage(format!("a connection's `{name}` is only for HDFS and other folders")))
    })
}
