//! `protect` and `reveal`: a rule for every value, at any depth.

mod arrays;
mod dates;
mod draft;
mod json;
mod patient;
mod renames;
mod rules;
mod sense;
mod signs;
mod tree;
mod values;

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{BinaryArray, RecordBatch};
use arrow_schema::{Schema, SchemaRef};
use transship_core::{Error, Result};

use self::draft::Work;
use self::patient::Patient;
pub use self::renames::Sightings;
pub use self::rules::{Listed, OPTIONS, Protect, Reveal, Rule};
pub use self::sense::{Finding, Sensor};
pub use self::signs::Sign;
pub use self::tree::Tree;
pub use self::values::split_reference;

/// Does what takes a key.
pub trait Keyring: Send + Sync {
    /// What `hash`, `token`, `encrypt` or `reveal` makes of each value. Null is for one that cannot be revealed.
    fn exchange(&self, rule: &Rule, values: &BinaryArray) -> Result<BinaryArray>;

    /// A number that is always the same for one patient, and that nobody can work out without the key.
    fn seed(&self, patient: &[u8]) -> Result<u64>;
}

/// The rules, for rows with certain columns.
pub struct Protector {
    tree: Arc<Tree>,
    /// For each `by` of a `shift`.
    patients: Vec<Patient>,
    keyring: Arc<dyn Keyring>,
    this_year: i64,
    /// Of the rows that it gives.
    pub schema: SchemaRef,
}

/// The rows that have a value which their rule cannot read, each with the first. Such a value is null in the result.
pub type Faults = BTreeMap<usize, Error>;

impl Protector {
    pub fn new(tree: Arc<Tree>, (stream, source): (&str, &SchemaRef), keyring: Arc<dyn Keyring>) -> Result<Self> {
        let (this_year, schema) = (dates::this_year(), source.clone());
        let mut protector = Self { tree, patients: Vec::new(), keyring, this_year, schema };
        protector.schema = protector.apply(&RecordBatch::new_empty(source.clone()))?.0.schema();
        protector.patients = Patient::all(&protector.tree, stream, source)?;
        Ok(protector)
    }

    pub fn apply(&self, rows: &RecordBatch) -> Result<(RecordBatch, Faults)> {
        let seeds = self.patients.iter().map(|patient| Ok((&patient.named, patient.seeds(rows, &*self.keyring)?)));
        let mut work = Work::new(self.this_year, seeds.collect::<Result<_>>()?);
        let drafts = arrays::members(&mut work, &self.tree.root, (rows.schema_ref().fields(), rows.columns()), None)?;
        let (answers, faults) = work.exchange(&*self.keyring)?;
        let (fields, columns): (Vec<_>, Vec<_>) = drafts.into_iter().map(|own| own(&answers)).collect::<Result<_>>()?;
        Ok((transship_formats::batch(&Arc::new(Schema::new(fields)), columns, rows.num_rows())?, faults))
    }

    /// The rule as a report shows it.
    pub fn shown(&self, rule: &Rule) -> String {
        let Rule::Shift { by, .. } = rule else { return rule.name().to_owned() };
        let patient = self.patients.iter().find(|patient| patient.named == *by);
        patient.map_or_else(|| rule.name().to_owned(), |patient| format!("shift({})", patient.path))
    }
}
