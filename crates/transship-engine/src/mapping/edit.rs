//! Changes that say what their author saw, so that nobody overwrites another's choice unawares.

use std::collections::HashSet;
use std::sync::Arc;

use serde::Deserialize;
use transship_core::{Error, Kind, Result, excerpt};
use transship_formats::xlsx::{self, Editor, Typed};
use utoipa::ToSchema;

use super::counts::VALUE_BYTES;
use super::flags::{self, Flags};
use super::list::List;
use super::workbook::answer;
use super::{MOST_VALUES, Mappings, label};

/// So many conflicts are named.
const NAMED: usize = 20;

#[derive(Debug, Clone, Deserialize, ToSchema)]
#[schema(as = MappingEdit)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    /// Null stands for the rows that have no value.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    pub source_value: Option<String>,
    /// The new choice, or `(no value)`. Null or an empty text takes the choice back.
    #[serde(deserialize_with = "Option::deserialize")]
    #[schema(required)]
    pub map_to: Option<String>,
    /// The `map_to` that was there when it was read, if there was one.
    pub was: Option<String>,
}

/// What one person changes at one time.
#[derive(Default)]
pub(super) struct Edits {
    pub lists: Vec<(String, Arc<List>, Vec<Edit>)>,
    /// Each with its new value, and with the one that it must have now unless it has that.
    pub flags: Vec<(String, bool, bool)>,
}

/// A text as [`super::choices::Choices::said`] would give it.
fn spelt(list: &List, text: &Option<String>) -> Option<Result<String, String>> {
    let typed = Typed { kind: xlsx::Kind::Text, text: text.clone().filter(|text| !text.trim().is_empty())? };
    Some(list.chosen(&typed).map(|label| label::of(label.as_deref())))
}

fn quoted(text: Option<&str>) -> String {
    text.map_or("nothing".to_owned(), |text| excerpt(text.as_bytes()))
}

impl Mappings {
    /// Gives how many choices it has changed, and adds to `conflicts`.
    fn edit_list(
        &self,
        editor: &mut Editor,
        (name, list, edits): &(String, Arc<List>, Vec<Edit>),
        conflicts: &mut Vec<String>,
    ) -> Result<usize> {
        let (mut choices, mut seen, mut changed) = (self.choices(editor, name, list)?, HashSet::new(), 0);
        for Edit { source_value, map_to, was } in edits {
            let shown = quoted(Some(&label::of(source_value.as_deref())));
            if [source_value, map_to].into_iter().flatten().any(|text| text.len() > VALUE_BYTES) {
                return Err(Error::usage(format!("{shown} or its choice is longer than {VALUE_BYTES} bytes")));
            }
            if !seen.insert(source_value) {
                return Err(Error::usage(format!("{shown} is given twice")));
            }
            let new = spelt(list, map_to).transpose().map_err(|why| Error::usage(format!("for {shown}: {why}")))?;
            let was = spelt(list, was).and_then(|spelt| spelt.ok().or(was.clone()));
            let now = choices.said(source_value);
            if now != new && now != was {
                let [now, new] = [now, new].map(|text| quoted(text.as_deref()));
                conflicts.push(format!("in {name}, {shown} is now mapped to {now}, where you chose {new}"));
            } else if now != new {
                let rows = choices.rows_of(editor.page(&choices.sheet.name)?, source_value.as_deref()).to_vec();
                answer(editor, &choices.sheet, &rows, new.as_deref())?;
                changed += 1;
            }
        }
        if choices.values.len() > MOST_VALUES + 1 {
            return Err(Error::usage(format!("the list {name:?} would have more than {MOST_VALUES} values")));
        }
        choices.offer(editor).map(|()| changed)
    }

    fn edit_flags(&self, editor: &mut Editor, edits: &Edits, conflicts: &mut Vec<String>) -> Result<usize> {
        let Some(Flags { sheet, answers }) =
            (!edits.flags.is_empty()).then(|| Flags::open(editor, &self.flags)).transpose()?
        else {
            return Ok(0);
        };
        let mut changed = 0;
        for (name, new, was) in &edits.flags {
            let (rows, said) = &answers[name];
            match said.clone().map_or(Ok(self.flags[name]), |said| said.map(|(_, is_set)| is_set)) {
                Ok(now) if now == *new => {}
                Ok(now) if now != *was => conflicts.push(format!("the flag {name} is now {}", flags::label(now))),
                _ => changed += answer(editor, &sheet, rows, Some(flags::label(*new))).map(|()| 1)?,
            }
        }
        Ok(changed)
    }

    /// Makes all the changes or none, and gives how many of them were news.
    pub(super) fn apply(&self, edits: &Edits) -> Result<usize> {
        let (changed, saved) = self.change(|editor| {
            let mut conflicts = Vec::new();
            let mut changed = self.edit_flags(editor, edits, &mut conflicts)?;
            for list in &edits.lists {
                changed += self.edit_list(editor, list, &mut conflicts)?;
            }
            let count =
                if conflicts.len() == 1 { "1 choice".to_owned() } else { format!("{} choices", conflicts.len()) };
            let lost = Error::new(
                Kind::Superseded,
                format!("someone else has changed {count} meanwhile, so nothing was saved"),
            );
            match conflicts.is_empty() {
                true => Ok(changed),
                false => {
                    Err(conflicts.iter().take(NAMED).fold(lost, Error::hint).hint("start again from what is there now"))
                }
            }
        })?;
        saved.map(|()| changed)
    }

    /// Changes some of a list's choices, unless someone else has changed one of those.
    pub fn edit(&self, name: &str, edits: Vec<Edit>) -> Result<usize> {
        self.apply(&Edits { lists: vec![(name.to_owned(), self.definition(name)?, edits)], flags: Vec::new() })
    }
}
