//! Who has seen protected values, and who has done what through the server. No protected value is ever in it.

use std::time::{SystemTime, UNIX_EPOCH};

use aes_gcm::Aes256Gcm;
use serde::{Deserialize, Serialize};
use transship_core::{Error, Result};

use crate::State;
use crate::database::{Row, params};
use crate::key::cipher;
use crate::secrets::{seal, unseal};

const LABEL: &str = "transship audit 1";

#[derive(Debug, Clone, Default)]
pub struct Asker {
    /// If not the user that the process runs as.
    pub user: Option<String>,
    pub reason: Option<String>,
}

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct AuditEntry {
    /// In UTC, as ISO 8601.
    pub at: String,
    pub user: String,
    pub action: String,
    /// Tokens, streams and where they went, or a request.
    pub what: Vec<String>,
    /// Of values, or of rows.
    pub count: u64,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// The HTTP status with which the server answered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub status: Option<u16>,
}

impl AuditEntry {
    pub fn new(asker: &Asker, action: &str, what: Vec<String>, count: u64) -> Self {
        let at = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
        let (user, reason) = (asker.user.clone().unwrap_or_else(own_user), asker.reason.clone());
        Self { at, user, action: action.to_owned(), what, count, reason, status: None }
    }
}

/// The user that the process runs as.
pub fn own_user() -> String {
    let user = whoami::username().unwrap_or_else(|_| "unknown".to_owned());
    std::env::var("SUDO_USER").map_or_else(|_| user.clone(), |caller| format!("{user} (sudo by {caller})"))
}

impl State {
    fn audit_cipher(&self) -> Result<Aes256Gcm> {
        cipher(&self.key_for(LABEL)?[..])
    }

    /// It comes before anything is shown.
    pub fn audit(&self, asker: &Asker, action: &str, what: Vec<String>, count: u64) -> Result<()> {
        self.append_to_audit(&AuditEntry::new(asker, action, what, count), false)
    }

    /// An entry `of_server` is only kept by this environment, and is not about it.
    pub fn append_to_audit(&self, entry: &AuditEntry, of_server: bool) -> Result<()> {
        let sealed = seal(&self.audit_cipher()?, LABEL, &serde_json::to_vec(entry).map_err(Error::system)?)?;
        let now = UNIX_EPOCH.elapsed().unwrap_or_default().as_micros() as i64;
        let insert = "insert into @audit (environment, sealed, microseconds, of_server) values (?1, ?2, ?3, ?4)";
        self.database.execute(insert, params![self.environment, sealed, now, of_server]).map(drop)
    }

    fn audit_entry(&self, row: &Row) -> Result<AuditEntry> {
        let json = unseal(&self.audit_cipher()?, LABEL, &row.get::<Vec<u8>>(0)?);
        let entry = json.and_then(|json| serde_json::from_slice(&json).ok());
        entry.ok_or_else(|| Error::system("an entry of the audit log is damaged"))
    }

    /// Oldest first.
    pub fn audit_log(&self) -> Result<Vec<AuditEntry>> {
        let query = "select sealed from @audit where environment = ?1 order by id";
        self.database.rows(query, params![self.environment], |row| self.audit_entry(row))
    }

    /// Newest first, each with its time in microseconds, by which the logs of several environments can be merged.
    pub fn audit_page(&self, of_server: bool, before: i64, limit: u32) -> Result<Vec<(i64, AuditEntry)>> {
        let query = "select sealed, microseconds from @audit where environment = ?1 and of_server = ?2 \
                     and microseconds < ?3 order by microseconds desc limit ?4";
        let entry = |row: &Row| Ok((row.get(1)?, self.audit_entry(row)?));
        self.database.rows(query, params![self.environment, of_server, before, limit], entry)
    }
}
