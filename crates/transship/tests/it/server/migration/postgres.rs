//! What is entered, with the state in a real PostgreSQL.

use super::environments::{PROJECT, an_environment_lives_and_is_erased};
use crate::support::{Database, Sandbox};

#[test]
#[ignore = "needs PostgreSQL"]
fn environments_are_kept_in_the_shared_state() {
    let database = Database::new();
    an_environment_lives_and_is_erased(&Sandbox::new(), &format!("state: {}\n{PROJECT}", database.url()));
}
