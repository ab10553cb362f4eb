//! Tests against real servers, which `scripts/test mongodb` starts. Each has a database of its own.

mod database;
mod login;
mod reading;
mod types;
mod writing;

pub use self::database::Database;
use crate::support::place::System;

#[test]
#[ignore = "needs MongoDB"]
fn conformance() {
    crate::conformance::check(System::MongoDb);
}

#[cfg(debug_assertions)]
mod kill {
    use super::System::MongoDb;
    use crate::kill::{Input, check, check_changed_input};

    #[test]
    #[ignore = "needs MongoDB"]
    fn one_collection() {
        check(MongoDb, Input::File);
    }

    #[test]
    #[ignore = "needs MongoDB"]
    fn from_splits() {
        check(MongoDb, Input::Large);
    }

    #[test]
    #[ignore = "needs MongoDB"]
    fn changed_input_is_a_new_run() {
        check_changed_input(MongoDb);
    }
}

#[cfg(all(feature = "cluster", debug_assertions))]
#[test]
#[ignore = "needs MongoDB"]
fn executors_stage_each_part_once() {
    crate::cluster::engine::assert_a_part_counts_once(System::MongoDb);
}
