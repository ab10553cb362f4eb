//! Two columns of a stream, held in memory.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use arrow_array::{ArrayRef, UInt32Array, new_empty_array};
use arrow_schema::Field;
use arrow_select::concat::concat;
use arrow_select::take::take;
use foldhash::HashMap;
use parking_lot::Mutex;
use transship_core::{Error, Result, Wishes, names, tag};
use transship_formats::value::number::without_end_zeros;
use transship_formats::value::{Renderer, Style};
use transship_transform::fingerprint;

use super::{Answers, Lookup, Verdict, is_number};
use crate::choose::Chosen;
use crate::feed::{Feed, Shared};
use crate::sources::Located;

const MOST_ROWS: usize = 1_000_000;
const MOST_BYTES: usize = 64_000_000;
const AMBIGUOUS: u32 = u32::MAX;

pub struct Table {
    /// By the hash of a value.
    places: HashMap<[u8; 16], u32>,
    results: ArrayRef,
    pub field: Field,
    has_numbers: bool,
    ignores_case: bool,
    /// The same for the same pairs, in any order.
    pub digest: u128,
}

impl Table {
    fn hash(&self, value: &[u8]) -> [u8; 16] {
        let folded = self.ignores_case.then(|| String::from_utf8_lossy(value).trim().to_lowercase());
        let value = folded.as_ref().map_or(value, String::as_bytes);
        fingerprint::of_text(if self.has_numbers { without_end_zeros(value) } else { value }).to_le_bytes()
    }

    /// `column` is the one that is looked up.
    pub fn read(input: Located, (column, options): (&str, &Lookup), shared: &Shared) -> Result<Self> {
        let wanted = [options.compared.as_deref().unwrap_or(column), options.take.as_deref().unwrap_or_default()];
        let (own, name) = (wanted.map(str::to_lowercase), input.stream.name.to_string());
        let wishes = Wishes { selects: Arc::new(move |name| own.contains(&name.to_lowercase())), ..Wishes::default() };
        let mut feed = Feed::open(&Chosen::as_it_is(input), None, &wishes, shared)?;
        feed.settle(0)?;
        let shaper = feed.checked()?;
        let place =
            |name: &str| Ok::<_, Error>(names::require("`lookup`", &[name], &names::of(shaper.schema.fields()))?[0]);
        let (compared, taken) = (place(wanted[0])?, place(wanted[1])?);
        let (key, field) = (shaper.schema.field(compared), shaper.schema.field(taken));
        let field = if field.data_type().is_null() { tag::text("") } else { field.clone().with_nullable(true) };
        let mut table = Self {
            places: HashMap::default(),
            results: new_empty_array(field.data_type()),
            field,
            has_numbers: is_number(key),
            ignores_case: options.ignore_case,
            digest: 0,
        };
        let gathered = Mutex::new((Vec::new(), vec![table.results.clone()], 0));
        feed.scan(&shaper, |rows, _| {
            let (keys, mut printed) = (Renderer::new(key, rows.batch.column(compared), Style::Plain)?, Vec::new());
            let (hashes, results, bytes) = &mut *gathered.lock();
            hashes.extend((0..rows.len()).map(|row| keys.get(row, &mut printed).map(|own| table.hash(own))));
            results.push(super::typed(rows.batch.column(taken), shaper.schema.field(taken), &table.field)?);
            *bytes += rows.batch.column(taken).to_data().get_slice_memory_size()?;
            let too_large = || {
                Error::data(format!(
                    "the table {name:?} has more than {MOST_ROWS} rows or 64 MB of results, which is the limit"
                ))
                .hint("join it in `sql` instead")
            };
            if hashes.len() > MOST_ROWS || *bytes > MOST_BYTES { Err(too_large()) } else { Ok(()) }
        })?;
        let (hashes, results, _) = gathered.into_inner();
        table.results = concat(&results.iter().map(AsRef::as_ref).collect::<Vec<_>>())?;
        table.index(hashes).map(|()| table)
    }

    fn index(&mut self, hashes: Vec<Option<[u8; 16]>>) -> Result<()> {
        let (results, mut own, mut other) =
            (Renderer::new(&self.field, &self.results, Style::Json)?, Vec::new(), Vec::new());
        self.places.reserve(hashes.len());
        for (place, hash) in (0..).zip(hashes).filter_map(|(place, hash)| Some((place, hash?))) {
            let result = results.get(place as usize, &mut own);
            self.digest = self.digest.wrapping_add(fingerprint::of_text(&[&hash, result.unwrap_or_default()].concat()));
            match self.places.entry(hash) {
                Entry::Vacant(free) => drop(free.insert(place)),
                Entry::Occupied(first)
                    if *first.get() != AMBIGUOUS && results.get(*first.get() as usize, &mut other) == result => {}
                Entry::Occupied(mut first) => drop(first.insert(AMBIGUOUS)),
            }
        }
        Ok(())
    }

    /// `are_numbers` says that `1.50` may stand for `1.5`.
    pub fn answer<'a>(&self, values: impl Iterator<Item = &'a [u8]>, are_numbers: bool) -> Result<Answers> {
        let find = |value: &[u8]| self.places.get(&self.hash(value)).copied();
        let places: Vec<_> =
            values.map(|own| find(own).or_else(|| find(without_end_zeros(own)).filter(|_| are_numbers))).collect();
        let verdict = |place: &Option<u32>| match *place {
            None => Verdict::Absent,
            Some(AMBIGUOUS) => Verdict::Bad("the table has it more than once, with different results".to_owned()),
            Some(_) => Verdict::Found,
        };
        let known: UInt32Array = places.iter().map(|place| place.filter(|place| *place != AMBIGUOUS)).collect();
        let results = match self.results.is_empty() {
            true => arrow_array::new_null_array(self.field.data_type(), known.len()),
            false => take(&self.results, &known, None)?,
        };
        Ok(Answers { verdicts: places.iter().map(verdict).collect(), results })
    }
}
