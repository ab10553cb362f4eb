//! A record for a page, field by field, and the fix that turns it into what a person wants.

use indexmap::IndexMap;
use serde::Serialize;
use serde_json::value::RawValue;
use transship_core::{Error, Kind, Result, id, names};
use transship_transform::patch::{Json, difference};
use utoipa::ToSchema;

use super::rules::Rules;
use super::{Edit, Flag, Shown, ShownFix, Signature};
use crate::shown::{FULL_BYTES, ShownValue};

const MOST_FIELDS: usize = 2000;
const FIELD_BYTES: usize = 32 << 10;

/// Its JSON is given as text, so that no reader changes a number.
#[derive(Debug, Serialize, ToSchema)]
pub struct RecordView {
    pub key: String,
    /// Changes whenever the result does.
    pub version: String,
    /// Null while its fixes wait for it.
    pub scrape: Option<ShownValue>,
    /// When the scrape last changed, in UTC as ISO 8601.
    pub scraped_at: Option<String>,
    pub fixes: Vec<FixView>,
    pub result: Option<ShownValue>,
    /// The first 2,000 values of the result and the scrape, side by side.
    pub fields: Vec<FieldView>,
    pub has_more_fields: bool,
    pub flags: Vec<Flag>,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct FieldView {
    /// A JSON Pointer, such as `/sponsors/0/name`.
    pub path: String,
    pub scrape: Option<ShownValue>,
    pub result: Option<ShownValue>,
    pub in_scrape: bool,
    pub in_result: bool,
    pub differs: bool,
}

#[derive(Debug, Serialize, ToSchema)]
pub struct FixView {
    #[serde(flatten)]
    pub signature: Signature,
    pub merge: Option<ShownValue>,
    pub patch: Option<ShownValue>,
    pub retracted: Option<Signature>,
}

/// What a person wants a record's result to be.
pub enum Wanted {
    /// All of it, as JSON.
    Result(String),
    /// The texts of some fields, by their paths. `None` is null.
    Values(IndexMap<String, Option<String>>),
}

fn parsed(json: &Option<Box<RawValue>>) -> Option<Json> {
    Json::parse(json.as_ref()?.get().as_bytes()).ok()
}

fn indented(json: &Option<Box<RawValue>>) -> Option<ShownValue> {
    let text = json.as_ref()?.get();
    let indented = (text.len() <= FULL_BYTES).then(|| parsed(json)).flatten().map(|json| json.indented());
    Some(ShownValue::new(indented.as_deref().unwrap_or(text), FULL_BYTES))
}

fn leaves(json: &Option<Json>) -> IndexMap<String, &Json> {
    json.iter().flat_map(Json::leaves).map(|(path, value)| (path.to_string(), value)).collect()
}

fn fields(scrape: &Option<Json>, result: &Option<Json>) -> Vec<FieldView> {
    let (scrape, result) = (leaves(scrape), leaves(result));
    let shown = |value: Option<&&Json>| ShownValue::of_json(&value?.to_string(), FIELD_BYTES);
    let field = |path: &String| {
        let (before, after) = (scrape.get(path), result.get(path));
        FieldView {
            path: path.clone(),
            scrape: shown(before),
            result: shown(after),
            in_scrape: before.is_some(),
            in_result: after.is_some(),
            differs: before != after,
        }
    };
    let paths = result.keys().chain(scrape.keys().filter(|path| !result.contains_key(*path)));
    paths.take(MOST_FIELDS + 1).map(field).collect()
}

/// A text stays one in a field that holds text or nothing. In any other it is the JSON that it spells, if it does.
fn in_place_of(earlier: &Json, text: &str) -> Json {
    let is_typed = earlier.text().is_none() && !earlier.is_null();
    Json::parse(text.trim().as_bytes()).ok().filter(|_| is_typed).unwrap_or_else(|| Json::string(text))
}

fn with_values(result: &Json, values: &IndexMap<String, Option<String>>) -> Result<Json> {
    let paths: IndexMap<String, _> = result.leaves().into_iter().map(|(path, _)| (path.to_string(), path)).collect();
    let mut wanted = result.clone();
    for (path, text) in values {
        let found = paths.get(path).or_else(|| paths.get(&format!("/{path}")));
        let value = found.and_then(|path| wanted.at_mut(&path.0)).ok_or_else(|| {
            Error::usage(format!("the result has no field {path:?}"))
                .hint(names::suggest(path, &Vec::from_iter(paths.keys())))
        })?;
        *value = text.as_ref().map_or_else(Json::null, |text| in_place_of(value, text));
    }
    Ok(wanted)
}

impl Shown {
    fn version(&self) -> String {
        id::digest(self.result.as_ref().map_or("", |result| result.get()))
    }

    pub fn view(self) -> RecordView {
        let mut fields = fields(&parsed(&self.scrape), &parsed(&self.result));
        let (version, has_more_fields) = (self.version(), fields.len() > MOST_FIELDS);
        fields.truncate(MOST_FIELDS);
        let fix = |ShownFix { id, author, at, reason, merge, patch, retracted, .. }| FixView {
            signature: Signature { id, author, at, reason },
            merge: indented(&merge),
            patch: indented(&patch),
            retracted,
        };
        RecordView {
            version,
            scrape: indented(&self.scrape),
            result: indented(&self.result),
            key: self.key,
            scraped_at: self.scraped_at,
            fixes: self.fixes.into_iter().map(fix).collect(),
            fields,
            has_more_fields,
            flags: self.flags,
        }
    }

    /// Refuses to go on if the result is no longer the one that a person saw.
    pub(super) fn require_version(&self, version: &str) -> Result<()> {
        let changed = || Error::new(Kind::Superseded, "the record has changed meanwhile").hint("look at it again");
        (version == self.version()).then_some(()).ok_or_else(changed)
    }

    /// A merge where one can say it, and else a patch.
    pub(super) fn edit_for(&self, wanted: &Wanted, rules: &Rules) -> Result<Edit> {
        let waits = || Error::usage("the record has not been scraped yet").hint("give the fix as a merge or a patch");
        let result = Json::parse(self.result.as_ref().ok_or_else(waits)?.get().as_bytes())?;
        let wanted = match wanted {
            Wanted::Result(json) => Json::parse(json.as_bytes())?,
            Wanted::Values(values) => with_values(&result, values)?,
        };
        if !matches!(wanted, Json::Object(_)) {
            return Err(Error::usage("the result is not a JSON object").hint("write it like {\"name\": value}"));
        }
        if !rules.key.is_empty() && rules.key_of(wanted.to_string().as_bytes()).ok().as_ref() != Some(&self.key) {
            return Err(Error::usage("a fix cannot change a record's key").hint("leave that as it is"));
        }
        if wanted == result {
            return Err(Error::usage("the record is like that already"));
        }
        match difference(&result, &wanted) {
            merge @ Json::Object(_) => Edit::parse(Some(&merge.to_string()), None),
            patch => Edit::parse(None, Some(&patch.to_string())),
        }
    }
}
