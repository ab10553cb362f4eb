//! Finds the messages that keep a batch from being committed, and sets them aside.

use transship_core::{Kind, Message, Position, Result};

use super::{Hitch, Landing, place};
use crate::rejects::Reject;

impl Landing<'_> {
    pub(super) fn refuse(&mut self, message: &Message) -> Result<()> {
        let stream = self.unit.source.name.to_string();
        match &message.fault {
            Some(error) if !self.unit.options.rejects() => Err(error
                .clone()
                .at(place(&stream, message))
                .hint("it stays where it is; without `on_error: stop`, it is set aside")),
            _ => {
                self.rejects.0.push(Reject::of_message(message, &stream, self.run.step));
                Ok(())
            }
        }
    }

    /// Before the commit, so that no crash loses a message.
    pub(super) fn keep_rejects(&mut self) -> Result<()> {
        let (rejects, kept) = &mut self.rejects;
        if rejects.len() > *kept {
            let tag = self.tag.take().map_or_else(|| self.reached.tag(), Ok)?;
            crate::endless::keep(self.run, (&self.id, self.tag.insert(tag)), rejects)?;
            *kept = rejects.len();
        }
        Ok(())
    }

    pub(super) fn count_rejects(&mut self) {
        let count = std::mem::take(&mut self.rejects).0.len() as u64;
        let own = &mut self.report.streams[0];
        let is_news = count > 0 && own.rejected.checked_ilog10() != (own.rejected + count).checked_ilog10();
        (own.read, own.rejected, self.tag) = (own.read + count, own.rejected + count, None);
        if is_news && !self.drains() && self.reached.retry.is_none() {
            self.tell(&format!(
                "{} set aside so far; `transship rejects list` says why",
                self.report.streams[0].rejected
            ));
        }
    }

    /// Where an error names no message, halves are committed by themselves, until the one at fault stands alone.
    pub(super) fn commit_in_pieces(&mut self, mut messages: Vec<&Message>, position: Option<&Position>) -> Result<()> {
        loop {
            let (error, may_be_its_own) = match self.commit(&messages, position) {
                Ok(()) => return Ok(()),
                Err(Hitch::Bad(mut bad)) => {
                    for (number, message) in std::mem::take(&mut messages).into_iter().enumerate() {
                        match bad.remove(&number) {
                            Some(error) => self.refuse(&Message { fault: Some(error), ..message.clone() })?,
                            None => messages.push(message),
                        }
                    }
                    continue;
                }
                Err(Hitch::Staging(error)) if error.lacked().is_some() => {
                    let column = self.unit.source_name(error.lacked().unwrap_or_default()).to_owned();
                    if self.added.contains(&column) || messages.is_empty() {
                        return Err(error);
                    }
                    self.tell(&format!(
                        "some messages have no {column:?}, which the step names; it is taken as null there"
                    ));
                    self.added.insert(column);
                    continue;
                }
                // A query that suits other messages may not suit the types of this one.
                Err(Hitch::Staging(error)) if error.kind() == Kind::Usage => {
                    (error, !self.unit.is_plain() && (self.has_shaped || messages.len() > 1))
                }
                Err(Hitch::Staging(error) | Hitch::Landing(error)) => {
                    let is_about_rows = matches!(error.kind(), Kind::Data | Kind::Unfit);
                    (error, is_about_rows)
                }
            };
            match messages[..] {
                [_, _, ..] if may_be_its_own && self.unit.options.rejects() => {
                    let later = messages.split_off(messages.len() / 2);
                    self.commit_in_pieces(messages, self.reached.position.clone().as_ref())?;
                    messages = later;
                }
                [only] if may_be_its_own && self.unit.options.rejects() => {
                    self.refuse(&Message { fault: Some(error), ..only.clone() })?;
                    messages.clear();
                }
                _ => return Err(error),
            }
        }
    }
}
