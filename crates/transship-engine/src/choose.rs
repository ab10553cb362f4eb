//! Which streams a step moves, with what options, and under what names.

mod heritage;

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use transship_core::{Abilities, Error, Notice, Ref, Result, Stream, StreamName, names};
use transship_sql::Lineage;
use transship_transform::Patterns;
use transship_transform::nested::Nesting;

use crate::addition::Additions;
use crate::sources::{Listed, Located, Sources};
use crate::{Step, StreamOptions};

/// The name of a result that reads no stream and is given none.
const RESULT: &str = "result";

#[derive(Clone)]
pub struct Chosen<'a> {
    /// For SQL, it describes the result.
    pub stream: Stream,
    /// In the destination.
    pub name: StreamName,
    pub options: &'a StreamOptions,
    /// What is read, each with the name that SQL has for it. Without SQL there is one.
    pub inputs: Vec<(Vec<String>, Located)>,
    /// For a child table: its parent's name in the destination, and the path of its list.
    pub child: Option<(String, Vec<String>)>,
    pub additions: Additions,
    /// Those that are set and those of the source, in the names that the destination has for streams and columns.
    pub refs: Vec<Ref>,
}

impl<'a> Chosen<'a> {
    /// A stream that is only looked at.
    pub fn as_it_is(input: Located) -> Self {
        static NO_OPTIONS: LazyLock<StreamOptions> = LazyLock::new(StreamOptions::default);
        Self::plain(input, &NO_OPTIONS)
    }

    fn plain(input: Located, options: &'a StreamOptions) -> Self {
        Self::new(input.stream.clone(), vec![(Vec::new(), input)], options)
    }

    fn new(mut stream: Stream, inputs: Vec<(Vec<String>, Located)>, options: &'a StreamOptions) -> Self {
        // A program may repeat a key. As with SQL, a changed row must still find its earlier self.
        if options.command.is_some() {
            stream.key_is_enforced = false;
            stream.key.retain(|_| options.is_incremental());
        }
        let name = options.rename.as_deref().map_or_else(|| stream.name.clone(), StreamName::dotted);
        Self { stream, name, options, inputs, child: None, additions: Additions::default(), refs: Vec::new() }
    }

    /// The result of `query`, of `sql`, or of `sql` over that of `query`.
    pub fn computed(name: Option<&str>, options: &'a StreamOptions, sources: &Sources) -> Result<Self> {
        let queried = |own: Arc<Listed>| {
            let stream = Stream::new(StreamName::dotted(name.unwrap_or(RESULT)), 0);
            Located { query: options.query.clone(), ..own.located(&stream, true) }
        };
        let queried = if options.query.is_some() { sources.own()?.map(queried) } else { None };
        let Some(sql) = &options.sql else {
            return queried
                .map(|input| Self::plain(input, options))
                .ok_or_else(|| Error::usage("`query` needs a source"));
        };
        let input = |parts: Vec<String>| {
            let own = queried.clone().filter(|own| own.stream.name.to_string().eq_ignore_ascii_case(&parts.join(".")));
            own.map_or_else(|| sources.find(&parts), Ok).map(|found| (parts, found))
        };
        let inputs = transship_sql::tables(sql)?.into_iter().map(input).collect::<Result<Vec<_>>>()?;
        let read: Vec<&Stream> = inputs.iter().map(|(_, input)| &input.stream).collect();
        let name = name.map(StreamName::dotted).or(read.first().map(|first| first.name.clone()));
        let mut stream =
            Stream::new(name.unwrap_or(StreamName::plain(RESULT)), read.iter().map(|stream| stream.weight).sum());
        // A database's stream has no revision, and so neither has what is made of it alone.
        stream.revision = read.iter().map(|stream| stream.revision.as_str()).collect();
        match &read[..] {
            // Such a query gives rows of its input, and a changed one must still find its earlier self.
            [only] if options.is_incremental() => stream.key.clone_from(&only.key),
            _ if options.is_incremental() => {
                return Err(Error::usage(
                    "SQL over an incremental read can read only that one stream, or it would be partial",
                )
                .hint("land the new rows in `store.NAME` first, and join them in a later step"));
            }
            _ => {}
        }
        heritage::inherit(&mut stream, &Lineage::of(sql)?, options, &inputs);
        Ok(Self::new(stream, inputs, options))
    }
}

