//! Workbooks, read and written.

mod bad_input;
pub mod book;
mod reading;
mod writing;

use crate::support::Sandbox;

/// A sandbox with `in.xlsx`, whose one sheet has these rows.
fn with_rows(rows: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in.xlsx", book::of(&[("Data", book::sheet(rows))]));
    sandbox
}
