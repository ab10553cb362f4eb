//! `select` and `columns`: which columns go on, under what name, and read as what.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, RecordBatch};
use arrow_schema::{Field, Schema, SchemaRef};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::value::MapAccessDeserializer;
use serde::{Deserialize, Deserializer, de};
use transship_core::{ColumnType, Error, Kind, Result, excerpt, names, set_flag, tag};
use transship_formats::value::Latitude;

use crate::spelling::Spelling;
use crate::{Patterns, cast};

pub type ColumnRules = IndexMap<String, ColumnRule>;

/// What becomes of one column.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ColumnOptions {
    /// Its type, where the inferred one will not do.
    #[serde(rename = "type")]
    pub kind: Option<ColumnType>,
    /// Its new name.
    #[serde(rename = "as")]
    pub rename: Option<String>,
    /// How its values are spelt, such as `DD.MM.YYYY` or `1.234,56`. With the type `text`, dates are written so.
    #[schemars(with = "Option<String>")]
    pub format: Option<Spelling>,
}

/// A column's options, or only its type.
#[derive(Debug, Clone, Default)]
pub struct ColumnRule(pub ColumnOptions);

impl From<ColumnType> for ColumnRule {
    fn from(kind: ColumnType) -> Self {
        Self(ColumnOptions { kind: Some(kind), ..ColumnOptions::default() })
    }
}

impl<'de> Deserialize<'de> for ColumnRule {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct TypeOrOptions;

        impl<'de> de::Visitor<'de> for TypeOrOptions {
            type Value = ColumnRule;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a type, or a map with `type`, `as` and `format`")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<ColumnRule, E> {
                text.parse::<ColumnType>().map(Into::into).map_err(E::custom)
            }

            fn visit_map<M: de::MapAccess<'de>>(self, map: M) -> Result<ColumnRule, M::Error> {
                let options = ColumnOptions::deserialize(MapAccessDeserializer::new(map))?;
                match &options.format {
                    Some(format) if options.writes_text() && !format.can_write() => {
                        Err(de::Error::custom("only dates can be written in a format; leave out `type: text`"))
                    }
                    _ if options.rename.as_deref() == Some("") => Err(de::Error::custom("the new name is empty")),
                    _ => Ok(ColumnRule(options)),
                }
            }
        }

        deserializer.deserialize_any(TypeOrOptions)
    }
}

impl JsonSchema for ColumnRule {
    fn schema_name() -> Cow<'static, str> {
        "ColumnRule".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        schemars::json_schema!({"anyOf": [{"type": "string"}, ColumnOptions::json_schema(generator)]})
    }
}

impl ColumnOptions {
    pub fn writes_text(&self) -> bool {
        self.kind == Some(ColumnType::Text)
    }

    pub fn declared(&self) -> Option<ColumnType> {
        self.kind.or(self.format.as_ref().map(|format| format.implies))
    }

    /// The type that a source should deliver.
    pub fn to_read(&self) -> Option<ColumnType> {
        if self.format.is_some() { (!self.writes_text()).then_some(ColumnType::Text) } else { self.kind }
    }

    fn respell(&self, format: &Spelling, field: &Field, values: &ArrayRef) -> Result<ArrayRef> {
        let texts = cast(values, field, &tag::text(field.name()), Latitude::Given)?;
        let (mut respelt, mut buffer) = (StringBuilder::new(), String::new());
        for (row, text) in texts.as_string::<i32>().iter().enumerate() {
            let Some(text) = text.map(str::trim).filter(|text| !text.is_empty()) else {
                respelt.append_null();
                continue;
            };
            buffer.clear();
            let (done, wanted) = if self.writes_text() {
                (format.write(text, &mut buffer), "a date that can be written")
            } else {
                (format.read(text, &mut buffer), "spelt")
            };
            let misspelt =
                || Error::data(format!("{} is not {wanted} like {}", excerpt(text.as_bytes()), format.written));
            done.ok_or_else(|| misspelt().in_batch_row(row).hint("correct the value, or the column's `format`"))?;
            respelt.append_value(&buffer);
        }
        Ok(Arc::new(respelt.finish()))
    }

