//! `cursor` and `new_files`: from a position to what is left to read, and on to the next position.

use std::sync::Arc;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use transship_connectors::{Context, files};
use transship_core::{Error, Mode, Notice, Position, Result, Spooled, id};

use crate::choose::Chosen;
use crate::cursor::{Cursor, Reached, Setup, Shelf};
use crate::drift::Outline;
use crate::home::Home;
use crate::job::Job;
use crate::padded::Known;
use crate::rejects::lines::Lines;
use crate::sources::Located;

/// How far a stream's incremental reads have come.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Increment {
    pub cursor: Option<Reached>,
    files: Option<Position>,
    /// [`crate::claim::Claim::input`].
    input: String,
    /// Stands for the source and its queries.
    origin: String,
    /// Those that the source has had, if a part of it may lack some.
    columns: Outline,
    pub reset: i64,
    pub has_rows: bool,
}

impl Increment {
    /// For a cursor that someone else has kept.
    pub fn at(cursor: Reached) -> Self {
        Self { cursor: Some(cursor), ..Self::default() }
    }

    pub fn taken(&self) -> Option<&Position> {
        self.files.as_ref()
    }

    /// What it would be if it had begun at `latest`. `None` if other files would then have been read.
    pub fn after(&self, begun: Option<&Self>, latest: &Self) -> Result<Option<Self>> {
        let is_plain = self.cursor.is_none() && latest.cursor.is_none() && self.reset == latest.reset;
        let Some((own, theirs)) = self.taken().zip(latest.taken()).filter(|_| is_plain) else { return Ok(None) };
        let columns = latest.columns.clone().into_iter().chain(self.columns.clone()).collect();
        let joined = Self { columns, has_rows: self.has_rows || latest.has_rows, ..self.clone() };
        let files = files::join_taken(begun.and_then(Self::taken), own, theirs)?;
        Ok(files.is_some().then_some(Self { files, ..joined }))
    }

    pub fn shown(&self) -> String {
        let files = self.files.as_ref().map(|_| "new files".to_owned());
        self.cursor.iter().map(Reached::shown).chain(files).collect::<Vec<_>>().join(", ")
    }
}

/// What a job has yet to read, which without `cursor` and `new_files` is everything.
pub struct Remainder<'a> {
    pub chosen: Chosen<'a>,
    pub cursor: Option<Arc<Cursor>>,
    files: Option<Position>,
    known: Arc<Mutex<Outline>>,
    notices: Vec<Notice>,
}

fn origin(job: &Job) -> String {
    let queries = [&job.chosen.options.sql, &job.chosen.options.query].map(|sql| sql.as_ref().map(|sql| &sql.text));
    id::digest(&format!("{} {queries:?}", job.claim.source))
}

pub fn shelf(job: &Job, home: &Home) -> Result<Shelf> {
    let prefix = id::digest(&format!("{} {}", job.claim.owner, job.target.name));
    Ok(Shelf {
        folder: home.folder()?.join("windows"),
        prefix: prefix + &job.claim.place,
        custody: job.claim.custody.clone(),
    })
}

