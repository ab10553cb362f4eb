//! A JSON value that is written as it was read, apart from white space.

use std::borrow::Cow;
use std::fmt::{self, Display};

use indexmap::IndexMap;
use jiter::{Jiter, JiterError, Peek};
use transship_core::{Error, Result};
use transship_formats::value::number::Number;

#[derive(Debug, Clone)]
pub enum Json {
    /// A string with its quotes, a number or a literal.
    Scalar(String),
    List(Vec<Json>),
    Object(IndexMap<String, Json>),
}

fn invalid(cause: JiterError) -> Error {
    Error::data(format!("this is not valid JSON: {cause}"))
}

fn read(parser: &mut Jiter, peek: Peek) -> Result<Json> {
    Ok(match peek {
        Peek::Array => {
            let (mut items, mut next) = (Vec::new(), parser.known_array().map_err(invalid)?);
            while let Some(peek) = next {
                items.push(read(parser, peek)?);
                next = parser.array_step().map_err(invalid)?;
            }
            Json::List(items)
        }
        Peek::Object => {
            let (mut members, mut next) = (IndexMap::new(), parser.known_object().map_err(invalid)?.map(str::to_owned));
            while let Some(name) = next {
                let value = parser.peek().map_err(invalid).and_then(|peek| read(parser, peek))?;
                if members.get(&name).is_some_and(|first: &Json| *first != value) {
                    return Err(Error::data(format!("an object has the key {name:?} twice, with different values")));
                }
                members.insert(name, value);
                next = parser.next_key().map_err(invalid)?.map(str::to_owned);
            }
            Json::Object(members)
        }
        _ => {
            let start = parser.current_index();
            parser.known_skip(peek).map_err(invalid)?;
            Json::Scalar(String::from_utf8_lossy(parser.slice_to_current(start)).into_owned())
        }
    })
}

/// The text of the member that `names` lead to, without reading the rest. An exact spelling wins over another case.
pub fn find<'a>(mut object: &'a [u8], names: &[impl AsRef<str>]) -> Option<&'a [u8]> {
    for name in names.iter().map(AsRef::as_ref) {
        let (mut parser, mut found) = (Jiter::new(object), None);
        let likeness = |own: &str| (own == name, own.eq_ignore_ascii_case(name));
        let mut next = parser.next_object().ok()?.map(likeness);
        while let Some((is_exact, is_like)) = next {
            let (peek, start) = (parser.peek().ok()?, parser.current_index());
            parser.known_skip(peek).ok()?;
            if is_exact || (is_like && found.is_none()) {
                found = Some(parser.slice_to_current(start));
            }
            next = if is_exact { None } else { parser.next_key().ok()?.map(likeness) };
        }
        object = found?;
    }
    Some(object)
}

/// Whether two objects differ in a member that has the same place in both. It reads no further than that.
pub fn plainly_differ(a: &[u8], b: &[u8]) -> bool {
    fn value<'a>(parser: &mut Jiter<'a>, text: &'a [u8]) -> Option<&'a [u8]> {
        let (peek, start) = (parser.peek().ok()?, parser.current_index());
        parser.known_skip(peek).ok().and_then(|()| text.get(start..parser.current_index()))
    }
    let (mut first, mut second) = (Jiter::new(a), Jiter::new(b));
    let mut walk = || {
        let mut is_aligned = first.next_object().ok()?? == second.next_object().ok()??;
        while is_aligned {
            let (a, b) = (value(&mut first, a)?, value(&mut second, b)?);
            if a != b && (plainly_differ(a, b) || Json::parse(a).ok()? != Json::parse(b).ok()?) {
                return Some(());
            }
            is_aligned = first.next_key().ok()?? == second.next_key().ok()??;
        }
        None
    };
    walk().is_some()
}

/// The place in a list that a pointer's token names.
pub fn index(token: &str) -> Option<usize> {
    token.parse().ok().filter(|index: &usize| index.to_string() == token)
}

impl Json {
    /// Refuses what is not JSON, or is nested too deep.
    pub fn check(text: &[u8]) -> Result<()> {
        str::from_utf8(text).map_err(|_| Error::data("the text is not UTF-8"))?;
        let mut parser = Jiter::new(text);
        parser.next_skip().and_then(|()| parser.finish()).map_err(invalid)
    }

