//! Corrections and upgrades of single records, on JSON whose numbers and strings keep their spelling.

mod compare;
mod json;
mod operation;
mod upgrade;

pub use compare::difference;
pub use json::{Json, find, plainly_differ};
use operation::Operation;
pub use operation::Pointer;
use transship_core::{Error, Result};
pub use upgrade::{JsonType, Upgrade};

const MOST_OPERATIONS: usize = 10_000;

#[derive(Debug, Clone)]
pub enum Correction {
    /// RFC 7396.
    Merge(Json),
    /// RFC 6902.
    Patch(Vec<Operation>),
}

impl Correction {
    pub fn merge(text: &str) -> Result<Self> {
        match Json::parse(text.as_bytes())? {
            object @ Json::Object(_) => Ok(Self::Merge(object)),
            _ => Err(Error::data("`merge` is not a JSON object").hint("write it like {\"summary\": \"...\"}")),
        }
    }

    pub fn patch(text: &str) -> Result<Self> {
        match Json::parse(text.as_bytes())? {
            Json::List(operations) if operations.len() <= MOST_OPERATIONS => {
                operations.iter().map(Operation::parse).collect::<Result<_>>().map(Self::Patch)
            }
            _ => Err(Error::data(format!("`patch` is not a list of up to {MOST_OPERATIONS} operations"))
                .hint("write it like [{\"op\": \"replace\", \"path\": \"/summary\", \"value\": \"...\"}]")),
        }
    }

    /// A patch applies whole, or fails.
    pub fn applied(&self, record: &Json) -> Result<Json> {
        let mut record = record.clone();
        match self {
            Self::Merge(changes) => merge(&mut record, changes),
            Self::Patch(operations) => operations.iter().try_for_each(|operation| operation.apply(&mut record))?,
        }
        Ok(record)
    }

    /// The places whose values it sets, removes or takes.
    pub fn touched(&self) -> Vec<Pointer> {
        match self {
            Self::Merge(changes) => leaves(changes, &Pointer::default()),
            Self::Patch(operations) => operations.iter().flat_map(Operation::touched).collect(),
        }
    }
}

fn merge(target: &mut Json, changes: &Json) {
    let Json::Object(changes) = changes else { return *target = changes.clone() };
    if !matches!(target, Json::Object(_)) {
        *target = Json::object();
    }
    let Json::Object(members) = target else { return };
    for (name, change) in changes {
        if change.is_null() {
            members.shift_remove(name);
        } else {
            merge(members.entry(name.clone()).or_insert_with(Json::null), change);
        }
    }
}

fn leaves(changes: &Json, at: &Pointer) -> Vec<Pointer> {
    let Json::Object(members) = changes else { return vec![at.clone()] };
    members.iter().flat_map(|(name, change)| leaves(change, &at.join(std::slice::from_ref(name)))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn applied(correction: Result<Correction>, record: &str) -> Result<String> {
        Ok(correction?.applied(&Json::parse(record.as_bytes())?)?.to_string())
    }

    #[test]
    fn what_a_correction_leaves_alone_keeps_its_spelling_and_place() {
        let record = r#"{"z":12345678901234567.890,"gone":1,"a":{"n":null,"s":"\u00e9"},"e":1E400}"#;
        let want = r#"{"z":12345678901234567.890,"a":{"n":null,"s":"\u00e9","new":{}},"e":1E400}"#;
        assert_eq!(applied(Correction::merge(r#"{"gone":null,"a":{"new":{"x":null}}}"#), record).unwrap(), want);
        let patch = r#"[{"op":"remove","path":"/gone"},{"op":"add","path":"/a/new","value":{}},
            {"op":"test","path":"/z","value":1234567890123456789e-2},{"op":"test","path":"/a/s","value":"é"}]"#;
        assert_eq!(applied(Correction::patch(patch), record).unwrap(), want);
        let near = r#"[{"op":"test","path":"/z","value":12345678901234567.891}]"#;
        assert!(applied(Correction::patch(near), record).is_err());
    }

    #[test]
    fn a_patch_cannot_grow_without_bounds() {
        let repeated = |operation: &str| Correction::patch(&format!("[{}]", [operation; 300].join(",")));
        let wide = format!(r#"{{"a":["{}"]}}"#, "x".repeat(1 << 20));
        let error = applied(repeated(r#"{"op":"copy","from":"/a","path":"/a/-"}"#), &wide).unwrap_err();
        assert!(error.message().contains("16 MiB"));
        let error = applied(repeated(r#"{"op":"copy","from":"","path":"/a"}"#), "{}").unwrap_err();
        assert!(error.message().contains("deep"));
    }
}
