//! What is particular to an API's connection in the cascade.

use transship_connectors::CLOCK_COLUMN;
use transship_core::Result;
use transship_transform::Patterns;

use super::{is_pattern, leads_elsewhere};
use crate::project::credentials::is_credential;
use crate::settings::node::{Map, Node, Value};
use crate::settings::{Scope, from_node};

/// An entry of a step's `streams`: its name or pattern, that as it is written, and its options.
type Rule = (String, String, Node);

fn map_under<'a>(node: &'a mut Node, key: &str) -> Option<&'a mut Map> {
    let Value::Map(entries) = &mut node.value else { return None };
    match &mut entries.get_mut(key)?.value {
        Value::Map(map) => Some(map),
        _ => None,
    }
}

/// Takes from `base` the credentials that `own` would send to another server.
pub fn withhold(base: &mut Node, own: &Node) {
    let [theirs, ours] = [&*base, own].map(|node| node.get("auth")?.get("oauth2")?.get("token_url"));
    if leads_elsewhere(theirs, ours, 3) {
        base.take("auth");
    }
    if base.get("url").is_none() || !leads_elsewhere(base.get("url"), own.get("url"), 3) {
        return;
    }
    base.take("auth");
    base.take("origins");
    if let Some(tls) = map_under(base, "tls") {
        tls.retain(|key, _| key == "ca_file");
    }
    let is_harmless = |name: &String, value: &mut Node| {
        let name = name.to_lowercase();
        let is_filled = value.text("").is_ok_and(|text| text.contains("${"));
        !is_filled && !is_credential(&name) && !["auth", "key", "cookie"].iter().any(|word| name.contains(word))
    };
    for key in ["headers", "params"] {
        map_under(base, key).into_iter().for_each(|map| map.retain(is_harmless));
    }
}

/// Like a merge, but one way of logging in or of paging replaces another.
pub fn overlay(mut base: Node, own: Node) -> Node {
    let names = |key: &str, way: &str| own.get(key).is_some_and(|own| own.get(way).is_some());
    if let Some(auth) = map_under(&mut base, "auth").filter(|_| own.get("auth").is_some()) {
        auth.retain(|way, _| names("auth", way));
    }
    if let Some(paginate) = map_under(&mut base, "paginate")
        && ["next", "cursor", "page", "offset"].iter().any(|way| names("paginate", way) && !paginate.contains_key(*way))
    {
        paginate.clear();
    }
    base.merge(own)
}

/// Makes each stream incremental whose connection gives it a `cursor`, unless the step says otherwise.
pub fn cascade_cursors(step: &mut Map, scope: &mut Scope) -> Result<()> {
    let side = |side: &str, key: &str| step.get(side).and_then(|side| side.get(key));
    let endpoints = side("from", "streams").and_then(|streams| streams.entries("").ok()).unwrap_or_default();
    let is_piped = side("to", "url").is_some_and(|url| url.text("").is_ok_and(|url| url == "-"));
    if is_piped || endpoints.values().all(|endpoint| endpoint.get("cursor").is_none()) {
        return Ok(());
    }
    let mut streams = match step.get("streams") {
        None | Some(Node { value: Value::Null, .. }) => Map::new(),
        Some(Node { value: Value::Map(streams), .. }) => streams.clone(),
        Some(names) => match from_node::<Vec<String>>(&scope.fill(names)?, "streams", &[]) {
            Ok(names) if !names.is_empty() => names.into_iter().map(|name| (name, Node::default())).collect(),
            // The step's own checks say what is wrong.
            _ => return Ok(()),
        },
    };
    if streams.keys().all(|name| name.starts_with('!')) {
        streams.shift_insert(0, "*".to_owned(), Node::default());
    }
    let rule = |(key, options): (&String, &Node)| Ok((scope.fill_name(key, options)?, key.clone(), options.clone()));
    let (rules, mut is_changed) = (streams.iter().map(rule).collect::<Result<Vec<Rule>>>()?, false);
    for (name, endpoint) in &endpoints {
        let (Some(cursor), Some((rule, key, options))) = (endpoint.get("cursor"), rule_for(name, &rules)) else {
            continue;
        };
        let option = |key: &str| options.get(key).or(step.get(key));
        let is_set = |key: &str| option(key).is_some_and(|option| !option.is_null());
        let mode = option("mode").map(|mode| scope.fill(mode)).transpose()?;
        let replaces = mode.is_some_and(|mode| mode.text("").is_ok_and(|mode| mode.eq_ignore_ascii_case("replace")));
        if cursor.is_null() || option("cursor").is_some() || replaces || is_set("sql") || is_set("query") {
            continue;
        }
        let column = cursor.get("column").filter(|column| !column.is_null()).cloned();
        let mut own = options.entries(rule)?;
        own.insert("cursor".to_owned(), column.unwrap_or_else(|| cursor.with(Value::Text(CLOCK_COLUMN.to_owned()))));
        if let Some(lookback) = cursor.get("lookback").filter(|_| option("lookback").is_none()) {
            own.insert("lookback".to_owned(), lookback.clone());
        }
        streams.insert(if is_pattern(rule) { name } else { key }.clone(), options.with(Value::Map(own)));
        is_changed = true;
    }
    if is_changed {
        streams.sort_by_key(|name, _| name.starts_with('!'));
        step.insert("streams".to_owned(), Value::Map(streams).into());
    }
    Ok(())
}

/// The entry that gives a stream its options: its name, or else the last pattern. `None` if it is not moved.
fn rule_for<'a>(name: &str, rules: &'a [Rule]) -> Option<&'a Rule> {
    let matches = |rule: &str| {
        let chosen = Patterns::parse(&[rule.to_owned()])
            .and_then(|patterns| patterns.choose("stream", &[vec![name.to_owned()]], |_| false));
        chosen.is_ok_and(|chosen| !chosen.is_empty())
    };
    if rules.iter().any(|(rule, ..)| rule.strip_prefix('!').is_some_and(matches)) {
        return None;
    }
    rules.iter().filter(|(rule, ..)| !rule.starts_with('!') && matches(rule)).max_by_key(|(rule, ..)| !is_pattern(rule))
}
