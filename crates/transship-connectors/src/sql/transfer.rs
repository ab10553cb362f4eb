//! The statements that move staged rows into their table.

use transship_core::{Load, Mode};

use super::{ORDER_COLUMN, list, quote, rank};

/// How a database updates the rows that it has and adds the others.
pub enum Merging {
    InTurn,
    /// In one statement, so that an updated row may refer to a new one.
    AtOnce,
    /// With MERGE, which joins only once. It updates a row `kept` only if this test says that `staged` differs.
    Where(String),
}

pub struct Transfer<'a> {
    pub load: &'a Load,
    pub table: &'a str,
    pub staging: &'a str,
    /// Each column that is written, with the expression for its value.
    pub columns: Vec<(&'a str, String)>,
    /// Words between the column list and the query.
    pub insert_option: &'a str,
    /// Words after `insert` and `update`.
    pub on_conflict: &'a str,
    pub merging: Merging,
}

impl Transfer<'_> {
    pub fn statements(&self) -> Vec<String> {
        let Self { load, table, staging, columns, insert_option, on_conflict, merging } = self;
        let names = list(columns, |(name, _)| quote(name));
        let values = list(columns, |(name, value)| format!("{value} as {}", quote(name)));
        let insert = format!("insert {on_conflict} into {table} ({names}) {insert_option}");
        if !load.is(Mode::Merge) {
            return vec![format!("{insert} select {values} from {staging}")];
        }
        let value =
            |key: &String| columns.iter().find(|(name, _)| name == key).map_or(quote(key), |(_, value)| value.clone());
        let delete = |key: &[String]| {
            format!(
                "delete from {table} where ({}) in (select {} from {staging})",
                list(key, |key| quote(key)),
                list(key, value)
            )
        };
        if load.removes {
            return vec![delete(&load.key)];
        }
        if let Some((parent, [position, ..])) = load.parent_key.map(|length| load.key.split_at(length)) {
            return vec![
                delete(parent),
                format!("{insert} select {values} from {staging} where {} <> 0", value(position)),
            ];
        }
        let is_key = |name: &str| load.key.iter().any(|key| key == name);
        let keys = list(columns.iter().filter(|(name, _)| is_key(name)), |(_, value)| value.clone());
        let rank = rank::cursor(load).map_or(String::new(), |_| format!("{} desc, ", rank::RANK_COLUMN));
        // Counting is three times as quick as ranking, and mostly shows that no key repeats.
        let repeats = if load.key.len() == 1 {
            format!("(select count(*) > count(distinct {keys}) from {staging}) and")
        } else {
            String::new()
        };
        let drop_earlier = format!(
            "delete from {staging} where {repeats} {ORDER_COLUMN} in (select {ORDER_COLUMN} from (select \
             {ORDER_COLUMN}, row_number() over (partition by {keys} order by {rank}{ORDER_COLUMN} desc) as age from \
             {staging}) as aged where age > 1)"
        );
        // SQLite renames a subquery's columns if they are called `true` or `false`.
        let is_cast = columns.iter().any(|(name, value)| *value != quote(name));
        let staged = if is_cast {
            format!("(select {values} from {staging}) as staged")
        } else {
            format!("{staging} as staged")
        };
        let same_key =
            load.key.iter().map(|key| format!("kept.{0} = staged.{0}", quote(key))).collect::<Vec<_>>().join(" and ");
        let changes = list(columns.iter().filter(|(name, _)| !is_key(name)), |(name, _)| {
            format!("{0} = staged.{0}", quote(name))
        });
        let update = format!("update {on_conflict} {table} as kept set {changes} from {staged} where {same_key}");
        if load.existing.is_none() {
            return vec![drop_earlier, format!("{insert} select {values} from {staging}")];
        }
        let staged_names = list(columns, |(name, _)| format!("staged.{}", quote(name)));
        let first_key = list(load.key.first(), |key| quote(key));
        let add = format!(
            "{insert} select {staged_names} from {staged} left join {table} as kept on {same_key} where \
             kept.{first_key} is null"
        );
        let merge = |is_changed| {
            format!(
                "merge into {table} as kept using {staged} on {same_key} when matched and {is_changed} then update \
                 set {changes} when not matched then insert ({names}) {insert_option} values ({staged_names})"
            )
        };
        match merging {
            _ if changes.is_empty() => vec![drop_earlier, add],
            Merging::InTurn => vec![drop_earlier, update, add],
            Merging::AtOnce => vec![drop_earlier, format!("with updated as ({update}) {add}")],
            Merging::Where(is_changed) => vec![drop_earlier, merge(is_changed)],
        }
    }
}
