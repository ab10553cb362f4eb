//! Which columns a plain query passes on unchanged, so that keys and refs can go with them.

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Select, SelectItem, SelectItemQualifiedWildcardKind, SetExpr, TableFactor,
};
use transship_core::{Result, Sql};

use crate::{syntax, with_room};

/// A query with `WITH` or a set operation passes on nothing that this can see.
#[derive(Default)]
pub struct Lineage {
    tables: Vec<(Vec<String>, String)>,
    /// Each with the qualifier that it has.
    items: Vec<(Option<String>, Item)>,
    /// Whether no row of its one table comes twice.
    pub repeats_no_row: bool,
}

enum Item {
    /// With its `EXCEPT` or the like, in lower case.
    Star(String),
    Column {
        name: String,
        alias: Option<String>,
    },
}

fn column(expr: &Expr, alias: Option<&Ident>) -> Option<(Option<String>, Item)> {
    let (qualifier, name) = match expr {
        Expr::Identifier(name) => (None, name),
        Expr::CompoundIdentifier(parts) => (parts.iter().nth_back(1), parts.last()?),
        _ => return None,
    };
    let item = Item::Column { name: name.value.clone(), alias: alias.map(|alias| alias.value.clone()) };
    Some((qualifier.map(|qualifier| qualifier.value.clone()), item))
}

fn item(item: &SelectItem) -> Option<(Option<String>, Item)> {
    match item {
        SelectItem::UnnamedExpr(expr) => column(expr, None),
        SelectItem::ExprWithAlias { expr, alias } => column(expr, Some(alias)),
        SelectItem::Wildcard(options) => Some((None, Item::Star(options.to_string().to_lowercase()))),
        SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
            Some((Some(syntax::parts(table).last()?.value.clone()), Item::Star(options.to_string().to_lowercase())))
        }
        _ => None,
    }
}

pub fn factors(select: &Select) -> Vec<&TableFactor> {
    let joined = select.from.iter().flat_map(|from| &from.joins).map(|join| &join.relation);
    select.from.iter().map(|from| &from.relation).chain(joined).collect()
}

/// Its dotted parts, and the name that qualifies its columns.
pub fn table(factor: &TableFactor) -> Option<(Vec<String>, String)> {
    let TableFactor::Table { name, alias, .. } = factor else { return None };
    let parts: Vec<String> = syntax::parts(name).map(|part| part.value.clone()).collect();
    let qualifier = match alias {
        Some(alias) => alias.columns.is_empty().then_some(&alias.name.value),
        None => parts.last(),
    };
    qualifier.cloned().map(|qualifier| (parts, qualifier))
}

impl Lineage {
    pub fn of(sql: &Sql) -> Result<Self> {
        with_room(sql, || {
            let query = syntax::query(sql)?.tree;
            let (SetExpr::Select(select), None) = (&*query.body, &query.with) else { return Ok(Self::default()) };
            let factors = factors(select);
            let unnests = select.projection.iter().any(|item| item.to_string().to_lowercase().contains("unnest("));
            Ok(Self {
                repeats_no_row: factors.len() == 1 && !unnests,
                tables: factors.into_iter().filter_map(table).collect(),
                items: select.projection.iter().filter_map(item).collect(),
            })
        })
    }

    /// The result's name for a column of one of [`crate::tables`].
    pub fn column(&self, table: &[String], column: &str) -> Option<String> {
        let is_ours = |qualifier: Option<&String>| {
            let mut ours = self.tables.iter().filter(|(parts, _)| parts == table);
            ours.any(|(_, own)| qualifier.is_none_or(|qualifier| qualifier.eq_ignore_ascii_case(own)))
        };
        let lower = column.to_lowercase();
        self.items.iter().filter(|(qualifier, _)| is_ours(qualifier.as_ref())).find_map(|(_, item)| match item {
            Item::Star(exceptions) => {
                let mut words = exceptions.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
                words.all(|word| word != lower).then(|| column.to_owned())
            }
            Item::Column { name, alias } => {
                (name.to_lowercase() == lower).then(|| alias.as_deref().unwrap_or(column).to_owned())
            }
        })
    }
}
