//! What is particular to an API's connection in the cascade.

use transship_connectors::CLOCK_COLUMN;
use transship_core::Result;
use transship_transform::Patterns;

use super::leads_elsewhere;
use crate::project::credentials::is_credential;
use crate::settings::node::{Map, Node, Value};
use crate::settings::{Scope, cascade};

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
    for key in ["headers", "params"] {
        let is_harmless = |name: &String, value: &mut Node| {
            !value.text("").is_ok_and(|text| text.contains("${")) && !is_credential(&format!("{key}.{name}"))
        };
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
    let is_sampled = step.get("sample").is_some_and(|sample| !sample.is_null());
    if is_piped || is_sampled || endpoints.values().all(|endpoint| endpoint.get("cursor").is_none()) {
        return Ok(());
    }
    let names = step
        .get("streams")
        .filter(|streams| !matches!(streams.value, Value::Map(_)))
        .map(|names| scope.fill_option("streams", names))
        .transpose()?;
    let mut streams = cascade::entries(names.as_ref().or(step.get("streams")))?;
    let filled = streams.iter().map(|(key, options)| scope.fill_name(key, options)).collect::<Result<Vec<_>>>()?;
    let (rules, mut is_changed) = (streams.clone(), false);
    for (name, endpoint) in &endpoints {
        let found = cascade::rule_for(name, &filled).and_then(|at| Some((&filled[at], rules.get_index(at)?)));
        let (Some(cursor), Some((rule, (key, options)))) = (endpoint.get("cursor"), found) else { continue };
        let option = |key: &str| options.get(key).or(step.get(key));
        let is_set = |key: &str| option(key).is_some_and(|option| !option.is_null());
        let mode = option("mode").map(|mode| scope.fill_option("mode", mode)).transpose()?;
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
        streams.insert(if Patterns::is_pattern(rule) { name } else { key }.clone(), options.with(Value::Map(own)));
        is_changed = true;
    }
    if is_changed {
        streams.sort_by_key(|name, _| name.starts_with('!'));
        step.insert("streams".to_owned(), Value::Map(streams).into());
    }
    Ok(())
}
