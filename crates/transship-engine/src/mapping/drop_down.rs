//! The drop-downs of a sheet's answers.

use transship_core::Result;
use transship_formats::xlsx::{Content, Editor, cell_name};

use super::sheet::Sheet;

/// The hidden sheet with a column for each drop-down that is too long to be written into its cells.
pub const SHEET: &str = "allowed values";
/// Excel's limit for a drop-down's own text.
const INLINE_CHARACTERS: usize = 255;

pub fn offer(editor: &mut Editor, sheet: &Sheet, labels: &[String]) -> Result<()> {
    let is_plain = |label: &String| {
        !label.contains([',', ';', '"', '\n', '\t'])
            && !label.starts_with(['=', '+', '-', '@'])
            && label.trim() == label
    };
    let formula = match labels.join(",") {
        inline if inline.encode_utf16().count() <= INLINE_CHARACTERS && labels.iter().all(is_plain) => {
            format!("\"{inline}\"")
        }
        _ => shelve(editor, &sheet.name, labels)?,
    };
    editor.page(&sheet.name).map(|page| page.offer(sheet.answer, sheet.rows.clone(), &formula))
}

/// Writes the labels below `heading` in the hidden sheet, and gives their range.
fn shelve(editor: &mut Editor, heading: &str, labels: &[String]) -> Result<String> {
    let grid = editor.cells(SHEET)?;
    if !editor.has(SHEET) {
        editor.head(SHEET, &[("These fill the drop-downs. Each run writes them anew.", 50, true)], true)?;
    }
    let page = editor.page(SHEET)?;
    let own = grid.range(..(1, 0)).find(|(_, cell)| cell.text == heading).map(|((_, column), _)| *column);
    let column = own.unwrap_or_else(|| page.width(0));
    for (text, row) in [heading].into_iter().chain(labels.iter().map(String::as_str)).zip(0..) {
        if grid.get(&(row, column)).is_none_or(|old| old.text != text) {
            page.set((row, column), Content::Text(text));
        }
    }
    for at in grid.keys().filter(|at| at.1 == column && at.0 as usize > labels.len()) {
        page.set(*at, Content::Nothing);
    }
    let name = cell_name((0, column));
    let letters = name.trim_end_matches('1');
    Ok(format!("'{SHEET}'!${letters}$2:${letters}${}", labels.len() + 1))
}
