//! Which streams a step moves, with what options, and under what names.

use std::collections::HashSet;

use transship_core::{Abilities, Error, Notice, Result, Stream, StreamName, names};
use transship_transform::Patterns;

use crate::{Step, StreamOptions};

pub struct Chosen<'a> {
    pub stream: Stream,
    /// In the destination.
    pub name: StreamName,
    pub options: &'a StreamOptions,
}

pub fn left_out(step: &Step, all: &[Stream]) -> Option<Notice> {
    let shy: Vec<&Stream> = all.iter().filter(|stream| stream.only_by_name && step.streams.is_empty()).collect();
    let message =
        || format!("views and the like are copied only when `--stream` names them: {}", listed(shy.iter().copied()));
    (!shy.is_empty()).then(|| Notice::note(message()))
}

fn listed<'a>(streams: impl Iterator<Item = &'a Stream>) -> String {
    names::listed(&streams.map(|stream| stream.name.to_string()).collect::<Vec<_>>())
}

fn with_options<'a>(step: &'a Step, all: &[Stream]) -> Result<Vec<Chosen<'a>>> {
    let names: Vec<Vec<String>> =
        all.iter().map(|stream| [stream.name.to_string()].into_iter().chain(stream.alias.clone()).collect()).collect();
    let choose =
        |patterns: &[String]| Patterns::parse(patterns)?.choose("stream", &names, |index| all[index].only_by_name);
    let positions = choose(&step.streams.iter().map(|(pattern, _)| pattern.clone()).collect::<Vec<_>>())?;
    let mut rules: Vec<_> = step.streams.iter().filter(|(pattern, _)| !pattern.starts_with('!')).collect();
    rules.sort_by_key(|(pattern, _)| !pattern.contains(['*', '?', '/']));
    let mut options = vec![&step.options; all.len()];
    for (pattern, own) in rules {
        choose(std::slice::from_ref(pattern))?.into_iter().for_each(|index| options[index] = own);
    }
    let chosen = |index: usize| {
        let name = options[index].rename.as_deref().map_or_else(|| all[index].name.clone(), StreamName::dotted);
        Chosen { stream: all[index].clone(), name, options: options[index] }
    };
    Ok(positions.into_iter().map(chosen).collect())
}

pub fn streams<'a>(step: &'a Step, all: &[Stream], abilities: &Abilities) -> Result<Vec<Chosen<'a>>> {
    let chosen = with_options(step, all)?;
    let one_only = |why: &str| {
        Error::usage(format!("there are {} streams, but {why}", chosen.len()))
            .hint(format!("choose one with `--stream`: {}", listed(chosen.iter().map(|chosen| &chosen.stream))))
    };
    if chosen.is_empty() && (!abilities.many_streams || !all.is_empty()) {
        return Err(Error::usage("there is no stream to copy")
            .hint("check the source; a view is copied only when `--stream` names it"));
    }
    let mut taken = HashSet::new();
    for Chosen { name, options, .. } in &chosen {
        if name.table.is_empty() && (abilities.many_streams || options.rename.is_some()) {
            return Err(Error::usage("the stream has no name").hint("give it one with `--as`"));
        }
        if !options.partition_by.is_empty() && !abilities.partitions {
            return Err(Error::usage("partition_by needs a folder to write to")
                .hint("end the destination with a slash, as in out/"));
        }
        if !taken.insert(name.to_string()) {
            let clash =
                || Error::usage(format!("two streams are called {name}")).hint("copy them one at a time, with `--as`");
            return Err(if step.options.rename.is_some() { one_only("`--as` names one") } else { clash() });
        }
    }
    if chosen.len() > 1 && !abilities.many_streams {
        return Err(one_only("a file holds one").hint("or write to a folder, such as out/"));
    }
    Ok(chosen)
}
