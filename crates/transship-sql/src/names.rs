//! Names match in any letter case. DataFusion sees them all in lower case, and the result gets its spellings back.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use datafusion::logical_expr::{self as logical, LogicalPlan};
use datafusion::sql::sqlparser::ast::{
    AccessExpr, ExcludeSelectItem, Expr, Ident, JoinConstraint, JoinOperator, NamedWindowExpr, ObjectName,
    ObjectNamePart, Query, Select, SelectItem, SelectItemQualifiedWildcardKind, Subscript, TableAlias, TableFactor,
    TableWithJoins, Value, Visit, VisitMut, Visitor, VisitorMut, WildcardAdditionalOptions, WindowType,
};
use transship_core::names;

use crate::scan::Table;

/// PostgreSQL takes no longer name.
const LONGEST_NAME: usize = 60;

#[derive(Debug, Default)]
pub struct Spellings {
    /// Names that keep their capitals, because another name beside them differs only in case.
    twins: HashSet<String>,
    /// Each alias as it was written, with how deep in the query it stands.
    aliases: HashMap<String, (usize, String)>,
    /// Aliases that only respell their column, which DataFusion drops.
    respelt: HashSet<String>,
    /// Each selected member of an object as it was written.
    members: HashMap<String, String>,
    qualifiers: HashSet<String>,
    depth: usize,
}

impl Spellings {
    pub fn new(qualifiers: HashSet<String>) -> Self {
        Self { qualifiers, ..Self::default() }
    }

    pub fn keep_apart(&mut self, names: &[impl AsRef<str>]) {
        let (lower, mixed): (Vec<&str>, Vec<&str>) =
            names.iter().map(AsRef::as_ref).partition(|name| *name == name.to_lowercase());
        let mut first = HashMap::new();
        for name in lower.into_iter().chain(mixed) {
            if *first.entry(name.to_lowercase()).or_insert(name) != name {
                self.twins.insert(name.to_owned());
            }
        }
    }

    pub fn keep_fields_apart(&mut self, fields: &Fields) {
        self.keep_apart(&names::of(fields));
        for field in fields {
            match field.data_type() {
                DataType::Struct(fields) => self.keep_fields_apart(fields),
                DataType::List(item) => self.keep_fields_apart(&[item.clone()].into()),
                _ => {}
            }
        }
    }

    pub fn fold(&self, name: &str) -> String {
        if self.twins.contains(name) { name.to_owned() } else { name.to_lowercase() }
    }

    pub fn fold_schema(&self, schema: &Schema) -> SchemaRef {
        let fields = schema.fields().iter().map(|field| field.as_ref().clone().with_name(self.fold(field.name())));
        Arc::new(Schema::new(fields.collect::<Fields>()))
    }

    /// Call it before any schema is folded.
    pub fn fold_tree(&mut self, tree: &mut (impl Visit + VisitMut)) {
        let _ = Visit::visit(tree, self);
        let _ = VisitMut::visit(tree, self);
    }

