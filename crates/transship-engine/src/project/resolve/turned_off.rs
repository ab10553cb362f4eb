//! A stream that `when` turns off stays off in later steps, though an earlier run may have left its rows behind.

use transship_core::{Kind, Result};
use transship_transform::Patterns;

use crate::Step;
use crate::project::file::ProjectFile;
use crate::sample::Score;
use crate::settings::Scope;
use crate::settings::node::{Map, Node};

/// What a step's `streams` say, by the names that they have in its destination.
#[derive(Default)]
struct Switched {
    on: Vec<String>,
    off: Vec<String>,
    /// Whether it may also write streams that it does not name.
    is_open: bool,
}

fn streams(step: &Node) -> Map {
    step.get("streams").and_then(|streams| streams.entries("streams").ok()).unwrap_or_default()
}

fn switched(file: &ProjectFile, node: &Node, scope: &mut Scope) -> Result<Switched> {
    let (written, mut own) = (file.with_files(node, 0)?, Switched::default());
    let composed = match file.compose(node, scope) {
        // A step that is not being run need not have its variables.
        Err(error) if error.kind() == Kind::Usage => return Ok(Switched { is_open: true, ..own }),
        // A step that is off as a whole leaves its earlier result to be used.
        Ok(None) if written.get("when").is_some() => return Ok(own),
        composed => composed?,
    };
    let wanted = composed.as_ref().map(streams).unwrap_or_default();
    own.is_open = composed.is_some() && (wanted.is_empty() || wanted.keys().any(|name| Patterns::is_pattern(name)));
    for (name, stream) in streams(&written).iter().filter(|(name, _)| !Patterns::is_pattern(name)) {
        let stream = file.with_files(stream, 0)?;
        let called = stream.get("as").and_then(|name| name.text("as").ok()).unwrap_or(name).to_lowercase();
        if wanted.contains_key(name) { &mut own.on } else { &mut own.off }.push(called);
    }
    Ok(own)
}

/// The URL of a step's `from` or `to`, as it is written.
fn place(file: &ProjectFile, step: &Node, side: &str) -> Option<String> {
    let connection = file.connection(file.with_files(step, 0).ok()?.get(side)?, 0).ok()?;
    connection.get("url")?.text("url").ok().map(str::to_owned)
}

/// Has `step` move and score what it would if those streams had never been written. Gives those that it leaves out.
pub fn leave_out(file: &ProjectFile, node: &Node, step: &mut Step, scope: &mut Scope) -> Result<Vec<String>> {
    let is_it = |other: &Node| std::ptr::eq(other, node);
    let pipeline = file.pipelines.values().find(|pipeline| pipeline.steps.values().any(is_it));
    let earlier = pipeline.into_iter().flat_map(|own| own.steps.values()).take_while(|other| !is_it(other));
    let source = place(file, node, "from");
    let writers = earlier.filter(|other| source.is_some() && place(file, other, "to") == source);
    let writers = writers.map(|other| switched(file, other, scope)).collect::<Result<Vec<_>>>()?;
    let may_write = |own: &Switched, name: &String| own.on.contains(name) || (own.is_open && !own.off.contains(name));
    let mut off: Vec<String> = writers.iter().flat_map(|own| own.off.clone()).collect();
    off.retain(|name| !writers.iter().any(|own| may_write(own, name)));
    off.retain(|name| !step.streams.iter().any(|(own, _)| own.to_lowercase() == *name));
    if let Some(Score::Weights(weights)) = step.sample.as_mut().and_then(|sample| sample.score.as_mut()) {
        let own = switched(file, node, scope)?.off;
        weights.retain(|name, _| !off.iter().chain(&own).any(|off| *off == name.to_lowercase()));
    }
    let is_open = step.streams.is_empty() || step.streams.iter().any(|(name, _)| Patterns::is_pattern(name));
    off.retain(|_| is_open && !step.options.is_computed());
    // Unlike a plain name, a pattern need not match.
    step.streams.extend(off.iter().map(|name| (format!("!/^{}$/", regex::escape(name)), step.options.clone())));
    Ok(off)
}
