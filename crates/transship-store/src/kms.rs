//! AWS KMS, for the master key.

use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use object_store::RetryConfig;
use object_store::aws::{AmazonS3Builder, AwsAuthorizer, AwsCredential};
use object_store::client::HttpRequest;
use reqwest::Method;
use reqwest::header::{CONTENT_TYPE, HeaderValue};
use serde_json::{Value, json};
use transship_connectors::aws::{self, Variables};
use transship_core::{Error, Kind, Result};

use crate::http::{Server, aside};
use crate::options::MasterKeyOptions;

/// Without any of these, credentials come from the instance's metadata service.
const CREDENTIAL_VARIABLES: [&str; 4] = [
    "aws_access_key_id",
    "aws_web_identity_token_file",
    "aws_container_credentials_relative_uri",
    "aws_container_credentials_full_uri",
];

pub struct Kms<'a> {
    server: Server,
    key: &'a str,
    region: String,
    credential: Arc<AwsCredential>,
}

fn credential(region: &str, variables: &Variables) -> Result<Arc<AwsCredential>> {
    let missing = |why: &dyn std::fmt::Display| {
        Error::usage(format!("there are no AWS credentials for KMS: {why}"))
            .hint("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, or give the machine a role")
    };
    let is_disabled =
        variables.get("aws_ec2_metadata_disabled").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    if is_disabled && CREDENTIAL_VARIABLES.iter().all(|name| !variables.contains_key(*name)) {
        return Err(missing(&"none are in the environment"));
    }
    let retry = RetryConfig { max_retries: 2, retry_timeout: Duration::from_secs(5), ..RetryConfig::default() };
    // Only a store finds credentials. Its bucket is never asked for.
    let known = variables.iter().filter_map(|(name, value)| Some((name.parse().ok()?, value.trim())));
    let builder = known.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));
    let builder = builder.with_bucket_name("none").with_region(region).with_retry(retry);
    let credential = aside(|| {
        let store = builder.build().map_err(|cause| missing(&cause))?;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Error::system)?;
        runtime.block_on(store.credentials().get_credential()).map_err(|cause| missing(&cause))
    })?;
    // The signer takes them for valid header values.
    let is_fit = credential.token.iter().chain([&credential.key_id]).all(|text| HeaderValue::from_str(text).is_ok());
    if is_fit { Ok(credential) } else { Err(missing(&"the key id or the session token has a control character")) }
}

impl<'a> Kms<'a> {
    pub fn new(key: &'a str, options: &MasterKeyOptions) -> Result<Self> {
        let variables = aws::variables(true)?;
        let variable = |name: &str| variables.get(name).cloned();
        let of_arn = key.strip_prefix("arn:").and_then(|arn| arn.split(':').nth(2)).map(str::to_owned);
        let region = [of_arn, options.region.clone(), variable("aws_region"), variable("aws_default_region")];
        let is_name = |region: &String| region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let region = region.into_iter().flatten().next().filter(is_name).ok_or_else(|| {
            Error::usage("the KMS key has no valid region")
                .hint("give the key's ARN, or set `master_key.region` or AWS_REGION")
        })?;
        let endpoint =
            options.endpoint.clone().or_else(|| variable("aws_endpoint_url_kms").or(variable("aws_endpoint_url")));
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let endpoint = endpoint.unwrap_or_else(|| format!("https://kms.{region}.{domain}"));
        let server = Server::new("KMS", &endpoint, variable("aws_ca_bundle").as_ref().map(AsRef::as_ref))?;
        Ok(Self { server, key, credential: credential(&region, &variables)?, region })
    }

    fn call(&self, action: &str, field: &str, bytes: &[u8]) -> Result<Value> {
        let body = json!({"KeyId": self.key, field: BASE64_STANDARD.encode(bytes)});
        let mut request = HttpRequest::new(body.to_string().into());
        *request.method_mut() = Method::POST;
        *request.uri_mut() =
            self.server.url.as_str().parse().map_err(|_| Error::usage("the address of KMS is not valid"))?;
        let target = HeaderValue::from_str(&format!("TrentService.{action}")).map_err(Error::system)?;
        request.headers_mut().insert("x-amz-target", target);
        request.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/x-amz-json-1.1"));
        AwsAuthorizer::new(&self.credential, "kms", &self.region).authorize(&mut request, None);
        let reply = self.server.call(&Method::POST, &[], request.headers(), Some(&body))?;
        if reply.status.is_success() {
            return Ok(reply.body);
        }
        // Its message is left out: one about a signature quotes the request, session token and all.
        let reason = reply.body["__type"].as_str().map_or_else(|| reply.status.to_string(), str::to_owned);
        let kind = if reply.is_passing() || reason.contains("Throttling") { Kind::System } else { Kind::Usage };
        Err(Error::new(kind, format!("KMS answers {reason} to {action} with {} in {}", self.key, self.region))
            .hint("check the key, and that the credentials allow kms:Encrypt and kms:Decrypt with it"))
    }

    /// Also gives the key's ARN, which stays when an alias moves on.
    pub fn encrypt(&self, bytes: &[u8]) -> Result<(Vec<u8>, String)> {
        let reply = self.call("Encrypt", "Plaintext", bytes)?;
        Ok((decoded(&reply["CiphertextBlob"]), reply["KeyId"].as_str().unwrap_or(self.key).to_owned()))
    }

    pub fn decrypt(&self, sealed: &[u8]) -> Result<Vec<u8>> {
        self.call("Decrypt", "CiphertextBlob", sealed).map(|reply| decoded(&reply["Plaintext"]))
    }
}

fn decoded(field: &Value) -> Vec<u8> {
    BASE64_STANDARD.decode(field.as_str().unwrap_or_default()).unwrap_or_default()
}