    pub fn parse(text: &[u8]) -> Result<Self> {
        Self::check(text)?;
        let mut parser = Jiter::new(text);
        let peek = parser.peek().map_err(invalid)?;
        read(&mut parser, peek)
    }

    pub fn null() -> Self {
        Self::Scalar("null".to_owned())
    }

    pub fn object() -> Self {
        Self::Object(IndexMap::new())
    }

    pub fn string(text: &str) -> Self {
        Self::Scalar(serde_json::Value::from(text).to_string())
    }

    pub fn is_null(&self) -> bool {
        matches!(self, Self::Scalar(text) if text == "null")
    }

    /// The text of a string.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        let Self::Scalar(quoted) = self else { return None };
        let inner = quoted.strip_prefix('"')?.strip_suffix('"')?;
        if inner.contains('\\') {
            serde_json::from_str::<String>(quoted).ok().map(Cow::Owned)
        } else {
            Some(inner.into())
        }
    }

    pub fn at(&self, tokens: &[String]) -> Option<&Self> {
        tokens.iter().try_fold(self, |value, token| match value {
            Self::Object(members) => members.get(token),
            Self::List(items) => items.get(index(token)?),
            Self::Scalar(_) => None,
        })
    }

    pub fn at_mut(&mut self, tokens: &[String]) -> Option<&mut Self> {
        tokens.iter().try_fold(self, |value, token| match value {
            Self::Object(members) => members.get_mut(token),
            Self::List(items) => items.get_mut(index(token)?),
            Self::Scalar(_) => None,
        })
    }

    /// Sets a member that is not there, and makes the objects on the way. Says whether it could.
    pub fn insert(&mut self, path: &[String], new: &Self) -> bool {
        match (path, self) {
            ([name], Self::Object(members)) if !members.contains_key(name) => {
                members.insert(name.clone(), new.clone()).is_none()
            }
            ([name, rest @ ..], Self::Object(members)) if !rest.is_empty() => {
                members.entry(name.clone()).or_insert_with(Self::object).insert(rest, new)
            }
            _ => false,
        }
    }

    /// How many lists and objects lie within each other.
    pub(super) fn depth(&self) -> usize {
        match self {
            Self::Scalar(_) => 0,
            Self::List(items) => 1 + items.iter().map(Self::depth).max().unwrap_or(0),
            Self::Object(members) => 1 + members.values().map(Self::depth).max().unwrap_or(0),
        }
    }

    /// Like `==`, but `1.0` is `1` too.
    pub fn has_value_of(&self, other: &Self) -> bool {
        let digits = |text: &str| {
            let mantissa = text.split(['e', 'E']).next().unwrap_or_default();
            mantissa.replace(['-', '.'], "").trim_matches('0').to_owned()
        };
        let value = |text: &str| {
            let (number, digits) = (Number::parse(text.as_bytes())?, digits(text));
            Some((text.starts_with('-') && !digits.is_empty(), digits, number.whole_digits(), number.scale()))
        };
        self.equals(other, &|a, b| value(a).is_some_and(|a| Some(a) == value(b)))
    }

    fn equals(&self, other: &Self, also: &dyn Fn(&str, &str) -> bool) -> bool {
        match (self, other) {
            (Self::Scalar(a), Self::Scalar(b)) => {
                a == b || self.text().is_some_and(|text| Some(text) == other.text()) || also(a, b)
            }
            (Self::List(a), Self::List(b)) => a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a.equals(b, also)),
            (Self::Object(a), Self::Object(b)) => {
                a.len() == b.len() && a.iter().all(|(name, a)| b.get(name).is_some_and(|b| a.equals(b, also)))
            }
            _ => false,
        }
    }
}

/// The order of an object's members does not count, nor do a string's escapes.
impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.equals(other, &|_, _| false)
    }
}

impl Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let comma = |at: usize| if at == 0 { "" } else { "," };
        match self {
            Self::Scalar(text) => f.write_str(text),
            Self::List(items) => {
                f.write_str("[")?;
                items.iter().enumerate().try_for_each(|(at, item)| write!(f, "{}{item}", comma(at)))?;
                f.write_str("]")
            }
            Self::Object(members) => {
                f.write_str("{")?;
                for (at, (name, value)) in members.iter().enumerate() {
                    write!(f, "{}{}:{value}", comma(at), Self::string(name))?;
                }
                f.write_str("}")
            }
        }
    }
}
