//! Finds the files that a row links to, and the ids by which later runs know them.

use std::collections::HashMap;

use arrow_schema::Schema;
use reqwest::Url;
use sha2::{Digest, Sha256};
use transship_connectors::CLOCK_COLUMN;
use transship_connectors::http::fetch::Unsigned;
use transship_connectors::http::json::{Json, plain};
use transship_connectors::http::template::{Values, columns, fill_text, fill_url};
use transship_core::{Error, Result, id};

use super::naming;
use super::origin::{Link, Origin};
use super::reach::Reach;
use super::rule::Rule;

const ID_BYTES: usize = 10;

/// A file that a row links to.
pub struct Wanted {
    pub id: String,
    pub link: Result<Link>,
    /// What the row calls it.
    pub name: Option<String>,
    /// Stands for the row's other values, unless `version` says when the file changes.
    pub row: String,
}

/// A text with `{column}` in it.
struct Template {
    text: String,
    parts: Vec<(String, Reach)>,
}

/// A rule, for rows with certain columns.
pub struct Linker {
    link: Template,
    name: Option<Reach>,
    version: Vec<Reach>,
    refresh: Option<Template>,
    pub is_list: bool,
}

/// What tells a row from others.
pub struct Identity<'a> {
    pub key: &'a [String],
    /// The columns that hold links, which may change with each read.
    pub linking: &'a [String],
}

/// A value that is not in a list goes with each item.
fn at<'a>(values: &[Option<&'a str>], index: usize, is_list: bool) -> Option<&'a str> {
    *values.get(if is_list { index } else { 0 })?
}

impl Template {
    fn new(text: &str, schema: &Schema, may_lack: bool) -> Result<Self> {
        let part = |(_, name): (usize, &str)| Ok((name.to_owned(), Reach::new(name, schema, may_lack)?));
        Ok(Self { text: text.to_owned(), parts: columns(text).map(part).collect::<Result<_>>()? })
    }

    /// One set for each item of a list. `None` where one of them is null.
    fn values(&self, row: &Json) -> Vec<Option<Values>> {
        let found: Vec<_> = self.parts.iter().map(|(name, reach)| (name, reach, reach.values(row))).collect();
        let count =
            found.iter().map(|(.., values)| values.len()).filter(|_| found.iter().all(|(.., own)| !own.is_empty()));
        let set = |index| {
            let one = |(name, reach, values): &(&String, &Reach, Vec<_>)| {
                Some(((*name).clone(), at(values, index, reach.is_list)?.to_owned()))
            };
            found.iter().map(one).collect()
        };
        (0..count.max().unwrap_or(0)).map(set).collect()
    }
}

impl Identity<'_> {
    pub fn key_of(&self, row: &Json) -> Vec<String> {
        self.key.iter().map(|name| plain(row.member(name).unwrap_or("null"))).collect()
    }

    fn content<'a>(&self, row: &'a Json) -> Vec<(&'a str, &'a str)> {
        let is_lasting = |name: &&str| *name != CLOCK_COLUMN && !self.linking.iter().any(|own| own == name);
        let members = row.keys().into_iter().filter(is_lasting).filter_map(|name| Some((name, row.member(name)?)));
        let mut members: Vec<_> = members.filter(|(_, value)| *value != "null").collect();
        members.sort_unstable();
        members
    }

    /// What stands for the file behind a link, and whether two alike in one row may yet be two files. In doubt it
    /// changes, since a second download is harmless and a stale file is not.
    fn of_url(&self, url: &Url, row: &Json) -> (String, bool) {
        let (Unsigned { link, was_signed, names_file }, key) = (Unsigned::of(url), self.key_of(row));
        match (was_signed, names_file, key.is_empty()) {
            (false, ..) => (link, false),
            (true, false, true) => (url.to_string(), false),
            (true, true, false) => (format!("{link} {key:?}"), true),
            _ => (format!("{link} {:?}", self.content(row)), true),
        }
    }
}

