//! A connection to RabbitMQ, and its queues.

use std::time::Duration;

use lapin::options::QueueDeclareOptions;
use lapin::tcp::{AMQPUriTcpExt, RustlsConnector};
use lapin::types::{FieldTable, ShortString};
use lapin::uri::{AMQPScheme, AMQPUri};
use lapin::{Channel, ConnectionProperties, ErrorKind};
use transship_core::{Error, Result};

use crate::broker::{Codec, Link, client_config};
use crate::{Connection, Context};

/// The default of RabbitMQ 4.
const MOST_SENT_BYTES: u64 = 16 << 20;
const CLOSING: Duration = Duration::from_millis(300);
const NOT_FOUND: u16 = 404;

pub struct Broker {
    uri: AMQPUri,
    tls: Option<RustlsConnector>,
    pub link: Link,
    pub codec: Codec,
}

/// Also gives the label.
pub fn address(connection: &Connection) -> Result<(AMQPUri, String)> {
    // The library's reason may quote the password.
    let mut uri: AMQPUri = connection.url.expose().parse().map_err(|_| {
        Error::usage("that is not a RabbitMQ URL")
            .hint("write it like amqp://user:password@host:5672/vhost, with signs such as / and # in percent-encoding")
    })?;
    if uri.vhost.is_empty() {
        uri.vhost = "/".to_owned();
    }
    if let Some(password) = &connection.password {
        password.expose().clone_into(&mut uri.authority.userinfo.password);
    }
    let vhost = if uri.vhost == "/" { String::new() } else { format!("/{}", uri.vhost) };
    let label = format!("{}://{}:{}{vhost}", uri.scheme, uri.authority.host, uri.authority.port);
    Ok((uri, label))
}

pub fn short(name: &str) -> Result<ShortString> {
    ShortString::try_new(name).map_err(|_| Error::usage("a name in RabbitMQ has at most 255 bytes"))
}

fn code(cause: &lapin::Error) -> Option<u16> {
    if let ErrorKind::ProtocolError(refusal) = cause.kind() { Some(refusal.get_id()) } else { None }
}

impl Broker {
    pub fn new(connection: &Connection, context: &Context) -> Result<Self> {
        let (uri, label) = address(connection)?;
        let tls = (uri.scheme == AMQPScheme::AMQPS).then(|| client_config(&connection.tls)).transpose()?;
        let (link, codec) = (Link::new(label, connection, context), Codec::new(connection, MOST_SENT_BYTES)?);
        Ok(Self { uri, tls: tls.map(RustlsConnector::from), link, codec })
    }

    /// What the broker has refused is a wrong setting, and no other try would pass.
    pub fn failure(&self, cause: lapin::Error) -> Error {
        let ErrorKind::ProtocolError(refusal) = cause.kind() else { return self.link.failure(cause) };
        let error = Error::usage(format!("{} refuses: {}", self.link.label, refusal.get_message()));
        match refusal.get_id() {
            403 | 530 => {
                error.hint("check the user, the password and the virtual host, and the user's permissions there")
            }
            _ if ["no exchange", "message size"].iter().any(|words| error.message().contains(words)) => error,
            _ => self.link.failure(refusal.get_message()),
        }
    }

    pub async fn connect(&self) -> Result<Session> {
        let tls = self.tls.clone();
        let dial = async move |uri: AMQPUri, runtime| {
            let plain = AMQPUri { scheme: AMQPScheme::AMQP, ..uri.clone() }.connect_async(&runtime).await?;
            Ok(match &tls {
                Some(tls) => plain.into_rustls(tls, &uri.authority.host).await?,
                None => plain,
            })
        };
        let connect = async {
            let properties = ConnectionProperties::default().with_connection_name("transship".into());
            let connection =
                lapin::Connection::connector(self.uri.clone(), lapin::runtime::default_runtime()?, dial, properties)
                    .await?;
            Ok(Session { channel: connection.create_channel().await?, connection })
        };
        connect.await.map_err(|cause| self.failure(cause))
    }

    /// Makes a durable queue if there is none. One that is there stays as it is.
    pub async fn provide(&self, session: &Session, queue: &ShortString) -> Result<()> {
        let declare = async |options| {
            // A refusal closes the channel.
            let channel = session.connection.create_channel().await?;
            channel.queue_declare(queue.clone(), options, FieldTable::default()).await.map(drop)
        };
        let mut outcome = declare(QueueDeclareOptions { passive: true, ..Default::default() }).await;
        if outcome.as_ref().is_err_and(|cause| code(cause) == Some(NOT_FOUND)) {
            outcome = declare(QueueDeclareOptions { durable: true, ..Default::default() }).await;
            outcome.iter().for_each(|()| self.link.tell(&format!("made the durable queue {:?}", queue.as_str())));
        }
        outcome.map_err(|cause| self.failure(cause))
    }

    pub fn close(&self, session: &Session) {
        let _ = self.link.within(CLOSING, session.connection.close(200, "".into()));
    }
}

pub struct Session {
    pub channel: Channel,
    connection: lapin::Connection,
}

impl Session {
    /// How many messages wait to be delivered. The answer also shows that the queue has had all that was sent before.
    pub async fn count(&self, queue: &ShortString) -> lapin::Result<u32> {
        let passive = QueueDeclareOptions { passive: true, ..Default::default() };
        Ok(self.channel.queue_declare(queue.clone(), passive, FieldTable::default()).await?.message_count())
    }
}
