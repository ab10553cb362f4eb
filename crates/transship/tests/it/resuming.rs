//! A killed load of a table that is read in ranges. The tests of each database call this.

use crate::support::{Sandbox, read, sorted};

pub const ROWS: i64 = 60_000;

/// `$FROM` has the table `t (id, v, pad)` of about 12 MB, with the ids 1 to [`ROWS`] and `v` equal to `id`.
pub fn check(sandbox: &Sandbox, change: impl Fn(&str)) {
    check_into(sandbox, "out/", || "out/".to_owned(), change);
}

/// `local` gives the path of the folder `to`, or of a new copy of it.
pub fn check_into(sandbox: &Sandbox, to: &str, local: impl Fn() -> String, change: impl Fn(&str)) {
    let command = |options: &str| format!("transship copy \"$FROM\" {to} --stream t {options}");
    let kill = |options: &str| {
        let killed = sandbox.run(&format!("TRANSSHIP_FAULT=2 {} --threads 1", command(options)));
        killed.says(&["aborted at PartStaged"]);
    };
    let rows = || {
        let numbers = |row: String| Vec::from_iter(row.split('|').take(2).map(|number| number.parse::<i64>().unwrap()));
        sorted(read::folder(sandbox.path(local() + "t")).into_iter().map(numbers).collect())
    };
    kill("--cursor v");
    assert!(rows().is_empty());
    // One change in a finished range, and a later one in an unfinished range.
    change(&format!("update t set v = {ROWS} + id where id in (1, {ROWS}); insert into t values ({ROWS} + 1, 0, '')"));
    sandbox.run(&command("--cursor v --threads 2")).succeeds().says(&["spans two snapshots", "60,001"]);
    let resumed = rows();
    assert_eq!(Vec::from_iter(resumed.iter().map(|row| row[0])), Vec::from_iter(1..=ROWS + 1));
    assert_eq!([resumed[0][1], resumed[ROWS as usize - 1][1]], [1, 2 * ROWS]);
    // The cursor has not moved past the change that the load missed.
    sandbox.run(&command("--cursor v")).succeeds();
    assert_eq!(rows()[0], [1, ROWS + 1]);

    change("delete from t where id = 2");
    kill("--mode replace");
    assert_eq!(rows().len() as i64, ROWS + 1);
    sandbox.run(&command("--mode replace")).succeeds().says(&["spans two snapshots"]);
    assert_eq!(rows().len() as i64, ROWS);
    // Other options make another load.
    kill("--mode replace");
    assert!(!sandbox.run(&command("--mode replace --select id --select v")).succeeds().stderr.contains("snapshots"));
    assert!(rows().len() as i64 == ROWS && !sandbox.files(&local()).concat().contains("stage-"));
}
