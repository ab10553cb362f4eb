//! One file at an https:// or http:// URL.
//!
//! Of a Parquet file only the ranges that are needed are fetched. Any other is read whole and more than once, so it is
//! fetched once, into the encrypted spool.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use bytesize::ByteSize;
use parking_lot::Mutex;
use percent_encoding::percent_decode_str;
use reqwest::StatusCode;
use transship_core::{Error, Result, Source, Spooled, id};
use transship_formats::{FileName, Stored, Syntax};
use twox_hash::XxHash3_128;

use super::source::FileSource;
use super::storage::CHANGED;
use super::storage::ranged::{Ranged, Version};
use crate::http::client::{Client, Failure, Outcome, Reply, Request, header};
use crate::{Connection, Context};

const BLOCK_BYTES: usize = 256 << 10;
/// For a reply that does not say how long it is, and may never end.
const UNANNOUNCED_BYTES: u64 = 16_000_000_000;

/// The bytes, and their revision.
type Fetched = (Arc<dyn Stored>, String);

/// What tells this version of the file from others, where the server says.
fn validator(reply: &Reply) -> Option<String> {
    reply.header("etag").filter(|tag| !tag.starts_with("W/")).or(reply.header("last-modified")).map(str::to_owned)
}

/// The first byte of a partial reply, and the size of the whole.
fn part(reply: &Reply) -> Option<(u64, u64)> {
    let range = reply.header("content-range").filter(|_| reply.status == StatusCode::PARTIAL_CONTENT)?;
    let (range, size) = range.strip_prefix("bytes ")?.split_once('/')?;
    Some((range.split_once('-')?.0.parse().ok()?, size.parse().ok()?))
}

fn request(client: &Client, range: Option<String>) -> Result<Request> {
    let mut request = Request::get(client.with_params(client.base.clone()));
    request.headers.extend(range.map(|range| header("range", &format!("bytes={range}"))).transpose()?);
    Ok(request)
}

/// Whether only the reader of APIs can make sense of it: it has more pages, or is not what its name says.
fn is_of_api(reply: &Reply, syntax: Option<Syntax>, head: &[u8]) -> bool {
    let media_type = reply.header("content-type").unwrap_or_default().to_lowercase();
    let is_recoded = media_type.split_once("charset=").is_some_and(|(_, charset)| !charset.contains("utf-8"));
    let is_json = media_type.contains("json") && matches!(syntax, Some(Syntax::Csv | Syntax::Tsv));
    let is_text = matches!(syntax, Some(Syntax::Csv | Syntax::Tsv | Syntax::Jsonl));
    !matches!(reply.related("next"), Ok(None)) || (is_recoded && is_text) || is_json || reply.is_page(head)
}

#[derive(Clone)]
struct Parts {
    client: Client,
    size: u64,
    validator: String,
}

impl Parts {
    fn fetch(&self, range: &Range<u64>) -> Result<Bytes> {
        let length = (range.end - range.start) as usize;
        let receive = |mut reply: Reply| {
            if part(&reply) != Some((range.start, self.size)) || validator(&reply).as_ref() != Some(&self.validator) {
                return Err(Error::system(CHANGED).into());
            }
            let cut = Failure::Passing(Error::system(format!("the reply to {} was cut off", reply.label)));
            Some(reply.block(length)?).filter(|bytes| bytes.len() == length).ok_or(cut)
        };
        Ok(self
            .client
            .call(&request(&self.client, Some(format!("{}-{}", range.start, range.end - 1)))?, receive)?
            .into())
    }
}

impl Version for Parts {
    fn size(&self) -> u64 {
        self.size
    }

    async fn get(self, range: Range<u64>) -> io::Result<Bytes> {
        tokio::task::spawn_blocking(move || self.fetch(&range)).await?.map_err(io::Error::other)
    }
}

/// As much of the file as has come.
struct Download {
    bytes: Spooled,
    content: XxHash3_128,
    /// Only if a request for the rest can be trusted.
    validator: Option<String>,
}

struct Fetcher<'a> {
    client: Client,
    syntax: Option<Syntax>,
    connection: &'a Connection,
    context: &'a Context,
    download: Mutex<Option<Download>>,
}

