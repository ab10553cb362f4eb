//! Adds to a YAML file's text, and leaves the rest of it as its author wrote it.

use std::path::Path;

use transship_core::{Error, Place, Result};

use super::node::{Node, Value};
use super::yaml;

fn scalar(text: &str) -> String {
    let is_plain = text.starts_with(|c: char| c.is_alphanumeric() || "./_".contains(c))
        && text.chars().all(|c| c.is_alphanumeric() || "./_-".contains(c))
        && !text.eq_ignore_ascii_case("null");
    // A JSON string is a YAML string too.
    if is_plain { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

fn in_brackets(node: &Node) -> String {
    let entry = |(key, node): (&String, &Node)| format!("{}: {}", scalar(key), in_brackets(node));
    match &node.value {
        Value::Null => "null".to_owned(),
        Value::Text(text) => scalar(text),
        Value::List(items) => format!("[{}]", items.iter().map(in_brackets).collect::<Vec<_>>().join(", ")),
        Value::Map(map) => format!("{{{}}}", map.iter().map(entry).collect::<Vec<_>>().join(", ")),
    }
}

/// A pipeline's maps get a line for each key, down to the options of its steps.
fn in_lines(key: &str, node: &Node, depth: usize, width: usize) -> String {
    let start = format!("{}{}:", " ".repeat(depth * width), scalar(key));
    match &node.value {
        Value::Map(map) if depth < 4 => {
            map.iter().fold(start + "\n", |text, (key, node)| text + &in_lines(key, node, depth + 1, width))
        }
        _ => format!("{start} {}\n", in_brackets(node)),
    }
}

/// The text with `node` under `name` in the top-level map `section`.
pub fn add(text: &str, path: &Path, section: &str, name: &str, node: &Node) -> Result<String> {
    let root = yaml::parse(text, path)?;
    let line_end = if text.contains("\r\n") { "\r\n" } else { "\n" };
    let mut lines: Vec<String> = text.split_inclusive('\n').map(str::to_owned).collect();
    lines.last_mut().filter(|last| !last.ends_with('\n')).into_iter().for_each(|last| *last += line_end);
    let is_outermost = |line: &String| !line.starts_with([' ', '#', '\r', '\n']);
    let index = |place: &Place| place.line.unwrap_or(1) as usize - 1;
    match root.get(section).map(|own| (own, index(&own.origin))) {
        None => {
            lines.extend(lines.last().filter(|last| !last.trim().is_empty()).map(|_| line_end.to_owned()));
            lines.push(in_lines(section, &node.clone().under(name), 0, 2).replace('\n', line_end));
        }
        Some((own, at)) => match lines[at]
            .split_once(section)
            .and_then(|(_, rest)| rest.trim_start_matches([':', ' ']).strip_prefix('{'))
            .map(str::len)
        {
            Some(rest) => {
                let (after_bracket, comma) =
                    (lines[at].len() - rest, if own.entries(section)?.is_empty() { "" } else { ", " });
                lines[at].insert_str(after_bracket, &format!("{}: {}{comma}", scalar(name), in_brackets(node)));
            }
            None => {
                let first = own.entries(section)?.first().and_then(|(_, first)| first.origin.character);
                let next = lines[at + 1..].iter().position(is_outermost).map_or(lines.len(), |next| at + 1 + next);
                // Comments at the margin belong to the next section.
                let last = (at..next)
                    .rfind(|line| !lines[*line].trim().is_empty() && !lines[*line].starts_with('#'))
                    .unwrap_or(at);
                let width = first.map_or(2, |column| column as usize - 1);
                lines.insert(last + 1, in_lines(name, node, 1, width).replace('\n', line_end));
            }
        },
    }
    let (edited, wanted) = (lines.concat(), root.merge(node.clone().under(name).under(section)));
    if yaml::parse(&edited, path).is_ok_and(|found| found.says_same(&wanted)) {
        return Ok(edited);
    }
    Err(Error::usage(format!("{} is laid out in a way that cannot be added to", path.display())).hint(format!(
        "write `{section}:` on a line of its own at the margin, or add this under it yourself: {}: {}",
        scalar(name),
        in_brackets(node)
    )))
}
