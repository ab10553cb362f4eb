//! What a run did. `--json` prints it.

use serde::{Deserialize, Serialize};
use transship_core::{Error, Kind, Notice, Result};

use crate::sample::Sampled;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    #[default]
    Done,
    /// Done, but rows were set aside, or a verification found differences.
    Flagged,
    /// A person must map a value or approve a step, and then the run can go on.
    Waiting,
    Failed,
}

impl Status {
    pub(crate) fn of(error: &Error) -> Self {
        if error.kind() == Kind::Waiting { Self::Waiting } else { Self::Failed }
    }
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Report {
    pub status: Status,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pipeline: Option<String>,
    /// The two places, without secrets. In a pipeline, those of the last step that ran.
    pub from: String,
    pub to: String,
    pub seconds: f64,
    pub streams: Vec<StreamReport>,
    pub notices: Vec<Notice>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub samples: Vec<Sampled>,
    /// The new files that were left out, each for a cause that is in `error` or in a notice.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_files: Vec<String>,
    /// Whether every step of a pipeline came to its end, although files may have failed.
    #[serde(skip)]
    pub is_finished: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
    /// Whether the destination is known to be as it was.
    #[serde(skip)]
    pub is_untouched: bool,
    #[serde(skip)]
    pub is_dry_run: bool,
    /// Whether the command has printed its own answer, so that only the status is left to give.
    #[serde(skip)]
    pub is_told: bool,
    /// Whether rows go to standard output.
    #[serde(skip)]
    pub uses_stdout: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StreamReport {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// Its name in the destination.
    pub name: String,
    pub read: u64,
    /// In a merge, the rows that were merged, whether they were new or not.
    pub written: u64,
    pub rejected: u64,
    /// The rows that an API had already, as they are now.
    #[serde(skip_serializing_if = "is_zero")]
    pub unchanged: u64,
    /// How many of the written rows changed a record that an API had.
    #[serde(skip_serializing_if = "is_zero")]
    pub updated: u64,
    /// How many of the rejected rows only wait for a row that they refer to.
    #[serde(skip_serializing_if = "is_zero")]
    pub waiting: u64,
    /// The attachments that this run has fetched.
    #[serde(skip_serializing_if = "is_zero")]
    pub files: u64,
    /// Those that delivered rows still lack, from this run and earlier ones.
    #[serde(skip_serializing_if = "is_zero")]
    pub missing_files: u64,
    /// Roughly how much of the source was read.
    pub bytes: u64,
    /// The time that all threads together spent reading the source.
    pub source_seconds: f64,
    /// Likewise for shaping rows and writing them, the commit included.
    pub destination_seconds: f64,
    /// How its columns differ from the last run's.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub schema_changes: Vec<SchemaChange>,
    /// What `protect` made of each column.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub protection: Option<crate::Protected>,
    /// Whether an interrupted run of the same command had written it already.
    pub resumed: bool,
    /// Each column's name and type.
    pub columns: indexmap::IndexMap<String, String>,
}

impl StreamReport {
    /// Counts rows that the same run has sent after the stream's own.
    pub(crate) fn add(&mut self, late: &Self) {
        (self.read, self.written) = (self.read + late.read, self.written + late.written);
        (self.rejected, self.files) = (self.rejected + late.rejected, self.files + late.files);
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

/// A column that was added, removed or given another type.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
pub struct SchemaChange {
    pub column: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

impl Report {
    pub(crate) const SET_ASIDE: &str = "set aside; `transship rejects list` says why";

    /// Adds a step's report to its pipeline's, and gives the step's error.
    pub(crate) fn absorb(&mut self, step: &str, report: Self) -> Result<()> {
        self.uses_stdout |= report.uses_stdout;
        self.failed_files.extend(report.failed_files);
        (self.from, self.to, self.is_untouched) =
            (report.from, report.to, report.is_untouched && self.streams.is_empty());
        self.streams
            .extend(report.streams.into_iter().map(|stream| StreamReport { step: Some(step.to_owned()), ..stream }));
        self.notices.extend(report.notices.into_iter().map(|notice| notice.about(step)));
        self.samples.extend(report.samples.into_iter().map(|own| Sampled { step: Some(step.to_owned()), ..own }));
        if report.status == Status::Flagged {
            self.status = Status::Flagged;
        }
        let Some(error) = report.error else { return Ok(()) };
        let translation =
            if error.to_string().contains("`--") { ", where such flags are options in the project file" } else { "" };
        // The steps after this one have not run, so a closed pipe is no success here.
        let kind = if error.kind() == Kind::Closed { Kind::System } else { error.kind() };
        Err(error.with_kind(kind).hint(format!("this is the step {step:?}{translation}")))
    }

    /// Adds one commit's report to that of all, and gives the commit's error.
    pub(crate) fn add_commit(&mut self, one: Self) -> Result<()> {
        self.is_untouched &= one.is_untouched;
        if one.status == Status::Flagged {
            self.status = Status::Flagged;
        }
        for notice in one.notices {
            if !self.notices.contains(&notice) {
                self.notices.push(notice);
            }
        }
        for mut stream in one.streams.into_iter().filter(|_| one.error.is_none()) {
            let Some(sum) = self.streams.iter_mut().find(|sum| sum.name == stream.name) else {
                self.streams.push(stream);
                continue;
            };
            stream.schema_changes.splice(..0, std::mem::take(&mut sum.schema_changes));
            *sum = StreamReport {
                read: sum.read + stream.read,
                written: sum.written + stream.written,
                rejected: sum.rejected + stream.rejected,
                bytes: sum.bytes + stream.bytes,
                source_seconds: sum.source_seconds + stream.source_seconds,
                destination_seconds: sum.destination_seconds + stream.destination_seconds,
                unchanged: sum.unchanged + stream.unchanged,
                updated: sum.updated + stream.updated,
                columns: std::mem::take(&mut sum.columns).into_iter().chain(stream.columns).collect(),
                ..stream
            };
        }
        one.error.map_or(Ok(()), Err)
    }

    pub(crate) fn flag_rejects(&mut self) {
        if let rejected @ 1.. = self.streams.iter().map(|stream| stream.rejected).sum::<u64>() {
            let rows = if rejected == 1 { "1 row is".to_owned() } else { format!("{rejected} rows are") };
            self.notices.push(Notice::warning(format!("{rows} {}", Self::SET_ASIDE)));
            self.status = Status::Flagged;
        }
    }

    /// Passes each text that may quote a setting through `rewrite`.
    pub(crate) fn rewritten(mut self, rewrite: impl Fn(&str) -> String) -> Self {
        let notices = self.notices.iter_mut().map(|notice| &mut notice.message);
        let names = self.streams.iter_mut().map(|stream| &mut stream.name);
        notices
            .chain(names)
            .chain(&mut self.failed_files)
            .chain([&mut self.from, &mut self.to])
            .for_each(|text| *text = rewrite(text));
        Self { error: self.error.take().map(|error| error.rewritten(rewrite)), ..self }
    }

    pub fn failed(error: Error) -> Self {
        Self { status: Status::of(&error), error: Some(error), is_untouched: true, ..Self::default() }
    }
}