/// The stream that goes by this name in the destination, or else in the source.
pub fn place_of(name: &str, chosen: &[Chosen]) -> Option<usize> {
    let by = |called: fn(&Chosen) -> String| names::line_up(&[name], &chosen.iter().map(called).collect::<Vec<_>>())[0];
    by(|own| own.name.to_string())
        .or_else(|| by(|own| own.stream.name.to_string()))
        .or_else(|| by(|own| own.stream.alias.clone().unwrap_or_default()))
}

pub fn left_out(step: &Step, all: &[Stream]) -> Option<Notice> {
    let is_left_out = |stream: &&Stream| stream.only_by_name && step.streams.is_empty() && !step.options.is_computed();
    let shy: Vec<&Stream> = all.iter().filter(is_left_out).collect();
    let message =
        || format!("views and the like are copied only when `--stream` names them: {}", listed(shy.iter().copied()));
    (!shy.is_empty()).then(|| Notice::note(message()))
}

/// Says which streams of new files have none at all, since their names may be misspelt.
pub fn awaited(step: &Step, chosen: &[Chosen]) -> Option<Notice> {
    let is_chosen = |name: &str| {
        let names = |chosen: &Chosen| [Some(chosen.stream.name.to_string()), chosen.stream.alias.clone()];
        Patterns::is_pattern(name) || chosen.iter().flat_map(names).flatten().any(|own| own.eq_ignore_ascii_case(name))
    };
    let awaited = step.streams.iter().filter(|(name, own)| own.new_files && !is_chosen(name));
    match &awaited.map(|(name, _)| name).collect::<Vec<_>>()[..] {
        [] => (chosen.is_empty() && step.takes_new_files()).then(|| Notice::note("there are no files to read")),
        names => Some(Notice::note(format!("there are no files of {}", names::listed(names)))),
    }
}

fn listed<'a>(streams: impl Iterator<Item = &'a Stream>) -> String {
    names::listed(&streams.map(|stream| stream.name.to_string()).collect::<Vec<_>>())
}

/// The source's streams that `rules` match, or all if there are no rules.
fn matching<'a>(step: &'a Step, mut rules: Vec<&'a (String, StreamOptions)>, own: &Listed) -> Result<Vec<Chosen<'a>>> {
    let all = &own.streams;
    let names: Vec<Vec<String>> =
        all.iter().map(|stream| [stream.name.to_string()].into_iter().chain(stream.alias.clone()).collect()).collect();
    let choose =
        |patterns: &[String]| Patterns::parse(patterns)?.choose("stream", &names, |index| all[index].only_by_name);
    // A stream of new files is not there while it has none.
    let had_rules = rules.iter().any(|(pattern, _)| !pattern.starts_with('!'));
    rules.retain(|(pattern, own)| !own.new_files || choose(std::slice::from_ref(pattern)).is_ok());
    if had_rules && rules.iter().all(|(pattern, _)| pattern.starts_with('!')) {
        return Ok(Vec::new());
    }
    let positions = choose(&rules.iter().map(|(pattern, _)| pattern.clone()).collect::<Vec<_>>())?;
    rules.retain(|(pattern, _)| !pattern.starts_with('!'));
    rules.sort_by_key(|(pattern, _)| !Patterns::is_pattern(pattern));
    let mut options = vec![&step.options; all.len()];
    for (pattern, own) in rules {
        choose(std::slice::from_ref(pattern))?.into_iter().for_each(|index| options[index] = own);
    }
    Ok(positions.into_iter().map(|index| Chosen::plain(own.located(&all[index], true), options[index])).collect())
}