    /// The name of a column of the result: as its source or its alias spells it.
    pub fn restore(&self, plan: &LogicalPlan, index: usize) -> String {
        let (qualifier, field) = plan.schema().qualified_field(index);
        let name = field.name();
        let as_alias = || self.aliases.get(name).map_or_else(|| shortened(name), |(_, written)| written).to_owned();
        let from_input = |column: &datafusion::common::Column| {
            let found = |input: &&LogicalPlan| Some(self.restore(input, input.schema().maybe_index_of_column(column)?));
            plan.inputs().iter().find_map(found).unwrap_or_else(as_alias)
        };
        match plan {
            _ if self.respelt.contains(name) => as_alias(),
            LogicalPlan::TableScan(scan) => {
                Table::of(scan).map_or_else(as_alias, |table| table.spelled.field(index).name().clone())
            }
            LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_)
                if plan.inputs()[0].schema().fields().len() > index =>
            {
                self.restore(plan.inputs()[0], index)
            }
            LogicalPlan::Projection(projection) => match &projection.expr[index] {
                logical::Expr::Column(column) => from_input(column),
                logical::Expr::Alias(alias) if !self.aliases.contains_key(name) => {
                    let spelled = member_name(&alias.expr).filter(|member| self.fold(member) == *name);
                    spelled.or_else(|| self.members.get(name).cloned()).unwrap_or_else(as_alias)
                }
                _ => as_alias(),
            },
            _ => from_input(&(qualifier, field).into()),
        }
    }

    fn fold_name(&self, name: &mut Ident) {
        name.value = self.fold(&name.value);
    }

    fn fold_path(&self, path: &mut ObjectName) {
        for part in &mut path.0 {
            if let ObjectNamePart::Identifier(name) = part {
                self.fold_name(name);
            }
        }
    }

    fn fold_alias(&mut self, alias: &mut Ident) {
        let written = (self.depth, alias.value.clone());
        self.fold_name(alias);
        let known = self.aliases.entry(alias.value.clone()).or_insert(written.clone());
        if written.0 < known.0 {
            *known = written;
        }
    }

    fn fold_table_alias(&mut self, alias: &mut TableAlias) {
        self.fold_name(&mut alias.name);
        alias.columns.iter_mut().for_each(|column| self.fold_alias(&mut column.name));
    }

    fn fold_star(&self, options: &mut WildcardAdditionalOptions) {
        match &mut options.opt_exclude {
            Some(ExcludeSelectItem::Single(name)) => self.fold_path(name),
            Some(ExcludeSelectItem::Multiple(names)) => names.iter_mut().for_each(|name| self.fold_path(name)),
            None => {}
        }
        let excepted = options
            .opt_except
            .iter_mut()
            .flat_map(|list| list.additional_elements.iter_mut().chain([&mut list.first_element]));
        let replaced =
            options.opt_replace.iter_mut().flat_map(|list| &mut list.items).map(|item| &mut item.column_name);
        excepted.chain(replaced).for_each(|name| self.fold_name(name));
    }

    fn fold_joins(&self, from: &mut TableWithJoins) {
        use JoinOperator::{FullOuter, Inner, Join, Left, LeftOuter, Right, RightOuter};
        for join in &mut from.joins {
            if let Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) =
                &mut join.join_operator
                && let JoinConstraint::Using(columns) = on
            {
                columns.iter_mut().for_each(|column| self.fold_path(column));
            }
        }
    }

    /// Gives an alias to each expression that has none, and to a column that is selected again.
    fn name_items(&mut self, items: &mut [SelectItem]) {
        let (mut taken, mut bare) = (HashSet::new(), HashSet::new());
        for item in items {
            let SelectItem::UnnamedExpr(expr) = item else { continue };
            let (name, is_column) = match &*expr {
                Expr::Identifier(name) => (name.value.clone(), true),
                Expr::CompoundIdentifier(path) if let [.., owner, name] = path.as_slice() => {
                    (name.value.clone(), self.qualifiers.contains(&owner.value.to_lowercase()))
                }
                // DataFusion names the members of an unnested object itself.
                Expr::Function(function) if function.name.to_string().eq_ignore_ascii_case("unnest") => continue,
                _ => {
                    let text = expr.to_string();
                    (text[..text.floor_char_boundary(LONGEST_NAME)].to_owned(), false)
                }
            };
            // Only columns of different tables may share a name.
            let is_bare = !(is_column && matches!(expr, Expr::CompoundIdentifier(_)));
            let is_new = taken.insert(self.fold(&name));
            let is_first = match is_bare {
                true => bare.insert(self.fold(&name)) && is_new,
                false => taken.insert(self.fold(&expr.to_string())) && !bare.contains(&self.fold(&name)),
            };
            if is_column && is_first {
                continue;
            }
            let mut numbered = (2..).map(|number| format!("{name}_{number}"));
            let unique = if is_first { None } else { numbered.find(|name| taken.insert(self.fold(name))) };
            let mut alias = Ident::new(unique.unwrap_or(name));
            // A member of an object is spelt as the object spells it.
            if is_first && matches!(expr, Expr::CompoundIdentifier(_)) {
                self.members.insert(self.fold(&alias.value), alias.value.clone());
                self.fold_name(&mut alias)
            } else {
                self.fold_alias(&mut alias)
            }
            *item = SelectItem::ExprWithAlias { expr: expr.clone(), alias };
        }
    }
}

/// The name that DataFusion gives to what it unnests spells out the whole expression, with any values.
fn shortened(name: &str) -> &str {
    if name.ends_with(')') { "unnest" } else { name.rsplit('.').next().unwrap_or(name) }
}

