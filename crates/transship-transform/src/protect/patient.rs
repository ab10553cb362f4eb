//! Whose dates a row has, for `shift`.

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use transship_core::{Error, Result, names, tag};
use transship_formats::json::unquote;
use transship_formats::value::{Renderer, Style};

use super::values::{canonical, split_reference};
use super::{Keyring, Rule, Tree};
use crate::patch::find;

const COLUMNS: [&str; 8] =
    ["patient", "patientid", "patid", "subject", "subjectid", "person", "personid", "patientkey"];
const STREAMS: [&str; 5] = ["patient", "patients", "person", "persons", "people"];

pub struct Patient {
    /// As the rule says it.
    pub named: Option<String>,
    pub path: String,
    column: usize,
    within: Vec<String>,
}

fn letters(name: &str) -> String {
    name.chars().filter(|own| own.is_alphabetic()).collect::<String>().to_lowercase()
}

/// Where no `by` says it: the column that is named like a patient's, the id of a stream of patients, or the only token.
fn usual(tree: &Tree, stream: &str, columns: &[&str]) -> Option<String> {
    let only =
        |is_meant: &dyn Fn(&str) -> bool| match columns.iter().filter(|name| is_meant(name)).collect::<Vec<_>>()[..] {
            [only] => Some((*only).to_owned()),
            _ => None,
        };
    let is_stood_for = |name: &str| matches!(tree.rule_of(name), Rule::Token | Rule::Hash | Rule::Encrypt);
    only(&|name| COLUMNS.contains(&letters(name).as_str()))
        .or_else(|| only(&|name| name.eq_ignore_ascii_case("id") && STREAMS.contains(&letters(stream).as_str())))
        .or_else(|| only(&|name| *tree.rule_of(name) == Rule::Token))
        .or_else(|| only(&is_stood_for))
}

impl Patient {
    pub fn all(tree: &Tree, stream: &str, schema: &Schema) -> Result<Vec<Self>> {
        let (columns, absent, mut all) = (names::of(schema.fields()), tree.unseen(false), Vec::<Self>::new());
        for listed in tree.listed.iter().filter(|listed| absent.iter().all(|other| other.path != listed.path)) {
            let Rule::Shift { by, .. } = &listed.rule else { continue };
            let unclear = || {
                Error::usage(format!("it is not clear whose date {:?} is", listed.path))
                    .hint("name the column with the patient's id, as in `shift(patient)`")
            };
            let path = by.clone().or_else(|| usual(tree, stream, &columns)).ok_or_else(unclear)?;
            let place = |name: &str| names::line_up(&[name], &columns)[0];
            let nested = || path.split_once('.').and_then(|(first, rest)| Some((place(first)?, rest)));
            let found = place(&path).map(|column| (column, "")).or_else(nested);
            let (column, within) = found.ok_or_else(|| names::missing("`shift`", &path, &columns))?;
            let within = within.split_terminator('.').map(str::to_owned).collect();
            if all.iter().all(|known| known.named != *by) {
                all.push(Self { named: by.clone(), path, column, within });
            }
        }
        Ok(all)
    }

    /// `None` for a row that names no patient.
    pub fn seeds(&self, rows: &RecordBatch, keyring: &dyn Keyring) -> Result<Vec<Option<u64>>> {
        let field = rows.schema_ref().field(self.column);
        let style = if self.within.is_empty() || tag::is_json(field) { Style::Json } else { Style::Plain };
        let (values, mut printed, mut unquoted) =
            (Renderer::new(field, rows.column(self.column), style)?, Vec::new(), Vec::new());
        let within: Vec<&str> = self.within.iter().map(String::as_str).collect();
        let mut seed = |row| {
            let value = values.get(row, &mut printed)?;
            let value = if within.is_empty() { value } else { find(value, &within)? };
            let value = if value.starts_with(b"{") { find(value, &["reference"])? } else { value };
            let id = split_reference(canonical(unquote(value, &mut unquoted), !value.starts_with(b"\""))).1;
            (value != b"null" && !id.is_empty()).then(|| keyring.seed(id))
        };
        (0..rows.num_rows()).map(|row| seed(row).transpose()).collect()
    }
}
