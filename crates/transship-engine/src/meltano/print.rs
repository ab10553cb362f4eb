//! A tree of texts as YAML.

use crate::settings::node::{Node, Value};

pub fn yaml(node: &Node) -> String {
    lines(node).iter().flat_map(|line| [line, "\n"]).collect()
}

fn string(text: &str) -> String {
    let is_word =
        text.starts_with(char::is_alphabetic) && text.chars().all(|c| c.is_alphanumeric() || "_-./=".contains(c));
    let is_typed = ["true", "false", "null"].contains(&text.to_lowercase().as_str());
    if is_word && !is_typed { text.to_owned() } else { serde_json::Value::from(text).to_string() }
}

/// `None` if it takes lines of its own.
fn inline(node: &Node) -> Option<String> {
    match &node.value {
        Value::Null => Some("null".to_owned()),
        Value::Text(text) => {
            let is_reference = text.strip_prefix("${env:").is_some_and(|rest| rest.find('}') == Some(rest.len() - 1));
            let is_typed = is_reference || text.parse::<f64>().is_ok() || text.parse::<bool>().is_ok();
            Some(if is_typed && !node.is_string { text.clone() } else { string(text) })
        }
        Value::Map(entries) => entries.is_empty().then(|| "{}".to_owned()),
        Value::List(items) => Some(format!("[{}]", items.iter().map(inline).collect::<Option<Vec<_>>>()?.join(", "))),
    }
}

fn lines(node: &Node) -> Vec<String> {
    let below = |node| lines(node).into_iter().map(|line| format!("  {line}"));
    let entry = |(key, node): (&String, _)| match inline(node) {
        Some(value) => vec![format!("{}: {value}", string(key))],
        None => [format!("{}:", string(key))].into_iter().chain(below(node)).collect(),
    };
    let item = |node| below(node).enumerate().map(|(at, line)| if at == 0 { line.replacen(' ', "-", 1) } else { line });
    match (inline(node), &node.value) {
        (None, Value::Map(entries)) => entries.iter().flat_map(entry).collect(),
        (None, Value::List(items)) => items.iter().flat_map(item).collect(),
        (line, _) => Vec::from_iter(line),
    }
}
