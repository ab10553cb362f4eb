//! Lists a project's connections, and tries one.

use std::time::Duration;

use serde::Serialize;
use transship_connectors::files::{self, store_name};
use transship_connectors::http::{self, Http, Span};
use transship_connectors::{Connection, Connector};
use transship_core::{Error, Place, Result, names, parallel};
use utoipa::ToSchema;

use super::inventory::{Group, without_passwords};
use super::{Console, shape, split};
use crate::project::check::count_streams;
use crate::project::credentials::is_credential;
use crate::project::values::Fetching;
use crate::project::{Project, Tried};
use crate::settings::Scope;
use crate::settings::filled::{Filled, Source};

/// A person is waiting.
const PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug, Serialize, ToSchema)]
pub struct ListedConnection {
    pub name: String,
    /// `api`, `files`, `store`, `singer`, or a URL's scheme such as `postgres`. Null while its address is not known.
    pub kind: Option<String>,
    /// Its address, with references in the place of secrets and of what is not set.
    pub place: Option<String>,
    /// The variables and secrets that it lacks.
    pub missing: Vec<String>,
}

fn shown(url: &Filled) -> String {
    let (mut text, passwords) = (url.text.clone(), shape::passwords(url));
    for piece in url.pieces.iter().rev() {
        let is_credential = passwords.iter().any(|own| piece.touches(own)) || is_credential(split(&piece.reference).1);
        let is_password = piece.is_entered && piece.range.start > 0 && is_credential;
        if piece.is_hidden() || !piece.is_known || is_password {
            text.replace_range(piece.range.clone(), &piece.reference);
        }
    }
    without_passwords(&text)
}

fn kind(url: &Filled) -> Option<String> {
    let scheme = url.text.split_once(':').map(|(scheme, _)| scheme.to_lowercase());
    // Only a word is shown, and so nothing of a secret that is no URL.
    let is_scheme = |scheme: &String| url.text.contains("://") && scheme.len() < 12 || scheme == "odbc";
    match scheme.filter(is_scheme) {
        _ if url.pieces.iter().any(|piece| !piece.is_known && piece.range.start == 0) => None,
        Some(scheme) if scheme.starts_with("http") => Some("api".to_owned()),
        None => Some(if store_name(&url.text).is_some() { "store" } else { "files" }.to_owned()),
        scheme => scheme,
    }
}

impl Project {
    /// Those that have a place. It touches none.
    pub fn connections(&self) -> Result<Vec<ListedConnection>> {
        let groups = self.survey(&Console::read(&self.file, &self.state)?, Fetching::Offline);
        let listed = |Group { owner, options }: &Group| {
            let url = options.iter().find(|option| option.keys == ["url"])?;
            let may_lack =
                |source| source == Source::Secret || (source == Source::Variable && self.file.vars_from.is_none());
            let lacked = options.iter().flat_map(|own| &own.pieces).filter(|own| !own.is_known && may_lack(own.source));
            let missing: indexmap::IndexSet<String> = lacked.map(|own| split(&own.reference).1.to_owned()).collect();
            let (name, missing) = (owner.clone(), missing.into_iter().collect());
            Some(ListedConnection { name, kind: kind(url), place: Some(shown(url)), missing })
        };
        // They come first.
        let is_sound = |name: &&String| self.file.has_connection(name) && self.file.named(name).is_ok();
        let count = self.file.connections.keys().filter(is_sound).count();
        Ok(groups.iter().take(count).filter_map(listed).collect())
    }

    /// Whether a step writes to it, so that it need not be there yet.
    fn is_written(&self, name: &str) -> bool {
        let names_it = |(path, text, _): &(String, &str, &Place)| {
            *text == name
                && ["to", "archive"].contains(&path.trim_end_matches(".use").rsplit('.').next().unwrap_or_default())
        };
        self.file.with_all_files().iter().any(|file| file.leaves("").iter().any(names_it))
    }

    fn reach(&self, name: &str, scope: &mut Scope) -> Result<Option<usize>> {
        let (mut connection, context) = (self.unplaced(name, scope)?, self.home().context(1));
        connection.resolve_path(&self.file.folder);
        if Http.accepts(connection.url.expose()) {
            let connection = Connection { timeout: Some(Span(PATIENCE)), ..connection };
            let count = Some(connection.streams.len()).filter(|count| *count > 0);
            return http::probe(&connection, context.memory()).map(|()| count);
        }
        // A target would have to be given rows.
        if connection.target.is_some() && connection.tap.is_none() {
            return transship_connectors::find(&connection)?.destination(&connection, &context).map(|_| None);
        }
        let is_written = self.is_written(name);
        // What is written to a folder need not be streams.
        if is_written && connection.url.expose().ends_with('/') && files::check(&connection).is_ok() {
            return files::locate(&connection, &context)?.names("").map(|_| None);
        }
        count_streams(&connection, &context, is_written)
    }

    /// Reaches a named connection with its credentials, and changes nothing there. A failure is in the answer.
    pub fn test_connection(&self, name: &str) -> Result<Tried> {
        if !self.file.has_connection(name) {
            let known: Vec<&String> = self.file.connections.keys().collect();
            return Err(Error::absent(format!("there is no connection {name:?}")).hint(names::suggest(name, &known)));
        }
        let mut scope = self.scope();
        let outcome = parallel::guarded(|| self.reach(name, &mut scope));
        let error = outcome.as_ref().err().map(|error| error.clone().rewritten(|text| self.as_shown(text, &scope)));
        Ok(Tried { name: name.to_owned(), streams: outcome.unwrap_or_default(), error })
    }
}
