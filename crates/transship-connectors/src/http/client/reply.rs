//! A reply whose body is yet to be read.

use std::io::Read;
use std::time::{Duration, Instant};

use chrono::{DateTime, NaiveDateTime, Utc};
use percent_encoding::percent_decode_str;
use reqwest::StatusCode;
use reqwest::blocking::Response;
use reqwest::header::{CONTENT_DISPOSITION, HeaderMap, LINK};
use transship_core::{Error, Kind, Result};
use url::Url;

use super::limiter::Permit;
use super::transport::first_cause;
use super::{Failure, Outcome, web_url};

/// Once the timeout has passed, a body must have come at least this fast, or it is taken for endless.
pub(super) const SLOWEST_BYTES_A_SECOND: u64 = 20_000;

pub struct Reply {
    /// The method and the place, for messages.
    pub label: String,
    pub url: Url,
    pub status: StatusCode,
    pub headers: HeaderMap,
    /// How many bytes of the body have been read.
    pub received: u64,
    response: Response,
    timeout: Duration,
    /// The time spent on the body, without that of the reader's own work.
    waited: Duration,
    _permit: Option<Permit>,
}

pub fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    std::str::from_utf8(headers.get(name)?.as_bytes()).ok().map(str::trim)
}

/// In any of HTTP's three spellings.
pub fn date(text: &str) -> Option<DateTime<Utc>> {
    let formats = ["%a, %d %b %Y %T GMT", "%A, %d-%b-%y %T GMT", "%a %b %e %T %Y"];
    formats.iter().find_map(|format| NaiveDateTime::parse_from_str(text, format).ok()).map(|time| time.and_utc())
}

/// The server's clock, or else ours.
pub fn clock(headers: &HeaderMap) -> DateTime<Utc> {
    header(headers, "date").and_then(date).unwrap_or_else(Utc::now)
}

/// Cuts at the first `separator` that is not within quotes.
fn cut(text: &str, separator: char) -> (&str, &str) {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let found = text.split_once(|next| {
        is_quoted ^= next == '"' && !is_escaped;
        is_escaped = next == '\\' && !is_escaped;
        next == separator && !is_quoted
    });
    found.unwrap_or((text, ""))
}

/// The target that has this relation in a `Link` header.
fn related<'a>(mut links: &'a str, relation: &str) -> Option<&'a str> {
    loop {
        let (target, rest) = links.split_once('<')?.1.split_once('>')?;
        let mut parameters;
        (parameters, links) = cut(rest, ',');
        while !parameters.is_empty() {
            let parameter;
            (parameter, parameters) = cut(parameters, ';');
            if let Some((name, value)) = parameter.split_once('=')
                && name.trim().eq_ignore_ascii_case("rel")
                && value.split(['"', '\'', ' ']).any(|own| own.eq_ignore_ascii_case(relation))
            {
                return Some(target);
            }
        }
    }
}

/// The name in a `Content-Disposition` header. Many servers put UTF-8 or Latin-1 in it as it is.
fn file_name(disposition: &[u8]) -> Option<String> {
    let text = |bytes: &[u8]| {
        String::from_utf8(bytes.to_vec()).unwrap_or_else(|_| bytes.iter().copied().map(char::from).collect())
    };
    let (disposition, mut plain) = (text(disposition), None);
    let mut rest = disposition.as_str();
    while !rest.is_empty() {
        let parameter;
        (parameter, rest) = cut(rest, ';');
        let Some((name, value)) = parameter.split_once('=') else { continue };
        let value = value.trim();
        let value = value.strip_prefix('"').and_then(|value| value.strip_suffix('"')).unwrap_or(value);
        match (name.trim().to_lowercase().as_str(), value.splitn(3, '\'').nth(2)) {
            ("filename*", Some(escaped)) => return Some(text(&percent_decode_str(escaped).collect::<Vec<_>>())),
            ("filename", _) => plain = Some(value.replace("\\\"", "\"")),
            _ => {}
        }
    }
    plain
}

