//! Tests against a real server, which `scripts/test postgres` starts. Each has a database of its own.

mod existing;
mod login;
mod protection;
mod reading;
mod tables;
mod types;

use crate::data::relational::{CHINOOK, assert_is_chinook};
use crate::support::place::System;
use crate::support::{Database, data};

#[test]
#[ignore = "needs PostgreSQL"]
fn conformance() {
    crate::conformance::check(System::Postgres);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn random_tables() {
    crate::round_trip::check_tables(System::Postgres);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_second_attempt_doubles_no_row() {
    crate::large::check_late_surprise(System::Postgres);
}

#[test]
#[ignore = "needs PostgreSQL and the public data sets"]
fn chinook_from_sqlite_to_parquet() {
    let (database, sandbox) = Database::prepared("");
    let sandbox = sandbox.with("IN", data(CHINOOK));
    sandbox.copy("\"$IN\" $DB");
    assert_eq!(database.query(r#"select sum("UnitPrice" * "Quantity") from "InvoiceLine""#), ["2328.60"]);
    assert_eq!(database.key(r#""PlaylistTrack""#), [r#"PRIMARY KEY ("PlaylistId", "TrackId")"#]);
    assert_eq!(database.columns(r#""Invoice""#).last().unwrap(), "Total numeric(10,2) not null");
    sandbox.copy("$DB out/");
    assert_is_chinook(&sandbox.path("out"));
}

#[cfg(debug_assertions)]
mod kill {
    use super::System::Postgres;
    use crate::kill::{Input, check, check_changed_input};

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn one_table() {
        check(Postgres, Input::File);
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn several_tables() {
        check(Postgres, Input::Streams);
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn from_stdin() {
        check(Postgres, Input::Stdin);
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn from_splits() {
        check(Postgres, Input::Large);
    }

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn changed_input_is_a_new_run() {
        check_changed_input(Postgres);
    }
}
