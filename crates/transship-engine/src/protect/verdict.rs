//! What became of a stream's columns, and whether that fits Safe Harbor.

use std::sync::Arc;

use arrow_array::RecordBatch;
use indexmap::{IndexMap, IndexSet};
use serde::{Deserialize, Serialize};
use transship_core::Result;
use transship_transform::protect::{Finding, Listed, Rule, Sensor, Sign, Tree};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Protected {
    /// Each column's rule. A column with listed members is given as those, and `NAME.*` for the rest.
    pub columns: IndexMap<String, String>,
    /// Whether there is no concern. Kept columns are judged only by their names and first values.
    pub safe_harbor: bool,
    pub concerns: Vec<String>,
}

/// What all the commits of a stream have shown.
#[derive(Default)]
pub struct Account {
    tree: Option<Arc<Tree>>,
    columns: IndexMap<String, String>,
    concerns: IndexSet<String>,
    pub sensor: Sensor,
}

fn concern(Listed { path, rule, .. }: &Listed) -> Option<String> {
    let why = match rule {
        Rule::Hash | Rule::Encrypt => "is derived from the value; `token` is not",
        Rule::Shift { .. } => "leaves a day and a month; `year` does not",
        Rule::Year if Sign::of(path, &[]) == Some(Sign::Birth) => "shows an age over 89; `birth_year` does not",
        Rule::Zip3(Some(restricted)) if restricted.is_empty() => "restricts no prefix",
        _ => return None,
    };
    Some(format!("{path}: `{}` {why}", rule.name()))
}

impl Account {
    /// Takes rows as they leave.
    pub fn observe(&mut self, rows: &RecordBatch) -> Result<()> {
        if self.sensor.is_full() { Ok(()) } else { self.sensor.observe(rows) }
    }

    pub fn settle(&mut self, tree: &Arc<Tree>, fates: Vec<(String, String)>) {
        let is_old = |own: &Listed| {
            format!("{}: a year lies so far back that it shows an age over 89; use `birth_year`", own.path)
        };
        self.concerns.extend(tree.seen().into_iter().filter_map(concern));
        self.concerns.extend(tree.with_old_years().into_iter().filter(|own| concern(own).is_none()).map(is_old));
        fates.iter().filter(|(path, _)| !path.contains('.')).for_each(|(path, _)| self.sensor.name(path));
        self.columns.extend(fates);
        self.tree = Some(tree.clone());
    }

    /// `None` if no rows were staged.
    pub fn verdict(&self) -> Option<Protected> {
        let tree = self.tree.as_ref()?;
        let rule_of = |path: &str| self.columns.get(path).map_or(tree.rule_of(path).name(), String::as_str);
        let is_kept = |own: &Finding| rule_of(&own.path) == "keep" && own.path != transship_sql::ORIGIN_COLUMN;
        let told = |own: Finding| {
            if own.has_data_in_keys && rule_of(&own.path) != "drop" {
                return Some(format!("{}: its keys leave as they are, and look like data", own.path));
            }
            let sign = own.sign.filter(|_| is_kept(&own))?;
            Some(format!("{}: it is kept, and looks like {}", own.path, sign.described()))
        };
        let kept = self.sensor.findings().into_iter().filter_map(told);
        let concerns: Vec<String> = self.concerns.iter().cloned().chain(kept).collect();
        Some(Protected { columns: self.columns.clone(), safe_harbor: concerns.is_empty(), concerns })
    }
}
