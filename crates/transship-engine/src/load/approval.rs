//! `approve`: a step waits until a person has agreed to what it will write, and where.

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use transship_connectors::Connection;
use transship_core::{Error, Kind, Result, Wishes, id};
use transship_transform::fingerprint::{self, Term};
use utoipa::ToSchema;

use super::notes::{self, Note};
use crate::choose::Chosen;
use crate::feed::{Feed, Shared};
use crate::rows::Rows;
use crate::run::{Membership, Run};
use crate::sources::Sources;

/// What a step would write.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Approved {
    pub to: String,
    /// How many rows each stream has.
    pub rows: IndexMap<String, u64>,
    /// Stands for the destination, and for every value of those rows.
    pub digest: String,
    /// When they were counted.
    pub at: String,
}

impl Approved {
    /// Fails unless it is what a person has `seen`.
    pub fn require(&self, seen: &str) -> Result<()> {
        let message = "the step's rows or its destination have changed since you looked, so nothing was approved";
        let changed = Error::new(Kind::Superseded, message).hint("look at what it covers now, and approve that");
        if self.digest == seen { Ok(()) } else { Err(changed) }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Approver {
    pub by: String,
    pub at: String,
    pub digest: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Approval {
    /// What the step would write, when that was last counted.
    pub covers: Option<Approved>,
    /// The latest approval, which may be for other rows.
    pub approved: Option<Approver>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum ApprovalState {
    /// No run has come to the step yet.
    Unexamined,
    Waiting,
    Approved,
    /// Its rows or its destination have changed since it was approved.
    Lapsed,
}

impl Note for Approval {
    const NAME: &str = "approval 1";
}

impl Approval {
    pub fn state(&self) -> ApprovalState {
        match (&self.covers, &self.approved) {
            (None, _) => ApprovalState::Unexamined,
            (_, None) => ApprovalState::Waiting,
            (Some(covers), Some(approved)) if covers.digest == approved.digest => ApprovalState::Approved,
            _ => ApprovalState::Lapsed,
        }
    }
}

/// People see it, and without the key they can test no guess at a secret or a value against it.
fn keyed_digest(run: &Run, text: &str) -> Result<String> {
    Ok(id::digest(&format!("{:?} {text}", *run.home.state_or_new()?.key_for("transship approval 1")?)))
}

/// The number of a stream's rows, and a hash of their values in any order.
fn sum_up(chosen: &Chosen, shared: &Shared) -> Result<(u64, u128)> {
    let mut feed = Feed::open(chosen, None, &Wishes::default(), shared)?;
    feed.settle(0)?;
    let sums = Mutex::new((0, 0u128));
    feed.scan(&feed.shaper(false)?, |Rows { batch, .. }, _| {
        let columns = batch.schema_ref().fields().iter().zip(batch.columns());
        let terms = columns.map(|(field, values)| Term { name: field.name(), field, values, reads_text: false });
        let (hashes, (count, sum)) = (fingerprint::of_rows(terms, batch.num_rows())?, &mut *sums.lock());
        *count += hashes.len() as u64;
        // Hashed again, or two rows could swap a value unnoticed.
        *sum = hashes.iter().fold(*sum, |sum, hash| sum.wrapping_add(fingerprint::of_text(&hash.to_le_bytes())));
        Ok(())
    })?;
    Ok(sums.into_inner())
}

/// Stands for where a step's rows go, and in what requests.
fn place(run: &mut Run, owner: &str) -> Result<String> {
    let (destination, _) = run.destination()?;
    let account = destination.ledger().map(|ledger| ledger.account_name(owner)).transpose()?;
    let Connection { streams, params, headers, .. } = &run.step.to;
    let requests =
        streams.iter().map(|(name, own)| (name, &own.post, &own.put, &own.params, &own.body, &own.upload, &own.update));
    keyed_digest(
        run,
        &format!("{} {account:?} {params:?} {headers:?} {:?}", run.report.to, requests.collect::<Vec<_>>()),
    )
}

fn examine(run: &mut Run, owner: &str, chosen: &[Chosen], shared: &Shared) -> Result<Approved> {
    let (place, mut text, mut rows) = (place(run, owner)?, String::new(), IndexMap::new());
    for own in chosen {
        let (name, (count, sum)) = (own.name.to_string(), sum_up(own, shared)?);
        let key = own.options.key_of(&own.stream, |_| false);
        text += &format!("{name:?} {:?} {key:?} {:?} {count} {sum}", own.options.mode, own.refs);
        rows.insert(name, count);
    }
    let digest = place + &keyed_digest(run, &text)?;
    Ok(Approved { to: run.step.mask.apply(&run.report.to), rows, digest, at: notes::now() })
}

/// Keeps what was counted, and who has approved it if someone has. Gives all that is then kept.
fn note(run: &Run, owner: &str, covers: &Approved, by: Option<&str>) -> Result<Approval> {
    let mut now = Approval::default();
    Approval::change(&*run.home.state_or_new()?, owner, |kept| {
        let new = by.map(|by| Approver { by: by.to_owned(), at: notes::now(), digest: covers.digest.clone() });
        now = Approval { covers: Some(covers.clone()), approved: new.or(kept.and_then(|kept| kept.approved)) };
        Some(now.clone())
    })?;
    Ok(now)
}

pub fn require(run: &mut Run, membership: Option<&Membership>, chosen: &[Chosen], shared: &Shared) -> Result<()> {
    if !run.step.approve {
        return Ok(());
    }
    let Membership { pipeline, step, owner, .. } =
        membership.ok_or_else(|| Error::usage("`approve` is for a pipeline's step"))?;
    let covers = examine(run, owner, chosen, shared)?;
    let state = match note(run, owner, &covers, None)?.state() {
        ApprovalState::Approved => return Ok(()),
        ApprovalState::Lapsed => "needs a new approval, since its rows or its destination have changed,",
        _ => "needs approval",
    };
    let Approved { to, rows, .. } = covers;
    let counts: Vec<String> = rows.iter().map(|(name, count)| format!("{name}: {count}")).collect();
    let environment = run.home.state_or_new()?.environment().to_owned();
    let flag = if environment == crate::DEFAULT_ENVIRONMENT { String::new() } else { format!(" --env {environment}") };
    Err(Error::waiting(format!("the step {step:?} {state} to write to {to} ({})", counts.join(", ")))
        .hint(format!("to agree, run `transship approve {pipeline}.{step}{flag}`, and then this command again")))
}

impl Run<'_> {
    /// Mended rows were never approved, but where they go must be.
    pub fn require_approved_place(&mut self, owner: &str, step: &str) -> Result<()> {
        let place = place(self, owner)?;
        match Approval::recall(&*self.home.state_or_new()?, owner)?.and_then(|kept| kept.approved) {
            Some(approved) if approved.digest.starts_with(&place) => Ok(()),
            _ => Err(Error::waiting(format!(
                "the step {step:?} is not approved for {} as it is set now",
                self.report.to
            ))
            .hint(format!("to agree, run `transship approve {step}`"))),
        }
    }

    /// Approves the rows that the step has now, if they are those that were `seen`.
    pub fn approve(&mut self, owner: &str, by: &str, seen: Option<&str>) -> Result<Approved> {
        let covers = self.examine(owner)?;
        seen.into_iter().try_for_each(|seen| covers.require(seen))?;
        note(self, owner, &covers, Some(by)).map(|_| covers)
    }

    /// Counts the rows that the step has now.
    pub fn examine(&mut self, owner: &str) -> Result<Approved> {
        let (_, to) = self.destination()?;
        let (sources, mut shared) = (Sources::new(self.step, self.context, None)?, self.shared());
        let chosen = self.choose(&sources, &to, &mut shared)?;
        let approved = examine(self, owner, &chosen, &shared)?;
        note(self, owner, &approved, None).map(|_| approved)
    }
}