fn last_name(expr: &Expr) -> Option<&str> {
    match expr {
        Expr::Identifier(name) => Some(&name.value),
        Expr::CompoundIdentifier(path) => path.last().map(|name| name.value.as_str()),
        _ => None,
    }
}

/// DataFusion calls the member of a struct `resume[Path]`.
fn member_name(expr: &logical::Expr) -> Option<String> {
    Some(expr.schema_name().to_string().strip_suffix(']')?.rsplit_once('[')?.1.to_owned())
}

impl Visitor for Spellings {
    type Break = Infallible;

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Infallible> {
        let alias = |item: &SelectItem| match item {
            SelectItem::ExprWithAlias { alias, .. } => Some(alias.value.clone()),
            _ => None,
        };
        self.keep_apart(&select.projection.iter().filter_map(alias).collect::<Vec<_>>());
        ControlFlow::Continue(())
    }
}

impl VisitorMut for Spellings {
    type Break = Infallible;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        self.depth += 1;
        for definition in query.with.iter_mut().flat_map(|with| &mut with.cte_tables) {
            self.fold_table_alias(&mut definition.alias);
        }
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Infallible> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
        let unaliased = |item: &SelectItem| match item {
            SelectItem::UnnamedExpr(expr) => last_name(expr).map(|name| self.fold(name)),
            _ => None,
        };
        let columns: HashSet<String> = select.projection.iter().filter_map(unaliased).collect();
        for item in &mut select.projection {
            match item {
                SelectItem::ExprWithAlias { expr, alias } => {
                    let (written, folded) = (alias.value.clone(), self.fold(&alias.value));
                    self.fold_alias(alias);
                    // DataFusion takes no alias that a selected column has too, as in `select Name, lower(Name) as name`.
                    if columns.contains(&folded) {
                        alias.value.push('\0');
                        self.aliases.insert(alias.value.clone(), (self.depth, written));
                    } else if last_name(expr).is_some_and(|name| self.fold(name) == folded) {
                        self.respelt.insert(folded);
                    }
                }
                SelectItem::Wildcard(options) => self.fold_star(options),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                    self.fold_path(table);
                    self.fold_star(options);
                }
                _ => {}
            }
        }
        self.name_items(&mut select.projection);
        select.from.iter_mut().for_each(|from| self.fold_joins(from));
        for window in &mut select.named_window {
            self.fold_name(&mut window.0);
            if let NamedWindowExpr::NamedWindow(name) = &mut window.1 {
                self.fold_name(name);
            }
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &mut TableFactor) -> ControlFlow<Infallible> {
        let alias = match factor {
            TableFactor::Table { name, alias, .. } => {
                self.fold_path(name);
                alias
            }
            TableFactor::NestedJoin { table_with_joins, alias } => {
                self.fold_joins(table_with_joins);
                alias
            }
            TableFactor::Derived { alias, .. } | TableFactor::UNNEST { alias, .. } => alias,
            _ => &mut None,
        };
        alias.iter_mut().for_each(|alias| self.fold_table_alias(alias));
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Infallible> {
        match expr {
            Expr::Identifier(name) => self.fold_name(name),
            Expr::CompoundIdentifier(path) => path.iter_mut().for_each(|name| self.fold_name(name)),
            // DataFusion takes `items[1].name` only as `items[1]['name']`.
            Expr::CompoundFieldAccess { root, access_chain } => {
                let is_path = matches!(**root, Expr::Identifier(_));
                for access in
                    access_chain.iter_mut().skip_while(|access| is_path && matches!(access, AccessExpr::Dot(_)))
                {
                    if let AccessExpr::Dot(Expr::Identifier(name)) = access {
                        let index = Expr::value(Value::SingleQuotedString(name.value.clone()));
                        *access = AccessExpr::Subscript(Subscript::Index { index });
                    }
                }
            }
            Expr::Function(function) => {
                function.name = vec![Ident::new(function.name.to_string().to_lowercase())].into();
                if let Some(WindowType::NamedWindow(name)) = &mut function.over {
                    self.fold_name(name);
                }
            }
            _ => {}
        }
        ControlFlow::Continue(())
    }
}
