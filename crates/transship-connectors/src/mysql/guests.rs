//! Other processes insert into the staging table, each part in a transaction that begins with a claim on it.

use transship_core::{Fence, Guests, Load, Result, Staged, Stager, Target, id};

use super::destination::MySqlDestination;
use super::session::Session;
use super::{land, ledger, quote};
use crate::sql::claims;

/// A guest's transaction.
pub struct Claim {
    pub session: Session,
    claims: String,
    /// False if the part is staged already, so that its rows are only counted.
    pub is_won: bool,
}

impl Claim {
    pub fn finish(mut self, part: usize, rows: u64) -> Result<()> {
        if self.is_won {
            self.session.execute(format!("update {} set staged = {rows} where part = {part}", self.claims))?;
        }
        self.session.execute("commit").map(drop)
    }
}

fn claims_of(load: &Load, round: &str) -> String {
    quote(&claims::name(&land::table_name(&load.target.name), &load.fence, round))
}

impl Guests for MySqlDestination {
    fn sees(&self, target: &Target, fence: &Fence) -> Result<bool> {
        self.with(|session| ledger::holds_fence(session, &land::table_name(&target.name), fence))
    }

    fn invite(&self, load: &Load) -> Result<String> {
        let round = id::random()?;
        let create = format!("{} engine = InnoDB", claims::create(&claims_of(load, &round)));
        self.with(|session| session.execute(create)).map(|_| round)
    }

    fn stage_as_guest<'a>(&'a self, load: &'a Load, round: &str, part: usize) -> Result<Box<dyn Stager + 'a>> {
        let (mut session, claims) = (self.connect()?, claims_of(load, round));
        self.recall(&mut session, load)?;
        session.execute("begin")?;
        // It waits until an earlier try at the part has ended one way or the other.
        let is_won = session.execute(format!("insert ignore into {claims} values ({part}, 0)"))? == 1;
        self.loader(load, part, Some(Claim { session, claims, is_won }))
    }

    fn dismiss(&self, load: &Load, round: &str, parts: Option<&[Staged]>) -> Result<()> {
        let claims = claims_of(load, round);
        self.with(|session| {
            let verified = parts.map_or(Ok(()), |parts| {
                let staged = session.texts(&format!("select staged from {claims} order by part"))?;
                claims::verify(staged.into_iter().filter_map(|[rows]| rows.parse().ok()), parts)
            });
            session.execute(format!("drop table if exists {claims}")).and(verified)
        })
    }
}
