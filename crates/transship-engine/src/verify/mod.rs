//! Compares what a step's source holds now with what its destination has, by count and content.

mod side;

use std::collections::{HashMap, HashSet};

use arrow_schema::{Field, Schema};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use transship_core::sorter::{Sorter, part};
use transship_core::{Destination, Error, Mode, Result, Wishes, names, tag};
use transship_formats::TEXT_SYSTEM;

use self::side::{Compared, Comparison, Named, RECORD_BYTES, Side};

use crate::checks::Survey;
use crate::choose::Chosen;
use crate::run::Run;
use crate::sources::Sources;

/// So many keys of each kind are named.
const NAMED: usize = 100;

type Record = [u8; RECORD_BYTES];

#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Differences {
    pub count: u64,
    /// The first of their keys.
    pub keys: Vec<String>,
    #[serde(skip)]
    examples: Vec<[Option<(u128, u128)>; 2]>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, utoipa::ToSchema)]
pub struct Verified {
    pub name: String,
    pub source_rows: u64,
    pub destination_rows: u64,
    /// Only in the source.
    pub missing: Differences,
    /// Only in the destination.
    pub extra: Differences,
    /// In both, with other values.
    pub changed: Differences,
    /// The columns in which the named ones of those differ.
    pub changed_columns: Vec<String>,
    /// The source's columns that the destination lacks.
    pub missing_columns: Vec<String>,
    /// Whether only an API's ledger was asked, and not the API.
    #[serde(default, rename = "ledger_only", skip_serializing_if = "std::ops::Not::not")]
    pub is_by_ledger: bool,
}

impl Verified {
    pub fn agrees(&self) -> bool {
        self.missing.count + self.extra.count + self.changed.count == 0
    }
}

impl Differences {
    pub(crate) fn add_key(&mut self, key: &str) {
        self.count += 1;
        self.keys.extend((self.keys.len() < NAMED).then(|| key.to_owned()));
    }

    /// `examples` are a row of each side that has the key.
    fn add(&mut self, count: usize, examples: [Option<&Record>; 2]) {
        self.count += count as u64;
        let fingerprint =
            |record: &Record| [0, RECORD_BYTES - 16].map(|at| u128::from_be_bytes(part(record, at))).into();
        self.examples
            .extend((count > 0 && self.examples.len() < NAMED).then(|| examples.map(|record| record.map(fingerprint))));
    }

    /// Its rows on one side, in their order there.
    fn named<'a>(&self, side: usize, named: &'a HashMap<u128, Named>) -> Vec<&'a Named> {
        let mut rows: Vec<&Named> = self.examples.iter().filter_map(|sides| named.get(&sides[side]?.0)).collect();
        rows.sort_by_key(|row| row.place);
        rows
    }
}

impl Verified {
    fn judge(&mut self, group: &[Record], comparison: &Comparison) {
        let (ours, theirs) = group.split_at(group.partition_point(|record| record[16] == 0));
        let ours = if comparison.merges { &ours[ours.len().saturating_sub(1)..] } else { ours };
        let contents = |records: &[Record]| {
            let mut contents: Vec<[u8; 16]> = records.iter().map(|record| part(record, RECORD_BYTES - 16)).collect();
            contents.sort_unstable();
            contents
        };
        let is_changed = match (ours, theirs) {
            ([ours], [theirs]) => ours[RECORD_BYTES - 16..] != theirs[RECORD_BYTES - 16..],
            _ => !comparison.key.is_empty() && ours.len() == theirs.len() && contents(ours) != contents(theirs),
        };
        self.missing.add(ours.len().saturating_sub(theirs.len()), [ours.last(), None]);
        self.extra.add(theirs.len().saturating_sub(ours.len()), [None, theirs.last()]);
        if is_changed {
            self.changed.add(1, [ours.last(), theirs.last()]);
        }
    }

    fn name(&mut self, comparison: &Comparison, sides: [Option<&Side>; 2]) -> Result<()> {
        let mut named = [HashMap::new(), HashMap::new()];
        for (index, side) in sides.into_iter().enumerate() {
            let examples = [&self.missing, &self.extra, &self.changed].into_iter().flat_map(|kind| &kind.examples);
            let wanted: HashSet<_> = examples.filter_map(|sides| sides[index]).collect();
            named[index] = side.map(|side| side.name(comparison, &wanted)).transpose()?.unwrap_or_default();
        }
        for (kind, side) in [(&mut self.missing, 0), (&mut self.extra, 1), (&mut self.changed, 0)] {
            kind.keys = kind.named(side, &named[side]).into_iter().map(|row| row.key.clone()).collect();
        }
        let pairs: Vec<_> = named[0].iter().filter_map(|(key, ours)| Some((ours, named[1].get(key)?))).collect();
        let differs = |(at, _): &(usize, _)| pairs.iter().any(|(ours, theirs)| ours.values[*at] != theirs.values[*at]);
        self.changed_columns =
            comparison.columns.iter().enumerate().filter(differs).map(|(_, column)| column.name.clone()).collect();
        Ok(())
    }
}

