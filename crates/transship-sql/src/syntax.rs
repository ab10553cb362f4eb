//! Parses SQL, refuses all but one query of bounded depth, and notes what it names.

use std::collections::HashSet;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    BinaryOperator, Expr, Ident, ObjectName, Query, Select, SelectItem, SetExpr, Statement, TableFactor, Visit, Visitor,
};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::{Parser, ParserError};
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use transship_core::{Error, Result, Sql};

use crate::dialect::{self, Grammar};
use crate::{errors, with_room};

const MOST_BYTES: usize = 1 << 20;
const MOST_BRACKETS: usize = 100;
/// A chain such as `a + b + c` is as deep as it is long.
const MOST_DEPTH: usize = 1000;
/// The time to plan a calculation grows with the cube of its depth, so each level of one counts several times.
const CALCULATION_DEPTH: usize = 5;
const MOST_SOURCES: usize = 500;

/// The distinct tables that a query names, each as its dotted parts.
pub fn tables(sql: &Sql) -> Result<Vec<Vec<String>>> {
    with_room(sql, || Ok(query(sql)?.outline.tables))
}

/// Whether a query may pass on columns that it does not name, as with `*`.
pub fn takes_unnamed_columns(sql: &Sql) -> Result<bool> {
    with_room(sql, || Ok(query(sql)?.outline.takes_unnamed_columns))
}

/// Checks the syntax of one expression, which may hold queries.
pub fn check_expression(sql: &Sql) -> Result<()> {
    with_room(sql, || expression(sql).map(drop))
}

pub struct Parsed<T> {
    pub tree: T,
    pub outline: Outline,
    /// What `$1`, `$2` and so on stand for.
    pub values: Vec<String>,
}

#[derive(Default)]
pub struct Outline {
    pub tables: Vec<Vec<String>>,
    /// Every name by which a table, a subquery or a `WITH` query may qualify a column, in lower case.
    pub qualifiers: HashSet<String>,
    /// Every word in the query, in lower case.
    words: HashSet<String>,
    takes_unnamed_columns: bool,
    /// The `WITH` queries in scope. The next of each clause comes into scope when its definition ends.
    scopes: Vec<Scope>,
    depth: usize,
    sources: usize,
}

struct Scope {
    names: Vec<String>,
    defined: usize,
}

pub fn query(sql: &Sql) -> Result<Parsed<Query>> {
    parse(sql, |parser| {
        let mut statements = parser.parse_statements()?;
        Ok(match (statements.pop(), statements.is_empty()) {
            (Some(Statement::Query(query)), true) => Ok(*query),
            _ => Err(not_a_query()),
        })
    })
}

fn expression(sql: &Sql) -> Result<Parsed<Expr>> {
    parse(sql, |parser| {
        let expression = parser.parse_expr()?;
        parser.expect_token(&Token::EOF).map(|_| Ok(expression))
    })
}

pub fn condition(sql: &Sql) -> Result<Parsed<Expr>> {
    let parsed = expression(sql)?;
    if parsed.outline.sources > 0 {
        return Err(Error::usage("a condition looks at one row, so it cannot hold a query"));
    }
    Ok(parsed)
}

fn not_a_query() -> Error {
    Error::usage("the SQL must be one query, which only reads").hint("start it with SELECT or WITH")
}

fn parse<T: Visit>(sql: &Sql, rule: impl FnOnce(&mut Parser) -> Result<Result<T>, ParserError>) -> Result<Parsed<T>> {
    if sql.text.len() > MOST_BYTES {
        return Err(Error::usage("the SQL is longer than 1 MiB, which is the limit")
            .hint("put a long list of values in a file, and join it"));
    }
    let (text, values) = sql.bound(|number| format!("${number}"));
    let mut tokens =
        Tokenizer::new(&Grammar, &text).tokenize_with_location().map_err(|cause| errors::syntax(cause.into()))?;
    dialect::unreserve(&mut tokens);
    let mut outline = Outline::default();
    for token in &tokens {
        if let Token::Word(word) = &token.token {
            outline.takes_unnamed_columns |= word.keyword == Keyword::NATURAL;
            outline.words.insert(word.value.to_lowercase());
        }
    }
    let mut parser = Parser::new(&Grammar).with_recursion_limit(MOST_BRACKETS).with_tokens_with_locations(tokens);
    let tree = rule(&mut parser).map_err(errors::syntax)??;
    match tree.visit(&mut outline) {
        ControlFlow::Break(error) => Err(error),
        ControlFlow::Continue(()) => {
            Ok(Parsed { tree, outline, values: values.into_iter().map(str::to_owned).collect() })
        }
    }
}

