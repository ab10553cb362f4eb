//! Which of a sheet's first rows names its columns.

use calamine::Dimensions;

use super::cell::{Kind, Row};
use super::scan::Findings;
use crate::csv;

/// Rows go by their places among the first.
#[derive(Default)]
pub struct Header {
    pub at: usize,
    pub may_be_title: bool,
}

fn is_text(row: &Row) -> bool {
    row.filled().all(|cell| cell.kind == Kind::Text)
}

/// Going by the values alone.
fn guess(head: &[Row]) -> (usize, bool) {
    let filled = || head.iter().flat_map(Row::filled).map(|cell| cell.column);
    let columns = filled().min().unwrap_or(0)..filled().max().map_or(0, |last| last + 1);
    let shown: Vec<usize> = (0..head.len()).filter(|at| head[*at].filled().next().is_some()).collect();
    let lines = shown.iter().map(|at| (head[*at].follows_blank, head[*at].shown(columns.clone())));
    let (found, may_be_title) = csv::find_header(lines);
    // A sheet knows its numbers from its texts: below a title and more text, a full row of text heads typed values.
    let width = head.iter().map(|row| row.filled().count()).max().unwrap_or(0);
    let is_full = |at: &usize| width > 2 && head[*at].filled().count() == width;
    let texts = shown.iter().take_while(|at| is_text(&head[**at])).count();
    match shown.iter().position(is_full) {
        Some(full) if (may_be_title || (found > 0 && full > found + 1)) && full + 1 == texts && texts < shown.len() => {
            (shown[full], false)
        }
        _ => (shown.get(found).copied().unwrap_or(0), may_be_title),
    }
}

/// Unlike a title, or a label with its value.
pub fn looks_like_data(row: &Row) -> bool {
    let first_typed = row.filled().position(|cell| cell.kind != Kind::Text);
    first_typed.is_some_and(|at| row.filled().count() > if at == 0 { 1 } else { 2 })
}

/// The header of the Excel table, unless other data may stand beside it or above it.
fn marked(head: &[Row], table: Dimensions) -> Option<usize> {
    let at = head.iter().position(|row| row.number == table.start.0 + 1)?;
    let is_alone = head[at].filled().all(|cell| table.contains(table.start.0, cell.column as u32));
    (is_alone && head[..at].iter().all(|row| row.filled().count() < head[at].filled().count())).then_some(at)
}

pub fn find(head: &[Row], findings: &Findings) -> Header {
    if let Some(at) = findings.table.and_then(|table| marked(head, table)) {
        return Header { at, may_be_title: false };
    }
    let (at, may_be_title) = guess(head);
    let [row, next, below @ ..] = &head[at..] else { return Header { at, may_be_title } };
    let merged = || findings.merged.iter().filter(|range| range.start.0 + 1 == row.number);
    let is_below_merged = |column: usize| {
        let spans = |first: u32, last: u32| first < last && (first as usize..=last as usize).contains(&column);
        merged().any(|range| spans(range.start.1, range.end.1))
    };
    let heads_values = |column: usize| {
        let mut values = below.iter().filter_map(|row| row.at(column)).peekable();
        values.peek().is_some() && values.all(|cell| !matches!(cell.kind, Kind::Text | Kind::Blank))
    };
    let names_more = is_text(next) && next.filled().any(|cell| row.at(cell.column).is_none());
    let heads_more = next.filled().any(|cell| heads_values(cell.column));
    // A title, or the name of a group of columns, is merged across the names below it.
    let is_grouped = next.filled().filter(|cell| is_below_merged(cell.column)).count() > 1;
    let has_two_levels = heads_more || row.filled().count() == 1 || merged().any(|range| range.end.0 == row.number);
    match names_more && is_grouped && has_two_levels && !below.is_empty() {
        true => Header { at: at + 1, may_be_title: false },
        false => Header { at, may_be_title: may_be_title || (names_more && heads_more) },
    }
}

/// The header's texts by column. A name that is merged down into it is in a row above.
pub fn texts(head: &[Row], at: usize, findings: &Findings) -> Vec<String> {
    let header = &head[at];
    let reaching =
        findings.merged.iter().filter(|range| (range.start.0 + 1..=range.end.0).contains(&(header.number - 1)));
    let above = reaching.filter_map(|range| {
        let row = head[..at].iter().find(|row| row.number == range.start.0 + 1)?;
        Some((row, row.at(range.start.1 as usize)?))
    });
    let mut texts = Vec::new();
    for (row, cell) in above.chain(header.filled().map(|cell| (header, cell))) {
        texts.resize(texts.len().max(cell.column + 1), String::new());
        texts[cell.column] = String::from_utf8_lossy(crate::value::trim(row.text(cell))).into_owned();
    }
    texts
}
