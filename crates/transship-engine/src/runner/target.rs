//! `transship target`.

use transship_connectors::singer::target::{Receiver, Stdout};
use transship_core::{Error, Result};

use super::{Given, for_runner};
use crate::settings::node::Node;
use crate::{Engine, Progress, Report, Surroundings};

/// The same wherever it is run, since a runner's working folder need not last.
const OWNER: &str = "transship-target";

impl Engine {
    /// Loads the messages on standard input, and prints each state once all before it is committed.
    pub fn run_as_target(&self, given: Given, around: &Surroundings, progress: &Progress) -> Result<Report> {
        let flags = Node::from("-").under("url").under("from").merge(given.settings()?.under("to"));
        let report = self.with_flags(&flags, around, |step, home| {
            if ["-", "/dev/stdout", "/dev/fd/1"].contains(&step.to.url.expose()) {
                return Err(Error::usage("a target prints states on stdout, so its rows cannot go there"));
            }
            let mut print = |state: &str| Stdout.send(format!("{state}\n").as_bytes());
            Ok(crate::singer::load(self, &step, home, OWNER, Box::new(std::io::stdin()), progress, &mut print))
        })?;
        Ok(for_runner(report))
    }
}
