//! Turns a reply into a page on the shelf.

use std::io::Read;
use std::path::Path;

use bytesize::ByteSize;
use parking_lot::Mutex;
use reqwest::StatusCode;
use serde_json::value::RawValue;
use transship_core::{Error, Result, Wishes, names};
use transship_formats::{FileName, Format, Input, Syntax};
use twox_hash::XxHash3_128;
use url::Url;

use super::charset::Charset;
use super::paging::Position;
use super::plan::Plan;
use super::shelf::{BLOCK_BYTES, Page};
use super::walk::Walk;
use super::{CLOCK_COLUMN, JSON_BYTES, read};
use crate::Connection;
use crate::http::JsonPath;
use crate::http::client::{Failure, Outcome, Reply};
use crate::http::json::{Json, quoted};
use crate::http::template::{fill_text, whole};

/// Where APIs commonly put their rows.
const ENVELOPES: [&str; 6] = ["data", "items", "results", "records", "rows", "value"];
/// What an API says in the place of rows has one of the first two keys, and none but these.
const REMARKS: [&str; 9] =
    ["message", "detail", "code", "status", "statusCode", "success", "ok", "title", "documentation_url"];

/// Held while a reply of more than one block is in memory.
static LARGE: Mutex<()> = Mutex::new(());

#[derive(Default)]
pub struct Received {
    pub page: Page,
    /// Of a file, they are counted only where the paging needs that.
    pub rows: u64,
    /// A digest of the rows. `None` if there are none.
    pub content: Option<u128>,
    pub next: Option<Position>,
    pub last: Option<Url>,
}

fn format_of(reply: &Reply, stated: Option<Format>) -> Format {
    let media_type = reply.header("content-type").unwrap_or_default().to_lowercase();
    let known = [
        ("ndjson", Syntax::Jsonl),
        ("jsonl", Syntax::Jsonl),
        ("json", Syntax::Json),
        ("csv", Syntax::Csv),
        ("tab-separated", Syntax::Tsv),
        ("parquet", Syntax::Parquet),
        ("spreadsheetml", Syntax::Xlsx),
        ("/xml", Syntax::Xml),
    ];
    let typed = known.iter().find(|(word, _)| media_type.contains(word)).map(|(_, syntax)| *syntax);
    let name =
        FileName::parse(Path::new(reply.url.path()).file_name().and_then(|name| name.to_str()).unwrap_or_default());
    // Many servers call JSON Lines plain JSON.
    let named = name.syntax.filter(|named| typed.is_none() || (*named, typed) == (Syntax::Jsonl, Some(Syntax::Json)));
    let syntax = stated.map(|stated| stated.syntax).or(named).or(typed).unwrap_or(Syntax::Json);
    Format { syntax, compression: stated.and_then(|stated| stated.compression).or(name.compression) }
}

fn refuse_html(reply: &Reply, head: &[u8]) -> Result<()> {
    if reply.is_page(head) {
        return Err(Error::data(format!("{} answered {} with an HTML page, not with rows", reply.label, reply.status))
            .hint("it may be a login or an error page: check the URL, `auth`, and any proxy on the way"));
    }
    Ok(())
}

fn not_json(reply: &Reply, cause: &serde_json::Error) -> Failure {
    match cause.is_eof() {
        true => {
            Failure::Passing(Error::data(format!("the reply to {} was cut off: its JSON does not end", reply.label)))
        }
        false => Error::data(format!("the reply to {} is not JSON: {cause}", reply.label))
            .hint("if it is in another format, set the stream's `format`")
            .into(),
    }
}

fn text<'a>(reply: &Reply, bytes: &'a [u8]) -> Outcome<&'a str> {
    std::str::from_utf8(bytes).map_err(|cause| match cause.error_len() {
        None => Failure::Passing(Error::data(format!("the reply to {} was cut off within a character", reply.label))),
        Some(_) => Error::data(format!("the reply to {} is not UTF-8 text", reply.label))
            .hint("if it is not JSON, set the stream's `format`")
            .into(),
    })
}

/// A short reply that is not a page of rows. An empty one is `null`.
pub fn document(reply: &mut Reply) -> Outcome<String> {
    let bytes = reply.block(BLOCK_BYTES)?;
    refuse_html(reply, &bytes)?;
    let text = Some(text(reply, &bytes)?).filter(|text| !text.trim().is_empty()).unwrap_or("null");
    Json::parse(text).map(|json| json.text().to_owned()).map_err(|cause| not_json(reply, &cause))
}

