//! Requests to one broker, one at a time.

use std::error::Error;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use kafka_protocol::error::ParseResponseErrorCode;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{
    ApiVersionsRequest, RequestHeader, ResponseHeader, SaslAuthenticateRequest, SaslHandshakeRequest,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, Request};
use rsasl::prelude::{Mechname, SASLClient, SASLConfig};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use transship_core::Secret;

/// A refusal is a [`kafka_protocol::ResponseError`].
pub type Failure = Box<dyn Error + Send + Sync>;

const MOST_REPLY_BYTES: u32 = 128 << 20;

pub struct Login {
    pub mechanism: &'static str,
    pub user: String,
    pub password: Secret,
}

trait Socket: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Socket for T {}

/// It cannot be used again after a request that failed or was dropped.
pub struct Broker {
    socket: Box<dyn Socket>,
    versions: Vec<ApiVersion>,
}

pub fn check(code: i16) -> Result<(), Failure> {
    code.err().map_or(Ok(()), |refusal| Err(refusal.into()))
}

impl Broker {
    pub async fn open(
        (host, port): (&str, u16),
        tls: Option<Arc<rustls::ClientConfig>>,
        login: Option<&Login>,
    ) -> Result<Self, Failure> {
        let plain = TcpStream::connect((host, port)).await?;
        plain.set_nodelay(true)?;
        let socket: Box<dyn Socket> = match tls {
            Some(tls) => Box::new(TlsConnector::from(tls).connect(host.to_owned().try_into()?, plain).await?),
            None => Box::new(plain),
        };
        let mut broker = Self { socket, versions: Vec::new() };
        broker.versions = broker.ask(&ApiVersionsRequest::default(), 0).await?.api_keys;
        if let Some(login) = login {
            broker.log_in(login).await?;
        }
        Ok(broker)
    }

    async fn log_in(&mut self, Login { mechanism, user, password }: &Login) -> Result<(), Failure> {
        check(self.ask(&SaslHandshakeRequest::default().with_mechanism((*mechanism).into()), 1).await?.error_code)?;
        let client = SASLClient::new(SASLConfig::with_credentials(None, user.clone(), password.expose().to_owned())?);
        let (mut session, mut challenge) = (client.start_suggested(&[Mechname::parse(mechanism.as_bytes())?])?, None);
        loop {
            let mut proof = Vec::new();
            let state = session.step(challenge.as_deref(), &mut proof)?;
            if state.has_sent_message() {
                let reply = self.ask(&SaslAuthenticateRequest::default().with_auth_bytes(proof.into()), 1).await?;
                check(reply.error_code)?;
                challenge = Some(reply.auth_bytes);
            }
            if state.is_finished() {
                return Ok(());
            }
        }
    }

    /// Speaks `version`, or the newest of an older broker.
    pub async fn ask<R: Request>(&mut self, request: &R, version: i16) -> Result<R::Response, Failure> {
        let known = self.versions.iter().find(|known| known.api_key == R::KEY);
        let version = known.map_or(version, |known| known.max_version.min(version));
        let header = RequestHeader::default().with_request_api_key(R::KEY).with_request_api_version(version);
        let mut frame = vec![0; 4];
        header.with_client_id(Some("transship".into())).encode(&mut frame, R::header_version(version))?;
        request.encode(&mut frame, version)?;
        let length = u32::try_from(frame.len() - 4)?;
        frame.as_mut_slice().put_u32(length);
        self.socket.write_all(&frame).await?;
        self.socket.flush().await?;

        let closed = |cause: std::io::Error| -> Failure {
            match cause.kind() {
                std::io::ErrorKind::UnexpectedEof => "it closed the connection; does it want TLS or a login?".into(),
                _ => cause.into(),
            }
        };
        let length = self.socket.read_u32().await.map_err(closed)?;
        if length > MOST_REPLY_BYTES {
            return Err("its reply is not Kafka's, or is over 128 MiB; for TLS, write kafkas://".into());
        }
        let mut reply = vec![0; length as usize];
        self.socket.read_exact(&mut reply).await?;
        let mut reply = Bytes::from(reply);
        ResponseHeader::decode(&mut reply, R::Response::header_version(version))?;
        Ok(R::Response::decode(&mut reply, version)?)
    }
}
