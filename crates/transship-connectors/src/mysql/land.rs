//! The statements that make a staging table, change a table's columns, and turn staged rows into its rows.

use std::sync::Arc;

use transship_core::{Error, Fence, Load, Mode, Notice, Place, Result, StreamName};

use super::catalog::{Column, Definition};
use super::session::Session;
use super::types::{self, TypeName};
use super::{quote, quoted};
use crate::sql::catalog::ForeignKey;
use crate::sql::rank::{self, RANK_COLUMN};
use crate::sql::source::Kind;
use crate::sql::{self, ORDER_COLUMN};

/// Starts the comment of a table that was made here. The rest tells it from a later table of the same name.
pub const MARK: &str = "transship ";
const TABLE_OPTIONS: &str = "engine = InnoDB row_format = dynamic default charset = utf8mb4";

/// A stream from another schema is a table with a dot in its name.
pub fn table_name(name: &StreamName) -> String {
    types::storable_name(&name.to_string())
}

pub fn staging_name(table: &str, fence: &Fence) -> String {
    quote(&format!("{}{}", sql::staging_prefix(table), fence.0))
}

/// One load, and the table that it goes to.
pub struct Landing<'a> {
    pub load: &'a Load,
    pub name: String,
    pub earlier: Option<Arc<Definition>>,
    /// Of each of the load's columns.
    pub types: Vec<TypeName>,
    /// Tells apart all texts that differ.
    exact_collation: &'static str,
}

impl<'a> Landing<'a> {
    pub fn new(load: &'a Load, earlier: Option<Arc<Definition>>, exact_collation: &'static str) -> Self {
        let mut landing =
            Self { load, name: table_name(&load.target.name), earlier, types: Vec::new(), exact_collation };
        let stored = |field: &Arc<arrow_schema::Field>| {
            let existing = landing.column(field.name()).map(|column| column.type_name.whole.as_str());
            TypeName::storing(field, existing, if load.key.contains(field.name()) { load.key.len() } else { 0 })
        };
        landing.types = load.schema.fields().iter().map(stored).collect();
        landing
    }

    fn column(&self, name: &str) -> Option<&Column> {
        self.earlier.as_ref()?.columns.iter().find(|column| column.name == name)
    }

    fn columns(&self) -> impl Iterator<Item = (&String, &TypeName)> {
        self.load.schema.fields().iter().map(|field| field.name()).zip(&self.types)
    }

    pub fn staging(&self) -> String {
        staging_name(&self.name, &self.load.fence)
    }

    /// The type, with the collation that the column has or is to have.
    fn collated(&self, name: &str, type_name: &TypeName) -> String {
        let has_labels = !type_name.labels.is_empty();
        let is_text = has_labels || type_name.base.ends_with("char") || type_name.base.ends_with("text");
        let is_exact = has_labels || self.load.key.iter().any(|key| key == name);
        let earlier = self.column(name).map(|column| column.collation.as_str()).filter(|own| !own.is_empty());
        match earlier.or(is_exact.then_some(self.exact_collation)).filter(|_| is_text) {
            Some(collation) => format!("{} collate {}", type_name.whole, quote(collation)),
            None => type_name.whole.clone(),
        }
    }

    /// The columns that a merge matches on.
    fn matched(&self) -> impl Iterator<Item = (&String, &TypeName)> {
        let key = &self.load.key[..self.load.parent_key.unwrap_or(usize::MAX).min(self.load.key.len())];
        key.iter().filter_map(|key| self.columns().find(|(name, _)| *name == key))
    }

    pub fn create_staging(&self) -> String {
        let define =
            |(name, type_name): (&String, _)| format!("{} {} null", quote(name), self.collated(name, type_name));
        let mut parts: Vec<String> = self.columns().map(define).collect();
        if self.load.is(Mode::Merge) {
            parts.push(format!("{ORDER_COLUMN} bigint primary key"));
            parts.extend(rank::cursor(self.load).map(|_| format!("{RANK_COLUMN} blob")));
            // Without an index on either side, a join compares every pair of rows.
            let is_indexed = self.load.existing.as_ref().is_none_or(|existing| existing.key == self.load.key);
            let prefix = |(name, own): (&String, &TypeName)| {
                let is_long = matches!(own.kind(), Kind::Text | Kind::Bytes) && own.base != "uuid";
                format!("{}{}", quote(name), if is_long && !(1..=64).contains(&own.size(0)) { "(63)" } else { "" })
            };
            let indexed = sql::list(self.matched().filter(|(_, own)| own.base != "json").take(8), prefix);
            parts.extend((!is_indexed && !indexed.is_empty()).then(|| format!("index ({indexed})")));
        }
        format!("create table {} ({}) {TABLE_OPTIONS}", self.staging(), parts.join(", "))
    }

