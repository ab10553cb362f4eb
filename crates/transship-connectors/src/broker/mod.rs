//! What RabbitMQ and Kafka share.

mod codec;
mod link;
mod publisher;
mod tls;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};
use transship_core::{Error, Result};

pub(crate) use self::codec::Codec;
pub(crate) use self::link::Link;
pub(crate) use self::publisher::Publisher;
pub(crate) use self::tls::client_config;
use crate::Connection;

/// How Kafka is told the password.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
pub enum Sasl {
    #[serde(rename = "plain", alias = "PLAIN")]
    Plain,
    #[serde(rename = "scram-sha-256", alias = "SCRAM-SHA-256")]
    ScramSha256,
    #[serde(rename = "scram-sha-512", alias = "SCRAM-SHA-512")]
    ScramSha512,
}

/// [`transship_core::Envelope::headers`], taken apart.
pub(crate) type Headers = Map<String, Value>;

pub(crate) fn headers_of(text: &str) -> Headers {
    serde_json::from_str(text).unwrap_or_default()
}

pub(crate) fn text_of(headers: Headers) -> String {
    if headers.is_empty() { String::new() } else { Value::Object(headers).to_string() }
}

/// A header's own colon is doubled, since one marks a broker's property.
pub(crate) fn header_key(name: &str) -> String {
    if name.starts_with(':') { format!(":{name}") } else { name.to_owned() }
}

/// A property that the other broker has no place for becomes a header.
pub(crate) fn header_name(key: &str) -> &str {
    key.strip_prefix(':').unwrap_or(key)
}

pub(crate) fn no_source() -> Error {
    Error::absent("a queue has no end, so it can only be a step's `from`")
        .hint("copy it to a file or a table first, with `--drain`")
}

/// Refuses a broker's options where they would be ignored.
pub(crate) fn refuse_stray_options(connection: &Connection) -> Result<()> {
    let Connection { url, exchange, sasl, max_message, avro, tls, .. } = connection;
    let is = |scheme: &str| url.expose().to_lowercase().starts_with(scheme) || url.expose() == "unknown/";
    let is_broker = is("amqp") || is("kafka");
    let stray = [
        ("exchange", "RabbitMQ", exchange.is_some() && !is("amqp")),
        ("sasl", "Kafka", sasl.is_some() && !is("kafka")),
        ("max_message", "queues", max_message.is_some() && !is_broker),
        ("avro", "queues", *avro != Default::default() && !is_broker),
        (
            "tls",
            "amqps:// and kafkas://",
            *tls != Default::default() && connection.is_endless() && !is("amqps:") && !is("kafkas:"),
        ),
    ];
    let found = stray.iter().find(|(.., is_stray)| *is_stray);
    found.map_or(Ok(()), |(name, system, _)| Err(Error::usage(format!("a connection's `{name}` is only for {system}"))))
}