impl Walk<'_> {
    /// Whether the replies' JSON must be looked into, and cannot just be kept as files.
    fn looks_inside(&self) -> bool {
        let (plan, endpoint) = (self.plan, &self.plan.endpoint);
        let adds = !endpoint.add.is_empty() || endpoint.cursor.as_ref().is_some_and(|cursor| cursor.clock);
        adds || plan.has_children || plan.paging.reads_json()
    }

    pub fn receive(&self, at: &Position, mut reply: Reply) -> Outcome<Received> {
        if reply.status == StatusCode::NO_CONTENT {
            return Ok(Received { next: self.plan.paging.next(at, &reply, None, 0)?, ..Received::default() });
        }
        let (format, Connection { csv, json, .. }) = (format_of(&reply, self.plan.format), &self.api.connection);
        let is_text =
            format.compression.is_none() && !matches!(format.syntax, Syntax::Parquet | Syntax::Xlsx | Syntax::Xml);
        let is_stated = csv.encoding.is_some() || json.encoding.is_some();
        let mut charset = if is_text && !is_stated { Charset::of(&reply) } else { Charset::AsSent };
        let mut block = charset.block(&mut reply)?;
        refuse_html(&reply, &block)?;
        let is_json = matches!(format, Format { syntax: Syntax::Json | Syntax::Jsonl, compression: None });
        let has_path = format.syntax == Syntax::Json && self.plan.endpoint.rows.is_some();
        let must_fit = self.looks_inside() || has_path;
        if !is_json && must_fit {
            return Err(Error::usage(format!("{} answers in {format}, but this stream needs plain JSON", reply.label))
                .hint("`rows`, `add`, `clock`, child streams, and paging by `next` or `cursor` all look into JSON")
                .into());
        }
        if is_json && reply.received < BLOCK_BYTES as u64 {
            return self.take_json(at, &reply, format, &block);
        }
        let usual = if self.plan.endpoint.export.is_some() { 16_000_000_000 } else { 256_000_000 };
        let most = self.api.connection.max_reply.map_or(usual, |most| most.0);
        let (mut page, mut content) = (Page { file: Some(format), ..Page::default() }, XxHash3_128::new());
        while !block.is_empty() {
            let (limit, hint) = match must_fit && JSON_BYTES < most {
                true => (JSON_BYTES, "ask for smaller pages"),
                false => (most, "if it really is that large, raise the connection's `max_reply`"),
            };
            if reply.received > limit {
                let limit = ByteSize(limit).display().si();
                let error =
                    Error::data(format!("the reply to {} goes on beyond {limit}, which is the limit", reply.label));
                return Err(error.hint(hint).into());
            }
            content.write(&block);
            page.blocks.push(self.shelf.put(block)?);
            block = charset.block(&mut reply)?;
        }
        let file = self.shelf.joined(&page.blocks);
        if is_json && reply.received <= JSON_BYTES {
            let (_turn, mut bytes) = (LARGE.lock(), Vec::with_capacity(reply.received as usize));
            file.read_from(0).and_then(|mut file| file.read_to_end(&mut bytes)).map_err(Error::system)?;
            return self.take_json(at, &reply, format, &bytes);
        }
        let rows = match self.plan.paging.counts_rows() && !page.blocks.is_empty() {
            true => self.count(Input { name: reply.label.clone(), format, bytes: file })?,
            false => page.blocks.len() as u64,
        };
        let (next, last) = (self.plan.paging.next(at, &reply, None, rows)?, reply.related("last").ok().flatten());
        Ok(Received { page, rows, content: (rows > 0).then(|| content.finish_128()), next, last })
    }

    fn count(&self, input: Input) -> Result<u64> {
        let (mut reading, mut rows) = (read(&[input], &self.api.connection, &Wishes::default())?, 0);
        reading.settle(0)?;
        for split in reading.splits() {
            reading.read(&split, &mut |chunk| {
                rows += chunk.rows.num_rows() as u64;
                Ok(())
            })?;
        }
        Ok(rows)
    }

    fn take_json(&self, at: &Position, reply: &Reply, format: Format, bytes: &[u8]) -> Outcome<Received> {
        let text = text(reply, bytes)?;
        let json = (format.syntax == Syntax::Json).then(|| Json::parse(text)).transpose();
        let json = json.map_err(|cause| not_json(reply, &cause))?;
        let rows = match &json {
            Some(json) => self.rows_of(at, reply, json)?,
            None => {
                let lines = serde_json::Deserializer::from_str(text.trim_start_matches('\u{feff}')).into_iter();
                let lines = lines.map(|line| line.map(RawValue::get));
                lines.collect::<Result<_, _>>().map_err(|cause| not_json(reply, &cause))?
            }
        };
        let count = rows.len() as u64;
        let (next, last) =
            (self.plan.paging.next(at, reply, json.as_ref(), count)?, reply.related("last").ok().flatten());
        let (added, mut page, mut content) = (self.added(reply)?, Page::default(), XxHash3_128::new());
        let mut lines = Vec::with_capacity(bytes.len().min(BLOCK_BYTES) + 64);
        for (number, row) in (1..).zip(rows) {
            write_line(row, &added, &mut lines);
            if lines.len() >= BLOCK_BYTES || number == count {
                content.write(&lines);
                page.blocks.push(self.shelf.put(std::mem::take(&mut lines))?);
            }
        }
        Ok(Received { page, rows: count, content: (count > 0).then(|| content.finish_128()), next, last })
    }

    /// Why a reply that is no list cannot be taken for a row, or for none.
    fn misfit(&self, at: &Position, json: &Json) -> Option<&'static str> {
        let (Plan { endpoint, paging, .. }, keys) = (self.plan, json.keys());
        let is_later = *at != paging.first() && endpoint.export.is_none() && !paging.reads_json();
        let own_key: Vec<&String> = endpoint.key.iter().filter(|name| !endpoint.add.contains_key(*name)).collect();
        let has_key = names::line_up(&own_key, &keys).iter().any(Option::is_some);
        let is_remark =
            keys.iter().all(|key| REMARKS.contains(key)) && keys.iter().any(|key| REMARKS[..2].contains(key));
        match json {
            Json::Array(..) => None,
            // That is how some languages write an empty list, with which counted pages end.
            Json::Other("null") if !is_later || paging.counts_rows() => None,
            _ if is_later => Some("a page that is no list"),
            _ if !has_key && !own_key.is_empty() => Some("something that lacks the stream's `key`"),
            _ => (is_remark && !has_key).then_some("only a message"),
        }
    }

    fn rows_of<'a>(&self, at: &Position, reply: &Reply, json: &Json<'a>) -> Result<Vec<&'a str>> {
        let (endpoint, quote) = (&self.plan.endpoint, |text: &str| self.api.client.quote(text.as_bytes()));
        let complaint = json.complaint();
        let Some(path) = &endpoint.rows else {
            let holds_rows = |key: &&str| {
                let inside = json.member(key).and_then(|list| list.strip_prefix('['));
                inside.is_some_and(|inside| inside.trim_start().starts_with(['{', ']']))
            };
            let is_record = endpoint.key.iter().any(|key| json.member(key).is_some());
            let error = match (complaint, ENVELOPES.into_iter().chain([self.plan.name.as_str()]).find(holds_rows)) {
                (Some(said), _) if !is_record => {
                    Error::data(format!("{} answered {} with an error: {}", reply.label, reply.status, quote(said)))
                }
                (_, Some(key)) if !is_record => {
                    Error::usage(format!("the reply to {} has a list under {key:?}", reply.label))
                        .hint(format!("if those are the rows, set `rows: $.{key}`"))
                }
                _ => match self.misfit(at, json) {
                    Some(what) => {
                        let said = ["message", "detail"].iter().find_map(|key| json.telling(key));
                        let said = said.map(|said| format!(": {}", quote(said))).unwrap_or_default();
                        Error::data(format!("{} answered {} with {what}{said}", reply.label, reply.status))
                    }
                    None => return Ok(json.rows(&JsonPath::default()).unwrap_or_default()),
                },
            };
            return Err(error.hint("if the whole reply is one row, set `rows: $`"));
        };
        // Some APIs answer with a bare empty list where they have nothing to wrap.
        let rows = json.rows(path).or((json.text() == "[]").then(Vec::new));
        rows.filter(|rows| !rows.is_empty() || complaint.is_none()).ok_or_else(|| {
            let error = Error::data(format!("the reply to {} has nothing at {path}", reply.label));
            match (complaint.or_else(|| json.telling("message")), &json.keys()[..]) {
                (Some(said), _) => error.hint(format!("the server says {}", quote(said))),
                (_, []) => error.hint("if the reply itself is the rows, set `rows: $`"),
                (_, keys) => error.hint(format!("it has {}; check `rows`", quote(&names::listed(keys)))),
            }
        })
    }

    /// The members that each row gains, as JSON.
    fn added(&self, reply: &Reply) -> Result<String> {
        let mut members = Vec::new();
        for (name, template) in &self.plan.endpoint.add {
            let value = match whole(template, &self.values) {
                Some(json) => json.replace(['\n', '\r'], " "),
                None => quoted(&fill_text(template, &self.values)?),
            };
            members.push(format!("{}:{value}", quoted(name)));
        }
        if self.plan.endpoint.cursor.as_ref().is_some_and(|cursor| cursor.clock) {
            let first_reply = self.clock.get_or_init(|| reply.clock());
            members.push(format!("\"{CLOCK_COLUMN}\":\"{}\"", first_reply.format("%FT%TZ")));
        }
        Ok(members.join(","))
    }
}

/// A row that is no object becomes the column `value`, as in a file.
fn write_line(row: &str, added: &str, lines: &mut Vec<u8>) {
    let start = lines.len();
    let (opening, members) = row.strip_suffix('}').map_or(("{\"value\":", row), |members| ("", members));
    let comma = if added.is_empty() || members.trim_end() == "{" { "" } else { "," };
    [opening, members, comma, added, "}"].iter().for_each(|part| lines.extend_from_slice(part.as_bytes()));
    // In valid JSON, a line break is only ever white space.
    if memchr::memchr2(b'\n', b'\r', &lines[start..]).is_some() {
        lines[start..].iter_mut().filter(|byte| matches!(byte, b'\n' | b'\r')).for_each(|byte| *byte = b' ');
    }
    lines.push(b'\n');
}
