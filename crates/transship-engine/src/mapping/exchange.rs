//! A copy of the workbook to take away, and taking in what was changed in such a copy.
//!
//! The copy has a hidden sheet with the choices as they were. So its upload changes only what its author has changed.

use std::collections::HashMap;

use transship_core::{Error, Kind, Result, parallel};
use transship_formats::xlsx::{Content, Editor, sheet_name};

use super::edit::{Edit, Edits};
use super::flags::{self, Flags};
use super::{Mappings, label};

pub const SHEET: &str = "as downloaded";
const FORMAT: &str = "transship 1";
const UPLOAD: &str = "the uploaded workbook";
const UPLOAD_BYTES: usize = 16 << 20;

/// By the names of a sheet and of a row.
type Base = HashMap<[String; 2], String>;

/// `None` unless it was downloaded with this `stamp`.
fn read_base(editor: &Editor, stamp: &str) -> Result<Option<Base>> {
    let grid = editor.cells(SHEET)?;
    let row =
        |row: u32| [0, 1, 2].map(|column| grid.get(&(row, column)).map(|cell| cell.text.clone()).unwrap_or_default());
    let [format, own, count] = row(1);
    let count =
        count.parse::<u32>().ok().filter(|count| format == FORMAT && own == stamp && *count as usize <= grid.len());
    Ok(count.map(|count| (2..2 + count).map(row).map(|[sheet, name, said]| ([sheet, name], said)).collect()))
}

impl Mappings {
    /// `stamp` tells it from the copies of other workbooks.
    pub fn download(&self, stamp: &str) -> Result<Vec<u8>> {
        let mut editor = self.fetch()?.2;
        self.furnish(&mut editor)?;
        let mut rows = Vec::new();
        for name in self.lists.keys() {
            // A list that cannot be read must not keep people from the workbook, in which they may mend it.
            let Ok(choices) = self.definition(name).and_then(|list| self.choices(&mut editor, name, &list)) else {
                continue;
            };
            let said = |value: &Option<String>| Some([name.clone(), label::of(value.as_deref()), choices.said(value)?]);
            rows.extend(choices.values.keys().filter_map(said));
        }
        let answers = (!self.flags.is_empty()).then(|| Flags::open(&mut editor, &self.flags)).transpose()?;
        for (name, (_, said)) in answers.into_iter().flat_map(|flags| flags.answers) {
            let is_set = said.and_then(Result::ok).map_or(self.flags[&name], |(_, is_set)| is_set);
            rows.push([flags::SHEET.to_owned(), name, flags::label(is_set).to_owned()]);
        }
        editor.head(SHEET, &[("Leave this as it is. It tells your changes from those of others.", 60, true)], true)?;
        let (page, head) = (editor.page(SHEET)?, [FORMAT.to_owned(), stamp.to_owned(), rows.len().to_string()]);
        for (cells, row) in [head].iter().chain(&rows).zip(1..) {
            for (text, column) in cells.iter().zip(0..) {
                page.set((row, column), Content::Text(text));
            }
        }
        editor.finish()?.ok_or_else(|| Error::system("the workbook could not be copied"))
    }

    /// What differs from the copy's own base. Without one, every choice in it is meant for a cell that is still empty.
    fn edits_in(&self, theirs: &mut Editor, stamp: &str) -> Result<Edits> {
        let (base, mut edits) = (read_base(theirs, stamp)?, Edits::default());
        let earlier = |sheet: &str, name: String| base.as_ref()?.get(&[sheet.to_owned(), name]).cloned();
        let names: Vec<&String> = self.lists.keys().filter(|name| theirs.has(&sheet_name(name))).collect();
        let has_flags = !self.flags.is_empty() && theirs.has(flags::SHEET);
        if names.is_empty() && !has_flags {
            return Err(Error::data("it has none of the mapping workbook's sheets")
                .hint("download the workbook, and fill that in"));
        }
        for name in names {
            let list = self.definition(name)?;
            let (choices, mut own) = (self.choices(theirs, name, &list)?, Vec::new());
            for value in choices.values.keys() {
                let (map_to, was) = (choices.said(value), earlier(name, label::of(value.as_deref())));
                match choices.lacks(value).flatten() {
                    _ if map_to == was => {}
                    Some(fault) => return Err(Error::data(fault)),
                    None => own.push(Edit { source_value: value.clone(), map_to, was }),
                }
            }
            edits.lists.push((name.clone(), list, own));
        }
        let answers = has_flags.then(|| Flags::open(theirs, &self.flags)).transpose()?;
        for (name, (_, said)) in answers.into_iter().flat_map(|flags| flags.answers) {
            let Some((_, new)) = said.transpose().map_err(Error::data)? else { continue };
            match earlier(flags::SHEET, name.clone()).map(|was| was == flags::label(true)) {
                Some(was) if was == new => {}
                was => edits.flags.push((name.clone(), new, was.unwrap_or(self.flags[&name]))),
            }
        }
        Ok(edits)
    }

    /// Takes the choices and flags that were changed in a copy, and nothing else of it. Gives their number.
    pub fn upload(&self, bytes: Vec<u8>, stamp: &str) -> Result<usize> {
        if bytes.len() > UPLOAD_BYTES {
            return Err(Error::data(format!(
                "the workbook is larger than {} MiB, which is the limit",
                UPLOAD_BYTES >> 20
            )));
        }
        let edits = parallel::guarded(|| self.edits_in(&mut Editor::open(UPLOAD, Some(bytes))?, stamp));
        // Nothing is waited for: it is the upload that lacks its headings.
        let of_upload = |error: Error| if error.kind() == Kind::Waiting { error.with_kind(Kind::Data) } else { error };
        self.apply(&edits.map_err(of_upload)?)
    }
}
