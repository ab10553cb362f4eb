//! Our own calls, on the ports and in the protocol (gRPC) that Ballista's have. Each is JSON beside raw bytes.

use std::io::ErrorKind::{BrokenPipe, UnexpectedEof};
use std::net::SocketAddr;
use std::sync::Arc;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::codegen::http::uri::PathAndQuery;
use tonic::server::ServerStreamingService;
use tonic::transport::Channel;
use tonic::{Code, Request, Response, Status};
use tonic_prost::ProstCodec;
use transship_core::{Error, Result};

const LONGEST_MESSAGE: usize = 1 << 30;

pub trait Call: Serialize + DeserializeOwned + Send + 'static {
    const PATH: &'static str;
    type Reply: Serialize + DeserializeOwned + Send + 'static;
}

pub struct Parcel<T> {
    pub head: T,
    pub bodies: Vec<Bytes>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Packet {
    #[prost(bytes = "vec", tag = "1")]
    head: Vec<u8>,
    #[prost(bytes = "bytes", repeated, tag = "2")]
    bodies: Vec<Bytes>,
}

impl<T: Serialize + DeserializeOwned> Parcel<T> {
    pub fn bare(head: T) -> Self {
        Self { head, bodies: Vec::new() }
    }

    fn pack(self) -> Result<Packet> {
        Ok(Packet { head: serde_json::to_vec(&self.head).map_err(Error::system)?, bodies: self.bodies })
    }

    fn unpack(Packet { head, bodies }: Packet) -> Result<Self> {
        let head = serde_json::from_slice(&head).map_err(|_| {
            Error::system("a message of the cluster is not understood").hint("run the same build everywhere")
        })?;
        Ok(Self { head, bodies })
    }
}

pub fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    let root = std::iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error);
    match root.downcast_ref::<std::io::Error>().map(std::io::Error::kind) {
        Some(UnexpectedEof | BrokenPipe) => "the other side closed it".to_owned(),
        _ => root.to_string(),
    }
}

/// A refusal is an answer. Any other failure is the connection's.
fn refusal(error: Error) -> Status {
    Status::failed_precondition(error.to_string())
}

pub type Replies<T> = BoxStream<'static, Result<Parcel<T>>>;

pub fn once<T: Send + 'static>(reply: Parcel<T>) -> Replies<T> {
    stream::iter([Ok(reply)]).boxed()
}

type Answer<C> = BoxFuture<'static, Result<Replies<<C as Call>::Reply>>>;
type Packets = BoxStream<'static, Result<Packet, Status>>;
type Handler<C> = dyn Fn(Parcel<C>, Option<SocketAddr>) -> Answer<C> + Send + Sync;

struct Answering<C: Call>(Arc<Handler<C>>);

impl<C: Call> ServerStreamingService<Packet> for Answering<C> {
    type Response = Packet;
    type ResponseStream = Packets;
    type Future = BoxFuture<'static, Result<Response<Packets>, Status>>;

    fn call(&mut self, request: Request<Packet>) -> Self::Future {
        let caller = request.remote_addr();
        let answer: Result<Answer<C>> = Parcel::<C>::unpack(request.into_inner()).map(|call| (self.0)(call, caller));
        Box::pin(async move {
            let replies = answer.map_err(refusal)?.await.map_err(refusal)?;
            Ok(Response::new(packed(replies)))
        })
    }
}

fn packed<T: Serialize + DeserializeOwned + Send + 'static>(replies: Replies<T>) -> Packets {
    replies.map(|reply| reply.and_then(Parcel::pack).map_err(refusal)).boxed()
}

/// A router that has `answer` take the calls of one kind, with `state` and the caller's address.
pub fn route<S, C, F>(state: &Arc<S>, answer: fn(Arc<S>, Parcel<C>, Option<SocketAddr>) -> F) -> axum::Router
where
    S: Send + Sync + 'static,
    C: Call,
    F: Future<Output = Result<Replies<C::Reply>>> + Send + 'static,
{
    let state = state.clone();
    let handler = move |request: axum::extract::Request| {
        let state = state.clone();
        let answering = Answering::<C>(Arc::new(move |call, caller| answer(state.clone(), call, caller).boxed()));
        respond(answering, request)
    };
    axum::Router::new().route(C::PATH, axum::routing::post(handler))
}

fn respond<C: Call>(
    answering: Answering<C>,
    request: axum::extract::Request,
) -> BoxFuture<'static, axum::response::Response> {
    Box::pin(async move {
        let codec = ProstCodec::<Packet, Packet>::default();
        let mut grpc = tonic::server::Grpc::new(codec).max_decoding_message_size(LONGEST_MESSAGE);
        grpc.server_streaming(answering, request).await.map(axum::body::Body::new)
    })
}

/// Another process of the cluster.
#[derive(Clone)]
pub struct Peer {
    pub channel: Channel,
    /// As messages show it.
    pub name: Arc<str>,
}

impl Peer {
    /// For a call with one reply. A failure of the connection is left as it is.
    pub async fn try_ask<C: Call>(&self, call: Parcel<C>) -> Result<Result<Parcel<C::Reply>, Status>> {
        let (request, path) = (Request::new(call.pack()?), PathAndQuery::from_static(C::PATH));
        let mut grpc = self.grpc();
        let reply = match grpc.ready().await {
            Ok(()) => grpc.unary(request, path, ProstCodec::<Packet, Packet>::default()).await,
            Err(cause) => Err(Status::from_error(Box::new(cause))),
        };
        match reply {
            Ok(reply) => Parcel::unpack(reply.into_inner()).map(Ok),
            Err(status) if status.code() == Code::FailedPrecondition => Err(self.failure(&status)),
            Err(status) => Ok(Err(status)),
        }
    }

    pub async fn ask<C: Call>(&self, call: Parcel<C>) -> Result<Parcel<C::Reply>> {
        self.try_ask(call).await?.map_err(|status| self.failure(&status))
    }

    /// For a call with many replies. Dropping them ends it.
    pub async fn follow<C: Call>(&self, call: Parcel<C>) -> Result<Replies<C::Reply>> {
        let (request, path) = (Request::new(call.pack()?), PathAndQuery::from_static(C::PATH));
        let mut grpc = self.grpc();
        grpc.ready().await.map_err(|cause| self.lost(&root_cause(&cause)))?;
        let replies = grpc.server_streaming(request, path, ProstCodec::<Packet, Packet>::default()).await;
        let (replies, peer) = (replies.map_err(|status| self.failure(&status))?.into_inner(), self.clone());
        Ok(replies.map(move |reply| Parcel::unpack(reply.map_err(|status| peer.failure(&status))?)).boxed())
    }

    fn grpc(&self) -> tonic::client::Grpc<Channel> {
        tonic::client::Grpc::new(self.channel.clone()).max_decoding_message_size(LONGEST_MESSAGE)
    }

    pub fn lost(&self, cause: &str) -> Error {
        Error::system(format!("the connection to {} was lost: {cause}", self.name))
    }

    fn failure(&self, status: &Status) -> Error {
        if status.code() != Code::FailedPrecondition {
            return self.lost(&cause_of(status));
        }
        let mut lines = status.message().split("\n  hint: ");
        let error = Error::system(lines.next().unwrap_or_default());
        lines.fold(error, |error, hint| error.hint(hint))
    }
}

pub fn cause_of(status: &Status) -> String {
    std::error::Error::source(status).map_or_else(|| status.message().to_owned(), root_cause)
}
