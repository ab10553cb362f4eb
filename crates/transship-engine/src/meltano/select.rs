//! `select`, `select_filter` and `metadata` as a step's `streams`.
//!
//! Meltano applies every rule that matches a stream, and we only the nearest. So each entry gets the rules of all the
//! patterns that cover it.

use indexmap::IndexSet;

use super::plugin::Plugin;
use super::{Gaps, dotted, entries, items, map, string, texts};
use crate::settings::node::{Map, Node, Value};

struct Rule {
    stream: String,
    /// `None` for all of them.
    field: Option<String>,
    excludes: bool,
}

/// An option of the streams that a pattern matches.
type Choice = (String, &'static str, Node);

impl Rule {
    fn parse(pattern: &str) -> Self {
        let parts = dotted(pattern.strip_prefix('!').unwrap_or(pattern));
        Self::new(&parts, pattern.starts_with('!'))
    }

    fn new(parts: &[String], excludes: bool) -> Self {
        let (stream, field) =
            parts.split_first().map_or_else(Default::default, |(stream, rest)| (stream.clone(), rest.join(".")));
        Self { stream, field: Some(field).filter(|field| !["", "*"].contains(&field.as_str())), excludes }
    }

    /// A name that a stream lacks is no error to Meltano, and its `*` also reaches into objects.
    fn patterns(&self) -> Vec<String> {
        let Some(field) = &self.field else { return vec!["*".to_owned()] };
        match self.excludes {
            false => vec![pattern(field.strip_suffix(".*").unwrap_or(field))],
            true if field.starts_with('*') => {
                vec![format!("!{}", pattern(field)), format!("!{}", pattern(&format!("*.{field}")))]
            }
            true if is_glob(&self.stream) && !is_glob(field) => vec![format!("!{}", expression(field))],
            true => vec![format!("!{}", pattern(field))],
        }
    }
}

fn is_glob(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

fn expression(glob: &str) -> String {
    let escaped = regex::escape(glob).replace(r"\*", ".*").replace(r"\?", ".").replace(r"\-", "-");
    format!("/^{}$/", escaped.replace(r"\[!", "[^").replace(r"\[", "[").replace(r"\]", "]"))
}

/// Our globs have no classes.
fn pattern(glob: &str) -> String {
    if glob.contains('[') { expression(glob) } else { glob.to_owned() }
}

fn covers(wide: &str, narrow: &str) -> bool {
    wide == narrow || glob::Pattern::new(wide).is_ok_and(|wide| wide.matches(narrow))
}

/// Whether some stream may match both, though neither covers the other.
fn cross(a: &str, b: &str) -> bool {
    let ends = |glob: &'_ str| {
        [glob.split(['*', '?', '[']).next(), glob.rsplit(['*', '?', ']']).next()]
            .map(|end| end.unwrap_or_default().to_owned())
    };
    let ([a_start, a_end], [b_start, b_end]) = (ends(a), ends(b));
    let may_meet = (a_start.starts_with(&b_start) || b_start.starts_with(&a_start))
        && (a_end.ends_with(&b_end) || b_end.ends_with(&a_end));
    is_glob(a) && is_glob(b) && may_meet && !covers(a, b) && !covers(b, a)
}

fn flatten(path: Vec<String>, members: Map, found: &mut Vec<(Vec<String>, Node)>) {
    for (key, node) in members {
        let path = [path.clone(), dotted(&key)].concat();
        match node.value {
            Value::Map(members) => flatten(path, members, found),
            _ => found.push((path, node)),
        }
    }
}

fn metadata(plugin: &Plugin, rules: &mut Vec<Rule>, gaps: &mut Gaps) -> Vec<Choice> {
    let (mut found, mut choices) = (Vec::new(), Vec::new());
    flatten(Vec::new(), entries(&plugin.node, "metadata"), &mut found);
    for (path, node) in found {
        let word = node.text("").unwrap_or_default().to_lowercase();
        match &path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            [stream, "replication-method"] => choices.push((stream.to_string(), "replication_method", string(&word))),
            [stream, "replication-key"] => choices.push((stream.to_string(), "replication_key", node)),
            [stream, field, "is-replication-key"] if word == "true" => {
                choices.push((stream.to_string(), "replication_key", string(field)))
            }
            [stream, "key-properties" | "table-key-properties" | "view-key-properties"] => {
                choices.push((stream.to_string(), "key", Value::List(items(&node).to_vec()).into()));
            }
            [parts @ .., "selected"] => rules.push(Rule::new(&path[..parts.len()], word != "true")),
            _ => _ = gaps.insert(format!("the metadata {} of {}", path.join("."), plugin.name)),
        }
    }
    choices
}

