//! Records for a person to compare, and the correction that turns one into another.

use indexmap::IndexMap;

use super::{Json, Pointer, merge};

impl Json {
    /// The values within it that hold no others, in order.
    pub fn leaves(&self) -> Vec<(Pointer, &Self)> {
        let mut leaves = Vec::new();
        self.add_leaves(Pointer::default(), &mut leaves);
        leaves.retain(|(path, _)| !path.0.is_empty());
        leaves
    }

    fn add_leaves<'a>(&'a self, at: Pointer, leaves: &mut Vec<(Pointer, &'a Self)>) {
        match self {
            Self::Object(members) if !members.is_empty() => {
                members.iter().for_each(|(name, value)| value.add_leaves(at.join(std::slice::from_ref(name)), leaves));
            }
            Self::List(items) if !items.is_empty() => {
                items
                    .iter()
                    .enumerate()
                    .for_each(|(index, item)| item.add_leaves(at.join(&[index.to_string()]), leaves));
            }
            _ => leaves.push((at, self)),
        }
    }

    /// With a line for each member and item.
    pub fn indented(&self) -> String {
        let ([open, close], lines): (_, Vec<String>) = match self {
            Self::Object(members) if !members.is_empty() => {
                let member = |(name, value): (&String, &Self)| format!("{}: {}", Self::string(name), value.indented());
                (['{', '}'], members.iter().map(member).collect())
            }
            Self::List(items) if !items.is_empty() => (['[', ']'], items.iter().map(Self::indented).collect()),
            _ => return self.to_string(),
        };
        format!("{open}\n  {}\n{close}", lines.join(",\n").replace('\n', "\n  "))
    }
}

type Members = IndexMap<String, Json>;

/// The names whose values differ, each with what it has before and after.
fn changed<'a>(
    before: &'a Members,
    after: &'a Members,
) -> impl Iterator<Item = (&'a String, Option<&'a Json>, Option<&'a Json>)> {
    let names = after.keys().chain(before.keys().filter(|name| !after.contains_key(*name)));
    names.map(|name| (name, before.get(name), after.get(name))).filter(|(_, old, new)| old != new)
}

fn merge_between(before: Option<&Json>, after: Option<&Json>) -> Json {
    match (before, after) {
        (Some(Json::Object(before)), Some(Json::Object(after))) => Json::Object(
            changed(before, after).map(|(name, old, new)| (name.clone(), merge_between(old, new))).collect(),
        ),
        _ => after.cloned().unwrap_or_else(Json::null),
    }
}

fn patch_between(before: Option<&Json>, after: Option<&Json>, at: &Pointer) -> Vec<Json> {
    if let (Some(Json::Object(before)), Some(Json::Object(after))) = (before, after) {
        let within = |(name, old, new)| patch_between(old, new, &at.join(std::slice::from_ref(name)));
        return changed(before, after).flat_map(within).collect();
    }
    let verb = if after.is_some() { "add" } else { "remove" };
    let members = [("op", Json::string(verb)), ("path", Json::string(&at.to_string()))];
    let members = members.into_iter().chain(after.map(|value| ("value", value.clone())));
    vec![Json::Object(members.map(|(name, value)| (name.to_owned(), value)).collect())]
}

/// The merge that turns one object into the other, or a patch if a null must be set. A list that differs is set whole.
pub fn difference(before: &Json, after: &Json) -> Json {
    let (changes, mut merged) = (merge_between(Some(before), Some(after)), before.clone());
    merge(&mut merged, &changes);
    if merged == *after { changes } else { Json::List(patch_between(Some(before), Some(after), &Pointer::default())) }
}
