//! Tells notes and totals below a table from its rows.

use super::evidence::looks_typed;

/// The most rows at the end that are taken for notes.
pub const MOST_NOTES: usize = 20;
const COMPARED_ROWS: usize = 1000;

/// The last rows of a table, from delimited text or a sheet.
pub trait Grid {
    type Row: Copy;

    fn width(&self) -> usize;

    /// What each cell shows, without padding or quotes.
    fn cells(&self, row: Self::Row) -> impl Iterator<Item = &[u8]>;

    /// How many cells have a value.
    fn written_fields(&self, row: Self::Row) -> usize;

    fn follows_blank(&self, row: Self::Row) -> bool;
}

fn words(text: &[u8]) -> usize {
    text.split(|byte| *byte == b' ').filter(|word| !word.is_empty()).count()
}

fn starts_like_note(text: &[u8]) -> bool {
    const STARTS: [&str; 14] = [
        "*",
        "#",
        "©",
        "(c)",
        "note",
        "source",
        "copyright",
        "generated",
        "exported",
        "report",
        "end of",
        "quelle",
        "hinweis",
        "anmerkung",
    ];
    STARTS.iter().any(|start| text.get(..start.len()).is_some_and(|head| head.eq_ignore_ascii_case(start.as_bytes())))
}

/// How many of the file's last `rows` are notes that are as wide as the table, as a spreadsheet pads them:
/// each fills a single cell, with text unlike that column's values.
pub fn notes<Row: Copy>(table: &impl Grid<Row = Row>, rows: &[Row]) -> usize {
    let filled = |row: Row| table.cells(row).enumerate().filter(|(_, cell)| !cell.is_empty());
    // A note's own commas may spread it over the columns.
    let is_spread = |row: Row, text: &[u8]| starts_like_note(text) && text.contains(&b':') && table.follows_blank(row);
    let lone = |row: &Row| {
        filled(*row)
            .next()
            .filter(|(_, text)| (table.written_fields(*row) == 1 && !looks_typed(text)) || is_spread(*row, text))
    };
    let rows: Vec<Row> =
        rows.iter().rev().copied().filter(|row| filled(*row).next().is_some()).take(COMPARED_ROWS).collect();
    let is_first_note = |count: &usize| {
        let (row, above) = (rows[count - 1], &rows[*count..]);
        let Some((column, note)) = lone(&row).filter(|_| !above.is_empty()) else { return false };
        let values = || above.iter().filter_map(|row| table.cells(*row).nth(column)).filter(|value| !value.is_empty());
        let is_set_apart = table.follows_blank(row) && !above.iter().any(|row| table.follows_blank(*row));
        let is_announced = starts_like_note(note) && words(note) > 1 && !values().any(starts_like_note);
        let longer_by = words(note).saturating_sub(values().map(words).max().unwrap_or(0));
        match (table.width(), values().next().is_some() && values().all(looks_typed)) {
            (1, true) => is_announced || (is_set_apart && longer_by > 1),
            (1, false) => is_announced && is_set_apart,
            (_, true) => is_announced || is_set_apart || longer_by > 1,
            (_, false) => {
                is_announced
                    || (is_set_apart && longer_by > 1)
                    || (longer_by > 5 && above.iter().all(|row| lone(row).is_none()))
            }
        }
    };
    let lone_rows = rows.iter().take(MOST_NOTES).take_while(|row| lone(row).is_some()).count();
    (1..=lone_rows).rev().find(is_first_note).unwrap_or(0)
}

pub fn is_total<Row>(table: &impl Grid<Row = Row>, row: Row) -> bool {
    const LABELS: [&[u8]; 6] = [b"total", b"totals", b"grand total", b"sum", b"summe", b"gesamt"];
    let label = table.cells(row).find(|cell| !cell.is_empty()).unwrap_or_default();
    LABELS.iter().any(|known| known.eq_ignore_ascii_case(label.strip_suffix(b":").unwrap_or(label)))
}