    /// The values in the declared type, which `to` has.
    fn convert(&self, field: &Field, values: &ArrayRef, to: &Field) -> Result<ArrayRef> {
        let converted = match &self.format {
            // A source that has typed its values leaves no spelling to read.
            Some(format) if self.writes_text() || !field.data_type().is_temporal() => self
                .respell(format, field, values)
                .and_then(|texts| cast(&texts, &tag::text(""), to, Latitude::Declared)),
            _ => cast(values, field, to, Latitude::Declared).map_err(|error| {
                error.hint(format!(
                    "to keep it as written, use {}",
                    set_flag(format!("columns.{}", field.name()), "text")
                ))
            }),
        };
        // No other type may be tried in the place of one that the user set.
        converted.map_err(|error| error.with_kind(Kind::Data).in_column(field.name()))
    }
}

pub struct Column {
    /// Its place in the source's schema, and its name there.
    pub source: usize,
    pub source_name: String,
    pub options: ColumnOptions,
    pub field: Field,
}

impl Column {
    /// It becomes nullable with a declared type, since blank text reads as null.
    pub fn new(schema: &Schema, source: usize, rules: &ColumnRules) -> Self {
        let known: Vec<&String> = rules.keys().collect();
        Self::with_rule(
            schema,
            source,
            names::line_up(&names::of(schema.fields()), &known)[source].map(|at| &rules[at]),
        )
    }

    fn with_rule(schema: &Schema, source: usize, rule: Option<&ColumnRule>) -> Self {
        let (from, options) = (schema.field(source), rule.cloned().unwrap_or_default().0);
        let typed = |kind: ColumnType| {
            kind.field("").with_nullable(from.is_nullable() || (tag::is_plain_text(from) && kind != ColumnType::Text))
        };
        let field = options.declared().map_or_else(|| from.clone(), typed);
        let field = field.with_name(options.rename.as_ref().unwrap_or(from.name()));
        Self { source, source_name: from.name().clone(), options, field }
    }

    pub fn is_declared(&self) -> bool {
        self.options.declared().is_some()
    }

    pub fn values(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let (from, values) = (rows.schema_ref().field(self.source), rows.column(self.source));
        if self.is_declared() { self.options.convert(from, values, &self.field) } else { Ok(values.clone()) }
    }
}

pub struct Columns {
    pub kept: Vec<Column>,
    pub schema: SchemaRef,
}

impl Columns {
    /// Rules for columns that `source` lacks are passed over.
    pub fn new(source: &Schema, select: &Patterns, rules: &ColumnRules) -> Result<Self> {
        let all = names::of(source.fields());
        let spellings: Vec<Vec<String>> = all.iter().map(|name| vec![(*name).to_owned()]).collect();
        let selected = if all.is_empty() { Vec::new() } else { select.choose("column", &spellings, |_| false)? };
        if selected.is_empty() && !all.is_empty() {
            return Err(Error::usage("`--select` leaves no column"));
        }
        let ruled = names::line_up(&all, &rules.keys().collect::<Vec<_>>());
        let column = |index: usize| Column::with_rule(source, index, ruled[index].map(|at| &rules[at]));
        let kept: Vec<Column> = selected.into_iter().map(column).collect();
        for renamed in kept.iter().filter(|column| column.options.rename.is_some()) {
            let name = renamed.field.name();
            if kept.iter().filter(|column| column.field.name() == name).count() > 1 {
                return Err(
                    Error::usage(format!("two columns would be called {name:?}")).hint("rename the other one too")
                );
            }
        }
        let schema = Arc::new(Schema::new(kept.iter().map(|column| column.field.clone()).collect::<Vec<_>>()));
        Ok(Self { kept, schema })
    }

    pub fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let columns = self.kept.iter().map(|column| column.values(rows)).collect::<Result<_>>()?;
        transship_formats::batch(&self.schema, columns, rows.num_rows())
    }
}
