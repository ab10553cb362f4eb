//! `command`: pipes a stream's rows through a program, and reads what it prints.
//!
//! Its output is spooled whole first. So its columns are known from all its rows, and its failure comes before any write.

mod arrow;
mod lines;

use std::io::{self, Read, Write};
use std::sync::Arc;

use arrow_array::RecordBatch;
use transship_connectors::Context;
use transship_connectors::singer::program::{Filter, Framing, Running};
use transship_core::{Chunk, Error, Nested, Reading, Result, Spooled, Wishes, parallel, set_flag};

use crate::choose::Chosen;
use crate::feed::Shared;
use crate::{Step, shaper};

pub fn validate(step: &Step) -> Result<()> {
    for options in step.streams.iter().map(|(_, own)| own).chain([&step.options]) {
        let Some(command) = &options.command else { continue };
        if command.words()?.iter().any(|word| step.mask.apply(word).contains("${secret:")) {
            return Err(Error::usage("a secret cannot be an argument of `command`, where every user could read it")
                .hint("pass it under `command.env`"));
        }
        if step.from.is_endless() || options.records.is_on() {
            return Err(Error::usage("`command` cannot follow a queue or `records`, whose rows must stay traceable")
                .hint("land the rows in `store.NAME`, and pipe them in a later step"));
        }
    }
    Ok(())
}

fn is_arrow(command: &Filter) -> bool {
    command.0.format == Some(Framing::Arrow)
}

/// As JSON, objects go to the program as they were written.
pub fn wishes(command: &Filter, threads: usize) -> Wishes {
    Wishes { nested: if is_arrow(command) { Nested::Typed } else { Nested::Json }, threads, ..Wishes::default() }
}

/// Why rows stopped going to the program.
enum Halt {
    Source(Error),
    Pipe(io::Error),
}

type Sender<'a> = Box<dyn FnMut(Option<&RecordBatch>) -> io::Result<()> + 'a>;

/// Gives the number of rows.
fn feed(input: &dyn Reading, command: &Filter, pipe: impl Write, shared: &Shared) -> Result<u64, Halt> {
    let mut send = match is_arrow(command) {
        true => arrow::sender(&input.schema(), pipe).map_err(Halt::Pipe)?,
        false => lines::sender(pipe),
    };
    let (mut count, mut broken) = (0, None);
    for split in input.splits() {
        let outcome = input.read(&split, &mut |Chunk { rows, .. }| {
            count += rows.num_rows() as u64;
            broken = send(Some(&rows)).err();
            if broken.is_some() { Err(Error::cancelled()) } else { shared.progress.check() }
        });
        let halt = |error| Halt::Source(shaper::located(input, &split, (error, None)));
        outcome.map_err(|error| broken.take().map_or_else(|| halt(error), Halt::Pipe))?;
    }
    send(None).map(|()| count).map_err(Halt::Pipe)
}

fn collect(mut pipe: impl Read, label: &str, context: &Context) -> Result<Spooled> {
    let (mut printed, mut buffer) = (Spooled::new((context.spools)()), vec![0; 64 << 10]);
    while let count @ 1.. = pipe.read(&mut buffer).map_err(|cause| Error::io("read from", label, cause))? {
        printed.push(&buffer[..count])?;
    }
    Ok(printed)
}

/// Gives how many rows went in, and what came out. Each pipe has its thread, so neither side waits for the other.
fn exchange(input: &dyn Reading, command: &Filter, running: &Running, shared: &Shared) -> Result<(u64, Spooled)> {
    let (label, context) = (command.label(), shared.context);
    let (to, from) =
        running.take_input().zip(running.take_output()).ok_or_else(|| Error::system("a pipe is missing"))?;
    std::thread::scope(|scope| {
        let collector = scope.spawn(|| parallel::guarded(|| collect(from, &label, context)));
        let sent = match feed(input, command, to, shared) {
            Ok(sent) => running.wait().map(|()| sent),
            Err(Halt::Pipe(cause)) if cause.kind() == io::ErrorKind::BrokenPipe => running.wait().and_then(|()| {
                Err(Error::system(format!("{label} ended before it had read all the rows"))
                    .hint("let it read its standard input to the end"))
            }),
            Err(Halt::Pipe(cause)) => Err(running.explain(Error::io("write to", &label, cause))),
            Err(Halt::Source(error)) => {
                running.give_up();
                Err(error)
            }
        };
        let printed = collector.join().map_err(|_| Error::system(format!("reading from {label} failed")))??;
        Ok((sent?, printed))
    })
}

/// `input` must be settled. `wishes` are the destination's.
pub fn pipe(
    input: &dyn Reading,
    command: &Filter,
    Chosen { options, stream, .. }: &Chosen,
    wishes: &Wishes,
    shared: &Shared,
) -> Result<Box<dyn Reading>> {
    // A traceback may quote a row.
    let running = command.start(&shared.context.programs, options.protect.is_some())?;
    let ((sent, printed), label) = (exchange(input, command, &running, shared)?, command.label());
    let (name, printed) = (format!("the output of {label}"), Arc::new(printed));
    let opened = match is_arrow(command) && printed.size() > 0 {
        true => arrow::open(&name, printed),
        false => lines::open(&name, printed, &input.schema(), wishes),
    };
    let (output, given) = opened.map_err(|error| running.explain(error))?;
    if given == 0 && sent > 0 && !options.allow_empty {
        let error = Error::data(format!("{label} printed no rows for the {sent} that it was sent"));
        return Err(
            running.explain(error.hint(format!("if it may drop them all, use {}", set_flag("allow_empty", true))))
        );
    }
    if given > sent && options.key.is_empty() && !stream.key.is_empty() {
        return Err(Error::usage(format!("{label} adds rows, which a merge by the source's key could lose"))
            .hint("set `key` to the columns that identify a row of its output"));
    }
    Ok(output)
}

/// Reads every row for `look` to see, and gives their number.
fn count(output: &dyn Reading, mut look: impl FnMut(&Chunk, u64, &transship_core::Split) -> Result<()>) -> Result<u64> {
    let mut total = 0;
    for split in output.splits() {
        let mut first_row = 0;
        output.read(&split, &mut |chunk| {
            look(&chunk, first_row, &split).map(|()| first_row += chunk.rows.num_rows() as u64)
        })?;
        total += first_row;
    }
    Ok(total)
}
