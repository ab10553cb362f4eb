//! Which streams of a step keep records.

use transship_connectors::Context;
use transship_core::{Error, Result, Stream, StreamName};
use transship_transform::Patterns;

use super::RecordsOptions;
use crate::sources::Sources;
use crate::{Step, StreamOptions, choose};

/// After a stream's name, these make the names under which its bad scrapes and commands are set aside.
pub const SCRAPES: &str = " (scrapes)";
pub const COMMANDS: &str = " (commands)";

#[derive(Clone)]
pub struct Kept {
    /// In the source.
    pub stream: Stream,
    /// In the destination, and for the commands.
    pub name: String,
    pub options: StreamOptions,
    pub records: RecordsOptions,
}

impl Kept {
    fn new(stream: Stream, options: &StreamOptions) -> Option<Self> {
        let name = options.rename.clone().unwrap_or_else(|| stream.name.to_string());
        Some(Self { records: options.records.0.clone()?, stream, name, options: options.clone() })
    }

    /// In the source's names, since records come before `columns`.
    pub fn key(&self) -> Vec<String> {
        let source_name = |name: &String| {
            let has_it = |new: &Option<String>| new.as_ref().is_some_and(|new| new.eq_ignore_ascii_case(name));
            self.options.columns.iter().find(|(_, rule)| has_it(&rule.0.rename)).map_or(name, |(old, _)| old).clone()
        };
        if self.options.key.is_empty() {
            self.stream.key.clone()
        } else {
            self.options.key.iter().map(source_name).collect()
        }
    }

    pub fn has_rejects_as(&self, stream: &str) -> bool {
        stream.strip_prefix(&self.name).is_some_and(|end| ["", SCRAPES, COMMANDS].contains(&end))
    }

    pub fn scrapes_name(&self) -> String {
        format!("{}{SCRAPES}", self.name)
    }

    pub fn commands_name(&self) -> String {
        format!("{}{COMMANDS}", self.name)
    }
}

impl Step {
    /// The names and patterns that choose streams, each with its options.
    fn choosing_rules(&self) -> Vec<(&str, &StreamOptions)> {
        let named: Vec<_> = self
            .streams
            .iter()
            .filter(|(name, _)| !name.starts_with('!'))
            .map(|(name, own)| (name.as_str(), own))
            .collect();
        if named.is_empty() { vec![("*", &self.options)] } else { named }
    }

    pub(crate) fn keeps_records(&self) -> bool {
        self.choosing_rules().iter().any(|(_, own)| own.records.is_on())
    }

    /// Whether the rejects of this stream are of kept records.
    pub(crate) fn keeps_rejects_of(&self, stream: &str) -> bool {
        self.keeps_records() && named(self).is_none_or(|kept| kept.iter().any(|kept| kept.has_rejects_as(stream)))
    }

    /// Whether its streams can be listed without using them up or running a program.
    fn can_list(&self) -> bool {
        !self.from.is_endless() && self.from.tap.is_none() && self.from.url.expose() != "-"
    }
}

/// Those that the step names itself. `None` if it has to ask the source.
pub fn named(step: &Step) -> Option<Vec<Kept>> {
    let rules = step.choosing_rules().into_iter().filter(|(_, own)| own.records.is_on());
    let kept = |(name, own): (&str, &StreamOptions)| match name {
        "*" if step.from.url.expose() == "-" => Kept::new(Stream::new(StreamName::plain("stdin"), 0), own),
        _ if Patterns::is_pattern(name) => None,
        _ => Kept::new(Stream::new(StreamName::plain(name), 0), own),
    };
    rules.map(kept).collect::<Option<_>>().map(without_commands)
}

fn has_commands(kept: &[Kept], stream: &str) -> bool {
    kept.iter().filter_map(|kept| kept.records.commands.as_ref()).any(|name| name.eq_ignore_ascii_case(stream))
}

fn without_commands(kept: Vec<Kept>) -> Vec<Kept> {
    kept.iter().filter(|own| !has_commands(&kept, &own.stream.name.to_string())).cloned().collect()
}

/// What a step does, as far as its source can tell before it is read.
pub struct Survey {
    pub kept: Vec<Kept>,
    /// The streams of commands that the source does not have.
    pub absent: Vec<String>,
    /// The streams that are moved without records.
    pub others: Vec<(String, StreamOptions)>,
}

pub fn survey(step: &Step, context: &Context) -> Result<Survey> {
    if !step.can_list() {
        let unnamed =
            || Error::usage("`records` needs the names of this source's streams").hint("name them in `streams`");
        let others = step.streams.iter().filter(|(name, own)| !own.records.is_on() && !name.starts_with('!')).cloned();
        return checked(Survey {
            kept: named(step).ok_or_else(unnamed)?,
            absent: Vec::new(),
            others: others.collect(),
        });
    }
    // SQL comes after the records, so it has no say in which streams there are.
    let mut plain = step.clone();
    plain
        .streams
        .iter_mut()
        .map(|(_, own)| own)
        .chain([&mut plain.options])
        .filter(|own| own.records.is_on())
        .for_each(|own| own.sql = None);
    let (sources, mut kept, mut others) = (Sources::new(&plain, context, None)?, Vec::new(), Vec::new());
    for chosen in choose::streams(&plain, &sources)? {
        let at = plain.streams.iter().position(|(_, own)| std::ptr::eq(own, chosen.options));
        let options = at.map_or(&step.options, |at| &step.streams[at].1);
        others.extend((!options.records.is_on()).then(|| (chosen.stream.name.to_string(), options.clone())));
        kept.extend(Kept::new(chosen.stream, options));
    }
    // A stream of new files is not there while it has none, but its outbox may be waiting.
    let is_unlisted =
        |own: &Kept| own.options.new_files && !kept.iter().any(|kept| kept.name.eq_ignore_ascii_case(&own.name));
    let unlisted: Vec<Kept> = named(step).into_iter().flatten().filter(is_unlisted).collect();
    let (kept, mut absent) = (without_commands([kept, unlisted].concat()), Vec::new());
    for name in kept.iter().filter_map(|kept| kept.records.commands.as_ref()) {
        absent.extend(sources.own()?.and_then(|own| own.find(name, true)).is_none().then(|| name.clone()));
    }
    checked(Survey { kept, absent, others })
}

fn checked(mut survey: Survey) -> Result<Survey> {
    survey.others.retain(|(name, _)| !has_commands(&survey.kept, name));
    for (at, own) in survey.kept.iter().enumerate() {
        let earlier = &survey.kept[..at];
        if earlier.iter().any(|other| other.name.eq_ignore_ascii_case(&own.name)) {
            return Err(
                Error::usage(format!("two streams are called {}", own.name)).hint("give one another name with `as`")
            );
        }
        let is_shared = |name: &&String| earlier.iter().any(|other| other.records.commands.as_ref() == Some(name));
        if let Some(name) = own.records.commands.as_ref().filter(is_shared) {
            return Err(
                Error::usage(format!("two streams take their commands from {name:?}")).hint("give each its own")
            );
        }
    }
    Ok(survey)
}
