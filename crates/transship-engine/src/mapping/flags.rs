//! The sheet of yes-or-no decisions.

use indexmap::IndexMap;
use transship_core::{Result, excerpt};
use transship_formats::xlsx::{Content, Editor, Kind, Typed};

use super::drop_down;
use super::label::folded;
use super::sheet::{self, Answer, Sheet};
use crate::settings::from_node;

pub const SHEET: &str = "flags";

pub fn label(is_set: bool) -> &'static str {
    if is_set { "yes" } else { "no" }
}

pub struct Flags {
    pub sheet: Sheet,
    /// Each flag's rows, and its answer unless they have none.
    pub answers: IndexMap<String, (Vec<u32>, Option<Answer<bool>>)>,
}

fn truth(cell: &Typed) -> Result<bool, String> {
    from_node(&cell.text.as_str().into(), "", &[]).map_err(|_| match cell.kind {
        Kind::Unsaved => sheet::UNSAVED.to_owned(),
        _ => format!("{} is neither yes nor no", excerpt(cell.text.as_bytes())),
    })
}

impl Flags {
    /// A flag that has no row is given one, with its default.
    pub fn open(editor: &mut Editor, defaults: &IndexMap<String, bool>) -> Result<Self> {
        let (mut sheet, mut answers) = (Sheet::open(editor, SHEET, sheet::FLAGS)?, IndexMap::new());
        for (name, default) in defaults {
            let (mut rows, mut known) = (Vec::new(), None);
            for (row, _, answer) in sheet.answers().filter(|(_, own, _)| folded(&own.text) == folded(name)) {
                rows.push(row);
                answer.into_iter().for_each(|answer| sheet.agree(&mut known, row, truth(answer)));
            }
            if rows.is_empty() {
                let (row, page) = (sheet.append(), editor.page(SHEET)?);
                page.set((row, sheet.subject), Content::Text(&super::label::of(Some(name))));
                page.set((row, sheet.answer), Content::Text(label(*default)));
                rows.push(row);
            }
            answers.insert(name.clone(), (rows, known));
        }
        drop_down::offer(editor, &sheet, &[true, false].map(|own| label(own).to_owned()))?;
        Ok(Self { sheet, answers })
    }
}
