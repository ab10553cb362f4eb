//! A place, and the settings for reading or writing it.

use std::path::{Path, PathBuf};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::Secret;
use transship_formats::Format;
use transship_formats::avro::AvroOptions;
use transship_formats::csv::{CsvOptions, FixedOptions};
use transship_formats::json::JsonOptions;
use transship_formats::parquet::ParquetOptions;
use transship_formats::xlsx::XlsxOptions;
use transship_formats::xml::XmlOptions;

use crate::broker::Sasl;
use crate::hadoop::{Kerberos, Override};
use crate::hive::Hive;
use crate::http::{Auth, Endpoint, JsonPath, Paginate, Rate, Size, Span, Tls};
use crate::model::{InputOptions, ViewOptions};
use crate::singer::{Config, Program};

/// A place to read or write.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Connection {
    /// A URL, a path, a glob, `store.NAME`, or `-` for standard input or output.
    #[schemars(with = "String")]
    pub url: Secret,
    /// A database's or a broker's password, if it is not in the URL, `PGPASSWORD` or `.pgpass`.
    #[schemars(with = "Option<String>")]
    pub password: Option<Secret>,
    /// The most connections to a database at once, if not one more than there are threads, or one for ODBC.
    pub max_connections: Option<std::num::NonZeroUsize>,
    /// An object store's address, such as `http://localhost:9000`, if it is not the usual one or `AWS_ENDPOINT_URL`.
    /// For SharePoint, that of Microsoft Graph, if it is not `https://graph.microsoft.com/v1.0`.
    pub endpoint: Option<String>,
    /// An S3 bucket's region, if it is not `AWS_REGION` or `us-east-1`.
    pub region: Option<String>,
    /// S3's access key, if it is not `AWS_ACCESS_KEY_ID`. For Azure, the account's name.
    #[schemars(with = "Option<String>")]
    pub access_key_id: Option<Secret>,
    /// S3's secret key, if it is not `AWS_SECRET_ACCESS_KEY`. For Azure, the account's key; for Google, a service account's JSON.
    #[schemars(with = "Option<String>")]
    pub secret_access_key: Option<Secret>,
    /// The token of temporary S3 keys, if it is not `AWS_SESSION_TOKEN`. For Azure, a shared access signature.
    #[schemars(with = "Option<String>")]
    pub session_token: Option<Secret>,
    /// The folder with a Hadoop cluster's XML files, or a list of them, if not `HADOOP_CONF_DIR`. See [lake.md](lake.md).
    #[schemars(with = "Vec<String>")]
    pub hadoop_conf: Vec<PathBuf>,
    /// Hadoop properties that win over those files, as in `{dfs.replication: 2}`. An empty text unsets one.
    #[serde(alias = "hadoop_properties")]
    #[schemars(with = "IndexMap<String, String>")]
    pub hadoop: IndexMap<String, Override>,
    pub kerberos: Kerberos,
    pub hive: Option<Hive>,
    /// The size at which a folder's file is ended and the next begun, as in `128 MB`. With `hive` it is `256 MiB`.
    #[serde(alias = "target_file_size")]
    #[schemars(with = "Option<String>")]
    pub file_size: Option<Size>,
    /// The private key for SFTP, if it is not in `~/.ssh` under its usual name.
    #[serde(alias = "private_key", alias = "identity_file")]
    pub key_file: Option<std::path::PathBuf>,
    /// That key's passphrase.
    #[schemars(with = "Option<String>")]
    pub passphrase: Option<Secret>,
    /// The file that has an SFTP server's key, if not `~/.ssh/known_hosts`.
    pub known_hosts: Option<std::path::PathBuf>,
    /// The fingerprint of an SFTP server's key, such as `SHA256:...`, in the place of `known_hosts`.
    #[serde(alias = "fingerprint", alias = "host_key_fingerprint")]
    pub host_key: Option<String>,
    /// Whether `{"$oid": ...}`, `{"$date": ...}` and the like become MongoDB's own types, as for files of `mongoexport`.
    pub extended_json: bool,
    /// Whether the place is on site, so that a step may `reveal` into it. See [protection.md](protection.md).
    pub on_site: bool,
    /// The files' format, such as `csv` or `jsonl.gz`, where no extension names it.
    pub format: Option<Format>,
    pub csv: CsvOptions,
    pub json: JsonOptions,
    pub xml: XmlOptions,
    pub fixed: FixedOptions,
    pub parquet: ParquetOptions,
    pub xlsx: XlsxOptions,
    pub avro: AvroOptions,
    /// The RabbitMQ exchange to publish to, with the stream's name as the routing key. See [queues.md](queues.md).
    pub exchange: Option<String>,
    /// How Kafka is told the password, if not `plain`: `scram-sha-256` or `scram-sha-512`.
    pub sasl: Option<Sasl>,
    /// The size of a queue's largest message, if not `16 MiB`, or `1 MB` for writing to Kafka.
    #[schemars(with = "Option<String>")]
    pub max_message: Option<Size>,
    /// How to prove to an API who is calling.
    pub auth: Auth,
    /// Headers for every request to an API.
    pub headers: IndexMap<String, String>,
    /// Query parameters for every stream of an API.
    pub params: IndexMap<String, String>,
    /// Other origins that may be sent an API's credentials, such as `https://files.example.com`.
    pub origins: Vec<String>,
    /// The most requests to an API in any such time, as in `50/10s` or `200/s`.
    #[schemars(with = "Option<String>")]
    pub rate: Option<Rate>,
    /// The most requests to an API at once, if not 16, or up to 64 for a high `rate`.
    pub concurrency: Option<u64>,
    /// How often to repeat a request after a failure that may pass, if not 8 times.
    pub retries: Option<u64>,
    /// How long an API may be silent, if not `60s`; a broker, if not `2m`; or a tap or a target, if not `1h`.
    #[schemars(with = "Option<String>")]
    pub timeout: Option<Span>,
    /// The size of an API's largest reply, if not `256 MB`, or `16 GB` for an export.
    #[schemars(with = "Option<String>")]
    pub max_reply: Option<Size>,
    /// The proxy for an API, as in `http://user:password@host:3128`, if it is not `HTTPS_PROXY` or `HTTP_PROXY`.
    #[schemars(with = "Option<String>")]
    pub proxy: Option<Secret>,
    /// Certificates for an API or a broker.
    pub tls: Tls,
    /// How an API's pages follow each other: `link`, `none`, or a map with `next`, `cursor`, `page` or `offset`.
    pub paginate: Option<Paginate>,
    /// Where the rows are in an API's JSON replies, such as `$.data`.
    #[schemars(with = "Option<String>")]
    pub rows: Option<JsonPath>,
    /// Where an API's reply gives the id of a record that it has made, such as `$.id`.
    #[schemars(with = "Option<String>")]
    pub new_id: Option<JsonPath>,
    /// The header in which an API takes a key that makes a repeated request harmless, such as `Idempotency-Key`.
    pub idempotency_header: Option<String>,
    /// How long the API remembers such a key, if not `24h`.
    #[schemars(with = "Option<String>")]
    pub idempotency_expiry: Option<Span>,
    /// How long after a failed request its record may yet appear to `find`, if not `3s`.
    #[schemars(with = "Option<String>")]
    pub settle: Option<Span>,
    /// Names the account at an API's URL that is written to, where its credentials do not tell.
    pub account: Option<String>,
    /// A Singer tap to read. See [singer.md](singer.md).
    pub tap: Option<Program>,
    /// A Singer target to write to.
    pub target: Option<Program>,
    /// The settings of a tap or a target. A value in quotes is a string.
    #[schemars(with = "Option<IndexMap<String, serde_json::Value>>")]
    pub config: Config,
    /// An API's streams, each with its request. See [apis.md](apis.md).
    pub streams: IndexMap<String, Endpoint>,
    /// Gathers a folder's files into streams, by their names. See [packs.md](packs.md).
    pub inputs: IndexMap<String, InputOptions>,
    /// The streams that it gives in the place of its own, each with its SQL. See [packs.md](packs.md).
    pub views: IndexMap<String, ViewOptions>,
    /// The values of `${option:NAME}` in the SQL of its views.
    pub options: IndexMap<String, String>,
    /// For each plugin that it names, the options as they were written.
    #[serde(skip)]
    pub plugins: IndexMap<String, serde_json::Value>,
    /// Whether a folder or a glob without files is a source, as it is for `new_files`. A glob then has its one stream.
    #[serde(skip)]
    pub may_be_empty: bool,
    /// Whether it is a step's `to`. An API's `post` then writes.
    #[serde(skip)]
    pub is_written: bool,
    /// Who takes the Singer messages that are written to `-`, and keeps their positions.
    #[serde(skip)]
    pub receiver: Option<std::sync::Arc<dyn crate::singer::target::Receiver>>,
}

