//! The records as the destination of a source that ends, so that it is read as for any step: cursors, taps and all.

use std::fmt::{self, Debug};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow_array::cast::AsArray;
use arrow_array::{Array, RecordBatch};
use arrow_schema::{DataType, FieldRef, Schema};
use transship_core::{
    Abilities, ColumnType, Commit, Destination, Envelope, Error, Existing, Fence, Kind, Load, Nested, Notice, Opened,
    Position, Result, Staged, Stager, Target, WHOLE_ROW, tag,
};
use transship_formats::TEXT_SYSTEM;
use transship_formats::value::{Renderer, Style, json_string};
use transship_transform::patch::find;

use super::command::Command;
use super::keeper::{Keeper, from_note};
use super::rules::mark_of_values;

/// The note of the types that the source last had.
pub const TYPES: &str = "types";

/// One stream that is read into the records.
pub struct Inlet {
    /// As the destination is told it.
    pub name: String,
    pub keeper: Arc<Keeper>,
    pub takes_commands: bool,
    /// Stands for files and options, unless the source cannot tell whether it has changed.
    pub revision: Option<String>,
    pub unchanged: Arc<AtomicU64>,
}

impl Inlet {
    fn note(&self, what: &str, target: &Target) -> String {
        format!("{what} {} {}", target.owner, self.name)
    }
}

#[derive(Clone)]
pub struct Intake(pub(super) Arc<[Inlet]>);

impl Debug for Intake {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Intake")
    }
}

impl Intake {
    fn inlet(&self, target: &Target) -> Result<&Inlet> {
        let name = target.name.to_string();
        self.0.iter().find(|inlet| inlet.name == name).ok_or_else(|| Error::system(format!("{name} keeps no records")))
    }
}

/// Those of the columns whose types do not show in their JSON.
fn unwritten_types(schema: &Schema) -> Vec<(String, ColumnType)> {
    let is_unwritten = |field: &&FieldRef| {
        let kind = field.data_type();
        kind.is_temporal() || kind.is_floating() || *kind == DataType::Binary || tag::is_uuid(field)
    };
    schema.fields().iter().filter(is_unwritten).map(|field| (field.name().clone(), ColumnType::of(field))).collect()
}

impl Destination for Intake {
    fn abilities(&self) -> Abilities {
        Abilities {
            system: TEXT_SYSTEM,
            takes_native_rows: false,
            nested: Nested::Json,
            many_streams: true,
            partitions: false,
            // A row that is taken twice changes nothing, and none leaves before the source is read.
            stages_unseen: true,
            keeps_ledger: false,
            parallel: false,
            part_weight: u64::MAX,
        }
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        let inlet = self.inlet(target)?;
        let position: Option<Position> = from_note(inlet.keeper.records.note(&inlet.note("position", target))?)?;
        let existing = position.as_ref().map(|_| Existing {
            schema: None,
            has_rows: true,
            key: Vec::new(),
            partition_by: Vec::new(),
        });
        Ok(Opened { fence: Fence(String::new()), position, existing })
    }

    fn prepare(&self, _: &Load) -> Result<()> {
        Ok(())
    }

    fn stage<'a>(&'a self, load: &'a Load, _: usize) -> Result<Box<dyn Stager + 'a>> {
        let inlet = self.inlet(&load.target)?;
        let note = inlet.note("revision", &load.target);
        let last: Option<String> = from_note(inlet.keeper.records.note(&note)?)?.flatten();
        let is_repeat = last.is_some() && last == inlet.revision;
        if last.is_some() && !is_repeat {
            inlet.keeper.transact(false, |batch| batch.set_note(&note, &None::<String>))?;
        }
        Ok(Box::new(Taker { inlet, is_repeat, rows: 0 }))
    }

    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        for Commit { load: Load { target, schema, .. }, position, .. } in commits {
            let inlet = self.inlet(target)?;
            inlet.keeper.transact(true, |batch| {
                batch.set_note(&inlet.note("revision", target), &inlet.revision)?;
                if !inlet.takes_commands && !schema.fields().is_empty() {
                    batch.set_note(TYPES, &unwritten_types(schema))?;
                }
                position.iter().try_for_each(|position| batch.set_note(&inlet.note("position", target), position))
            })?;
        }
        Ok(Vec::new())
    }

    fn abandon(&self, _: &Target, _: &Fence) {}

    fn release(&self, _: &str) -> Result<()> {
        Ok(())
    }
}

