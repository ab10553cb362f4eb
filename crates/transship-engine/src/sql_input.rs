//! A stream as SQL sees it: after `cursor`, `select` and `columns`.

use arrow_schema::SchemaRef;
use transship_core::{Chunk, Emit, Notice, Place, Reading, Remark, Result, Split};

use crate::shaper::{self, Rules, Shaper};

pub struct Shaped {
    reading: Box<dyn Reading>,
    rules: Rules,
    shaper: Shaper,
}

impl Shaped {
    pub fn new(mut reading: Box<dyn Reading>, rules: Rules) -> Result<Self> {
        // A column that is named may first appear beyond the sample.
        if !reading.is_settled() && Shaper::new(&reading.schema(), &rules).is_err() {
            reading.settle(0)?;
        }
        Ok(Self { shaper: Shaper::new(&reading.schema(), &rules)?, reading, rules })
    }
}

impl Reading for Shaped {
    fn schema(&self) -> SchemaRef {
        self.shaper.schema.clone()
    }

    fn splits(&self) -> Vec<Split> {
        self.reading.splits()
    }

    fn read(&self, split: &Split, emit: Emit) -> Result<()> {
        let mut downstream = None;
        let outcome = self.shaper.read(&*self.reading, (0, split), &mut |rows, _, reached| {
            emit(Chunk::new(rows.batch, reached)).inspect_err(|error| downstream = Some(error.clone()))
        });
        outcome.map_err(|failure| downstream.unwrap_or_else(|| shaper::located(&*self.reading, split, failure)))
    }

    fn is_settled(&self) -> bool {
        self.reading.is_settled()
    }

    fn settle(&mut self, read_well: usize) -> Result<()> {
        self.reading.settle(read_well)?;
        self.rules.cursor.iter().for_each(|cursor| cursor.restart());
        Shaper::new(&self.reading.schema(), &self.rules).map(|shaper| self.shaper = shaper)
    }

    /// After a cursor has dropped rows, their numbers are no longer the source's.
    fn locate(&self, split: &Split, row: u64) -> Place {
        let place = self.reading.locate(split, row);
        if self.rules.cursor.is_some() { Place { source: place.source, ..Place::default() } } else { place }
    }

    fn take_remarks(&self) -> Vec<Remark> {
        self.reading.take_remarks()
    }

    fn add_remark(&self, remark: Remark) {
        self.reading.add_remark(remark);
    }

    fn notices(&self) -> Vec<Notice> {
        self.reading.notices()
    }
}
