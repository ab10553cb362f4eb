//! Who is asking, whether they may, and the record of what they did.

mod audit;
mod caller;
mod cookies;
mod gate;
mod identity;
mod oidc;
mod passwords;
mod perimeter;
mod throttle;

pub use audit::Deed;
pub use caller::Caller;
pub use cookies::{SESSION, csrf_token};
pub use gate::{Rule, gate};
pub use identity::Identity;
pub use oidc::{Attempt, Provider};
pub use passwords::Passwords;
pub use perimeter::perimeter;
pub use throttle::Peer;
