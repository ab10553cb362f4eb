//! The project file: from its connections, pipelines and one environment to steps.

mod check;
mod clusters;
mod compose;
mod console;
mod copy;
mod credentials;
mod data;
mod event;
mod file;
mod fixtures;
mod history;
mod jobs;
mod keys;
mod loads;
mod mappings;
mod needs;
mod notify;
mod overview;
mod pipeline;
pub(crate) mod recipe;
mod records;
mod rejects;
mod remote;
mod resolve;
mod save;
mod schedule;
mod schema;
mod sensitive;
mod server;
mod site;
mod spelling;
mod standing;
mod stored;
mod table;
mod taps;
mod timetable;
mod values;
mod waiting;
mod watch;
mod work;

use std::path::Path;
use std::sync::{Arc, OnceLock};

pub use check::{Checked, Explained, Tried};
pub use console::{Entering, Inventory, ListedConnection, ListedEnvironment, ListedSecret, ListedVariable};
pub use console::{EntryFilter, ListedFlag, ListedMapping, MappingOverview, MappingPage, Undoing};
pub use data::{LoggedChange, Selection, StreamState};
pub use event::{Event, Listener};
pub use fixtures::Tested;
pub(crate) use fixtures::entries;
pub use history::PastRun;
pub use jobs::JobError;
pub use jobs::{Job, JobLine, crashed, interrupted};
pub use loads::VerifyOptions;
pub use needs::Needs;
pub use overview::{PipelineOverview, ScheduleOverview};
pub use pipeline::RunOptions;
pub use records::RecordStream;
pub use rejects::{ListedReject, Rejects, RejectsOfStream};
pub use rejects::{RejectCause, RejectFilter, RejectPage, RejectSummary, RejectsFormat, ShownReject};
pub use schema::schema;
pub use sensitive::Proposal;
pub use server::{OidcOptions, RoleRule, ServerOptions};
pub use site::{Clearance, Site};
pub use stored::{Preview, StoredStream};
pub use timetable::{Roster, ScheduledPipeline, Timetable};
use transship_core::{Error, Notice, Result};
use transship_store::{Keys, State};
pub use waiting::Waiting;
pub use work::Work;

use self::file::{FILE, ProjectFile};
use self::resolve::Resolved;
use crate::home::Home;
use crate::settings::node::Map;
use crate::{Discovered, Engine};

pub const DEFAULT_ENVIRONMENT: &str = "default";

/// A project, as one environment sees it.
pub struct Project {
    file: ProjectFile,
    keys: Arc<Keys>,
    state: Arc<State>,
    /// The variables of `vars_from`, once one is needed.
    fetched: OnceLock<Result<Map>>,
}

/// Where a command is run, and for which environment.
#[derive(Clone, Copy)]
pub struct Surroundings<'a> {
    pub folder: &'a Path,
    pub environment: &'a str,
    /// They come before all that the project file says.
    pub variables: &'a [(String, String)],
}

impl Project {
    pub fn exists(folder: &Path) -> bool {
        folder.join(FILE).exists()
    }

    pub fn open(around: &Surroundings) -> Result<Self> {
        Self::of(ProjectFile::read(around)?)
    }

    fn of(file: ProjectFile) -> Result<Self> {
        let keys = Arc::new(file.keys()?);
        let state =
            Arc::new(State::open_at(&file.state_place()?, &file.working_folder(), &file.environment, keys.clone())?);
        Ok(Self { file, keys, state, fetched: OnceLock::new() })
    }

    pub fn state(&self) -> &State {
        &self.state
    }

    /// Says that a master key was made, if one was.
    pub fn key_notice(&self) -> Option<Notice> {
        self.keys.notice()
    }

    fn home(&self) -> Home {
        Home { keys: self.keys.clone(), state: Some(self.state.clone()) }
    }

    /// Lists the streams of a connection, given by its name, URL or path.
    pub fn discover(&self, engine: &Engine, name: &str) -> Result<Vec<Discovered>> {
        let mut scope = self.scope();
        let found = self
            .named_connection(name, &mut scope)
            .and_then(|connection| engine.discover_in(&connection, &self.home()));
        let mask = |error: Error| error.rewritten(|text| scope.mask(text));
        Ok(found
            .map_err(mask)?
            .into_iter()
            .map(|stream| Discovered { error: stream.error.map(mask), ..stream })
            .collect())
    }
}
