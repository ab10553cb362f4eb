//! Runs a Singer tap, and commits its messages.

mod bookmark;
pub(crate) mod discovery;
mod fate;
mod keeper;
mod loader;
mod state;
mod tap;
mod unit;

use std::io::Read;

pub use transship_connectors::singer::program::LogLine;
use transship_connectors::singer::tap::Intake;
pub use transship_connectors::singer::tap::ReplicationMethod;
use transship_core::Result;

pub(crate) use self::bookmark::Bookmark;
pub use self::bookmark::Portion;
use self::keeper::Keeper;
use self::loader::{Loader, Sender};
pub(crate) use self::tap::seed_id;
use self::unit::Unit;
use crate::home::Home;
use crate::run::{Membership, Run};
use crate::{Engine, Progress, Report, Step};

/// Runs a step whose source is a tap, and gives the digest of this attempt.
pub(crate) fn run_tap(engine: &Engine, run: &mut Run, membership: Option<Membership>) -> Result<String> {
    Keeper::new(engine, run, membership.clone().unwrap_or_default()).run_tap(membership.as_ref())
}

/// Loads the messages of another runner's tap, for as long as they come. `owner` owns the tables that it makes.
///
/// `on_state` is told a STATE's value once all records before it are committed.
pub(crate) fn load(
    engine: &Engine,
    step: &Step,
    home: &Home,
    owner: &str,
    input: Box<dyn Read + Send>,
    progress: &Progress,
    on_state: &mut dyn FnMut(&str) -> Result<()>,
) -> Report {
    let started = std::time::Instant::now();
    let (mut report, _) = engine.with_run(step, home, progress, |run| {
        step.validate()?;
        let own = step.clone();
        let router = move |name: &str| {
            Some((name.to_owned(), Unit::unlisted(&own, name).transpose()?.ok().and_then(|unit| unit.fields)))
        };
        let intake = Intake::new("standard input".to_owned(), Box::new(router), run.context);
        let mut keeper = Keeper::new(engine, run, Membership { owner: owner.to_owned(), ..Membership::default() });
        keeper.connect()?;
        Loader { keeper: &mut keeper, members: Vec::new(), sender: Sender::Outside(on_state) }.load(
            intake,
            input,
            &|read| read,
        )
    });
    report.notices.extend(home.keys.notice());
    Report { seconds: started.elapsed().as_secs_f64(), ..report }
}
