//! A request's body, which can be sent any number of times.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use reqwest::blocking::{Body, RequestBuilder};
use reqwest::header::CONTENT_TYPE;
use transship_core::Result;

use super::reply::SLOWEST_BYTES_A_SECOND;

pub type Opener = Arc<dyn Fn() -> Result<Box<dyn Read + Send>> + Send + Sync>;

#[derive(Clone)]
pub struct Payload {
    media_type: String,
    content: Content,
}

#[derive(Clone)]
enum Content {
    Held(Bytes),
    Streamed(u64, Opener),
}

impl Payload {
    pub fn of(media_type: &str, bytes: impl Into<Bytes>) -> Self {
        Self { media_type: media_type.to_owned(), content: Content::Held(bytes.into()) }
    }

    pub fn json(text: String) -> Self {
        Self::of("application/json", text)
    }

    pub fn streamed(media_type: &str, size: u64, open: Opener) -> Self {
        Self { media_type: media_type.to_owned(), content: Content::Streamed(size, open) }
    }

    /// The time to send it comes on top of the `timeout` for the answer.
    pub(super) fn attach(&self, builder: RequestBuilder, timeout: Duration) -> Result<RequestBuilder> {
        let (size, body) = match &self.content {
            Content::Held(bytes) => (bytes.len() as u64, Body::from(bytes.clone())),
            Content::Streamed(size, open) => (*size, Body::sized(open()?, *size)),
        };
        let builder = builder.header(CONTENT_TYPE, &self.media_type).body(body);
        Ok(if size < 1 << 20 {
            builder
        } else {
            builder.timeout(timeout + Duration::from_secs(size / SLOWEST_BYTES_A_SECOND))
        })
    }
}