/// Each row as a JSON object. One of a JSON file is as it was written, with the columns that its folders add.
fn bodies<'a>(rows: &'a RecordBatch, buffer: &'a mut Vec<Vec<u8>>) -> Result<Vec<&'a [u8]>> {
    let schema = rows.schema();
    let whole = rows.column_by_name(WHOLE_ROW).and_then(|column| column.as_string_opt::<i32>());
    if let Some(whole) = whole.filter(|whole| rows.num_columns() == 1 && whole.null_count() == 0) {
        return Ok(whole.iter().flatten().map(str::as_bytes).collect());
    }
    let others: Vec<usize> = (0..rows.num_columns()).filter(|at| schema.field(*at).name() != WHOLE_ROW).collect();
    let column =
        |at: &usize| Ok((schema.field(*at).name(), Renderer::new(schema.field(*at), rows.column(*at), Style::Json)?));
    let (columns, objects) =
        (others.iter().map(column).collect::<Result<Vec<_>>>()?, Renderer::objects(&rows.project(&others)?)?);
    for row in 0..rows.num_rows() {
        let mut body = Vec::new();
        match whole.filter(|whole| whole.is_valid(row)) {
            None => objects.write(row, &mut body),
            Some(whole) => {
                body.extend(whole.value(row).as_bytes());
                for (name, values) in columns.iter().filter(|(_, values)| !values.is_null(row)) {
                    if find(&body, &[name]).is_none() {
                        add_member(&mut body, name, |body| values.write(row, body));
                    }
                }
            }
        }
        buffer.push(body);
    }
    Ok(buffer.iter().map(Vec::as_slice).collect())
}

/// Adds it at the end of a JSON object.
pub fn add_member(object: &mut Vec<u8>, name: &str, write: impl FnOnce(&mut Vec<u8>)) {
    let Some(open) = object.trim_ascii_end().strip_suffix(b"}").map(<[u8]>::trim_ascii_end) else { return };
    let (length, is_first) = (open.len(), open.ends_with(b"{"));
    object.truncate(length);
    object.extend((!is_first).then_some(b','));
    json_string(name, object);
    object.push(b':');
    write(object);
    object.push(b'}');
}

struct Taker<'a> {
    inlet: &'a Inlet,
    /// Files that were read before are no new scrapes.
    is_repeat: bool,
    rows: u64,
}

impl Stager for Taker<'_> {
    fn write(&mut self, rows: &RecordBatch) -> Result<()> {
        fn all<'a, T>(bodies: &[&'a [u8]], read: impl Fn(&'a [u8]) -> Result<T>) -> Result<Vec<T>> {
            bodies.iter().enumerate().map(|(row, body)| read(body).map_err(|error| error.in_batch_row(row))).collect()
        }
        let (Inlet { keeper, takes_commands, unchanged, .. }, mut buffer) = (self.inlet, Vec::new());
        let bodies = bodies(rows, &mut buffer)?;
        if *takes_commands {
            let commands = all(&bodies, |body| keeper.checked(Command::parse(body)?))?;
            keeper.transact(false, |batch| commands.iter().try_for_each(|command| batch.command(command).map(drop)))?;
        } else {
            let envelope = Envelope::default();
            let (mut scrapes, mut leaving) = (all(&bodies, |body| keeper.rules.scrape(body, &envelope))?, 0);
            scrapes.retain(|_| !self.is_repeat);
            let is_as_written = rows.schema_ref().field_with_name(WHOLE_ROW).is_ok_and(|own| !tag::is_derived(own));
            let whole = rows.column_by_name(WHOLE_ROW).filter(|_| is_as_written);
            for (row, scrape) in scrapes.iter_mut().enumerate() {
                if whole.is_none_or(|whole| whole.is_null(row)) {
                    scrape.mark = mark_of_values(scrape.body);
                }
            }
            let digests = Vec::from_iter(scrapes.iter().map(|scrape| keeper.records.digest(&scrape.key)));
            keeper.transact(false, |batch| {
                batch.change.look_up(&digests)?;
                for (row, (digest, scrape)) in digests.iter().zip(&scrapes).enumerate() {
                    let of_row =
                        |error: Error| if error.kind() == Kind::Data { error.in_batch_row(row) } else { error };
                    leaving += u64::from(batch.scrape(digest, scrape).map_err(of_row)?);
                }
                Ok(())
            })?;
            unchanged.fetch_add(bodies.len() as u64 - leaving, Relaxed);
        }
        self.rows += bodies.len() as u64;
        Ok(())
    }

    fn finish(self: Box<Self>) -> Result<Staged> {
        Ok(Staged { rows: self.rows, files: Vec::new() })
    }
}
