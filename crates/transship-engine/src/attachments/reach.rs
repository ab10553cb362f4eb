//! A path to values in a row: `url`, `resume.url`, or `assets[].url` for those of a list.

use arrow_schema::{DataType, Schema};
use transship_connectors::http::json::Json;
use transship_core::{Error, Result, names};

pub struct Reach {
    /// The column, and then its members.
    pub steps: Vec<String>,
    pub is_list: bool,
}

/// The column that a path starts at.
pub fn column(path: &str) -> &str {
    path.split(['.', '[']).next().unwrap_or(path)
}

fn gather<'a>(value: &'a str, steps: &[String], is_in_list: bool, found: &mut Vec<Option<&'a str>>) {
    match (Json::parse(value), steps) {
        (Ok(Json::Array(_, items)), _) => items.iter().for_each(|item| gather(item.get(), steps, true, found)),
        (Ok(object @ Json::Object(..)), [step, rest @ ..]) => {
            gather(object.member(step).unwrap_or("null"), rest, is_in_list, found);
        }
        (_, []) if !["null", "\"\""].contains(&value) => found.push(Some(value)),
        _ => found.extend(is_in_list.then_some(None)),
    }
}

impl Reach {
    /// With `may_lack`, a name that no row has stands for nulls.
    pub fn new(text: &str, schema: &Schema, may_lack: bool) -> Result<Self> {
        let is_column = names::line_up(&[text], &names::of(schema.fields()))[0].is_some();
        let bare = text.replace("[*]", "").replace("[]", "");
        let parts = if is_column { vec![text] } else { bare.split('.').collect() };
        let (mut steps, mut is_list) = (Vec::new(), !is_column && bare != text);
        let mut kind = DataType::Struct(schema.fields().clone());
        for part in parts {
            let members = if let DataType::Struct(members) = &kind { Some(members.clone()) } else { None };
            let known = members.as_ref().map(names::of).unwrap_or_default();
            let found = members.as_ref().zip(names::line_up(&[part], &known)[0]).map(|(members, at)| &members[at]);
            if found.is_none() && members.is_some() && !may_lack {
                return Err(names::missing("`attachments`", part, &known));
            }
            steps.push(found.map_or(part, |field| field.name()).to_owned());
            kind = found.map_or(DataType::Null, |field| field.data_type().clone());
            while let DataType::List(item) = &kind {
                (kind, is_list) = (item.data_type().clone(), true);
            }
        }
        if let DataType::Struct(members) = kind {
            return Err(Error::usage(format!("`attachments` names {text:?}, which holds objects"))
                .hint(format!("add one of their members after a dot: {}", names::listed(&names::of(&members)))));
        }
        Ok(Self { steps, is_list })
    }

    /// As JSON. Within a list, a null keeps its place.
    pub fn values<'a>(&self, row: &Json<'a>) -> Vec<Option<&'a str>> {
        let mut found = Vec::new();
        if let [column, members @ ..] = &self.steps[..] {
            gather(row.member(column).unwrap_or("null"), members, false, &mut found);
        }
        found
    }
}
