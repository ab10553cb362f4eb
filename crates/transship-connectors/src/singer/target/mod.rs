//! A Singer target as a destination.

mod messages;
mod program;

use std::sync::Arc;

use transship_core::{Destination, Result};

use self::messages::Sender;
pub use self::messages::{Receiver, Stdout};
use crate::{Connection, Context};

pub fn on_stdout(connection: &Connection) -> Box<dyn Destination> {
    Box::new(Sender::new(connection.receiver.clone().unwrap_or_else(|| Arc::new(Stdout))))
}

pub fn destination(connection: &Connection, context: &Context) -> Result<Box<dyn Destination>> {
    Ok(Box::new(Sender::new(Arc::new(program::Program::new(connection, context)?))))
}