impl Connection {
    /// Takes a relative path as starting from `folder`.
    pub fn resolve_path(&mut self, folder: &Path) {
        self.tls.resolve_paths(folder);
        let resolve = |path: &Path| {
            let at_home = path.strip_prefix("~").ok().and_then(|rest| Some(dirs::home_dir()?.join(rest)));
            at_home.unwrap_or_else(|| folder.join(path))
        };
        [&mut self.key_file, &mut self.known_hosts].into_iter().flatten().for_each(|path| *path = resolve(path));
        self.hadoop_conf.iter_mut().chain(&mut self.kerberos.keytab).for_each(|path| *path = folder.join(&*path));
        self.avro.schema = self.avro.schema.as_ref().map(|path| folder.join(path));
        let url = self.url.expose();
        let scheme =
            ["sqlite://", "sqlite:", "file://"].into_iter().find(|scheme| url.starts_with(scheme)).unwrap_or_default();
        let path = &url[scheme.len()..];
        let is_odbc = url.to_lowercase().starts_with("odbc:");
        if path != "-" && !path.contains("://") && !is_odbc && crate::files::store_name(url).is_none() {
            let at_home = path.strip_prefix("~/").and_then(|rest| Some(dirs::home_dir()?.join(rest)));
            self.url = format!("{scheme}{}", at_home.unwrap_or_else(|| folder.join(path)).display()).into();
        }
    }

    /// Whether it is a broker, whose streams never end.
    pub fn is_endless(&self) -> bool {
        let scheme = self.url.expose().split_once("://").map(|(scheme, _)| scheme.to_lowercase());
        scheme.is_some_and(|scheme| ["amqp", "amqps", "kafka", "kafkas"].contains(&scheme.as_str()))
    }

    /// The other connections that its options name.
    pub fn named_connections(&self) -> impl Iterator<Item = &String> {
        self.streams.values().filter_map(|stream| stream.upload.as_ref()).map(|upload| &upload.from)
    }

    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into().into(), ..Self::default() }
    }
}
