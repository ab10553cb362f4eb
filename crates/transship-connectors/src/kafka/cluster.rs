//! The connection to a cluster, and its topics.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::{select_ok, try_join_all};
use kafka_protocol::ResponseError;
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse, TopicName};
use percent_encoding::percent_decode_str;
use transship_core::{Error, Result};

use super::wire::{Broker, Failure, Login, check};
use crate::broker::{Codec, Link, Sasl, client_config};
use crate::{Connection, Context};

/// A little under a broker's default.
pub const MOST_SENT_BYTES: u64 = 1_000_000;

pub struct Address {
    pub label: String,
    brokers: Vec<(String, u16)>,
    login: Option<Login>,
    uses_tls: bool,
}

impl Address {
    pub fn of(connection: &Connection) -> Result<Self> {
        let (scheme, rest) = connection.url.expose().split_once("://").unwrap_or_default();
        let (user, hosts) = rest.rsplit_once('@').unwrap_or(("", rest));
        let hosts = hosts.trim_end_matches('/');
        let broker = |host: &str| {
            let url = url::Url::parse(&format!("kafka://{host}")).ok().filter(|_| !host.contains(['/', '?', '#']))?;
            Some((url.host_str()?.to_owned(), url.port().unwrap_or(9092)))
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
            Sasl::Plain => "PLAIN",
            Sasl::ScramSha256 => "SCRAM-SHA-256",
            Sasl::ScramSha512 => "SCRAM-SHA-512",
        };
        let login = (!user.is_empty()).then(|| Login { mechanism, user, password: password.into() });
        let (scheme, shown) = (scheme.to_lowercase(), brokers.iter().map(|(host, port)| format!("{host}:{port}")));
        let label = format!("{scheme}://{}", shown.collect::<Vec<_>>().join(","));
        Ok(Self { label, brokers, login, uses_tls: scheme == "kafkas" })
    }
}

/// A broker, and the partitions of one topic that it leads.
pub struct Leader {
    pub broker: Broker,
    pub partitions: Vec<i32>,
}

pub fn topic_name(topic: &str) -> TopicName {
    TopicName(topic.to_owned().into())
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
        use ResponseError::*;
        let hint = match cause.downcast_ref() {
            Some(InvalidRecord | InvalidTopicException | MessageTooLarge | TopicAuthorizationFailed) => {
                "check the topic's name, the user's permissions, `max_message`, and whether the topic needs a `key`"
            }
            Some(SaslAuthenticationFailed | UnsupportedSaslMechanism | IllegalSaslState) => {
                "check the user, the password and `sasl`"
            }
            _ => return self.link.failure(cause),
        };
        Error::usage(format!("{} refuses: {cause}", self.link.label)).hint(hint)
    }

    async fn open(&self, host: &str, port: u16) -> Result<Broker, Failure> {
        Broker::open((host.trim_matches(['[', ']']), port), self.tls.clone(), self.address.login.as_ref()).await
    }

    /// Of one topic or of all, from the first broker to answer. Asking for a topic makes it, where that is allowed.
    pub async fn metadata(&self, topic: Option<&str>) -> Result<MetadataResponse> {
        let topics = topic.map(|topic| vec![MetadataRequestTopic::default().with_name(Some(topic_name(topic)))]);
        let request = &MetadataRequest::default().with_topics(topics);
        let ask = async |(host, port): &(String, u16)| self.open(host, *port).await?.ask(request, 4).await;
        let first = select_ok(self.address.brokers.iter().map(|broker| Box::pin(ask(broker)))).await;
        first.map(|(metadata, _)| metadata).map_err(|cause| self.failure(cause))
    }

    pub async fn leaders(&self, topic: &str) -> Result<Vec<Leader>> {
        let code = |metadata: &MetadataResponse| metadata.topics.first().map_or(0, |found| found.error_code);
        let mut metadata = self.metadata(Some(topic)).await?;
        // A topic takes a moment to be made.
        for pause in [50, 150, 500, 1500].map(Duration::from_millis) {
            if code(&metadata).err().is_some_and(|refusal| refusal.is_retriable()) {
                tokio::time::sleep(pause).await;
                metadata = self.metadata(Some(topic)).await?;
            }
        }
        if code(&metadata).err() == Some(ResponseError::UnknownTopicOrPartition) {
            return Err(Error::usage(format!("{} has no topic {topic:?}", self.link.label)).hint("make it there first"));
        }
        check(code(&metadata)).map_err(|cause| self.failure(cause))?;
        let mut led = BTreeMap::<_, Vec<i32>>::new();
        for partition in metadata.topics.iter().flat_map(|found| &found.partitions) {
            led.entry(partition.leader_id).or_default().push(partition.partition_index);
        }
        let leader = async |(id, partitions)| {
            let found = metadata.brokers.iter().find(|broker| broker.node_id == id);
            let found = found.ok_or(ResponseError::LeaderNotAvailable)?;
            Ok(Leader { broker: self.open(&found.host, found.port.try_into()?).await?, partitions })
        };
        try_join_all(led.into_iter().map(leader)).await.map_err(|cause| self.failure(cause))
    }
}
