//! How a project file describes a sample.

use std::borrow::Cow;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use transship_core::{Error, Result, Sql};

use crate::settings::node::Node;
use crate::settings::{Scope, Variable, from_node};

/// Weights are counted in such parts of one, so that equal scores are equal exactly.
pub const WEIGHT_PARTS: f64 = 1e6;
const MOST_WEIGHT: f64 = 1e6;
const EXAMPLE: &str = "write it like `sample: {root: jobs, top: 20, score: {applications: 1}}`";

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Sample {
    /// The stream whose best rows are chosen.
    pub root: String,
    /// How many of them.
    pub top: u64,
    /// A weight for each related stream's rows, or SQL. Without it, every descendant counts 1.
    pub score: Option<Score>,
}

#[derive(Debug, Clone)]
pub enum Score {
    /// By stream, in [`WEIGHT_PARTS`].
    Weights(IndexMap<String, i64>),
    Sql(Sql),
}

impl Sample {
    /// From a tree in which all but SQL is filled in.
    pub(crate) fn read(node: &Node, scope: &mut Scope) -> Result<Self> {
        let mut sample: Self = from_node(node, "sample", &[])?;
        if let Some(Score::Sql(sql)) = &mut sample.score {
            scope.bind(sql)?;
        }
        if scope.variables().values().any(|variable| matches!(variable, Variable::Unread)) {
            return Ok(sample);
        }
        sample.validate().map_err(|error| error.at(node.origin.clone())).map(|()| sample)
    }

    /// Refuses what is wrong whatever the source holds.
    pub fn validate(&self) -> Result<()> {
        if self.root.is_empty() {
            return Err(Error::usage("the sample has no `root`").hint(EXAMPLE));
        }
        if self.top == 0 {
            return Err(Error::usage("the sample needs a `top` of at least 1").hint(EXAMPLE));
        }
        match &self.score {
            Some(Score::Sql(sql)) if !is_query(sql) => transship_sql::check_expression(sql).map_err(about_score),
            _ => Ok(()),
        }
    }
}

/// One in brackets is an expression.
pub fn is_query(score: &Sql) -> bool {
    transship_sql::check_expression(score).is_err() && transship_sql::tables(score).is_ok()
}

pub fn about_score(error: Error) -> Error {
    error.hint(
        "a sample's `score` is weights such as `{applications: 1}`, an SQL expression on the root's columns, or a query \
         for the key and the score such as `select job_id, count(*) from applications group by 1`",
    )
}

impl<'de> Deserialize<'de> for Score {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct WeightsOrSql;

        impl<'de> Visitor<'de> for WeightsOrSql {
            type Value = Score;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("weights such as {applications: 1}, or an SQL expression")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Score, E> {
                Ok(Score::Sql(text.to_owned().into()))
            }

            fn visit_map<M: MapAccess<'de>>(self, mut map: M) -> Result<Score, M::Error> {
                let mut weights = IndexMap::new();
                while let Some((name, text)) = map.next_entry::<String, String>()? {
                    let Some(weight) = text.trim().parse::<f64>().ok().filter(|own| own.abs() <= MOST_WEIGHT) else {
                        let range = format!("from -{MOST_WEIGHT} to {MOST_WEIGHT}");
                        return Err(de::Error::custom(format!("the weight of {name:?} must be a number {range}")));
                    };
                    weights.insert(name, (weight * WEIGHT_PARTS).round() as i64);
                }
                Ok(Score::Weights(weights))
            }
        }

        deserializer.deserialize_any(WeightsOrSql)
    }
}

impl JsonSchema for Score {
    fn schema_name() -> Cow<'static, str> {
        "Score".into()
    }

    fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
        let weights = serde_json::json!({"type": "object", "additionalProperties": {"type": ["number", "string"]}});
        schemars::json_schema!({"anyOf": [{"type": ["string", "number"]}, weights]})
    }
}
