//! What somebody may do, and where.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Result};
use utoipa::ToSchema;

use crate::database::Row;

/// Each role may do all that the one before it may.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Viewer,
    Operator,
    #[serde(alias = "admin")]
    Administrator,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Viewer => "viewer",
            Self::Operator => "operator",
            Self::Administrator => "administrator",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
pub struct Grant {
    pub role: Role,
    /// Null stands for all, those that are added later too.
    #[schema(value_type = Option<Vec<String>>)]
    pub environments: Option<BTreeSet<String>>,
}

impl Grant {
    pub const EVERYTHING: Self = Self { role: Role::Administrator, environments: None };

    pub fn sees(&self, environment: &str) -> bool {
        self.environments.as_ref().is_none_or(|own| own.contains(environment))
    }

    /// What both allow.
    pub fn within(&self, other: &Self) -> Self {
        let environments = match &self.environments {
            Some(own) => Some(own.iter().filter(|name| other.sees(name)).cloned().collect()),
            None => other.environments.clone(),
        };
        Self { role: self.role.min(other.role), environments }
    }

    pub fn covers(&self, other: &Self) -> bool {
        // One that is left with no environment is no concern of those who have only some.
        let is_nowhere = other.environments.as_ref().is_some_and(BTreeSet::is_empty);
        other.within(self) == *other && (!is_nowhere || self.environments.is_none())
    }

    pub(super) fn environments_json(&self) -> Option<String> {
        self.environments.as_ref().map(|names| serde_json::json!(names).to_string())
    }

    /// From the columns `role` and `environments`, of which the first is at `at`.
    pub(super) fn read(row: &Row, at: usize) -> Result<Self> {
        let damaged = |_| Error::system("an account's role is damaged");
        let environments = row.get::<Option<String>>(at + 1)?.map(|json| serde_json::from_str(&json));
        Ok(Self {
            role: serde_json::from_value(row.get::<String>(at)?.into()).map_err(damaged)?,
            environments: environments.transpose().map_err(damaged)?,
        })
    }
}
