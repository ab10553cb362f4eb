//! Finds the streams of a project that keep records.

use serde::Serialize;
use transship_core::{Error, Message, Result, names};

use super::{Clearance, Project};
use crate::records::Records;
use crate::records::kept::{self, Kept};
use crate::settings::Scope;
use crate::settings::node::Node;
use crate::{Report, StreamReport};

#[derive(Debug, Serialize, utoipa::ToSchema)]
pub struct RecordStream {
    pub name: String,
    /// The fields of its key, if the project names them.
    pub key: Vec<String>,
    /// Whether a step with `protect` keeps it, so that its records hold clear values.
    pub protected: bool,
}

fn is_protected(all: &[(Kept, String)], name: &str) -> bool {
    all.iter().any(|(kept, _)| kept.name.eq_ignore_ascii_case(name) && kept.options.rules().is_some())
}

fn mentions_records(step: &Node) -> bool {
    let streams = step.get("streams").and_then(|streams| streams.entries("streams").ok()).unwrap_or_default();
    streams.values().chain([step]).any(|own| own.get("records").is_some())
}

impl Project {
    /// Each with its destination, and the errors of the steps that cannot be resolved.
    fn all_kept(&self, scope: &mut Scope) -> (Vec<(Kept, String)>, Vec<Error>) {
        let mut all = Vec::new();
        let mut gather = |node: &Node| {
            if !self.file.compose(node, scope)?.is_some_and(|composed| mentions_records(&composed)) {
                return Ok(());
            }
            let Some(resolved) = self.step(node, scope)? else { return Ok(()) };
            let listed = || kept::survey(&resolved.step, &self.home().context(1)).map(|survey| survey.kept);
            let kept = kept::named(&resolved.step).map_or_else(listed, Ok)?;
            all.extend(kept.into_iter().map(|kept| (kept, resolved.places[1].clone())));
            Ok(())
        };
        let faults = self.file.steps().filter_map(|(.., node)| gather(node).err()).collect();
        (all, faults)
    }

    /// Steps may share a stream's records, but each change leaves only once.
    pub(super) fn refuse_parted_records(&self, scope: &mut Scope) -> Result<()> {
        let (all, _) = self.all_kept(scope);
        let is_parted = |(own, to): &&(Kept, String)| {
            all.iter().any(|(other, elsewhere)| other.name.eq_ignore_ascii_case(&own.name) && elsewhere != to)
        };
        all.iter().find(is_parted).map_or(Ok(()), |(kept, _)| {
            Err(Error::usage(format!("two steps keep the records of {:?}, and send them to two places", kept.name))
                .hint("give one another name with `as`, or let a later step copy them on"))
        })
    }

    /// Hands the rejects that are set aside under this name to the step that is running.
    pub(super) fn retry_while_running(
        &self,
        stream: &str,
        batches: impl Iterator<Item = Result<Vec<Message>>>,
    ) -> Result<Report> {
        let name = [kept::SCRAPES, kept::COMMANDS].iter().find_map(|end| stream.strip_suffix(end)).unwrap_or(stream);
        let (records, mut read, mut rejected) = (self.kept_records(name)?, 0, 0);
        for messages in batches {
            let messages = messages?;
            (read, rejected) = (read + messages.len() as u64, rejected + records.retry(stream, messages)?);
        }
        let own =
            StreamReport { name: stream.to_owned(), read, written: read - rejected, rejected, ..Default::default() };
        let mut report = Report { streams: vec![own], to: "the running step".to_owned(), ..Report::default() };
        report.flag_rejects();
        Ok(report)
    }

    /// Also gives the errors of the steps that cannot be resolved, and so may keep more.
    pub fn record_streams(&self) -> (Vec<RecordStream>, Vec<Error>) {
        let mut scope = self.scope();
        let ((all, faults), mut streams) = (self.all_kept(&mut scope), Vec::<RecordStream>::new());
        for (kept, _) in &all {
            if !streams.iter().any(|stream| stream.name.eq_ignore_ascii_case(&kept.name)) {
                let protected = is_protected(&all, &kept.name);
                streams.push(RecordStream { name: kept.name.clone(), key: kept.key(), protected });
            }
        }
        (streams, faults.into_iter().map(|fault| fault.rewritten(|text| scope.mask(text))).collect())
    }

    /// The records of the stream that has this name in its step's destination, or else in its source.
    pub fn kept_records(&self, stream: &str) -> Result<Records> {
        let mut scope = self.scope();
        let (mut all, faults) = self.all_kept(&mut scope);
        let known: Vec<&String> = all.iter().map(|(kept, _)| &kept.name).collect();
        let in_source = || all.iter().position(|(kept, _)| kept.stream.name.to_string().eq_ignore_ascii_case(stream));
        // A step that cannot be resolved matters only if it may be the one.
        match (names::line_up(&[stream], &known)[0].or_else(in_source), faults.into_iter().next()) {
            (Some(at), _) => Ok(Records {
                state: self.state.clone(),
                is_protected: is_protected(&all, &all[at].0.name),
                kept: all.swap_remove(at).0,
                clearance: Clearance::default(),
            }),
            (None, Some(fault)) => Err(fault.rewritten(|text| scope.mask(text))),
            (None, None) => {
                Err(Error::absent(format!("no step keeps records of {stream:?}")).hint(match known.len() {
                    0 => "give a stream `records: true` and a `key`".to_owned(),
                    _ => names::suggest(stream, &known),
                }))
            }
        }
    }
}
