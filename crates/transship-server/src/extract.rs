//! The parts of a request, read within limits. What is malformed becomes a [`Problem`].

use std::time::Duration;

use axum::extract::{FromRequest, FromRequestParts, Request};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use http_body_util::BodyExt;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;

use crate::access::Caller;
use crate::problem::{Problem, Reply};

/// How large a body may be, and how long it may take to arrive.
struct Limit {
    bytes: usize,
    shown: &'static str,
    time: Duration,
}

const OF_STRANGERS: Limit = Limit { bytes: 16 << 10, shown: "16 KiB", time: Duration::from_secs(30) };
const OF_JSON: Limit = Limit { bytes: 8 << 20, shown: "8 MiB", time: Duration::from_secs(120) };
const OF_UPLOADS: Limit = Limit { bytes: 32 << 20, shown: "32 MiB", time: Duration::from_secs(600) };
/// The rest of a body that is too large is discarded for so long, since most clients read no answer while they send.
const LINGER: Duration = Duration::from_secs(3);

async fn read(request: Request, limit: &Limit) -> Reply<Bytes> {
    let limit = if request.extensions().get::<Caller>().is_some() { limit } else { &OF_STRANGERS };
    let mut body = request.into_body();
    let whole = async {
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame.map_err(|_| Problem::new(StatusCode::BAD_REQUEST, "the request broke off"))?;
            let data = frame.into_data().unwrap_or_default();
            if bytes.len() + data.len() > limit.bytes {
                drop(bytes);
                let _ = timeout(LINGER, async { while let Some(Ok(_)) = body.frame().await {} }).await;
                let message = format!("the request is larger than {}", limit.shown);
                return Err(Problem::new(StatusCode::PAYLOAD_TOO_LARGE, message));
            }
            bytes.extend_from_slice(&data);
        }
        Ok(Bytes::from(bytes))
    };
    let late = |_| Problem::new(StatusCode::REQUEST_TIMEOUT, "the request took too long to arrive");
    timeout(limit.time, whole).await.map_err(late)?
}

/// What follows the library's own opening words.
fn cause(rejection: &str) -> &str {
    rejection.split_once(": ").map_or(rejection, |(_, cause)| cause)
}

async fn json_text(request: Request) -> Reply<Bytes> {
    let kind = request.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok()).unwrap_or_default();
    let kind = kind.split(';').next().unwrap_or_default().trim().to_ascii_lowercase();
    match read(request, &OF_JSON).await? {
        bytes if bytes.is_empty() => Ok(Bytes::from_static(b"{}")),
        bytes if kind == "application/json" || kind.starts_with("application/") && kind.ends_with("+json") => {
            Ok(if bytes.starts_with("\u{feff}".as_bytes()) { bytes.slice(3..) } else { bytes })
        }
        _ => Err(Problem::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the request is not marked as JSON")
            .hint("send the header `Content-Type: application/json`")),
    }
}

/// A JSON body. An empty one reads as `{}`.
pub struct Json<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Json<T> {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Reply<Self> {
        let text = json_text(request).await?;
        axum::Json::<T>::from_bytes(&text).map(|json| Self(json.0)).map_err(|rejection| {
            Problem::new(rejection.status(), format!("the request's JSON is wrong: {}", cause(&rejection.body_text())))
        })
    }
}

impl<T: Serialize> IntoResponse for Json<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

/// A file, as the whole body.
pub struct Upload(pub Bytes);

impl<S: Send + Sync> FromRequest<S> for Upload {
    type Rejection = Problem;

    async fn from_request(request: Request, _: &S) -> Reply<Self> {
        read(request, &OF_UPLOADS).await.map(Self)
    }
}

/// All of the path's parameters, `env` too.
pub struct Path<T>(pub T);

impl<T: DeserializeOwned + Send, S: Send + Sync> FromRequestParts<S> for Path<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Reply<Self> {
        let path = axum::extract::Path::<T>::from_request_parts(parts, state).await;
        path.map(|path| Self(path.0)).map_err(|rejection| Problem::new(rejection.status(), rejection.body_text()))
    }
}

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequestParts<S> for Query<T> {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Reply<Self> {
        axum::extract::Query::<T>::try_from_uri(&parts.uri).map(|query| Self(query.0)).map_err(|rejection| {
            Problem::new(rejection.status(), format!("the query is wrong: {}", cause(&rejection.body_text())))
        })
    }
}
