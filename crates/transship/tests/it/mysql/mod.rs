//! Tests against a real MariaDB or MySQL, which `scripts/test mysql` and `mysql9` start. Each has a database of its own.

mod login;
mod reading;
mod writing;

use crate::support::place::System;

#[test]
#[ignore = "needs MariaDB"]
fn conformance() {
    crate::conformance::check(System::MySql);
}

#[test]
#[ignore = "needs MariaDB"]
fn random_tables() {
    crate::round_trip::check_tables(System::MySql);
}

#[cfg(debug_assertions)]
#[test]
#[ignore = "needs MariaDB"]
fn a_killed_copy_lands_once() {
    use crate::kill::{Input, check};
    check(System::MySql, Input::Streams);
    check(System::MySql, Input::Large);
}

#[cfg(debug_assertions)]
#[test]
#[ignore = "needs MariaDB"]
fn a_killed_load_resumes_at_its_unfinished_ranges() {
    let (database, sandbox) = crate::support::MariaDb::prepared(&format!(
        "create table t (id int primary key, v int, pad char(200));
         insert into t select seq, seq, repeat('x', 200) from {}; analyze table t",
        crate::support::MariaDb::counting(crate::resuming::ROWS as usize)
    ));
    crate::resuming::check(&sandbox.with("FROM", database.url()), |sql| drop(database.query(sql)));
}

#[cfg(all(feature = "cluster", debug_assertions))]
#[test]
#[ignore = "needs MariaDB"]
fn executors_stage_each_part_once() {
    crate::cluster::engine::assert_a_part_counts_once(System::MySql);
}
