//! Where the metastore is, and how it wants to be spoken to.

use std::time::Duration;

use transship_core::{Error, Result};

use super::Hive;
use crate::hadoop::Properties;

const URIS: &str = "hive.metastore.uris";
const PRINCIPAL: &str = "hive.metastore.kerberos.principal";
const TIMEOUT: &str = "hive.metastore.client.socket.timeout";
const USUAL_PORT: u16 = 9083;
/// As in Hive.
const USUAL_TIMEOUT: Duration = Duration::from_secs(600);

/// Settings that change what a client must do, each with the values that are honoured.
const HONOURED: [(&str, &[&str]); 7] = [
    ("hive.metastore.use.SSL", &["false"]),
    ("metastore.use.SSL", &["false"]),
    ("hive.metastore.thrift.framed.transport.enabled", &["false"]),
    ("hive.metastore.thrift.compact.protocol.enabled", &["false"]),
    ("hive.metastore.client.transport.mode", &["binary"]),
    ("hive.metastore.client.auth.mode", &["NOSASL", "KERBEROS"]),
    ("hive.metastore.service.discovery.mode", &[]),
];

pub struct Endpoints {
    /// To be tried in turn. There are none if no metastore is named.
    pub hosts: Vec<(String, u16)>,
    /// The service's, in which `_HOST` stands for its host. Only a metastore that asks for Kerberos has one.
    pub principal: Option<String>,
    /// Whether every message must be encrypted.
    pub needs_privacy: bool,
    pub timeout: Duration,
}

fn host(uri: &str) -> Option<(String, u16)> {
    let url = url::Url::parse(&if uri.contains("://") { uri.to_owned() } else { format!("thrift://{uri}") }).ok()?;
    let host = url.host_str().filter(|host| url.scheme() == "thrift" && !host.contains("${"))?;
    Some((host.trim_matches(['[', ']']).to_lowercase(), url.port().unwrap_or(USUAL_PORT)))
}

impl Endpoints {
    pub fn of(hive: &Hive, properties: &Properties) -> Result<Self> {
        const FORM: &str = "it takes URLs like thrift://host:9083";
        let hosts: Vec<_> = match &hive.metastore[..] {
            [] => properties
                .list(URIS)
                .into_iter()
                .map(host)
                .collect::<Option<_>>()
                .ok_or_else(|| properties.refusal(URIS, FORM))?,
            own => own
                .iter()
                .map(|uri| host(uri))
                .collect::<Option<_>>()
                .ok_or_else(|| Error::usage(format!("hive.metastore: {FORM}")))?,
        };
        HONOURED
            .iter()
            .filter(|_| !hosts.is_empty())
            .try_for_each(|(name, known)| properties.allow_only(name, known))?;
        let has_sasl =
            ["hive.metastore.sasl.enabled", "metastore.sasl.enabled"].into_iter().find(|name| properties.is_true(name));
        let principal = has_sasl.map(|name| {
            let principal = properties.get(PRINCIPAL).or(properties.get("metastore.kerberos.principal"));
            principal.map(str::to_owned).ok_or_else(|| properties.refusal(name, &format!("it needs {PRINCIPAL}")))
        });
        let time = |text: &str| text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
        let timeout = properties.get(TIMEOUT).map_or(Ok(USUAL_TIMEOUT), time);
        let timeout = timeout.map_err(|_| properties.refusal(TIMEOUT, "it takes a time, such as 600s"))?;
        let needs_privacy =
            properties.get("hadoop.rpc.protection").is_some_and(|level| level.eq_ignore_ascii_case("privacy"));
        Ok(Self { hosts, principal: principal.transpose()?, needs_privacy, timeout })
    }
}
