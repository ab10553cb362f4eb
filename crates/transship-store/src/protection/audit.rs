//! Who has seen protected values, when, and which. The values themselves are never in it.

use std::time::SystemTime;

use aes_gcm::Aes256Gcm;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Result};

use crate::State;
use crate::key::cipher;
use crate::secrets::{seal, unseal};

const LABEL: &str = "transship audit 1";

#[derive(Debug, Clone, Default)]
pub struct Asker {
    /// If not the user that the process runs as.
    pub user: Option<String>,
    pub reason: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AuditEntry {
    /// In UTC, as ISO 8601.
    pub at: String,
    pub user: String,
    pub action: String,
    /// Tokens, or streams and where they went.
    pub what: Vec<String>,
    /// Of values, or of rows.
    pub count: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

fn own_user() -> String {
    let user = whoami::username().unwrap_or_else(|_| "unknown".to_owned());
    std::env::var("SUDO_USER").map_or_else(|_| user.clone(), |caller| format!("{user} (sudo by {caller})"))
}

impl State {
    fn audit_cipher(&self) -> Result<Aes256Gcm> {
        cipher(&self.key_for(LABEL)?[..])
    }

    /// It comes before anything is shown.
    pub fn audit(&self, asker: &Asker, action: &str, what: Vec<String>, count: u64) -> Result<()> {
        let at = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let (user, reason) = (asker.user.clone().unwrap_or_else(own_user), asker.reason.clone());
        let entry = AuditEntry { at, user, action: action.to_owned(), what, count, reason };
        self.append_audit(&seal(&self.audit_cipher()?, LABEL, &serde_json::to_vec(&entry).map_err(Error::system)?)?)
    }

    /// Oldest first.
    pub fn audit_log(&self) -> Result<Vec<AuditEntry>> {
        let open = |sealed: &Vec<u8>| {
            let entry =
                unseal(&self.audit_cipher()?, LABEL, sealed).and_then(|json| serde_json::from_slice(&json).ok());
            entry.ok_or_else(|| Error::system("an entry of the audit log is damaged"))
        };
        self.sealed_audit()?.iter().map(open).collect()
    }
}
