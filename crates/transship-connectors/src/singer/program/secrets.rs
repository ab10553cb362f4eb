//! Keeps secrets out of a program's log, and ours out of its environment.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::sync::LazyLock;

use parking_lot::Mutex;
use regex::Regex;
use serde_json::Value;
use transship_core::without_passwords;

use crate::http::client::Redactor;

/// Masking anything shorter would garble the log.
const SHORTEST_MASKED: usize = 4;

/// Whether the name of a setting or of a variable says that its value is a credential.
pub fn is_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    let has = |words: &[&str]| words.iter().any(|word| name.contains(word));
    let ends = |words: &[&str]| words.iter().any(|word| name.ends_with(word));
    let is_key = has(&["key"]) && !has(&["replication", "primary", "properties", "partition", "sort", "keyword"]);
    (is_key
        || has(&["passw", "passphrase", "secret", "token", "credential", "authorization", "cookie"])
        || ends(&["_pwd", "_pass"]))
        && !ends(&["url", "uri", "endpoint", "path", "file", "type", "method"])
}

#[derive(Default)]
pub struct Mask(Redactor);

impl Mask {
    /// A log shows a secret of several lines one line at a time.
    pub fn add(&self, secret: &str) {
        self.0.add(secret);
        secret.lines().filter(|line| line.trim().len() > 2 * SHORTEST_MASKED).for_each(|line| self.0.add(line));
    }

    pub fn add_named(&self, name: &str, value: &Value) {
        match value {
            Value::Object(members) => members.iter().for_each(|(name, value)| self.add_named(name, value)),
            Value::Array(items) => items.iter().for_each(|item| self.add_named(name, item)),
            Value::String(text) if is_credential(name) && text.len() >= SHORTEST_MASKED => self.add(text),
            Value::Number(number) if is_credential(name) => self.add_named(name, &number.to_string().into()),
            _ => {}
        }
    }

    /// Also hides a token that only the program knows, where the text says what it is.
    pub fn apply(&self, text: &str) -> String {
        static LABELLED: LazyLock<Vec<Regex>> = LazyLock::new(|| {
            let patterns = [
                r#"(?i-u)((?:(?:access|refresh|id)_?token|api_?key|secret|password)["']?[:=] ?["']?)[\w.~+/=-]{8,}"#,
                r"(?-u)((?:Bearer|[:'\x22] ?Basic) )[\w.~+/=-]{12,}",
                r"(://[^:/@ ]*:)[^/@ ]+(@)",
            ];
            patterns.into_iter().flat_map(Regex::new).collect()
        });
        LABELLED.iter().fold(self.0.redact(text), |text, labelled| labelled.replace_all(&text, "$1***$2").into_owned())
    }
}

/// Like the environment itself, it belongs to the whole process.
static REFERENCED: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// No program will inherit this variable, since an option has taken a value from it.
pub fn withhold(variable: &str) {
    REFERENCED.lock().insert(variable.to_owned());
}

/// The variables that a program inherits. It gets credentials only from those whose names start with one of `own`.
pub fn inherited(own: &[&str]) -> Vec<(OsString, OsString)> {
    const HARMLESS: [&str; 8] = ["PATH", "HOME", "PWD", "USER", "TMPDIR", "LANG", "TZ", "HOSTNAME"];
    const OURS: [&str; 3] = ["TRANSSHIP_", "VAULT_", "AIRFLOW"];
    let referenced = REFERENCED.lock();
    let is_inherited = |name: &str, value: &str| {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let is_secret = || {
            referenced.contains(name)
                || is_credential(name)
                || (value.contains(['@', '=']) && without_passwords(value) != value)
        };
        !starts(&OURS)
            && (HARMLESS.contains(&name) || name.to_lowercase().ends_with("_proxy") || starts(own) || !is_secret())
    };
    std::env::vars_os()
        .filter(|(name, value)| is_inherited(&name.to_string_lossy(), &value.to_string_lossy()))
        .collect()
}