impl Run<'_> {
    pub fn verify(&mut self) -> Result<Vec<Verified>> {
        let (destination, to) = self.destination()?;
        if !to.abilities.stages_unseen {
            return Err(Error::usage("what went into a pipe cannot be read back"));
        }
        let (sources, mut shared) = (Sources::new(self.step, self.context, None)?, self.shared());
        let chosen = self.choose(&sources, &to, &mut shared)?;
        let moved = chosen.iter().map(|chosen| (chosen, chosen.mode())).collect();
        let survey = Survey { sources: &sources, moved, destination: &to, shared: &shared };
        chosen.iter().map(|chosen| self.compare(chosen, &*destination, &survey)).collect()
    }

    fn compare<'s>(&self, chosen: &Chosen<'s>, destination: &dyn Destination, survey: &Survey<'s>) -> Result<Verified> {
        let to = survey.destination;
        let delivered = to.stream(&chosen.name.to_string(), self.context)?.map(Chosen::as_it_is);
        let open_theirs =
            |wishes: &Wishes| delivered.as_ref().map(|delivered| Side::open(delivered, wishes, survey)).transpose();
        let like = |side: Option<&Side>, system| Wishes {
            existing: side.map(|side| side.shaper.schema.clone()),
            system,
            ..Wishes::default()
        };
        // The side that has no types of its own is told the other's, so that its text stays text.
        let (ours, mut theirs) = if to.abilities.system == TEXT_SYSTEM {
            let ours = Side::open(chosen, &like(None, TEXT_SYSTEM), survey)?;
            let theirs = open_theirs(&like(Some(&ours), TEXT_SYSTEM))?;
            (ours, theirs)
        } else {
            let theirs = open_theirs(&Wishes::default())?;
            (Side::open(chosen, &like(theirs.as_ref(), ""), survey)?, theirs)
        };
        let fields: Vec<Field> = ours.shaper.schema.fields().iter().map(|field| field.as_ref().clone()).collect();
        let known = names::of(ours.shaper.schema.fields());
        let there = theirs.as_ref().map_or_else(|| Schema::empty().into(), |theirs| theirs.shaper.schema.clone());
        let stored = destination.fit(fields.clone());
        let matches = match to.connection.csv.header {
            true => names::line_up(&stored.iter().map(Field::name).collect::<Vec<_>>(), &names::of(there.fields())),
            false => (0..stored.len()).map(|at| (at < there.fields().len()).then_some(at)).collect(),
        };
        let mut key = chosen.options.key_of(&chosen.stream, |name| known.contains(&name));
        if chosen.child.is_some() {
            key.clone_from(&ours.shaper.child_key);
        } else if key.is_empty() {
            key = delivered.as_ref().map(|delivered| delivered.stream.key.clone()).unwrap_or_default();
        }
        let is_json = |field: &Field| tag::is_json(field) || field.data_type().is_nested();
        let compared = |(ours, at): (&Field, &Option<usize>)| {
            let (kind, theirs) = (ours.data_type(), at.map_or(ours, |at| there.field(at)));
            Compared {
                name: ours.name().clone(),
                reads_text: !([ours, theirs].into_iter().all(tag::is_plain_text)
                    || [ours, theirs].into_iter().all(is_json)),
                widens: kind.is_floating() && theirs.data_type().is_floating() && kind != theirs.data_type(),
            }
        };
        let key: Vec<usize> = names::line_up(&key, &known).into_iter().collect::<Option<_>>().unwrap_or_default();
        let comparison = Comparison {
            columns: fields.iter().zip(&matches).map(compared).collect(),
            merges: chosen.mode() == Some(Mode::Merge) && !key.is_empty(),
            key,
        };
        let lacking = known.iter().zip(&matches).filter(|(_, at)| at.is_none() && theirs.is_some());
        let missing_columns = lacking.map(|(name, _)| (*name).to_owned()).collect();
        theirs.iter_mut().for_each(|theirs| theirs.places.clone_from(&matches));

        let records = Mutex::new(Sorter::new((self.context.spools)()));
        let (source_rows, unread) = ours.gather(&comparison, 0, &records)?;
        let (destination_rows, _) =
            theirs.as_ref().map_or(Ok((0, 0)), |theirs| theirs.gather(&comparison, 1, &records))?;
        let mut verified = Verified {
            name: chosen.name.to_string(),
            source_rows,
            destination_rows,
            missing_columns,
            ..Verified::default()
        };
        verified.missing.count = unread;
        records.into_inner().groups(16, |group| {
            verified.judge(group, &comparison);
            Ok(())
        })?;
        // The keys that were revealed are the destination's alone.
        if chosen.options.reveal.0.is_some() {
            return Ok(verified);
        }
        verified.name(&comparison, [Some(&ours), theirs.as_ref()]).map(|()| verified)
    }
}
