//! A place, and the settings for reading or writing it.

use std::path::Path;

use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::Secret;
use transship_formats::Format;
use transship_formats::csv::CsvOptions;
use transship_formats::json::JsonOptions;
use transship_formats::parquet::ParquetOptions;
use transship_formats::xlsx::XlsxOptions;

/// A place to read or write.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Connection {
    /// A URL, a path, a glob, `store.NAME`, or `-` for standard input or output.
    #[schemars(with = "String")]
    pub url: Secret,
    /// A database's password, if it is not in the URL, `PGPASSWORD` or `.pgpass`.
    #[schemars(with = "Option<String>")]
    pub password: Option<Secret>,
    /// An object store's address, such as `http://localhost:9000`, if it is not the usual one or `AWS_ENDPOINT_URL`.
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
    /// The files' format, such as `csv` or `jsonl.gz`, where no extension names it.
    pub format: Option<Format>,
    pub csv: CsvOptions,
    pub json: JsonOptions,
    pub parquet: ParquetOptions,
    pub xlsx: XlsxOptions,
    /// Whether a folder or a glob without files is a source, as it is for `new_files`. A glob then has its one stream.
    #[serde(skip)]
    pub may_be_empty: bool,
}

impl Connection {
    /// Takes a relative path as starting from `folder`.
    pub fn resolve_path(&mut self, folder: &Path) {
        let url = self.url.expose();
        let scheme =
            ["sqlite://", "sqlite:", "file://"].into_iter().find(|scheme| url.starts_with(scheme)).unwrap_or_default();
        let path = &url[scheme.len()..];
        if path != "-" && !path.contains("://") && crate::files::store_name(url).is_none() {
            self.url = format!("{scheme}{}", folder.join(path).display()).into();
        }
    }

    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into().into(), ..Self::default() }
    }
}
