//! `nested`: objects as columns, objects and lists as JSON text, or lists as child tables.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int64Array, RecordBatch, UInt32Array, new_null_array};
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use arrow_select::concat::concat;
use arrow_select::take::take;
use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::{Result, limits, names, tag};
use transship_formats::value::Latitude;

use crate::cast;

const SEPARATOR: &str = "__";
/// Ends the name of the column that numbers a list's items.
const POSITION: &str = "_position";

/// What becomes of objects and lists.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Nesting {
    /// They stay nested where the destination can hold that, and become JSON elsewhere.
    #[default]
    Keep,
    /// Each key of an object becomes a column, such as `address__zip`.
    Flatten,
    /// They become JSON text.
    Json,
    /// Objects are flattened, and each list becomes a child table with its parent's key.
    Tables,
}

/// Rows on their way down into lists.
struct Level {
    /// The parent's key, and the place in each list so far.
    key: Vec<(Field, ArrayRef)>,
    columns: Vec<(Field, ArrayRef)>,
    /// The row of the batch that each comes from.
    origins: UInt32Array,
}

fn flatten(field: Field, values: ArrayRef, flat: &mut Vec<(Field, ArrayRef)>) -> Result<()> {
    let Some(object) = values.as_struct_opt().filter(|object| object.num_columns() > 0) else {
        flat.push((field, values));
        return Ok(());
    };
    // A null object may hold anything in its members.
    let (members, columns) = object.flatten();
    for (member, values) in members.iter().zip(columns) {
        let name = [field.name().as_str(), member.name()].join(if field.name().is_empty() { "" } else { SEPARATOR });
        flatten(member.as_ref().clone().with_name(name).with_nullable(true), values, flat)?;
    }
    limits::check_columns(flat.len())
}

fn is_list(field: &Field) -> bool {
    matches!(field.data_type(), DataType::List(_))
}

impl Level {
    fn top(rows: &RecordBatch, flattens: bool) -> Result<Self> {
        let mut columns = Vec::new();
        for (field, values) in rows.schema_ref().fields().iter().zip(rows.columns()) {
            let (field, values) = (field.as_ref().clone(), values.clone());
            if flattens { flatten(field, values, &mut columns)? } else { columns.push((field, values)) }
        }
        Ok(Self { key: Vec::new(), columns, origins: UInt32Array::from_iter_values(0..rows.num_rows() as u32) })
    }

    fn lists(&self) -> impl Iterator<Item = &(Field, ArrayRef)> {
        self.columns.iter().filter(|(field, _)| is_list(field))
    }

    /// A row for each item of the list `name`. The new rows of an incremental read may not have that list at all.
    fn items(&self, name: &str) -> Result<Self> {
        let found = self.lists().find(|(field, _)| field.name() == name);
        let lists = found.map(|(_, values)| values.as_list::<i32>());
        let (mut parents, mut items, mut places) = (Vec::new(), Vec::new(), Vec::new());
        let ranges = lists
            .iter()
            .flat_map(|lists| lists.offsets().windows(2).enumerate().filter(|(row, _)| lists.is_valid(*row)));
        for (row, ends) in ranges {
            parents.extend((ends[0]..ends[1]).map(|_| row as u32));
            items.extend((ends[0]..ends[1]).map(i32::unsigned_abs));
            places.extend(1..=i64::from(ends[1] - ends[0]));
        }
        let parents = UInt32Array::from(parents);
        let inherited = self.key.iter().map(|(field, values)| Ok((field.clone(), take(values, &parents, None)?)));
        let mut key = inherited.collect::<Result<Vec<_>>>()?;
        key.push((Field::new(format!("{name}{POSITION}"), DataType::Int64, false), Arc::new(Int64Array::from(places))));
        let mut columns = Vec::new();
        if let Some((lists, DataType::List(item))) = lists.map(|lists| (lists, lists.data_type())) {
            let is_object = matches!(item.data_type(), DataType::Struct(members) if !members.is_empty());
            let item = item.as_ref().clone().with_name(if is_object { "" } else { "value" }).with_nullable(true);
            flatten(item, take(lists.values(), &UInt32Array::from(items), None)?, &mut columns)?;
        }
        Ok(Self { key, columns, origins: take(&self.origins, &parents, None)?.as_primitive().clone() })
    }

    /// Adds a row for each of `parents`, with its key, zeros for the positions, and nulls.
    fn mark(&mut self, parents: &Self) -> Result<()> {
        let count = parents.origins.len();
        for (index, (_, values)) in self.key.iter_mut().enumerate() {
            let zeros = || Arc::new(Int64Array::from_value(0, count)) as ArrayRef;
            *values = concat(&[values, &parents.key.get(index).map_or_else(zeros, |(_, key)| key.clone())])?;
        }
        for (_, values) in &mut self.columns {
            *values = concat(&[values, &new_null_array(values.data_type(), count)])?;
        }
        self.origins = concat(&[&self.origins, &parents.origins])?.as_primitive().clone();
        Ok(())
    }

