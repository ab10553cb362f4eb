//! A Singer target as a destination.

mod messages;

use std::sync::Arc;

use transship_core::{Destination, Error, Result};

use self::messages::Sender;
pub use self::messages::{Receiver, Stdout};
use crate::{Connection, Context};

pub fn on_stdout(connection: &Connection) -> Box<dyn Destination> {
    Box::new(Sender::new(connection.receiver.clone().unwrap_or_else(|| Arc::new(Stdout))))
}

pub fn destination(_: &Connection, _: &Context) -> Result<Box<dyn Destination>> {
    Err(Error::usage("PLACEHOLDER"))
}
