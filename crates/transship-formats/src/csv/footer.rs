//! Tells notes and totals below a table from its rows.

use super::rows::Table;
use super::tokens::Row;

const COMPARED_ROWS: usize = 1000;

fn words(text: &[u8]) -> usize {
    text.split(|byte| *byte == b' ').filter(|word| !word.is_empty()).count()
}

fn is_marked(text: &[u8]) -> bool {
    matches!(text, [b'*' | b'#', ..]) || text.windows(2).any(|pair| pair == b": ")
}

/// How many of the file's last `rows` are notes that a spreadsheet has padded to the table's width:
/// each fills only its first cell, as no row above does, with text unlike that column's values.
pub fn notes(table: &Table, rows: &[Row]) -> usize {
    let is_lone = |row: &Row| table.cells(*row).skip(1).all(<[u8]>::is_empty);
    let first_cell = |row: &Row| table.cells(*row).next().unwrap_or_default();
    let count = rows.iter().rev().take_while(|row| is_lone(row)).count();
    let (above, notes) = rows.split_at(rows.len() - count);
    let above = &above[above.len().saturating_sub(COMPARED_ROWS)..];
    if count == 0 || above.is_empty() || above.iter().any(is_lone) {
        return 0;
    }
    let values = || above.iter().map(first_cell);
    let most_words = values().map(words).max().unwrap_or(0);
    let starts_with_digit = |text: &[u8]| text.first().is_some_and(u8::is_ascii_digit);
    let stands_out = |note: &[u8]| {
        words(note) > most_words + 2
            || (is_marked(note) && !values().any(is_marked))
            || (words(note) > 1 && !starts_with_digit(note) && values().all(starts_with_digit))
    };
    if notes.iter().map(first_cell).any(stands_out) { count } else { 0 }
}

pub fn is_total(table: &Table, row: Row) -> bool {
    const LABELS: [&[u8]; 6] = [b"total", b"totals", b"grand total", b"sum", b"summe", b"gesamt"];
    let label = table.cells(row).find(|cell| !cell.is_empty()).unwrap_or_default();
    LABELS.iter().any(|known| known.eq_ignore_ascii_case(label.strip_suffix(b":").unwrap_or(label)))
}
