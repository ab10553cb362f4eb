//! Work that goes on after its request has been answered.

use transship_core::Result;

use crate::app::App;

#[derive(Default)]
pub struct Jobs {}

/// Called before the first request.
pub async fn start(_app: &App) -> Result<()> {
    Ok(())
}

/// Called once the server takes no more connections.
pub async fn stop(_app: &App) {}
