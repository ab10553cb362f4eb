//! Writing to the audit log. Each environment has its own, and the server's lies beside its home environment's.

use axum::http::StatusCode;
use transship_core::{Notice, Result};
use transship_store::{Asker, AuditEntry};

use crate::app::{App, blocking};
use crate::problem::Reply;

pub struct Deed(AuditEntry);

impl Deed {
    pub fn new(user: &str, action: &str, what: Vec<String>, status: StatusCode) -> Self {
        let asker = Asker { user: Some(user.to_owned()), reason: None };
        Self(AuditEntry { status: Some(status.as_u16()), ..AuditEntry::new(&asker, action, what, 1) })
    }

    /// By the user that the process runs as.
    pub fn of_shell(action: &str, what: String) -> Self {
        Self(AuditEntry::new(&Asker::default(), action, vec![what], 1))
    }
}

impl App {
    /// Blocks. What concerns no environment, or one that is gone, goes to the server's own log.
    pub fn record(&self, environment: Option<&str>, Deed(entry): &Deed) -> Result<()> {
        let own = environment.and_then(|name| self.project(name).ok());
        let of_server = own.is_none();
        let project = own.map_or_else(|| self.project(&self.home), Ok)?;
        project.state().append_to_audit(entry, of_server)?;
        project.key_notice().iter().for_each(|notice| self.tell(notice));
        Ok(())
    }

    pub async fn audit(&self, environment: Option<String>, deed: Deed) -> Reply<()> {
        let app = self.clone();
        let record = move || {
            app.record(environment.as_deref(), &deed).inspect_err(|error| {
                let AuditEntry { user, action, .. } = &deed.0;
                app.tell(&Notice::warning(format!("the audit log lacks {action:?} by {user:?}: {error}")));
            })
        };
        blocking(record).await
    }
}