impl Linker {
    /// Only some rows of an incremental read need have a column.
    pub fn new(rule: &Rule, schema: &Schema, may_lack: bool) -> Result<Self> {
        let (options, lenient) = (&rule.options, may_lack || rule.is_described);
        let link = match &options.get {
            Some(text) => Template::new(text, schema, may_lack)?,
            None => Template {
                text: String::new(),
                parts: vec![(String::new(), Reach::new(&rule.name, schema, may_lack)?)],
            },
        };
        Ok(Self {
            is_list: link.parts.iter().any(|(_, reach)| reach.is_list),
            link,
            name: options.name.as_ref().map(|name| Reach::new(name, schema, lenient)).transpose()?,
            version: options.version.iter().map(|name| Reach::new(name, schema, may_lack)).collect::<Result<_>>()?,
            refresh: options.refresh.as_ref().map(|text| Template::new(text, schema, may_lack)).transpose()?,
        })
    }

    /// The column that has the links, unless they are made by `get`.
    pub fn column(&self) -> Option<&String> {
        self.link.parts.first().filter(|_| self.link.text.is_empty())?.1.steps.first()
    }

    /// Whether the row has the columns that its links are made of. An empty list counts.
    pub fn has_columns(&self, row: &Json) -> bool {
        let mut columns = self.link.parts.iter().filter_map(|(_, reach)| reach.steps.first());
        columns.all(|column| row.member(column).is_some_and(|value| value != "null"))
    }

    /// The request that gives the row again.
    pub fn refresh_path(&self, row: &Json) -> Option<Result<String>> {
        let refresh = self.refresh.as_ref()?;
        Some(fill_url(&refresh.text, &refresh.values(row).into_iter().next()??))
    }

    pub fn links(&self, origin: &Origin, row: &Json) -> Vec<Option<Result<Link>>> {
        let link = |values: Values| {
            let text = match (values.get(""), origin) {
                (Some(own), _) if own.starts_with('{') => Err(Error::data("an object stands where the link should")),
                (Some(own), _) => Ok(plain(own)),
                (None, Origin::Web(_)) => fill_url(&self.link.text, &values),
                (None, Origin::Folder(_)) => fill_text(&self.link.text, &values),
            };
            match text {
                Ok(blank) if blank.trim().is_empty() => None,
                text => Some(text.and_then(|text| origin.link(&text, self.column().is_some()))),
            }
        };
        match self.link.values(row) {
            several if several.len() > 1 && !self.is_list => {
                vec![Some(Err(Error::data("a list stands where one link should; put [] after its name")))]
            }
            all => all.into_iter().map(|values| values.and_then(link)).collect(),
        }
    }

    pub fn wanted(&self, rule: &Rule, identity: &Identity, row: &Json) -> Vec<Option<Wanted>> {
        let values = |reach: &Reach| (reach.values(row), reach.is_list);
        let (names, versions): (_, Vec<_>) =
            (self.name.as_ref().map(values), self.version.iter().map(values).collect());
        let mut repeats = HashMap::<String, u32>::new();
        let content =
            if versions.is_empty() { id::digest(&format!("{:?}", identity.content(row))) } else { String::new() };
        let want = |(index, link): (usize, Option<Result<Link>>)| {
            let own = |(values, is_list): &(Vec<_>, bool)| at(values, index, *is_list).map(plain);
            let (link, name) = (link?, names.as_ref().and_then(own).and_then(|name| naming::base(&name)));
            let version: Vec<_> = versions.iter().map(own).collect();
            let (file, may_differ) = match &link {
                Ok(Link::Url(url)) if !identity.key.is_empty() && version.iter().any(Option::is_some) => {
                    (format!("{} {:?}", url.origin().ascii_serialization(), identity.key_of(row)), true)
                }
                Ok(Link::Url(url)) => identity.of_url(url, row),
                Ok(Link::Path(path)) => (path.clone(), false),
                Err(_) => (row.text().to_owned(), true),
            };
            let file = format!("{file} {version:?} {name:?}");
            let repeat =
                if may_differ { *repeats.entry(file.clone()).and_modify(|own| *own += 1).or_default() } else { 0 };
            let digest = Sha256::digest(format!("{} {repeat} {file}", rule.depot.seed));
            Some(Wanted { id: hex::encode(&digest[..ID_BYTES]), link, name, row: content.clone() })
        };
        self.links(&rule.origin, row).into_iter().enumerate().map(want).collect()
    }
}
