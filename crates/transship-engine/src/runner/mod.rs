//! Any connection as a Singer tap or target for other runners.

mod bookmarks;
mod catalog;
mod members;
mod tap;
mod target;

use std::path::Path;

use serde::de::DeserializeOwned;
use transship_core::{Error, Kind, Place, Result};

pub use self::tap::TapFiles;
use crate::settings::node::Node;
use crate::settings::{cascade, yaml};
use crate::{Report, Step, StreamOptions};

/// A connection, as the command line and a runner's config file give it.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    /// A connection's name, a URL or a path.
    pub connection: Option<&'a str>,
    /// A JSON object with a connection's settings.
    pub config: Option<&'a Path>,
}

impl Given<'_> {
    /// The connection's settings, with its name as `url`.
    fn settings(self) -> Result<Node> {
        let mut settings = self.config.map_or_else(|| Ok(Node::default()), read_json_tree)?;
        settings.entries("the config")?;
        let named = settings.take("connection");
        let url = self.connection.map(Node::from).or(named).or_else(|| settings.take("url")).ok_or_else(|| {
            Error::usage("no connection is given")
                .hint("name one after the command, or as \"connection\" in the file of `--config`")
        })?;
        Ok(settings.merge(url.under("url")))
    }
}

/// It is written again, since YAML lacks some of JSON's escapes.
pub(crate) fn read_json_tree(path: &Path) -> Result<Node> {
    yaml::parse(&format!("{:#}", read_json::<serde_json::Value>(path)?), path)
}

/// A runner may hand over an empty file in the place of none.
fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = yaml::text(path)?;
    let json = Some(text.trim_start_matches('\u{feff}')).filter(|json| !json.trim().is_empty());
    serde_json::from_str(json.unwrap_or("{}")).map_err(|cause| {
        Error::new(Kind::Usage, format!("the file cannot be read: {cause}")).at(Place::source(path.display()))
    })
}

fn options_of<'a>(step: &'a Step, stream: &str) -> &'a StreamOptions {
    let rules: Vec<String> = step.streams.iter().map(|(rule, _)| rule.clone()).collect();
    cascade::rule_for(stream, &rules).map_or(&step.options, |at| &step.streams[at].1)
}

/// A runner takes exit code 0 to mean that all is done, and has a config where a copy has flags.
fn for_runner(report: Report) -> Report {
    let adapted = |error: Error| match error.kind() {
        Kind::Closed => error.with_kind(Kind::System),
        _ if error.to_string().contains("`--") => {
            error.hint(r#"here such an option goes into the file of `--config`, as in {"mode": "merge"}"#)
        }
        _ => error,
    };
    Report { error: report.error.map(adapted), ..report }
}
