//! `protect`, `reveal` and `discover --sensitive`.

mod leaks;
mod nested;
mod rules;
mod steps;
mod tokens;

use serde_json::Value;

use crate::support::{Outcome, Sandbox};

/// Flags for rules that are written like `*=drop id=token`.
pub fn rules(rules: &str) -> String {
    rules.split(' ').map(|rule| format!(" --set 'protect.{rule}'")).collect()
}

/// The rows of a file after these rules.
#[track_caller]
fn protected(sandbox: &Sandbox, file: &str, written: &str) -> Vec<Value> {
    sandbox.copy(&format!("{file} - {}", rules(written))).rows()
}

fn column(rows: &[Value], name: &str) -> Value {
    rows.iter().map(|row| row[name].clone()).collect()
}

/// A project of one step, which has these lines.
fn project(sandbox: &Sandbox, step: &str) {
    sandbox.write("transship.yaml", format!("pipelines:\n  p:\n    steps:\n      s: {{{step}}}\n"));
}

#[track_caller]
pub fn assert_silent(outcome: &Outcome, values: &[&str]) {
    for value in values {
        assert!(!outcome.stdout.contains(value) && !outcome.stderr.contains(value), "{value:?} is shown\n{outcome}");
    }
}

/// Of every file in these folders, in its name or its bytes.
#[track_caller]
pub fn assert_absent(sandbox: &Sandbox, folders: &[&str], values: &[&str]) {
    let files: Vec<String> = folders.iter().flat_map(|folder| sandbox.files(folder)).collect();
    assert!(!files.is_empty(), "there are no files in {folders:?}");
    let any = regex::bytes::Regex::new(&values.iter().map(|value| regex::escape(value)).collect::<Vec<_>>().join("|"));
    for file in files {
        let bytes = [file.as_bytes(), &std::fs::read(sandbox.path(&file)).unwrap()].concat();
        let found = any.as_ref().unwrap().find(&bytes).map(|found| String::from_utf8_lossy(found.as_bytes()));
        assert!(found.is_none(), "{file} has {found:?}");
    }
}
