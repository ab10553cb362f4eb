//! Other processes copy into the staging table, each part in a transaction that ends with a claim on it.

use serde::{Deserialize, Serialize};
use transship_core::{Error, Fence, Guests, Load, Result, Staged, Stager, Target, id};

use super::destination::PostgresDestination;
use crate::sql::claims;

/// A guest that hangs would keep the table from being dropped for ever.
const END_GUESTS: &str = "select pg_terminate_backend(pid) from pg_locks join pg_stat_activity using (pid)
    where relation = to_regclass($1) and datname = current_database() and usename = session_user
        and application_name = 'transship' and pid <> pg_backend_pid()";

#[derive(Serialize, Deserialize)]
struct Invitation {
    round: String,
    /// For each column, those of its enum.
    labels: Vec<Vec<String>>,
}

impl PostgresDestination {
    fn claims(&self, load: &Load, round: &str) -> Result<String> {
        let table = self.table(&load.target.name)?;
        Ok(table.sibling(&claims::name(&table.name, &load.fence, round)))
    }
}

fn read(invitation: &str) -> Result<Invitation> {
    serde_json::from_str(invitation).map_err(Error::system)
}

impl Guests for PostgresDestination {
    fn sees(&self, target: &Target, fence: &Fence) -> Result<bool> {
        let table = self.table(&target.name)?;
        let held = format!("select from {} where stream = $1 and owner = '' and value = $2", table.ledger());
        self.with(|session| {
            Ok(session.exists("select where to_regclass($1) is not null", &[&table.ledger()])?
                && session.exists(&held, &[&table.name, &fence.0])?)
        })
    }

    fn invite(&self, load: &Load) -> Result<String> {
        let invitation = Invitation { round: id::random()?, labels: self.labels(load) };
        let create = claims::create(&self.claims(load, &invitation.round)?);
        self.with(|session| session.execute(&create))?;
        serde_json::to_string(&invitation).map_err(Error::system)
    }

    fn stage_as_guest<'a>(&'a self, load: &'a Load, invitation: &str, part: usize) -> Result<Box<dyn Stager + 'a>> {
        let Invitation { round, labels } = read(invitation)?;
        self.loader(load, part, labels, Some(self.claims(load, &round)?))
    }

    fn dismiss(&self, load: &Load, invitation: &str, parts: Option<&[Staged]>) -> Result<()> {
        let claims = self.claims(load, &read(invitation)?.round)?;
        self.with(|session| {
            session.query(END_GUESTS, &[&claims])?;
            let verified = parts.map_or(Ok(()), |parts| {
                let staged: Vec<i64> = session.column(&format!("select staged from {claims} order by part"), &[])?;
                claims::verify(staged.into_iter().map(i64::unsigned_abs), parts)
            });
            session.execute(&format!("drop table if exists {claims}")).and(verified)
        })
    }
}
