//! Rows to and from a program as an Arrow IPC stream.

use std::io::{self, BufWriter, Read, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use arrow_ipc::reader::StreamReader;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::{ArrowError, Schema, SchemaRef};
use transship_core::{Error, Place, Reading, Result, Spooled, limits, parallel};
use transship_formats::Batches;

use super::{Sender, count};

/// What each message starts with. Other text would be taken for a length.
const MARKER: [u8; 4] = [0xff; 4];

fn io_error(error: ArrowError) -> io::Error {
    match error {
        ArrowError::IoError(_, cause) => cause,
        other => io::Error::other(other),
    }
}

pub fn sender<'a>(schema: &Schema, pipe: impl Write + 'a) -> io::Result<Sender<'a>> {
    let mut writer = StreamWriter::try_new(BufWriter::new(pipe), schema).map_err(io_error)?;
    Ok(Box::new(move |rows| {
        let written = match rows {
            Some(rows) => writer.write(rows),
            None => writer.finish(),
        };
        written.and_then(|()| writer.flush()).map_err(io_error)
    }))
}

fn unreadable(why: impl std::fmt::Display) -> Error {
    Error::data(format!("that is not an Arrow IPC stream: {why}"))
        .hint("it must print the streaming format, and anything else to standard error")
}

/// In the types that every destination knows.
fn batches(printed: Arc<Spooled>) -> Result<Batches> {
    let reader = StreamReader::try_new_buffered(printed.reader(0), None).map_err(unreadable)?;
    limits::check_columns(reader.schema().fields().len())?;
    let fields: Vec<_> = reader.schema().fields().iter().map(|field| transship_sql::ordinary(field)).collect();
    let schema: SchemaRef = Schema::new(fields).into();
    let ordinary = schema.clone();
    let conform = move |rows: Result<RecordBatch, _>| transship_sql::conform(&rows.map_err(unreadable)?, &ordinary);
    Ok(Batches::new(schema, reader.map(conform)))
}

/// Also gives the number of rows.
pub fn open(name: &str, printed: Arc<Spooled>) -> Result<(Box<dyn Reading>, u64)> {
    let mut start = [0; MARKER.len()];
    if printed.clone().reader(0).read_exact(&mut start).is_err() || start != MARKER {
        return Err(unreadable("it starts with something else").at(Place::source(name)));
    }
    parallel::guarded(|| {
        let output = Batches::reading(name, printed.size(), move || batches(printed.clone()))?;
        count(&*output, |_, _, _| Ok(())).map(|rows| (output, rows))
    })
}
