//! From a URL, a connection's options and the usual variables to a client.

use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey as S3};
use object_store::azure::{AzureConfigKey, MicrosoftAzureBuilder};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{BackoffConfig, ObjectStore, RetryConfig};
use transship_core::{Error, Result, Secret};
use url::Url;

use crate::{Connection, aws};

const SCHEMES: [(&str, Service); 7] = [
    ("s3", Service::S3),
    ("s3a", Service::S3),
    ("gs", Service::Google),
    ("az", Service::Azure),
    ("azure", Service::Azure),
    ("abfs", Service::Azure),
    ("abfss", Service::Azure),
];

#[derive(Clone, Copy, PartialEq)]
enum Service {
    S3,
    Google,
    Azure,
}

fn service(url: &str) -> Option<Service> {
    let (scheme, _) = url.split_once("://")?;
    SCHEMES.iter().find(|(known, _)| *known == scheme).map(|(_, service)| *service)
}

pub fn accepts(url: &str) -> bool {
    service(url).is_some()
}

/// The URL up to the end of the bucket's name, and the key or prefix, which is taken as it is written.
pub fn split(url: &str) -> Result<(&str, &str)> {
    let rest = url.split_once("://").map_or("", |(_, rest)| rest);
    let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
    let is_allowed = |c: char| {
        c.is_ascii_alphanumeric() || "-._".contains(c) || ("@$".contains(c) && service(url) == Some(Service::Azure))
    };
    // Neither message quotes the URL, which may have a secret where none belongs.
    if !bucket.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '$') || !bucket.chars().all(is_allowed) {
        return Err(Error::usage("the URL does not start with the name of a bucket")
            .hint("write it like s3://bucket/folder/, and give keys as `access_key_id` and `secret_access_key`"));
    }
    if key.starts_with('/') || key.contains("sig=") || object_store::path::Path::parse(key).is_err() {
        return Err(Error::usage("what follows the bucket in the URL is not a path")
            .hint("leave out doubled slashes, `.` and `..`, and give a signature in the service's own variable"));
    }
    Ok((&url[..url.len() - rest.len() + bucket.len()], key))
}

fn parse_endpoint(endpoint: &str) -> Result<Url> {
    let is_plain =
        |url: &Url| matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.query().is_none();
    Url::parse(endpoint).ok().filter(is_plain).ok_or_else(|| {
        Error::usage("the endpoint is not a plain http:// or https:// URL").hint("write it like https://host:9000")
    })
}

/// The variables, then the options, by the library's names for them. The last wins, and variables come in the order of
/// their names, so AWS_ENDPOINT_URL_S3 wins over AWS_ENDPOINT_URL.
struct Settings(Vec<(String, String)>);

impl Settings {
    fn set(&mut self, name: &str, value: Option<&str>) {
        self.0.extend(value.map(|value| (name.to_owned(), value.to_owned())));
    }

    fn last(&self, is_wanted: impl Fn(&str) -> bool) -> Option<&str> {
        self.0.iter().rfind(|(name, _)| is_wanted(name)).map(|(_, value)| value.as_str())
    }

    fn apply<B, K: FromStr>(&self, builder: B, with: impl Fn(B, K, String) -> B) -> B {
        let known = self.0.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.trim().to_owned())));
        known.fold(builder, |builder, (key, value)| with(builder, key, value))
    }
}

fn is_true(value: &str) -> bool {
    value.eq_ignore_ascii_case("true")
}

fn check_s3(builder: &AmazonS3Builder, settings: &Settings, has_endpoint: bool) -> Result<()> {
    let get = |key| builder.get_config_value(&key);
    // These go into a header or a host's name as they are.
    let texts = [S3::AccessKeyId, S3::Token].into_iter().filter_map(get);
    let is_region = |region: String| region.chars().all(|c| c.is_ascii_alphanumeric() || "-_".contains(c));
    if texts.flat_map(String::into_bytes).any(|byte| !byte.is_ascii_graphic()) || !get(S3::Region).is_none_or(is_region)
    {
        return Err(Error::usage("the access key, the session token or the region has a character that none can have")
            .hint("look for a space or a line break in it"));
    }
    let sources = [
        S3::AccessKeyId,
        S3::SecretAccessKey,
        S3::WebIdentityTokenFile,
        S3::ContainerCredentialsRelativeUri,
        S3::ContainerCredentialsFullUri,
        S3::MetadataEndpoint,
    ];
    let is_on = |wanted: &str| settings.last(|name| name == wanted).is_some_and(is_true);
    // The library would ask the machine for its role, and use that at any endpoint.
    let may_ask_machine = !has_endpoint && !is_on("aws_ec2_metadata_disabled");
    if may_ask_machine || is_on("aws_skip_signature") || sources.into_iter().any(|key| get(key).is_some()) {
        return Ok(());
    }
    Err(Error::usage("there are no keys for S3")
        .hint("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or the options `access_key_id` and `secret_access_key`")
        .hint("or name a profile of ~/.aws/credentials in AWS_PROFILE")
        .hint("for a public bucket, set AWS_SKIP_SIGNATURE=true"))
}

