//! Scores the roots by an SQL expression.

use parking_lot::Mutex;
use transship_core::{Kind, Result, Sql, StreamName, Wishes};

use super::filter::Identity;
use super::options::about_score;
use super::roots::Ranking;
use crate::StreamOptions;
use crate::choose::Chosen;
use crate::feed::{Feed, Shared};
use crate::sources::Sources;

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// `called` is the expression's name for the root. Its subqueries see the step's source, as any SQL does.
fn query(score: &Sql, (root, called): (&Chosen, &str), key: &Identity, top: usize) -> Sql {
    let rows = match &root.options.sql {
        Some(own) => format!("({}\n)", own.text.trim_end().trim_end_matches(';')),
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
    let by_key: String = (1..=key.len()).map(|place| format!(", {place}")).collect();
    let text = format!(
        "select {}, ({}\n) as _score from {rows} as {alias} where {} is not null order by _score desc nulls last{by_key} limit {top}",
        key.join(", "),
        score.text,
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
