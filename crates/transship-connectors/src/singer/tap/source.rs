//! A tap that is read in full and without a bookmark, as by a query or by `verify`.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use transship_core::{Reading, Result, Source, Stream, Wishes};

use super::{Entry, Gathered, Segment, Tap, Wish};
use crate::{Connection, Context};

pub struct TapSource {
    tap: Tap,
    /// By the stream that the tap was asked for. A tap without a catalog sends all at once.
    read: Mutex<HashMap<Option<String>, Arc<Segment>>>,
}

impl TapSource {
    pub fn new(connection: &Connection, context: &Context) -> Result<Self> {
        Ok(Self { tap: Tap::discover(connection, context)?, read: Mutex::default() })
    }

    fn segment(&self, entry: Option<&Entry>) -> Result<Arc<Segment>> {
        let (mut read, asked, context) = (self.read.lock(), entry.map(|entry| entry.name.clone()), &self.tap.context);
        if let Some(segment) = read.get(&asked) {
            return Ok(segment.clone());
        }
        let wishes = entry.map(|entry| (entry.name.clone(), Wish { method: entry.method, ..Wish::default() }));
        let (wishes, takes_others) = (IndexMap::from_iter(wishes), entry.is_none());
        let gathered = Mutex::new(Gathered::new(context.spools.clone()));
        self.tap.sync(&wishes, None, &mut |running| {
            let mut intake = self.tap.intake(&wishes, move |_| takes_others.then_some(None));
            running
                .take_output()
                .map_or(Ok(()), |output| intake.read(output, &gathered))
                .map_err(|error| running.explain(error))?;
            running.wait()
        })?;
        let (mut gathered, mut segment) = (gathered.into_inner(), Segment::default());
        gathered.mark();
        let entries = entry
            .map_or_else(|| gathered.names().map(|name| Entry::unlisted(name)).collect(), |entry| vec![entry.clone()]);
        let mut taken = gathered.take(&entries.iter().map(|entry| &entry.name).collect::<Vec<_>>())?;
        for entry in &entries {
            let stream = Stream { key: gathered.marked(&entry.name).key_or(entry.key()), ..entry.stream() };
            segment.add(stream, taken.swap_remove(&entry.name), || entry.announcement(None), context)?;
        }
        Ok(read.entry(asked).or_insert(Arc::new(segment)).clone())
    }
}

impl Source for TapSource {
    fn streams(&self) -> Result<Vec<Stream>> {
        match self.tap.entries() {
            [] => self.segment(None)?.streams(),
            entries => Ok(entries.iter().map(Entry::stream).collect()),
        }
    }

    fn open(&self, stream: &Stream, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        self.segment(self.tap.entries().iter().find(|entry| entry.name == stream.name.table))?.open(stream, wishes)
    }
}
