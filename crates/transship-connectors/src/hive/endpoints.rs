//! Where the metastore is, and how it wants to be spoken to.

use std::time::Duration;

use transship_core::{Error, Result};

use super::Hive;
use crate::hadoop::cluster::CALL_PROTECTION;
use crate::hadoop::{Level, Properties};

const URIS: &str = "hive.metastore.uris";
const PRINCIPAL: &str = "hive.metastore.kerberos.principal";
const SASL: &str = "hive.metastore.sasl.enabled";
const TIMEOUT: &str = "hive.metastore.client.socket.timeout";
const USUAL_PORT: u16 = 9083;
/// As in Hive.
const USUAL_TIMEOUT: Duration = Duration::from_secs(600);

/// Settings that change what a client must do, each with the values that are honoured.
const HONOURED: [(&str, &[&str]); 10] = [
    ("hive.metastore.use.SSL", &["false"]),
    ("metastore.catalog.default", &["hive"]),
    ("hive.metastore.client.factory.class", &["org.apache.hadoop.hive.ql.metadata.SessionHiveMetaStoreClientFactory"]),
    ("hive.metastore.uri.resolver", &[]),
    ("metastore.uri.resolver", &[]),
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
    pub least_protection: Level,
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
        // Hive would take our folder of nulls for one of that text.
        properties.allow_only("hive.exec.default.partition.name", &[crate::files::hive::NULL])?;
        let principal = properties.is_true(SASL).then(|| {
            let lack = || properties.refusal(SASL, &format!("it needs {PRINCIPAL}"));
            properties.get(PRINCIPAL).map(str::to_owned).ok_or_else(lack)
        });
        let time = |text: &str| text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
        let timeout = properties.get(TIMEOUT).map_or(Ok(USUAL_TIMEOUT), time);
        let timeout = timeout.map_err(|_| properties.refusal(TIMEOUT, "it takes a time, such as 600s"))?;
        let least_protection = properties.least(CALL_PROTECTION);
        Ok(Self { hosts, principal: principal.transpose()?, least_protection, timeout })
    }
}
