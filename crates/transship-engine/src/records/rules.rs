//! What a stream's options say of one record: its key, its version, and today's shape.

use std::borrow::Cow;

use transship_core::{Envelope, Error, Result, excerpt};
use transship_formats::json::unquote;
use transship_transform::patch::{Correction, Json, Pointer, Upgrade, find, plainly_differ};
use transship_transform::{Ordinal, fingerprint};

use super::RecordsOptions;
use crate::cursor;

/// A column, or a member of one, as in `id.bioguide`.
#[derive(Debug, Clone)]
pub struct Field {
    pub name: String,
    parts: Vec<String>,
}

impl Field {
    fn new(name: &str) -> Self {
        Self { name: name.to_owned(), parts: cursor::parts(name).into_iter().map(str::to_owned).collect() }
    }

    /// Its JSON, unless it is absent or null.
    pub fn of<'a>(&self, record: &'a [u8]) -> Option<&'a [u8]> {
        let member = || find(record, &self.parts).filter(|_| self.is_nested());
        find(record, &[&self.name]).or_else(member).filter(|value| value != b"null")
    }

    pub fn is_nested(&self) -> bool {
        self.parts.len() > 1
    }

    /// The names that lead to it in this record.
    pub fn path(&self, record: &[u8]) -> &[String] {
        if find(record, &[&self.name]).is_some() { std::slice::from_ref(&self.name) } else { &self.parts }
    }
}

/// A key's value as text, so that `12` and `"12"` are one key.
pub fn key_text(value: &[u8]) -> Option<String> {
    let text = String::from_utf8(unquote(value, &mut Vec::new()).to_vec()).ok()?;
    (!text.is_empty() && value != b"null" && !matches!(value, [b'{' | b'[', ..])).then_some(text)
}

/// A key of several columns is a JSON list of their texts.
pub fn joined(mut values: Vec<String>) -> String {
    if values.len() == 1 { values.remove(0) } else { serde_json::Value::from(values).to_string() }
}

#[derive(Debug, Clone)]
pub struct Rules {
    pub key: Vec<Field>,
    version: Option<Field>,
    upgrades: Vec<Upgrade>,
}

/// A row of the source that has a key, and a version if it needs one.
pub struct Scrape<'a> {
    pub key: String,
    pub version: Option<Ordinal>,
    pub body: &'a [u8],
    pub headers: &'a str,
    /// Stands for its message's id and its content, so it is the same when it is delivered or read again.
    pub mark: u64,
    pub has_id: bool,
}

/// A mark that stays the same when other rows of the source change this one's columns, types or shape.
pub fn mark_of_values(body: &[u8]) -> u64 {
    fingerprint::of_values(body) as u64
}

impl Rules {
    pub fn new(key: &[String], options: &RecordsOptions) -> Result<Self> {
        let (key, version) = (key.iter().map(|name| Field::new(name)), options.version.as_deref().map(Field::new));
        Ok(Self { key: key.collect(), version, upgrades: options.upgrades()? })
    }

    pub fn has_upgrades(&self) -> bool {
        !self.upgrades.is_empty()
    }

    /// Gives what could not be upgraded.
    pub fn upgrade(&self, record: &mut Json) -> Vec<String> {
        self.upgrades.iter().filter_map(|upgrade| upgrade.apply(record)).collect()
    }

    pub fn upgraded(&self, text: &[u8]) -> Result<Json> {
        let mut record = Json::parse(text)?;
        self.upgrade(&mut record);
        Ok(record)
    }

    pub fn upgraded_text<'a>(&self, text: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        Ok(if self.has_upgrades() { self.upgraded(text)?.to_string().into_bytes().into() } else { text.into() })
    }

    /// Whether two scrapes say the same, in today's shape.
    pub fn are_alike(&self, a: &[u8], b: &[u8]) -> bool {
        let may_be = || self.has_upgrades() || !plainly_differ(a, b);
        a == b || (may_be() && self.upgraded(a).is_ok_and(|a| self.upgraded(b).is_ok_and(|b| a == b)))
    }

    pub fn correct(&self, mut correction: Correction) -> Correction {
        self.upgrades.iter().for_each(|upgrade| upgrade.correct(&mut correction));
        correction
    }

    /// Whether the key is the one that had these names, once they are upgraded.
    pub fn has_key(&self, earlier: &[String]) -> bool {
        let is_same = |(name, field): (&String, &Field)| {
            let mut path = Pointer(Field::new(name).parts);
            self.upgrades.iter().for_each(|upgrade| upgrade.follow(&mut path));
            path.0.join(".").eq_ignore_ascii_case(&field.parts.join("."))
        };
        earlier.len() == self.key.len() && earlier.iter().zip(&self.key).all(is_same)
    }

    /// For a record of today's shape.
    pub fn key_of(&self, record: &[u8]) -> Result<String> {
        let value = |field: &Field| {
            field.of(record).and_then(key_text).ok_or_else(|| {
                let error = Error::data("the record has no text or number as its key").in_column(&field.name);
                error.hint("fill it in, or choose another `key`; name a member of an object as in id.code")
            })
        };
        self.key.iter().map(value).collect::<Result<_>>().map(joined)
    }

    fn version_in(&self, record: &[u8]) -> Result<Option<Ordinal>> {
        let version = |field: &Field| {
            let value = field.of(record).unwrap_or(b"null");
            Ordinal::parse(unquote(value, &mut Vec::new())).ok_or_else(|| {
                let why = format!("the version {} is not a number or an ISO 8601 moment", excerpt(value));
                Error::data(why).in_column(&field.name).hint("correct it, or choose another `records.version`")
            })
        };
        self.version.as_ref().map(version).transpose()
    }

    /// That of a scrape which is kept.
    pub fn version_of(&self, kept: &[u8]) -> Option<Ordinal> {
        self.version.as_ref()?;
        self.version_in(&self.upgraded_text(kept).ok()?).ok()?
    }

    pub fn is_older(&self, scrape: &Scrape, kept: Option<Ordinal>) -> Result<bool> {
        match scrape.version.zip(kept) {
            Some((new, kept)) if new.line != kept.line => {
                Err(Error::data("of this version and the record's last, one is a number and the other a moment")
                    .hint("give all scrapes of a record the same kind of version"))
            }
            versions => Ok(versions.is_some_and(|(new, kept)| new.value < kept.value)),
        }
    }

    /// `body` is valid JSON.
    pub fn scrape<'a>(&self, body: &'a [u8], Envelope { id, headers }: &'a Envelope) -> Result<Scrape<'a>> {
        if !body.trim_ascii_start().starts_with(b"{") {
            return Err(Error::data("the record is not a JSON object").hint("write it like {\"name\": value}"));
        }
        let record = self.upgraded_text(body)?;
        Ok(Scrape {
            key: self.key_of(&record)?,
            version: self.version_in(&record)?,
            body,
            headers,
            mark: (fingerprint::of_text(body) ^ (fingerprint::of_text(id.as_bytes()) >> 64)) as u64,
            has_id: !id.is_empty(),
        })
    }
}
