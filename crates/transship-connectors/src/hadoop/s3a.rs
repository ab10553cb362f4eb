//! What a cluster's files say of an S3 bucket, as the connection's own options.

use transship_core::{Result, Secret};

use super::Properties;
use crate::Connection;

const UNSUPPORTED: [&str; 5] =
    ["server-side-encryption-algorithm", "encryption.algorithm", "assumed.role.arn", "acl.default", "proxy.host"];

/// The bucket, if Hadoop's settings count for it.
pub fn bucket(connection: &Connection) -> Option<&str> {
    let (scheme, rest) = connection.url.expose().split_once("://")?;
    let is_lake = connection.hive.is_some() || !connection.hadoop_conf.is_empty() || !connection.hadoop.is_empty();
    rest.split('/').next().filter(|_| scheme == "s3a" || (scheme == "s3" && is_lake))
}

/// A connection with its own `endpoint` takes nothing, since the cluster's keys are for the cluster's server.
pub fn completed(connection: &Connection) -> Result<Connection> {
    let mut own = connection.clone();
    let Some(bucket) = bucket(connection).filter(|_| own.endpoint.is_none()) else { return Ok(own) };
    let properties = Properties::of(connection)?;
    let name = |end: &str| {
        [format!("fs.s3a.bucket.{bucket}.{end}"), format!("fs.s3a.{end}")]
            .into_iter()
            .find(|name| properties.get(name).is_some())
    };
    let get = |end: &str| properties.get(&name(end)?).map(str::to_owned);
    if let Some(name) = UNSUPPORTED.into_iter().find_map(name) {
        return Err(properties.refusal(&name, "use its variable instead, such as AWS_SERVER_SIDE_ENCRYPTION"));
    }
    own.region = own.region.or_else(|| get("endpoint.region"));
    if let Some(endpoint) = get("endpoint") {
        let host = endpoint.split_once("://").map_or(endpoint.as_str(), |(_, host)| host).trim_end_matches('/');
        let is_plain = get("connection.ssl.enabled").is_some_and(|value| value.eq_ignore_ascii_case("false"));
        match host.strip_prefix("s3").and_then(|rest| rest.strip_suffix(".amazonaws.com")) {
            // Amazon's usual hosts only name a region, and leave the machine's role in use.
            Some(region) if region.rfind('.').is_none_or(|at| at == 0) && !region.starts_with("-accelerate") => {
                own.region = own.region.or_else(|| region.get(1..).map(str::to_owned));
            }
            _ if endpoint.contains("://") => own.endpoint = Some(endpoint),
            _ => own.endpoint = Some(format!("{}://{host}", if is_plain { "http" } else { "https" })),
        }
    }
    if own.secret_access_key.is_none() && own.access_key_id.is_none() {
        [own.access_key_id, own.secret_access_key, own.session_token] =
            ["access.key", "secret.key", "session.token"].map(|end| get(end).map(Secret::from));
    }
    Ok(own)
}
