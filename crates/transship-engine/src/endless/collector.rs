//! Stands in for a queue while rows are shaped, and makes messages of them again.

use arrow_array::RecordBatch;
use indexmap::{IndexMap, IndexSet};
use parking_lot::Mutex;
use transship_core::{
    Abilities, Commit, Destination, Fence, Load, Message, Notice, Opened, Result, Staged, Stager, StreamName, Target,
};
use transship_formats::value::{Renderer, Style, json_string};

use super::screen::{Name, members};
use super::tracer::take_apart;
use super::unit::Unit;

/// For each stream, its messages with the numbers of those that they were made of.
pub type Made = IndexMap<StreamName, Vec<(usize, Message)>>;

pub struct Collector {
    abilities: Abilities,
    rows: Mutex<IndexMap<StreamName, Vec<RecordBatch>>>,
}

struct Part<'a> {
    collector: &'a Collector,
    stream: &'a StreamName,
    rows: u64,
}

impl Collector {
    pub fn new(abilities: &Abilities) -> Self {
        Self {
            abilities: Abilities { stages_unseen: true, parallel: false, ..abilities.clone() },
            rows: Mutex::default(),
        }
    }

    /// A null is left out where it only stands for one of the `columns` that a message lacked.
    pub fn messages(self, unit: &Unit, sources: &[&Message], columns: &IndexSet<String>) -> Result<Made> {
        let mut made = Made::new();
        for (stream, batches) in self.rows.into_inner() {
            let (messages, mut parts) = (made.entry(stream).or_default(), vec![0; sources.len()]);
            for batch in batches {
                let (numbers, rows) = take_apart(&batch)?;
                let member = |(field, column): (&arrow_schema::FieldRef, _)| {
                    let source = columns.get(unit.source_name(field.name()));
                    Ok((field.name().clone(), source, Renderer::new(field, column, Style::Json)?))
                };
                let printers =
                    rows.schema_ref().fields().iter().zip(rows.columns()).map(member).collect::<Result<Vec<_>>>()?;
                for (row, (number, source)) in
                    numbers.iter().filter_map(|number| Some((*number, sources.get(*number)?))).enumerate()
                {
                    let has_nulls = printers.iter().any(|(.., values)| values.is_null(row));
                    let (sent, mut body) =
                        (if has_nulls { members(&source.body)? } else { IndexMap::new() }, vec![b'{']);
                    for (name, column, values) in &printers {
                        if !(values.is_null(row)
                            && column.is_some_and(|column| !sent.contains_key(&Name(column.into()))))
                        {
                            body.extend((body.len() > 1).then_some(b','));
                            json_string(name, &mut body);
                            body.push(b':');
                            values.write(row, &mut body);
                        }
                    }
                    body.push(b'}');
                    messages.push((number, Message::new(source.envelope.part(parts[number]), body)));
                    parts[number] += 1;
                }
            }
        }
        Ok(made)
    }
}

impl Stager for Part<'_> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        self.collector.rows.lock().entry(self.stream.clone()).or_default().push(rows.clone());
        self.rows += rows.num_rows() as u64;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Staged> {
        Ok(Staged { rows: self.rows, files: Vec::new() })
    }
}

impl Destination for Collector {
    fn abilities(&self) -> Abilities {
        self.abilities.clone()
    }

    fn open(&self, _: &Target) -> Result<Opened> {
        Ok(Opened { fence: Fence(String::new()), position: None, existing: None })
    }

    fn prepare(&self, load: &Load) -> Result<()> {
        self.rows.lock().insert(load.target.name.clone(), Vec::new());
        Ok(())
    }

    fn stage<'a>(&'a self, load: &'a Load, _: usize) -> Result<Box<dyn Stager + 'a>> {
        Ok(Box::new(Part { collector: self, stream: &load.target.name, rows: 0 }))
    }

    fn commit(&self, _: &[Commit]) -> Result<Vec<Notice>> {
        Ok(Vec::new())
    }

    fn abandon(&self, _: &Target, _: &Fence) {}

    fn release(&self, _: &str) -> Result<()> {
        Ok(())
    }
}