impl<'a> Remainder<'a> {
    /// `None` if it shows without reading that nothing is new.
    pub fn of(job: &Job<'a>, home: &Home, context: &Context) -> Result<Option<Self>> {
        let (options, last) = (job.chosen.options, job.increment());
        let mut remainder =
            Self { chosen: job.chosen.clone(), cursor: None, files: None, known: Arc::default(), notices: Vec::new() };
        let Some((_, input)) = remainder.chosen.inputs.first_mut().filter(|_| options.is_incremental()) else {
            return Ok(Some(remainder));
        };
        // A tap has left out the earlier rows itself, and its schema names every column.
        if options.portion.is_some() {
            return Ok(Some(remainder));
        }
        // New files must also notice new names.
        if !options.new_files
            && !input.stream.revision.is_empty()
            && last.is_some_and(|last| last.input == job.claim.input)
        {
            return Ok(None);
        }
        let appends = job.target.mode != Some(Mode::Merge) && job.chosen.mode() != Some(Mode::Merge);
        let (had_cursor, had_files) =
            (last.and_then(|last| last.cursor.clone()), last.and_then(|last| last.files.as_ref()));
        let is_same =
            |column: &String| had_cursor.as_ref().is_some_and(|had| had.column.to_lowercase() == column.to_lowercase());
        let continues = options.cursor.as_ref().is_some_and(is_same) || (options.new_files && had_files.is_some());
        if last.is_some() && !continues && appends && job.finds_rows() {
            return Err(Error::usage("earlier runs went by another cursor, so this one would append their rows again")
                .hint("give the stream a `key`, or empty the destination first"));
        }
        if had_cursor.is_some() && last.is_some_and(|last| !last.origin.is_empty() && last.origin != origin(job)) {
            remainder.notices.push(Notice::warning(
                "the source or its SQL has changed, but the cursor goes on where it was; for earlier rows, empty the destination or use `transship state reset`",
            ));
        }
        *remainder.known.lock() = last.map(|last| last.columns.clone()).unwrap_or_default();
        input.known = Some(Known { columns: remainder.known.clone(), may_lack: options.new_files });
        if let Some(column) = &options.cursor {
            let setup = Setup {
                column: column.clone(),
                lookback: options.lookback,
                last: had_cursor.clone().filter(|_| is_same(column)),
                appends,
                has_unique_key: job.chosen.has_unique_key(),
                horizon: input.source.oldest_open_transaction(),
                shelf: shelf(job, home)?,
                spool: (context.spools)(),
            };
            remainder.cursor = Some(Arc::new(Cursor::new(setup)?));
        }
        if options.new_files {
            let new = input.source.new_files(&input.stream, had_files)?;
            let Some(source) = new.source else {
                if had_files.is_none_or(|had| *had == new.taken) {
                    return Ok(None);
                }
                // Files were only touched or renamed. Noting that saves reading them again.
                let source = Arc::new(Lines::new(input.stream.clone(), Spooled::new((context.spools)()), Vec::new()));
                let chosen = Chosen::as_it_is(Located { source, known: None, ..input.clone() });
                return Ok(Some(Self { chosen, files: Some(new.taken), ..remainder }));
            };
            let stream = source.streams()?.into_iter().find(|stream| stream.name == input.stream.name);
            (input.stream, input.source) = (stream.unwrap_or(input.stream.clone()), source.into());
            remainder.files = Some(new.taken);
            remainder.notices.extend(new.notices);
        }
        Ok(Some(remainder))
    }

    pub fn must_repeat(&self) -> bool {
        self.cursor.as_ref().is_some_and(|cursor| cursor.must_repeat())
    }

    pub fn notices(&self) -> Vec<Notice> {
        let passed_over =
            self.cursor.as_ref().map(|cursor| cursor.passed_over()).filter(|count| *count > 0 && self.files.is_some());
        let note =
            passed_over.map(|count| Notice::note(format!("the cursor passed over {count} of the new files' rows")));
        self.notices
            .iter()
            .cloned()
            .chain(self.cursor.as_ref().and_then(|cursor| cursor.notice()))
            .chain(note)
            .collect()
    }

    /// Whether a commit would change nothing, once the rows are read.
    pub fn found_nothing(&self) -> bool {
        self.files.is_none() && self.cursor.as_ref().is_some_and(|cursor| cursor.found_nothing())
    }

    pub fn finish(&self, job: &Job, written: u64) -> Result<Option<Increment>> {
        let increment = Increment {
            cursor: self.cursor.as_ref().map(|cursor| cursor.finish()).transpose()?,
            files: self.files.clone(),
            input: job.claim.input.clone(),
            origin: origin(job),
            columns: self.known.lock().clone(),
            reset: job.reset(),
            has_rows: written > 0 || job.finds_rows(),
        };
        Ok(job.chosen.options.is_incremental().then_some(increment))
    }
}