pub fn parts(name: &ObjectName) -> impl DoubleEndedIterator<Item = &Ident> {
    name.0.iter().filter_map(|part| part.as_ident())
}

pub fn too_deep() -> Error {
    Error::usage("the SQL is nested too deeply").hint(format!(
        "the limits are {MOST_BRACKETS} levels of brackets, chains of {MOST_DEPTH} AND or OR and of {} other operators, \
         and {MOST_SOURCES} tables and subqueries; `x IN (1, 2, 3)` may be of any length",
        MOST_DEPTH / CALCULATION_DEPTH
    ))
}

fn depth(expr: &Expr) -> usize {
    if matches!(expr, Expr::BinaryOp { op: BinaryOperator::And | BinaryOperator::Or, .. }) {
        1
    } else {
        CALCULATION_DEPTH
    }
}

fn refuse_if(is_wrong: bool, error: fn() -> Error) -> ControlFlow<Error> {
    if is_wrong { ControlFlow::Break(error()) } else { ControlFlow::Continue(()) }
}

impl Outline {
    /// Whether the query may use a column of this name.
    pub fn selector(&self) -> impl Fn(&str) -> bool + Send + Sync + use<> {
        let (takes_all, words) = (self.takes_unnamed_columns, self.words.clone());
        move |name| takes_all || words.contains(&name.to_lowercase())
    }

    fn count_source(&mut self) -> ControlFlow<Error> {
        self.sources += 1;
        refuse_if(self.sources > MOST_SOURCES, too_deep)
    }
}

impl Visitor for Outline {
    type Break = Error;

    fn pre_visit_statement(&mut self, _: &Statement) -> ControlFlow<Error> {
        ControlFlow::Break(not_a_query())
    }

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        let definitions = query.with.iter().flat_map(|with| &with.cte_tables);
        let names: Vec<String> = definitions.map(|definition| definition.alias.name.value.to_lowercase()).collect();
        let is_recursive = query.with.as_ref().is_some_and(|with| with.recursive);
        self.scopes.push(Scope { defined: if is_recursive { names.len() } else { 0 }, names });
        refuse_if(matches!(*query.body, SetExpr::Table(_)), not_a_query)?;
        self.count_source()
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<Error> {
        self.scopes.pop();
        // A query's definitions are the first queries within it.
        self.scopes.last_mut().into_iter().for_each(|scope| scope.defined += 1);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Error> {
        let is_star = |item: &SelectItem| matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..));
        self.takes_unnamed_columns |= select.projection.iter().any(is_star);
        refuse_if(select.into.is_some(), not_a_query)?;
        if select.from.is_empty() { self.count_source() } else { ControlFlow::Continue(()) }
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table { alias: Some(alias), .. }
        | TableFactor::Derived { alias: Some(alias), .. }
        | TableFactor::UNNEST { alias: Some(alias), .. }
        | TableFactor::NestedJoin { alias: Some(alias), .. } = factor
        {
            self.takes_unnamed_columns |= !alias.columns.is_empty();
            self.qualifiers.insert(alias.name.value.to_lowercase());
        }
        if let TableFactor::Table { name, args, .. } = factor {
            let table: Vec<String> = parts(name).map(|part| part.value.clone()).collect();
            let lower = table.join(".").to_lowercase();
            if args.is_some() && !["generate_series", "range"].contains(&lower.as_str()) {
                let error = Error::usage(format!("there is no table function {lower:?}"));
                return ControlFlow::Break(error.hint("name a stream, or `connection.stream`"));
            }
            self.qualifiers.extend(table.last().map(|last| last.to_lowercase()));
            let is_defined =
                self.scopes.iter().any(|scope| scope.names.iter().take(scope.defined).any(|name| *name == lower));
            if args.is_none() && !is_defined && !self.tables.contains(&table) {
                self.tables.push(table);
            }
        }
        self.count_source()
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Error> {
        self.depth += depth(expr);
        refuse_if(self.depth > MOST_DEPTH, too_deep)
    }

    fn post_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Error> {
        self.depth -= depth(expr);
        ControlFlow::Continue(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn named(text: &str) -> Vec<String> {
        tables(&text.to_owned().into()).unwrap().iter().map(|parts| parts.join("|")).collect()
    }

    #[test]
    fn a_with_query_hides_a_table_only_after_its_definition() {
        assert_eq!(
            named("with a as (select * from A), b as (select * from a, c) select * from B, erp.b"),
            ["A", "c", "erp|b"]
        );
        assert_eq!(named("select * from (with a as (select 1) select * from a), a, \"x.y\""), ["a", "x.y"]);
        assert_eq!(named("with recursive a as (select 1 union all select * from a) select * from a"), [""; 0]);
    }
}