impl Fetcher<'_> {
    /// `None` if it turns out to be an API's reply.
    fn receive(&self, mut reply: Reply) -> Outcome<Option<Fetched>> {
        let (mut kept, is_partial) = (self.download.lock(), reply.status == StatusCode::PARTIAL_CONTENT);
        let (length, validator) = (reply.header("content-length").map(str::to_owned), validator(&reply));
        let mut block = Vec::new();
        match (&*kept, part(&reply), validator.clone()) {
            (Some(kept), Some((start, _)), Some(_)) if start == kept.bytes.size() && kept.validator == validator => {}
            (None, Some((0, size)), Some(validator)) => {
                let revision = id::digest(&format!("{size} {validator}"));
                return Ok(Some((
                    Arc::new(Ranged::new(Parts { client: self.client.clone(), size, validator })),
                    revision,
                )));
            }
            (_, _, validator) => {
                // A reply without a length may have been unpacked on its way, and its ranges would be of other bytes.
                let validator = validator.filter(|_| length.is_some() && !is_partial);
                *kept = Some(Download {
                    bytes: Spooled::new((self.context.spools)()),
                    content: XxHash3_128::new(),
                    validator,
                });
                if is_partial {
                    return Err(Failure::Passing(Error::system(format!("cannot read {}: {CHANGED}", reply.label))));
                }
                block = reply.block(BLOCK_BYTES)?;
                if is_of_api(&reply, self.syntax, &block) {
                    return Ok(None);
                }
            }
        }
        let most = self
            .connection
            .max_reply
            .map_or(if length.is_some() { u64::MAX } else { UNANNOUNCED_BYTES }, |most| most.0);
        let download = kept.as_mut().ok_or_else(Error::cancelled)?;
        loop {
            download.content.write(&block);
            download.bytes.push(&block)?;
            if download.bytes.size() > most {
                let limit = ByteSize(most).display().si();
                return Err(Error::data(format!(
                    "the reply to {} goes on beyond {limit}, which is the limit",
                    reply.label
                ))
                .hint("if it really is that large, raise the connection's `max_reply`")
                .into());
            }
            block = reply.block(BLOCK_BYTES)?;
            if block.is_empty() {
                let Download { bytes, content, .. } = kept.take().ok_or_else(Error::cancelled)?;
                return Ok(Some((Arc::new(Arc::new(bytes.close()?)), format!("{:x}", content.finish_128()))));
            }
        }
    }

    fn fetch(&self) -> Result<Option<Fetched>> {
        Ok(self.client.retry(|| {
            let range = match &*self.download.lock() {
                None => (self.syntax == Some(Syntax::Parquet)).then(|| "0-0".to_owned()),
                Some(kept) => {
                    kept.validator.as_ref().filter(|_| kept.bytes.size() > 0).map(|_| format!("{}-", kept.bytes.size()))
                }
            };
            // The client repeats a request that fails. One whose body is cut off is repeated here, for the rest.
            self.client.call(&request(&self.client, range)?, |reply| Ok(self.receive(reply))).map_err(Error::from)?
        })?)
    }
}

/// `None` unless the connection is plainly that of a file. Plain JSON is left to the reader of APIs, which finds its rows.
pub fn source(connection: &Connection, context: &Context) -> Result<Option<Box<dyn Source>>> {
    if !connection.streams.is_empty() || connection.paginate.is_some() || connection.rows.is_some() {
        return Ok(None);
    }
    let client = Client::new(connection, context.memory())?;
    let shown = client.shown(&client.base);
    let name =
        percent_decode_str(shown.splitn(4, '/').nth(3).and_then(|path| path.rsplit('/').next()).unwrap_or_default());
    let name = name.decode_utf8_lossy().replace(['/', '\\'], "_");
    let format = FileName::parse(&name).format(connection.format);
    let is_file = format.is_some_and(|format| format.syntax != Syntax::Json || format.compression.is_some());
    if name.is_empty() || !(is_file || name.to_lowercase().ends_with(".zip")) {
        return Ok(None);
    }
    client.prepare()?;
    let fetcher =
        Fetcher { client, syntax: format.map(|format| format.syntax), connection, context, download: Mutex::default() };
    let Some(fetched) = fetcher.fetch()? else { return Ok(None) };
    Ok(Some(Box::new(FileSource::of_bytes((&shown, name.as_ref()), fetched, connection, context)?)))
}
