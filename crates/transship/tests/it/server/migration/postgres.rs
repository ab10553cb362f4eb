//! What is entered, with the state in a real PostgreSQL.

use serde_json::json;

use super::environments::{PROJECT, an_environment_lives_and_is_erased};
use super::{ACME, enter, serving};
use crate::support::{Database, Sandbox};

#[test]
#[ignore = "needs PostgreSQL"]
fn environments_are_kept_in_the_shared_state() {
    let database = Database::new();
    an_environment_lives_and_is_erased(&Sandbox::new(), &format!("state: {}\n{PROJECT}", database.url()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn an_entered_password_is_literal_within_a_url() {
    let (database, sandbox, password) = (Database::new(), Sandbox::new(), "p@ss/w?rd#%41");
    let (user, host) = (&database.name, format!("127.0.0.1:{}", database.port));
    database.query(&format!("create role {user} login password '{password}'"));
    let project = format!("connections: {{db: 'postgres://{user}:${{secret:word}}@${{var:host}}/{user}'}}");
    let server = serving(&sandbox, &project);
    for (word, is_right) in [("wrong", false), (password, true)] {
        enter(&server, json!({"host": host}), json!({"word": word})).ok();
        let tested = server.post(&format!("{ACME}/connections/db/test"), json!({})).ok();
        assert_eq!(tested["ok"], is_right, "{tested}");
    }
}
