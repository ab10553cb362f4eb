//! Rates, times and sizes as people write them.

use std::time::Duration;

use serde::Deserialize;

const LONGEST: Duration = Duration::from_secs(31 * 24 * 3600);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Rate {
    pub requests: u32,
    pub window: Duration,
}

impl TryFrom<String> for Rate {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parse = |(requests, window): (&str, &str)| {
            let one = if window.trim().starts_with(char::is_alphabetic) { "1" } else { "" };
            let Span(window) = format!("{one}{}", window.trim()).try_into().ok()?;
            Some(Self { requests: requests.trim().parse().ok().filter(|requests| *requests > 0)?, window })
        };
        text.split_once('/').and_then(parse).ok_or("it takes requests and a time, as in 50/10s, 200/s or 1000/h")
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Span(pub Duration);

impl TryFrom<String> for Span {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let span = humantime::parse_duration(&text).ok().filter(|span| !span.is_zero() && *span <= LONGEST);
        span.map(Self).ok_or("it takes a time above zero and of at most 31 days, such as 500ms, 30s or 2h")
    }
}

#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Size(pub u64);

impl TryFrom<String> for Size {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(|bytesize::ByteSize(bytes)| Self(bytes)).map_err(|_| "it takes a size, such as 500MB")
    }
}
