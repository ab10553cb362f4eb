//! `transform`: the stages that plugins add to a stream.

use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};
use transship_core::{Error, Result, names};

use super::{installed, tree};
use crate::addition::{Addition, Bound};
use crate::choose::Chosen;
use crate::rows::Rows;
use crate::step::split_names;

/// The same rows may pass through it more than once, and from several threads.
pub trait Transform: Send + Sync {
    /// Gives a row for each row. It is first called with no rows, to learn the columns that it gives.
    /// An [`Error::data`] that is marked with [`Error::in_batch_row`] makes that row a bad one.
    fn apply(&self, rows: &RecordBatch) -> Result<RecordBatch>;

    /// For each row, whether it goes on to [`Self::apply`].
    fn keeps(&self, rows: &RecordBatch) -> Result<Vec<bool>> {
        Ok(vec![true; rows.num_rows()])
    }
}

/// Each by its name, with its options, in the order in which they apply.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(from = "Written")]
pub struct Transforms(pub IndexMap<String, Value>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "it takes names, or each name with its options")]
enum Written {
    Text(String),
    Names(Vec<String>),
    Options(IndexMap<String, Value>),
}

impl From<Written> for Transforms {
    fn from(written: Written) -> Self {
        match written {
            Written::Text(names) => Written::Names(split_names(&names)).into(),
            Written::Names(names) => Self(names.into_iter().map(|name| (name, json!({}))).collect()),
            Written::Options(options) => Self(options),
        }
    }
}

struct Stage {
    name: String,
    transform: Arc<dyn Transform>,
}

impl Transforms {
    fn stages(&self) -> Result<Vec<Stage>> {
        let known = &installed().transforms;
        let stage = |(name, options): (&String, &Value)| {
            let maker = known.get(name.as_str()).ok_or_else(|| {
                Error::usage(format!("there is no transform {name:?}")).hint(match known.is_empty() {
                    true => {
                        "this program has no plugins; to pipe rows through another program, use `command`".to_owned()
                    }
                    false => names::suggest(name, &known.keys().collect::<Vec<_>>()),
                })
            })?;
            let transform = (maker.make)("", &tree(Some(options))?, &format!("transform.{name}"))?;
            Ok(Stage { name: name.clone(), transform })
        };
        self.0.iter().map(stage).collect()
    }

    pub(crate) fn validate(&self) -> Result<()> {
        self.stages().map(drop)
    }
}

pub fn add(chosen: &mut [Chosen]) -> Result<()> {
    for own in chosen {
        own.additions.after_sql.extend(own.options.transform.stages()?.into_iter().map(|stage| Arc::new(stage) as _));
    }
    Ok(())
}

impl Addition for Stage {
    fn bind(self: Arc<Self>, schema: &SchemaRef) -> Result<Bound> {
        let schema = self.transform.apply(&RecordBatch::new_empty(schema.clone()))?.schema();
        let announced = schema.clone();
        let apply = move |rows: &mut Rows| {
            let broken = |how: &str| Error::system(format!("the transform {} {how}", self.name));
            let kept = self.transform.keeps(&rows.batch).map_err(|error| rows.origins.blame(error))?;
            if kept.len() != rows.len() {
                return Err(broken("does not say of each row whether it is kept"));
            }
            rows.keep(kept)?;
            rows.map(|batch| match self.transform.apply(batch)? {
                given if given.num_rows() != batch.num_rows() => Err(broken("does not give a row for each row")),
                given if given.schema_ref().fields() != announced.fields() => Err(broken("changes its columns")),
                given => Ok(given),
            })
        };
        Ok(Bound { schema, apply: Box::new(apply) })
    }

    fn looks_into(&self, _: &str) -> bool {
        true
    }
}