pub fn streams<'a>(step: &'a Step, sources: &Sources) -> Result<Vec<Chosen<'a>>> {
    let text = |options: &'a StreamOptions| [&options.sql, &options.query].map(|sql| sql.as_ref().map(|sql| &sql.text));
    let has_sql = step.streams.iter().any(|(_, own)| own.is_computed())
        || (step.streams.is_empty() && step.options.is_computed());
    let (computed, plain): (Vec<_>, Vec<_>) = step.streams.iter().partition(|(_, options)| options.is_computed());
    // A step's own SQL gives one result, however many streams are named for it to read.
    let (for_step, computed): (Vec<_>, Vec<_>) =
        computed.into_iter().partition(|(_, options)| text(options) == text(&step.options));
    let compute = |name: Option<&str>, options: &'a StreamOptions| match Chosen::computed(name, options, sources) {
        Err(error) if error.is_absent() && options.new_files && sources.connected_own().is_some() => Ok(Vec::new()),
        computed => computed.map(|computed| vec![computed]),
    };
    let mut chosen = match &for_step[..] {
        [(name, options)] if !Patterns::is_pattern(name) => compute(Some(name), options)?,
        [] if !(step.streams.is_empty() && step.options.is_computed()) => Vec::new(),
        _ => compute(None, &step.options)?,
    };
    for (name, options) in computed {
        if Patterns::is_pattern(name) {
            return Err(Error::usage(format!("{name:?} is a pattern, but SQL gives one stream")).hint("give it a name"));
        }
        chosen.extend(compute(Some(name), options)?);
    }
    let names_some = plain.iter().any(|(pattern, _)| !pattern.starts_with('!'));
    if let Some(own) = if names_some || !has_sql { sources.own()? } else { None } {
        let is_computed = |plain: &Chosen| {
            chosen
                .iter()
                .any(|other| other.stream.name.to_string().eq_ignore_ascii_case(&plain.stream.name.to_string()))
        };
        let plain: Vec<Chosen> = matching(step, plain, &own)?.into_iter().filter(|plain| !is_computed(plain)).collect();
        if plain.is_empty() && chosen.is_empty() && !own.streams.is_empty() && !step.takes_new_files() {
            return Err(nothing_to_copy());
        }
        chosen.splice(..0, plain);
    }
    for at in 0..chosen.len() {
        chosen[at].refs = heritage::refs(&chosen[at], &chosen)?;
    }
    Ok(chosen)
}

fn nothing_to_copy() -> Error {
    Error::usage("there is no stream to copy").hint("check the source; a view is copied only when `--stream` names it")
}

/// Refuses what the destination cannot take.
pub fn check(step: &Step, chosen: &[Chosen], abilities: &Abilities) -> Result<()> {
    let one_only = |why: &str| {
        Error::usage(format!("there are {} streams, but {why}", chosen.len()))
            .hint(format!("choose one with `--stream`: {}", listed(chosen.iter().map(|chosen| &chosen.stream))))
    };
    if chosen.is_empty() && !abilities.many_streams && !step.takes_new_files() {
        return Err(nothing_to_copy());
    }
    let mut taken = HashSet::new();
    for Chosen { name, options, .. } in chosen {
        if name.table.is_empty() && (abilities.many_streams || options.rename.is_some()) {
            return Err(Error::usage("the stream has no name").hint("give it one with `--as`"));
        }
        if !options.partition_by.is_empty() && !abilities.partitions {
            return Err(Error::usage("partition_by needs a folder to write to")
                .hint("end the destination with a slash, as in out/"));
        }
        if options.nested == Nesting::Tables && !abilities.many_streams {
            return Err(
                Error::usage("child tables need a folder or a database to go to").hint("or use `nested: flatten`")
            );
        }
        if options.is_incremental()
            && !abilities.stages_unseen
            && options.portion.is_none()
            && step.to.target.is_none()
            && step.to.receiver.is_none()
        {
            return Err(Error::usage("a pipe cannot remember how far an incremental read has come")
                .hint("write to a file, a folder or a database"));
        }
        if !taken.insert(name.to_string()) {
            let clash =
                || Error::usage(format!("two streams are called {name}")).hint("copy them one at a time, with `--as`");
            return Err(if step.options.rename.is_some() { one_only("`--as` names one") } else { clash() });
        }
    }
    if chosen.len() > 1 && !abilities.many_streams {
        let (error, from) =
            (one_only("a file holds one").hint("or write to a folder, such as out/"), step.from.url.expose());
        let holds_files = from.ends_with('/') || transship_formats::archive::stem(from).is_some();
        let is_folder = holds_files && transship_connectors::files::check(&step.from).is_ok();
        return Err(if is_folder {
            error.hint("or read its files as one stream, by ending its path in /*")
        } else {
            error
        });
    }
    Ok(())
}
