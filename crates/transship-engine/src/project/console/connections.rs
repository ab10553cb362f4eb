//! Lists a project's connections, and tries one.

use serde::Serialize;
use transship_connectors::files::store_name;
use transship_core::{Error, Result, names};
use utoipa::ToSchema;

use super::inventory::{Group, without_passwords};
use super::{Console, shape, split};
use crate::project::values::Fetching;
use crate::project::{Project, Tried};
use crate::settings::filled::{Filled, Source};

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
        let is_password = piece.is_entered && piece.range.start > 0 && passwords.iter().any(|own| piece.touches(own));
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
            let may_lack = |source| source == Source::Secret || (source == Source::Variable && self.file.vars_from.is_none());
            let lacked = options.iter().flat_map(|own| &own.pieces).filter(|own| !own.is_known && may_lack(own.source));
            let missing: indexmap::IndexSet<String> = lacked.map(|own| split(&own.reference).1.to_owned()).collect();
            let (name, missing) = (owner.clone(), missing.into_iter().collect());
            Some(ListedConnection { name, kind: kind(url), place: Some(shown(url)), missing })
        };
        // They come first.
        let count = self.file.connections.keys().filter(|name| self.file.named(name).is_ok()).count();
        Ok(groups.iter().take(count).filter_map(listed).collect())
    }

    /// Reaches a named connection with its credentials, and changes nothing there. A failure is in the answer.
    pub fn test_connection(&self, name: &str) -> Result<Tried> {
        if !self.file.has_connection(name) {
            let known: Vec<&String> = self.file.connections.keys().collect();
            return Err(Error::absent(format!("there is no connection {name:?}")).hint(names::suggest(name, &known)));
        }
        let mut scope = self.scope();
        let outcome = self.reach(name, &mut scope);
        let error = outcome.as_ref().err().map(|error| error.clone().rewritten(|text| scope.mask(text)));
        Ok(Tried { name: name.to_owned(), streams: outcome.unwrap_or_default(), error })
    }
}