/// The client for the bucket that `root` names, and the endpoint if one is set.
pub fn client(root: &str, connection: &Connection) -> Result<(Arc<dyn ObjectStore>, Option<Url>)> {
    let service = service(root).unwrap_or(Service::S3);
    let (prefix, endpoint_name, id_name, secret_name, token_name) = match service {
        Service::S3 => ("aws_", "aws_endpoint_url_s3", "access_key_id", "secret_access_key", "session_token"),
        Service::Google => ("google_", "google_base_url", "", "service_account_key", ""),
        Service::Azure => ("azure_", "azure_storage_endpoint", "account_name", "access_key", "sas_token"),
    };
    let mut variables = aws::environment(prefix);
    if service == Service::S3 {
        let is_public = variables.get("aws_skip_signature").is_some_and(|value| is_true(value));
        variables = aws::variables(connection.secret_access_key.is_none() && !is_public)?;
    }
    let mut settings = Settings(variables.into_iter().collect());
    if connection.secret_access_key.is_some() {
        // A token belongs to the keys that it came with.
        settings.0.retain(|(name, _)| !name.ends_with("token"));
    }
    settings.set(endpoint_name, connection.endpoint.as_deref());
    settings.set("region", connection.region.as_deref());
    let keys = [&connection.access_key_id, &connection.secret_access_key, &connection.session_token];
    for (name, key) in [id_name, secret_name, token_name].into_iter().zip(keys) {
        settings.set(name, key.as_ref().map(Secret::expose));
    }
    let is_endpoint = |name: &str| {
        name == endpoint_name || ["endpoint", "endpoint_url"].contains(&&name[name.find('_').map_or(0, |at| at + 1)..])
    };
    let endpoint = settings.last(is_endpoint).map(parse_endpoint).transpose()?;
    settings.set(endpoint_name, endpoint.as_ref().map(|url| url.as_str().trim_end_matches('/')));
    settings.set("allow_http", endpoint.as_ref().filter(|url| url.scheme() == "http").map(|_| "true"));
    // Enough for a part on a slow line, and for the server to copy the largest file.
    settings.0.insert(0, ("timeout".to_owned(), "5m".to_owned()));

    let backoff = BackoffConfig { max_backoff: Duration::from_secs(4), ..BackoffConfig::default() };
    let retry = RetryConfig { backoff, max_retries: 6, retry_timeout: Duration::from_secs(60) };
    fn shared(store: impl ObjectStore) -> Arc<dyn ObjectStore> {
        Arc::new(store)
    }
    let built = match service {
        Service::S3 => {
            let builder =
                settings.apply(AmazonS3Builder::new(), |builder, key: S3, value| builder.with_config(key, value));
            check_s3(&builder, &settings, endpoint.is_some())?;
            builder.with_url(root).with_retry(retry).build().map(shared)
        }
        Service::Google => {
            let with =
                |builder: GoogleCloudStorageBuilder, key: GoogleConfigKey, value| builder.with_config(key, value);
            settings.apply(GoogleCloudStorageBuilder::new(), with).with_url(root).with_retry(retry).build().map(shared)
        }
        Service::Azure => {
            let with = |builder: MicrosoftAzureBuilder, key: AzureConfigKey, value| builder.with_config(key, value);
            settings.apply(MicrosoftAzureBuilder::from_env(), with).with_url(root).with_retry(retry).build().map(shared)
        }
    };
    let wrong = |cause: object_store::Error| {
        // The library's own message names the setting. Those beneath it may quote its value.
        let cause = std::error::Error::source(&cause).map_or_else(|| cause.to_string(), ToString::to_string);
        Error::usage(format!("{root} is not set up: {}", cause.split([':', '"']).next().unwrap_or_default()))
            .hint(format!("check the connection's options, and the variables {}*", prefix.to_ascii_uppercase()))
    };
    Ok((built.map_err(wrong)?, endpoint))
}