    /// The statement that makes the table or changes its columns. The server commits it at once.
    pub fn definition(&self) -> Result<Option<String>> {
        let table = quote(&self.name);
        if self.earlier.is_none() {
            let define = |(field, (name, type_name)): (&Arc<arrow_schema::Field>, (&String, _))| {
                let is_nullable = field.is_nullable() && !self.load.key.contains(name);
                let null = if is_nullable { "null" } else { "not null" };
                format!("{} {} {null}", quote(name), self.collated(name, type_name))
            };
            let key = (!self.load.key.is_empty()).then(|| format!("primary key ({})", quoted(&self.load.key)));
            let parts: Vec<String> =
                self.load.schema.fields().iter().zip(self.columns()).map(define).chain(key).collect();
            let comment = format!("{MARK}{}", self.load.fence.0);
            return Ok(Some(format!(
                "create table {table} ({}) {TABLE_OPTIONS} comment '{comment}'",
                parts.join(", ")
            )));
        }
        let mut changes = Vec::new();
        for (name, type_name) in self.columns() {
            let (quoted, wanted) = (quote(name), &type_name.whole);
            match self.column(name) {
                // The table's own character set may lack some characters.
                None if type_name.kind() == Kind::Text => {
                    changes.push(format!("add column {quoted} {wanted} character set utf8mb4 null"));
                }
                None => changes.push(format!("add column {quoted} {} null", self.collated(name, type_name))),
                Some(column) if column.is_generated || column.type_name.whole == *wanted => {}
                Some(Column { attributes: Some(attributes), .. }) => {
                    changes.push(format!("modify column {quoted} {wanted}{attributes}"));
                }
                Some(_) => {
                    let error = Error::data(format!("the values need the type {wanted}")).in_column(name);
                    return Err(error.at(Place::source(format!("table {table}"))).hint("change the column's type"));
                }
            }
        }
        Ok((!changes.is_empty()).then(|| format!("alter table {table} {}", changes.join(", "))))
    }

    /// Leaves one staged row of each key.
    pub fn drop_repeats(&self, session: &mut Session) -> Result<()> {
        let (load, staging) = (self.load, self.staging());
        if !load.is(Mode::Merge) || load.removes || load.parent_key.is_some() {
            return Ok(());
        }
        // Counting is quicker than ranking, and mostly shows that no key repeats.
        if !session
            .exists(&format!("select 1 from {staging} having count(*) > count(distinct {})", quoted(&load.key)))?
        {
            return Ok(());
        }
        // A digest, since sorting follows the collation and looks only at the start of a long value.
        let keys = sql::list(self.matched(), |(name, own)| {
            let widened = if own.base == "float" { " + 0e0" } else { "" };
            format!("unhex(sha2(cast({}{widened} as binary), 256))", quote(name))
        });
        let rank = rank::cursor(load).map_or(String::new(), |_| format!("{RANK_COLUMN} desc, "));
        session.execute(format!(
            "delete staged from (select {ORDER_COLUMN}, row_number() over (partition by {keys} order by \
             {rank}{ORDER_COLUMN} desc) as age from {staging}) as aged join {staging} as staged using ({ORDER_COLUMN}) \
             where age > 1"
        ))?;
        Ok(())
    }

    /// The statements that move the rows.
    pub fn transfer(&self) -> Vec<String> {
        let (load, table, staging) = (self.load, quote(&self.name), self.staging());
        let is_written = |name: &&String| self.column(name).is_none_or(|column| !column.is_generated);
        let written: Vec<String> = self.columns().map(|(name, _)| name).filter(is_written).cloned().collect();
        let insert = format!("insert into {table} ({0}) select {0} from {staging}", quoted(&written));
        if load.is(Mode::Replace) {
            return vec![format!("delete from {table}"), insert];
        }
        if !load.is(Mode::Merge) {
            return vec![insert];
        }
        // The first test can use an index. The second keeps `a` from being taken for `A`.
        let same = |(name, own): (&String, &TypeName)| match own.kind() {
            Kind::Text => {
                format!("kept.{0} = staged.{0} and cast(kept.{0} as binary) = cast(staged.{0} as binary)", quote(name))
            }
            _ => format!("kept.{0} = staged.{0}", quote(name)),
        };
        let same_key = self.matched().map(same).collect::<Vec<_>>().join(" and ");
        let joined = format!("{staging} as staged join {table} as kept on {same_key}");
        let delete = format!("delete kept from {joined}");
        if load.removes {
            return vec![delete];
        }
        if let Some(position) = load.parent_key.and_then(|length| load.key.get(length)) {
            return vec![delete, format!("{insert} where {} <> 0", quote(position))];
        }
        let changed = written.iter().filter(|name| !load.key.contains(name));
        let changes = sql::list(changed, |name| format!("kept.{0} = staged.{0}", quote(name)));
        let update = (!changes.is_empty()).then(|| format!("update {joined} set {changes}"));
        update.into_iter().chain([format!("delete staged from {joined}"), insert]).collect()
    }

    pub fn notices(&self) -> Vec<Notice> {
        let columns = self.earlier.iter().flat_map(|earlier| &earlier.columns);
        let mut notices = sql::column_notices(self.load, columns.map(|column| (&column.name, column.is_generated)));
        if self.name != self.load.target.name.to_string() {
            let (stream, table) = (&self.load.target.name, quote(&self.name));
            notices.push(Notice::warning(format!("MySQL does not allow the name {stream}; the table is {table}")));
        }
        notices
    }
}

/// Does what the server does not while its own checks are off.
pub fn refuse_orphans(session: &mut Session, key: &ForeignKey) -> Result<()> {
    let [child, parent] = [&key.child, &key.parent].map(|(schema, name)| format!("{}.{}", quote(schema), quote(name)));
    let all = |tests: Vec<String>| tests.join(" and ");
    let pairs = key.columns.iter().zip(&key.parent_columns);
    let same = all(pairs.map(|(own, other)| format!("child.{} = parent.{}", quote(own), quote(other))).collect());
    let refers = all(key.columns.iter().map(|name| format!("child.{} is not null", quote(name))).collect());
    let orphans = format!(
        "select 1 from {child} as child where {refers} and not exists (select 1 from {parent} as parent where {same})"
    );
    if session.exists(&orphans)? {
        let message = format!("rows of {child} would refer by {} to no row of {parent}", quoted(&key.columns));
        return Err(Error::data(message).hint("copy both tables together, or correct the rows"));
    }
    Ok(())
}
