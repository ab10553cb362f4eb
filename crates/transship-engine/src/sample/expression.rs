//! Scores the roots by SQL: an expression, or a query that gives each key a score.

use parking_lot::Mutex;
use transship_core::{Kind, Result, Sql, StreamName, Wishes};

use super::filter::Identity;
use super::options::{about_score, is_query};
use super::roots::Ranking;
use crate::StreamOptions;
use crate::choose::Chosen;
use crate::feed::{Feed, Shared};
use crate::sources::Sources;

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// It may end in a comment.
fn enclosed(sql: &Sql) -> String {
    format!("({}\n)", sql.text.trim_end().trim_end_matches(';'))
}

/// `called` is the expression's name for the root. Its subqueries see the step's source, as any SQL does.
fn query(score: &Sql, (root, called): (&Chosen, &str), key: &Identity, top: usize) -> Sql {
    let rows = match &root.options.sql {
        Some(own) => enclosed(own),
        None => root
            .stream
            .name
            .schema
            .iter()
            .chain([&root.stream.name.table])
            .map(|part| quoted(part))
            .collect::<Vec<_>>()
            .join("."),
    };
    let (alias, key) = (quoted(&StreamName::dotted(called).table), key.names.iter().map(|name| quoted(name)));
    let key: Vec<String> = key.map(|column| format!("{alias}.{column}")).collect();
    let (score_text, places) = (enclosed(score), 1..=key.len());
    let (value, join) = match is_query(score) {
        true => {
            let columns: String = places.clone().map(|place| format!("_key{place}, ")).collect();
            let on: Vec<String> = places.clone().zip(&key).map(|(place, own)| format!("_key{place} = {own}")).collect();
            ("_value", format!("left join {score_text} as _scores({columns}_value) on {}", on.join(" and ")))
        }
        false => (score_text.as_str(), String::new()),
    };
    let (columns, by_key) = (key.join(", "), places.map(|place| format!(", {place}")).collect::<String>());
    let text = format!(
        "select {columns}, {value} as _score from {rows} as {alias} {join} where {} is not null \
         order by _score desc nulls last{by_key} limit {top}",
        key.join(" is not null and "),
    );
    Sql { text, values: root.options.sql.iter().chain([score]).flat_map(|sql| sql.values.clone()).collect() }
}

pub fn best(
    score: &Sql,
    root @ (Chosen { stream, options, .. }, _): (&Chosen, &str),
    (key, top): (&Identity, usize),
    (sources, shared): (&Sources, &Shared),
) -> Result<Ranking> {
    let (sql, query, columns) = (Some(query(score, root, key, top)), options.query.clone(), options.columns.clone());
    let options = StreamOptions { sql, query, columns, ..StreamOptions::default() };
    let open = || {
        Feed::open(
            &Chosen::computed(Some(&stream.name.to_string()), &options, sources)?,
            None,
            &Wishes::default(),
            shared,
        )
    };
    let mut feed = open().map_err(|error| if error.kind() == Kind::Usage { about_score(error) } else { error })?;
    feed.settle(0)?;
    let ranking = Mutex::new(Ranking::default());
    feed.scan(&feed.checked()?, |rows, _| ranking.lock().extend(&rows.batch, key))?;
    Ok(ranking.into_inner())
}