impl Reply {
    pub(super) fn new(label: String, mut response: Response, permit: Option<Permit>, timeout: Duration) -> Self {
        let (url, status, headers) =
            (response.url().clone(), response.status(), std::mem::take(response.headers_mut()));
        Self { label, url, status, headers, received: 0, response, timeout, waited: Duration::ZERO, _permit: permit }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        header(&self.headers, name)
    }

    /// What the server calls the body. It may be any text at all.
    pub fn file_name(&self) -> Option<String> {
        file_name(self.headers.get(CONTENT_DISPOSITION)?.as_bytes())
    }

    /// Whether a body that starts with `head` is a web page.
    pub fn is_page(&self, head: &[u8]) -> bool {
        let head = String::from_utf8_lossy(&head[..head.len().min(256)]).to_lowercase();
        let head = head.trim_start_matches('\u{feff}').trim_start();
        let is_labelled = self.header("content-type").is_some_and(|media_type| media_type.contains("html"));
        let starts = ["<!doctype html", "<html", "<head>", "<body", "<h1", "<title>"];
        starts.iter().any(|start| head.starts_with(start)) || (is_labelled && head.starts_with('<'))
    }

    pub fn clock(&self) -> DateTime<Utc> {
        clock(&self.headers)
    }

    /// An address that the reply gives, which may be relative.
    pub fn link(&self, target: &str) -> Result<Url> {
        let what = format!("a link from {}", self.label);
        web_url(&what, self.url.join(target.trim())).map_err(|error| error.with_kind(Kind::Data))
    }

    /// What the `Link` headers give as `next` or `last`.
    pub fn related(&self, relation: &str) -> Result<Option<Url>> {
        let mut all = self.headers.get_all(LINK).iter().map(|links| String::from_utf8_lossy(links.as_bytes()));
        all.find_map(|links| related(&links, relation).map(|target| self.link(target))).transpose()
    }

    /// The next `size` bytes of the body, and fewer only at its end.
    pub fn block(&mut self, size: usize) -> Outcome<Vec<u8>> {
        let (mut block, mut buffer) = (Vec::new(), [0; 32 << 10]);
        while block.len() < size {
            let (room, started) = (buffer.len().min(size - block.len()), Instant::now());
            let count = self.response.read(&mut buffer[..room]).map_err(|cause| {
                Failure::Passing(Error::system(format!(
                    "the reply to {} was cut off: {}",
                    self.label,
                    first_cause(&cause)
                )))
            })?;
            if count == 0 {
                break;
            }
            block.extend_from_slice(&buffer[..count]);
            self.received += count as u64;
            self.waited += started.elapsed();
            if self.waited > self.timeout + Duration::from_secs(self.received / SLOWEST_BYTES_A_SECOND) {
                let error = Error::data(format!("the reply to {} trickles on and does not end", self.label));
                return Err(error.hint("if the server is only slow, raise the connection's `timeout`").into());
            }
        }
        Ok(block)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn links_may_have_commas_and_several_relations() {
        let links = r#"</a?ids=1,2>; title="x, <y>; rel=next"; rel=prev, </b;c>; REL="Last NEXT""#;
        assert_eq!(["prev", "next", "first"].map(|own| related(links, own)), [Some("/a?ids=1,2"), Some("/b;c"), None]);
    }

    #[test]
    fn a_file_name_may_be_quoted_escaped_or_in_latin_1() {
        let name = |header: &[u8]| file_name(header).unwrap_or_default();
        assert_eq!(name(br#"attachment; filename="a; \"b\".pdf"; size=1"#), "a; \"b\".pdf");
        assert_eq!(name(b"inline; FILENAME*=UTF-8'de'M%C3%BCller.pdf; filename=Mueller.pdf"), "Müller.pdf");
        assert_eq!(name(b"attachment; filename=M\xfcller.pdf"), "Müller.pdf");
        assert_eq!(name(b"attachment"), "");
    }

    #[test]
    fn dates_have_three_spellings() {
        let spellings =
            ["Tue, 05 Jan 2027 08:00:01 GMT", "Tuesday, 05-Jan-27 08:00:01 GMT", "Tue Jan  5 08:00:01 2027"];
        assert_eq!(spellings.map(|text| date(text).map(|time| time.timestamp())), [Some(1_799_136_001); 3]);
    }
}
