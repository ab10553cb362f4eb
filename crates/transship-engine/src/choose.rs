//! Which streams a step moves, and under what names.

use std::collections::HashSet;

use transship_core::{Abilities, Error, Notice, Result, Stream, StreamName, names};
use transship_transform::Patterns;

use crate::Step;

pub fn left_out(step: &Step, all: &[Stream]) -> Option<Notice> {
    let shy: Vec<&Stream> = all.iter().filter(|stream| stream.only_by_name && step.streams.is_empty()).collect();
    let message =
        || format!("views and the like are copied only when `--stream` names them: {}", listed(shy.iter().copied()));
    (!shy.is_empty()).then(|| Notice::note(message()))
}

fn listed<'a>(streams: impl Iterator<Item = &'a Stream>) -> String {
    names::listed(&streams.map(|stream| stream.name.to_string()).collect::<Vec<_>>())
}

pub fn streams(step: &Step, all: Vec<Stream>, abilities: &Abilities) -> Result<Vec<(Stream, StreamName)>> {
    let names: Vec<Vec<String>> =
        all.iter().map(|stream| [stream.name.to_string()].into_iter().chain(stream.alias.clone()).collect()).collect();
    let positions = Patterns::parse(&step.streams)?.choose("stream", &names, |index| all[index].only_by_name)?;
    let chosen: Vec<Stream> = positions.into_iter().map(|index| all[index].clone()).collect();
    let one_only = |why: &str| {
        Error::usage(format!("there are {} streams, but {why}", chosen.len()))
            .hint(format!("choose one with `--stream`: {}", listed(chosen.iter())))
    };
    match (chosen.len(), &step.rename) {
        (0, _) if !abilities.many_streams || !all.is_empty() => {
            return Err(Error::usage("there is no stream to copy")
                .hint("check the source; a view is copied only when `--stream` names it"));
        }
        (_, Some(name)) if name.is_empty() => return Err(Error::usage("`--as` needs a name")),
        (2.., Some(_)) => return Err(one_only("`--as` names one")),
        (2.., None) if !abilities.many_streams => {
            return Err(one_only("a file holds one").hint("or write to a folder, such as out/"));
        }
        _ => {}
    }
    let mut taken = HashSet::new();
    let name = |stream: Stream| {
        let name = step.rename.as_deref().map_or_else(|| stream.name.clone(), StreamName::dotted);
        if name.table.is_empty() && abilities.many_streams {
            return Err(Error::usage("the stream has no name").hint("give it one with `--as`"));
        }
        let clash =
            || Error::usage(format!("two streams are called {name}")).hint("copy them one at a time, with `--as`");
        if taken.insert(name.to_string()) { Ok((stream, name)) } else { Err(clash()) }
    };
    chosen.into_iter().map(name).collect()
}
