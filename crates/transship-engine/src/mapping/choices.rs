//! A list's sheet: what people have chosen in it, and how it takes in the values that a step has counted.

use std::cmp::Reverse;
use std::collections::HashSet;
use std::sync::Arc;

use indexmap::IndexMap;
use transship_core::Result;
use transship_formats::xlsx::{Content, Editor, Kind, Page, Typed};

use super::counts::Counts;
use super::list::List;
use super::sheet::{self, Answer, Sheet};
use super::{drop_down, label};

/// After so many comparisons of a value and a label, the later rows are matched only by case and spaces.
const MOST_COMPARISONS: usize = 1_000_000;

/// `None` is null.
pub type Value = Option<String>;

/// The rows of one source value.
#[derive(Default)]
pub struct Listed {
    pub rows: Vec<u32>,
    /// The chosen label, unless `Map to` is empty.
    pub answer: Option<Answer<Value>>,
}

pub struct Choices {
    pub list: Arc<List>,
    pub sheet: Sheet,
    pub values: IndexMap<Value, Listed>,
}

impl Choices {
    /// `known` are the values that the sheet has been given before.
    pub fn read(editor: &mut Editor, name: &str, list: Arc<List>, known: &Counts) -> Result<Self> {
        let sheet = Sheet::open(editor, name, sheet::LIST)?;
        let mut rows: Vec<_> =
            sheet.answers().map(|(row, source, to)| (row, source, label::value(&source.text), to)).collect();
        // A spreadsheet program can turn `01` into 1. It has done so if the one has lost its row and the other is new.
        let listed: HashSet<Value> = rows.iter().map(|(_, _, value, _)| value.clone()).collect();
        let lost: Vec<&String> = known.keys().filter(|value| !listed.contains(&Some((*value).clone()))).collect();
        for (_, source, value, _) in rows.iter_mut().filter(|(_, source, ..)| source.kind != Kind::Text) {
            let mut meant = lost.iter().filter(|text| label::may_stand_for(&source.text, text));
            if let (Some(only), None, false) = (meant.next(), meant.next(), known.contains_key(&source.text)) {
                *value = Some((*only).clone());
            }
        }
        let mut values = IndexMap::<Value, Listed>::new();
        for (row, _, value, to) in rows.into_iter().filter(|(_, source, ..)| source.kind != Kind::Unsaved) {
            let listed = values.entry(value).or_default();
            listed.rows.push(row);
            to.into_iter().for_each(|to| sheet.agree(&mut listed.answer, row, list.chosen(to)));
        }
        Ok(Self { list, sheet, values })
    }

    /// Each value that has a choice, with its label. An exact match needs no row.
    pub fn made(&self) -> impl Iterator<Item = (Option<&str>, Option<&str>)> {
        let is_open = |label: &&String| self.values.get(&Some((*label).clone())).is_none_or(|own| own.answer.is_none());
        let exact = self.list.labels().filter(is_open).map(|label| (Some(label.as_str()), Some(label.as_str())));
        let answered = self.values.iter().filter_map(|(value, own)| Some((value, own.answer.as_ref()?.as_ref().ok()?)));
        answered.map(|(value, (_, label))| (value.as_deref(), label.as_deref())).chain(exact)
    }

    /// Why a value cannot be translated: it has no choice, or a wrong one. `None` if it can.
    pub fn lacks(&self, value: &Value) -> Option<Option<&String>> {
        match self.values.get(value).and_then(|own| own.answer.as_ref()) {
            Some(answer) => answer.as_ref().err().map(Some),
            None => value.as_ref().filter(|value| !self.list.allows(value)).map(|_| None),
        }
    }

    /// A value's choice as its list spells it, or as its cell has it if that is wrong.
    pub fn said(&self, value: &Value) -> Option<String> {
        let listed = self.values.get(value)?;
        match listed.answer.as_ref()? {
            Ok((_, chosen)) => Some(label::of(chosen.as_deref())),
            Err(_) => listed
                .rows
                .iter()
                .find_map(|row| self.sheet.cell((*row, self.sheet.answer)))
                .map(|own| own.text.clone()),
        }
    }

    /// The rows of a value, of which one is added if it has none.
    pub fn rows_of(&mut self, page: &mut Page, value: Option<&str>) -> &[u32] {
        let listed = self.values.entry(value.map(str::to_owned)).or_default();
        if listed.rows.is_empty() {
            listed.rows.push(self.sheet.append());
            page.set((self.sheet.rows.end - 1, self.sheet.subject), Content::Text(&label::of(value)));
        }
        &listed.rows
    }

    /// Adds the new values below the rest, the commonest first. No choice is replaced.
    pub fn take_in(&mut self, editor: &mut Editor, counts: &Counts) -> Result<()> {
        let (page, [rows, suggestions]) = (editor.page(&self.sheet.name)?, [1, 2].map(|at| self.sheet.columns[at]));
        let mut new: Vec<(&String, &u64)> = counts
            .iter()
            .filter(|(value, count)| **count > 0 && !self.values.contains_key(&Some((*value).clone())))
            .collect();
        new.sort_by_key(|(value, count)| (Reverse(**count), *value));
        for (value, _) in new {
            self.rows_of(page, Some(value));
        }
        let mut guesses = 0..MOST_COMPARISONS / self.list.labels().count().max(1);
        for (value, listed) in self.values.iter().filter_map(|(value, listed)| Some((value.as_ref()?, listed))) {
            let (count, written) = (counts.get(value).copied().unwrap_or(0), label::of(Some(value)));
            for &row in &listed.rows {
                let shown = |column| self.sheet.cell((row, column));
                if let Some(column) = rows.filter(|at| shown(*at).is_none_or(|old| old.text != count.to_string())) {
                    page.set((row, column), Content::Count(count));
                }
                if shown(self.sheet.subject).is_some_and(|old| old.kind != Kind::Text && old.text != written) {
                    page.set((row, self.sheet.subject), Content::Text(&written));
                }
                // The list may have changed since an open row was added.
                let is_sound = |old: &Typed| self.list.allowed.is_none() || self.list.chosen(old).is_ok();
                if let Some(column) =
                    suggestions.filter(|at| listed.answer.is_none() && !shown(*at).is_some_and(is_sound))
                {
                    let exact = self.list.allows(value).then_some(value).or_else(|| self.list.spelt_like(value).next());
                    if let Some(guess) = exact.or_else(|| guesses.next().and_then(|_| self.list.suggest(value))) {
                        page.set((row, column), Content::Text(&label::of(Some(guess))));
                    }
                }
                if listed.answer.is_none() && self.list.allows(value) {
                    page.set((row, self.sheet.answer), Content::Text(&written));
                }
            }
        }
        self.offer(editor)
    }

    pub fn offer(&self, editor: &mut Editor) -> Result<()> {
        let labels = self.list.labels().map(|own| label::of(Some(own))).chain([label::of(None)]);
        self.list
            .allowed
            .as_ref()
            .map_or(Ok(()), |_| drop_down::offer(editor, &self.sheet, &labels.collect::<Vec<_>>()))
    }
}
