//! Which HDFS a URL means, and whether its settings can be honoured.

use std::collections::HashMap;

use transship_core::{Error, Result, names};

use super::Properties;

const SCHEME: &str = "hdfs://";
const USUAL_PORT: u16 = 8020;
const AUTHENTICATION: &str = "hadoop.security.authentication";
const KEY_SERVER: &str = "hadoop.security.key.provider.path";
const FAILOVERS: &str = "dfs.client.failover.max.attempts";
pub const CALL_PROTECTION: &str = "hadoop.rpc.protection";
pub const BLOCK_PROTECTION: &str = "dfs.data.transfer.protection";
pub const ENCRYPTS_BLOCKS: &str = "dfs.encrypt.data.transfer";
const PROTECTIONS: [&str; 2] = [CALL_PROTECTION, BLOCK_PROTECTION];
const LEVELS: &[&str] = &["authentication", "integrity", "privacy"];
const SOCKETS: &[&str] = &["org.apache.hadoop.net.StandardSocketFactory"];

/// Settings that change what a client must do, each with the values that are honoured.
const HONOURED: [(&str, &[&str]); 14] = [
    (AUTHENTICATION, &["simple", "kerberos"]),
    (PROTECTIONS[0], LEVELS),
    (PROTECTIONS[1], LEVELS),
    ("hadoop.rpc.socket.factory.class.default", SOCKETS),
    ("hadoop.rpc.socket.factory.class.ClientProtocol", SOCKETS),
    ("hadoop.socks.server", &[]),
    ("hadoop.security.saslproperties.resolver.class", &["org.apache.hadoop.security.SaslPropertiesResolver"]),
    ("dfs.data.transfer.saslproperties.resolver.class", &["org.apache.hadoop.security.SaslPropertiesResolver"]),
    ("dfs.trustedchannel.resolver.class", &["org.apache.hadoop.hdfs.protocol.datatransfer.TrustedChannelResolver"]),
    ("hadoop.security.crypto.cipher.suite", &["AES/CTR/NoPadding"]),
    ("dfs.encrypt.data.transfer.cipher.suites", &["AES/CTR/NoPadding"]),
    ("dfs.client.local.interfaces", &[]),
    ("dfs.checksum.type", &["CRC32C"]),
    ("fs.hdfs.impl", &["org.apache.hadoop.hdfs.DistributedFileSystem"]),
];

/// Hedging asks the NameNodes at once, where asking them in turn finds the same one.
const FAILOVER_CLASSES: &[&str] = &[
    "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider",
    "org.apache.hadoop.hdfs.server.namenode.ha.RequestHedgingProxyProvider",
    "org.apache.hadoop.hdfs.server.namenode.ha.ObserverReadProxyProvider",
    "org.apache.hadoop.hdfs.server.namenode.ha.RouterObserverReadConfiguredFailoverProxyProvider",
];

/// The client would take its default for any of these that is no number.
const NUMBERS: [&str; 7] = [
    FAILOVERS,
    "dfs.client.failover.sleep.base.millis",
    "dfs.client.failover.sleep.max.millis",
    "dfs.client.socket-timeout",
    "dfs.replication",
    "ipc.client.connect.timeout",
    "ipc.client.rpc-timeout.ms",
];

pub fn is_hdfs(url: &str) -> bool {
    url.get(..SCHEME.len()).is_some_and(|scheme| scheme.eq_ignore_ascii_case(SCHEME))
}

/// A URL's name service or host, which may be empty, and its path. As in Hadoop, `%` in the path is only a `%`.
pub fn split(url: &str) -> Result<(&str, &str)> {
    let rest = url.get(SCHEME.len()..).unwrap_or_default();
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let is_bad_port = |(_, port): (&str, &str)| port.parse::<u16>().is_err() && !port.ends_with(']');
    if authority.contains('@') {
        return Err(Error::usage("an HDFS URL takes no user").hint("set HADOOP_USER_NAME, or `kerberos.principal`"));
    }
    if authority.rsplit_once(':').is_some_and(is_bad_port) || path.split('/').any(|name| name == "..") {
        return Err(Error::usage(format!("{url} is not an HDFS URL"))
            .hint("write hdfs:///path, hdfs://nameservice/path or hdfs://host:8020/path, without `..`"));
    }
    Ok((authority, if path.is_empty() { "/" } else { path }))
}

pub struct Cluster {
    /// As other programs name it, such as `hdfs://nameservice`.
    pub root: String,
    /// What the client connects to: a name service with several NameNodes, or the one NameNode.
    pub address: String,
    pub namenodes: Vec<String>,
    pub uses_kerberos: bool,
    /// For the client.
    pub settings: HashMap<String, String>,
}

