//! `approve`: a step waits until a person has agreed to what it will write, and where.

use indexmap::IndexMap;
use parking_lot::Mutex;
use serde::Serialize;
use transship_connectors::Connection;
use transship_core::{Error, Memory, Result, Wishes, id};
use transship_transform::fingerprint::{self, Term};

use crate::choose::Chosen;
use crate::feed::{Feed, Shared};
use crate::rows::Rows;
use crate::run::{Membership, Run};
use crate::sources::Sources;

/// What a step would write.
#[derive(Debug, Serialize)]
pub struct Approved {
    pub to: String,
    /// How many rows each stream has.
    pub rows: IndexMap<String, u64>,
    #[serde(skip)]
    digest: String,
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
    Ok(id::digest(&format!("{} {account:?} {params:?} {headers:?} {:?}", run.report.to, requests.collect::<Vec<_>>())))
}

fn examine(run: &mut Run, owner: &str, chosen: &[Chosen], shared: &Shared) -> Result<Approved> {
    let (place, mut text, mut rows) = (place(run, owner)?, String::new(), IndexMap::new());
    for own in chosen {
        let (name, (count, sum)) = (own.name.to_string(), sum_up(own, shared)?);
        let key = own.options.key_of(&own.stream, |_| false);
        text += &format!("{name:?} {:?} {key:?} {:?} {count} {sum}", own.options.mode, own.refs);
        rows.insert(name, count);
    }
    Ok(Approved { to: run.step.mask.apply(&run.report.to), rows, digest: format!("{place} {}", id::digest(&text)) })
}

/// Keeps `digest`, if there is one, and gives the one that was approved before.
fn exchange(run: &Run, owner: &str, digest: Option<&str>) -> Result<Option<String>> {
    let mut earlier = None;
    run.home.state_or_new()?.change(&format!("approval 1 {owner}"), &mut |kept| {
        earlier = kept.map(|kept| kept.expose().to_owned());
        Ok(digest.map(|digest| digest.to_owned().into()))
    })?;
    Ok(earlier)
}

pub fn require(run: &mut Run, membership: Option<&Membership>, chosen: &[Chosen], shared: &Shared) -> Result<()> {
    if !run.step.approve {
        return Ok(());
    }
    let Membership { pipeline, step, owner, .. } =
        membership.ok_or_else(|| Error::usage("`approve` is for a pipeline's step"))?;
    let Approved { to, rows, digest } = examine(run, owner, chosen, shared)?;
    let state = match exchange(run, owner, None)? {
        Some(approved) if approved == digest => return Ok(()),
        Some(_) => "needs a new approval, since its rows or its destination have changed,",
        None => "needs approval",
    };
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
        match exchange(self, owner, None)? {
            Some(approved) if approved.starts_with(&place) => Ok(()),
            _ => Err(Error::waiting(format!(
                "the step {step:?} is not approved for {} as it is set now",
                self.report.to
            ))
            .hint(format!("to agree, run `transship approve {step}`"))),
        }
    }

    /// Approves the rows that the step has now.
    pub fn approve(&mut self, owner: &str) -> Result<Approved> {
        let (_, to) = self.destination()?;
        let (sources, mut shared) = (Sources::new(self.step, self.context, None)?, self.shared());
        let chosen = self.choose(&sources, &to, &mut shared)?;
        let approved = examine(self, owner, &chosen, &shared)?;
        exchange(self, owner, Some(&approved.digest)).map(|_| approved)
    }
}
