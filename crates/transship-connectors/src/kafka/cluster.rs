//! The connection to a cluster, and its topics.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use percent_encoding::percent_decode_str;
use rskafka::BackoffConfig;
use rskafka::client::error::{Error as Failure, ProtocolError};
use rskafka::client::partition::{PartitionClient, UnknownTopicHandling};
use rskafka::client::{Client, ClientBuilder, Credentials, SaslConfig};
use transship_core::{Error, Result};

use crate::broker::{Codec, Link, Sasl, client_config};
use crate::{Connection, Context};

/// A little under a broker's default.
pub const MOST_SENT_BYTES: u64 = 1_000_000;

pub struct Address {
    pub label: String,
    brokers: Vec<String>,
    login: Option<SaslConfig>,
    uses_tls: bool,
}

impl Address {
    pub fn of(connection: &Connection) -> Result<Self> {
        let (scheme, rest) = connection.url.expose().split_once("://").unwrap_or_default();
        let (user, hosts) = rest.rsplit_once('@').unwrap_or(("", rest));
        let hosts = hosts.trim_end_matches('/');
        let broker = |host: &str| {
            let url = url::Url::parse(&format!("kafka://{host}")).ok().filter(|_| !host.contains(['/', '?', '#']))?;
            Some(format!("{}:{}", url.host_str()?, url.port().unwrap_or(9092)))
        };
        let brokers = hosts.split(',').map(broker).collect::<Option<Vec<_>>>().ok_or_else(|| {
            Error::usage("that is not a Kafka URL")
                .hint("write it like kafka://host:9092,other:9092, and name topics with `--stream`")
        })?;
        let (user, password) = user.split_once(':').unwrap_or((user, ""));
        let [user, password] = [user, password].map(|text| percent_decode_str(text).decode_utf8_lossy().into_owned());
        let password = connection.password.as_ref().map_or(password, |password| password.expose().to_owned());
        if user.is_empty() && (connection.sasl.is_some() || !password.is_empty()) {
            return Err(Error::usage("Kafka's login needs a user").hint("write it like kafkas://user@host:9093"));
        }
        let mechanism = match connection.sasl.unwrap_or(Sasl::Plain) {
            Sasl::Plain => SaslConfig::Plain,
            Sasl::ScramSha256 => SaslConfig::ScramSha256,
            Sasl::ScramSha512 => SaslConfig::ScramSha512,
        };
        let (scheme, login) =
            (scheme.to_lowercase(), (!user.is_empty()).then(|| mechanism(Credentials::new(user, password))));
        Ok(Self { label: format!("{scheme}://{}", brokers.join(",")), brokers, login, uses_tls: scheme == "kafkas" })
    }
}

pub struct Cluster {
    address: Address,
    tls: Option<Arc<rustls::ClientConfig>>,
    pub link: Link,
    pub codec: Codec,
}

impl Cluster {
    pub fn new(connection: &Connection, context: &Context) -> Result<Self> {
        let address = Address::of(connection)?;
        let tls = address.uses_tls.then(|| client_config(&connection.tls)).transpose()?;
        let link = Link::new(address.label.clone(), connection, context);
        Ok(Self { address, tls, link, codec: Codec::new(connection, MOST_SENT_BYTES)? })
    }

    pub fn failure(&self, cause: Failure) -> Error {
        use ProtocolError::{InvalidRecord, InvalidTopicException, MessageTooLarge, TopicAuthorizationFailed};
        match cause {
            Failure::ServerError {
                protocol_error:
                    refusal @ (InvalidRecord | InvalidTopicException | MessageTooLarge | TopicAuthorizationFailed),
                ..
            } => Error::usage(format!("{} refuses: {refusal}", self.link.label)).hint(
                "check the topic's name, the user's permissions, `max_message`, and whether the topic needs a `key`",
            ),
            // The library cannot decode a null header, and no other try would pass.
            cause if cause.to_string().contains("Malformed data") => {
                Error::data(format!("{} has a batch of records that cannot be read: {cause}", self.link.label))
                    .hint("a header whose value is null does this; have its sender write an empty one")
                    .hint("the step goes on once that batch is deleted, so first copy its records with another client")
            }
            cause => self.link.failure(cause),
        }
    }

    pub async fn connect(&self) -> Result<Client> {
        // The library would try for ever, in silence.
        let backoff = BackoffConfig { base: 2.0, deadline: Some(Duration::from_secs(1)), ..BackoffConfig::default() };
        let builder = ClientBuilder::new(self.address.brokers.clone()).client_id("transship").backoff_config(backoff);
        let builder = self.tls.clone().into_iter().fold(builder, ClientBuilder::tls_config);
        let builder = self.address.login.clone().into_iter().fold(builder, ClientBuilder::sasl_config);
        builder.build().await.map_err(|cause| self.failure(cause))
    }

    /// In the order of their numbers.
    pub async fn partitions(&self, topic: &str) -> Result<Vec<PartitionClient>> {
        let client = self.connect().await?;
        // Asking for a topic makes it, where the cluster allows that.
        let first = client.partition_client(topic, 0, UnknownTopicHandling::Retry).await;
        let topics = client.list_topics().await.map_err(|cause| self.failure(cause))?;
        let Some(found) = topics.into_iter().find(|found| found.name == topic) else {
            let cause = first
                .err()
                .map(|cause| self.failure(cause))
                .filter(|error| error.kind() == transship_core::Kind::Usage);
            return Err(cause.unwrap_or_else(|| {
                Error::usage(format!("{} has no topic {topic:?}", self.link.label)).hint("make it there first")
            }));
        };
        let all =
            found.partitions.iter().map(|number| client.partition_client(topic, *number, UnknownTopicHandling::Retry));
        try_join_all(all).await.map_err(|cause| self.failure(cause))
    }
}