fn refuse_settings(properties: &Properties, uses_kerberos: bool) -> Result<()> {
    HONOURED.iter().try_for_each(|(name, known)| properties.allow_only(name, known))?;
    let is_no_number = |name: &&str| properties.get(name).is_some_and(|value| value.parse::<u32>().is_err());
    if let Some(name) = NUMBERS.into_iter().find(is_no_number) {
        return Err(properties.refusal(name, "it takes a whole number"));
    }
    let protects = |name: &&str| properties.get(name).is_some() && properties.allow_only(name, &LEVELS[..1]).is_err();
    if let Some(name) = PROTECTIONS.into_iter().find(protects).filter(|_| !uses_kerberos) {
        return Err(properties.refusal(name, &format!("it needs {AUTHENTICATION} = kerberos")));
    }
    match properties.get(KEY_SERVER) {
        Some(server) if !server.starts_with("kms://") => {
            Err(properties.refusal(KEY_SERVER, "it must be a kms:// server"))
        }
        _ => Ok(()),
    }
}

fn default_authority(properties: &Properties) -> Result<&str> {
    let Some(url) = properties.get("fs.defaultFS") else {
        return Err(Error::usage("hdfs:/// means the cluster in fs.defaultFS, and nothing sets that").hint(
            "name the folder with core-site.xml in `hadoop_conf` or HADOOP_CONF_DIR, or write hdfs://host:8020/",
        ));
    };
    let authority = split(url).ok().map(|(authority, _)| authority).filter(|own| is_hdfs(url) && !own.is_empty());
    authority.ok_or_else(|| properties.refusal("fs.defaultFS", "hdfs:/// needs it to name an hdfs:// cluster"))
}

fn namenode<'a>(properties: &'a Properties, of: &str) -> Result<&'a str> {
    let name = format!("dfs.namenode.rpc-address.{of}");
    match properties.get(&name) {
        Some(address) if address.contains(':') && !address.contains("${") => Ok(address),
        Some(_) => Err(properties.refusal(&name, "it takes a host and a port")),
        None => Err(Error::usage(format!("a NameNode of the name service has no address: {name} is not set"))
            .hint("copy hdfs-site.xml from the cluster again")),
    }
}

/// A bare word is never looked up as a host, since it is far more often a name service whose files are missing.
fn lone_host(properties: &Properties, host: &str) -> Result<String> {
    if host.contains(['.', '[']) || host == "localhost" {
        return Ok(format!("{host}:{USUAL_PORT}"));
    }
    let known: Vec<&str> = properties.all.keys().filter_map(|name| name.strip_prefix("dfs.ha.namenodes.")).collect();
    let fix = match known[..] {
        [] => "name the folder with the cluster's hdfs-site.xml in `hadoop_conf` or HADOOP_CONF_DIR".to_owned(),
        _ => names::suggest(host, &known),
    };
    Err(Error::usage(format!("the name service {host:?} is unknown: dfs.ha.namenodes.{host} is not set"))
        .hint(fix)
        .hint(format!("if it is a host, add its port, as in hdfs://{host}:{USUAL_PORT}/")))
}

impl Cluster {
    /// Touches no network.
    pub fn of(url: &str, properties: &Properties) -> Result<Self> {
        let uses_kerberos = properties.get(AUTHENTICATION).is_some_and(|own| own.eq_ignore_ascii_case("kerberos"));
        refuse_settings(properties, uses_kerberos)?;
        let authority = match split(url)?.0 {
            "" => default_authority(properties)?,
            own => own,
        };
        let host = authority.rsplit_once(':').filter(|_| !authority.ends_with(']')).map_or(authority, |(host, _)| host);
        let mut settings: HashMap<String, String> =
            properties.all.iter().map(|(name, property)| (name.clone(), property.value.clone())).collect();
        settings.insert(AUTHENTICATION.to_owned(), if uses_kerberos { "kerberos" } else { "simple" }.to_owned());
        let members = format!("dfs.ha.namenodes.{host}");
        let (address, namenodes) = match &properties.list(&members)[..] {
            [] => {
                // With nowhere to fail over to, the usual 15 tries would only hold back the error for minutes.
                settings.insert(FAILOVERS.to_owned(), "2".to_owned());
                let only = match host == authority {
                    true if properties.list("dfs.nameservices").contains(&host) => {
                        namenode(properties, host)?.to_owned()
                    }
                    true => lone_host(properties, host)?,
                    false => authority.to_owned(),
                };
                (only.clone(), vec![only])
            }
            ids => {
                properties.allow_only(&format!("dfs.client.failover.proxy.provider.{host}"), FAILOVER_CLASSES)?;
                let namenodes = ids.iter().map(|id| namenode(properties, &format!("{host}.{id}")).map(str::to_owned));
                settings.insert(members.clone(), ids.join(","));
                (host.to_owned(), namenodes.collect::<Result<_>>()?)
            }
        };
        Ok(Self {
            root: format!("{SCHEME}{authority}"),
            address: format!("{SCHEME}{address}"),
            namenodes,
            uses_kerberos,
            settings,
        })
    }
}