/// Null for all streams as they are. `None` if the selection cannot be kept to, so that no step may run unchecked.
pub fn streams(plugin: &Plugin, gaps: &mut Gaps) -> Option<Node> {
    let Plugin { name, node, .. } = plugin;
    let written = if node.get("select").is_some() { texts(node, "select") } else { vec!["*.*"] };
    let mut rules: Vec<Rule> = written.into_iter().map(Rule::parse).collect();
    let choices = metadata(plugin, &mut rules, gaps);
    let filters = texts(node, "select_filter").into_iter().map(|own| Rule { field: None, ..Rule::parse(own) });
    let (left_out, only): (Vec<Rule>, Vec<Rule>) = filters.partition(|rule| rule.excludes);
    let (left_out, rules): (Vec<Rule>, Vec<Rule>) =
        rules.into_iter().chain(left_out).partition(|rule| rule.excludes && rule.field.is_none());
    let named = rules.iter().chain(&only).map(|rule| &rule.stream).chain(choices.iter().map(|(stream, ..)| stream));
    let named: IndexSet<&String> = named.collect();
    let is_moved = |stream: &str| {
        let covered = |rule: &Rule| covers(&rule.stream, stream);
        rules.iter().filter(|rule| !rule.excludes).any(covered)
            && (only.is_empty() || only.iter().any(covered))
            && !left_out.iter().any(covered)
    };
    let mut moved: Vec<&String> = named.iter().copied().filter(|stream| is_moved(stream)).collect();
    moved.sort_by_key(|stream| named.iter().filter(|wide| covers(wide, stream)).count());

    let is_plain = |stream: &str| {
        rules.iter().all(|rule| rule.stream != stream || rule.field.is_none())
            && only.iter().map(|rule| &rule.stream).chain(choices.iter().map(|(own, ..)| own)).all(|own| own != stream)
    };
    let crossed = named.iter().find_map(|a| Some((a, named.iter().find(|b| cross(a, b) && !is_plain(b))?)));
    let why = match crossed {
        _ if node.get("catalog").is_some() => Some("it is in a catalog file".to_owned()),
        Some((a, b)) => Some(format!("a stream may match both {a} and {b}, and only one of them would count")),
        None => moved.is_empty().then(|| "it has no streams".to_owned()),
    };
    if let Some(why) = why {
        gaps.insert(format!(
            "the selection of {name}: {why}. Its steps have `when: false` until you write their `streams`"
        ));
        return None;
    }

    let entry = |stream: &&String| {
        let own = || rules.iter().filter(|rule| covers(&rule.stream, stream));
        let [mut select, excluded] = [false, true].map(|excludes| {
            own().filter(|rule| rule.excludes == excludes).flat_map(Rule::patterns).collect::<IndexSet<_>>()
        });
        if select.contains("*") {
            select.retain(|pattern| pattern == "*" && !excluded.is_empty());
        }
        let select: Vec<Node> = select.iter().chain(&excluded).map(|pattern| string(pattern)).collect();
        let mut options =
            Map::from_iter((!select.is_empty()).then(|| ("select".to_owned(), Value::List(select).into())));
        let chosen = choices.iter().filter(|(wide, ..)| covers(wide, stream));
        options.extend(chosen.map(|(_, key, node)| ((*key).to_owned(), node.clone())));
        (pattern(stream), map(options))
    };
    let matters = |rule: &&Rule| moved.iter().any(|stream| covers(stream, &rule.stream) || cross(stream, &rule.stream));
    let exclusions =
        left_out.iter().filter(matters).map(|rule| (format!("!{}", pattern(&rule.stream)), map(Map::new())));
    let streams = map(moved.iter().map(entry).chain(exclusions).collect());
    let is_all = moved == ["*"] && streams.leaves("").is_empty() && left_out.is_empty();
    Some(if is_all { Node::default() } else { streams })
}
