//! Where the connectors and formats that a program adds are asked for.

use std::sync::{Arc, OnceLock};

use transship_core::Result;
use transship_formats::plugin::Codec;
use transship_formats::{Format, Syntax};

use crate::{Connection, Connector};

/// As a connector, it serves the URLs that no built-in one accepts.
pub trait Added: Connector {
    fn codec(&self, extension: &str, connection: &Connection) -> Result<Arc<dyn Codec>>;
}

pub static ADDED: OnceLock<&'static dyn Added> = OnceLock::new();

/// `None` for a built-in format.
pub(crate) fn codec(format: Format, connection: &Connection) -> Result<Option<Arc<dyn Codec>>> {
    match (format.syntax, ADDED.get()) {
        (Syntax::Plugin(extension), Some(added)) => added.codec(extension, connection).map(Some),
        _ => Ok(None),
    }
}