    fn paths(&self, above: &[String], paths: &mut Vec<Vec<String>>) -> Result<()> {
        for (field, _) in self.lists() {
            let path = [above, std::slice::from_ref(field.name())].concat();
            paths.push(path.clone());
            self.items(field.name())?.paths(&path, paths)?;
        }
        Ok(())
    }
}

/// The lists of a schema, each as the names of the lists that lead to it. A list comes before those within it.
pub fn child_paths(schema: &SchemaRef) -> Result<Vec<Vec<String>>> {
    let mut paths = Vec::new();
    Level::top(&RecordBatch::new_empty(schema.clone()), true)?.paths(&[], &mut paths).map(|()| paths)
}

/// The name of a child table.
pub fn child_name(parent: &str, path: &[String]) -> String {
    format!("{parent}{SEPARATOR}{}", path.join(SEPARATOR))
}

/// The path of a table's list, if its name and columns show it to be a child table of `parent`.
pub fn path_of(parent: &str, table: &str, columns: &[&str]) -> Option<Vec<String>> {
    let own = columns.iter().skip_while(|name| !name.ends_with(POSITION));
    let lists: Vec<String> = own.map_while(|name| name.strip_suffix(POSITION)).map(str::to_owned).collect();
    let has_parent = columns.first()?.strip_prefix(parent)?.starts_with('_');
    (1..=lists.len()).map(|depth| lists[..depth].to_vec()).find(|path| has_parent && child_name(parent, path) == table)
}

/// Makes the rows of one table from nested rows.
pub struct Unnester {
    pub nesting: Nesting,
    /// For a child table: the parent's name and key, and the path of its list.
    pub child: Option<(String, Vec<String>, Vec<String>)>,
    /// Whether a child table also gets a row for each parent, as [`transship_core::Load::parent_key`] wants.
    pub marks_parents: bool,
    /// In a merge, the destination's columns. A member that an object has lost must become null there.
    pub earlier: Option<SchemaRef>,
}

pub struct Unnested {
    pub rows: RecordBatch,
    /// For a child table, its key, and the row that each of its rows comes from.
    pub key: Vec<String>,
    pub origins: Option<UInt32Array>,
}

impl Unnester {
    pub fn apply(&self, rows: &RecordBatch) -> Result<Unnested> {
        let mut level = Level::top(rows, matches!(self.nesting, Nesting::Flatten | Nesting::Tables))?;
        if let Some((parent, key, path)) = &self.child {
            let known: Vec<&String> = level.columns.iter().map(|(field, _)| field.name()).collect();
            let inherit =
                |(field, values): (Field, _)| (field.clone().with_name(format!("{parent}_{}", field.name())), values);
            level.key = names::require("the key", key, &known)?
                .into_iter()
                .map(|at| inherit(level.columns[at].clone()))
                .collect();
            let parents = Level { key: level.key.clone(), columns: Vec::new(), origins: level.origins.clone() };
            level = path.iter().try_fold(level, |level, name| level.items(name))?;
            if self.marks_parents {
                level.mark(&parents)?;
            }
        }
        let Level { key, mut columns, origins } = level;
        columns.retain(|(field, _)| self.nesting != Nesting::Tables || !is_list(field));
        for (field, values) in
            columns.iter_mut().filter(|(field, _)| self.nesting == Nesting::Json && field.data_type().is_nested())
        {
            let json = tag::json(field.name()).with_nullable(field.is_nullable());
            *values = cast(values, field, &json, Latitude::Given)?;
            *field = json;
        }
        for field in self.earlier.iter().flat_map(|earlier| earlier.fields()).filter(|_| self.nesting != Nesting::Json)
        {
            let is_member = |own: &Arc<Field>| {
                field.name().strip_prefix(own.name()).is_some_and(|rest| rest.starts_with(SEPARATOR))
            };
            if rows.schema_ref().fields().iter().any(is_member)
                && columns.iter().all(|(own, _)| own.name() != field.name())
            {
                let field = if field.data_type().is_null() {
                    tag::text(field.name())
                } else {
                    field.as_ref().clone().with_nullable(true)
                };
                columns.push((field.clone(), new_null_array(field.data_type(), origins.len())));
            }
        }
        let key_length = key.len();
        let (fields, columns): (Vec<Field>, Vec<ArrayRef>) = key.into_iter().chain(columns).unzip();
        let distinct = names::distinct(&fields.iter().map(Field::name).collect::<Vec<_>>(), str::to_owned);
        let fields: Vec<Field> = fields.into_iter().zip(&distinct).map(|(field, name)| field.with_name(name)).collect();
        Ok(Unnested {
            rows: transship_formats::batch(&Arc::new(Schema::new(fields)), columns, origins.len())?,
            key: distinct[..key_length].to_vec(),
            origins: self.child.is_some().then_some(origins),
        })
    }
}
