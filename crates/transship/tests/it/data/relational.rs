use std::path::Path;

use super::{expected, reading, total};
use crate::support::{assert_same, data, names_in, read, sorted};

pub const CHINOOK: &str = "relational/chinook/Chinook_Sqlite.sqlite";

/// The folder must hold every table of Chinook, with the values that SQLite gives.
pub fn assert_is_chinook(folder: &Path) {
    let answer = expected("relational");
    let counts = answer["rows"].as_object().unwrap();
    assert_eq!(names_in(folder), sorted(counts.keys().cloned().collect()));
    // A copy, so that opening it cannot touch the original.
    let original = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&original, std::fs::read(data(CHINOOK)).unwrap()).unwrap();
    for (table, count) in counts {
        let spell = "select case when type like 'NUMERIC%' then 'printf(''%.2f'', ' || name || ')'
            when type = 'DATETIME' then 'replace(' || name || ', '' '', ''T'')' else name end";
        let columns = read::sqlite(&original, &format!("{spell} from pragma_table_info('{table}')")).join(",");
        let rows = sorted(read::folder(folder.join(table)));
        assert_eq!(*count, rows.len(), "{table}");
        assert_same(&rows, &sorted(read::sqlite(&original, &format!("select {columns} from {table}"))));
    }
    let invoices = read::folder(folder.join("Invoice"));
    assert_eq!(
        total(invoices.iter().filter_map(|row| row.rsplit('|').next())),
        total(answer["sums"]["Invoice.Total"].as_str())
    );
}

#[test]
#[ignore = "needs the public data sets"]
fn chinook_from_sqlite() {
    let sandbox = reading(CHINOOK);
    sandbox.copy("\"$IN\" out/");
    assert_is_chinook(&sandbox.path("out"));
}

#[test]
#[ignore = "needs the public data sets"]
fn chinook_from_csv_through_sqlite() {
    let sandbox = reading("relational/chinook/csv");
    sandbox.copy("\"$IN\"/ db.sqlite");
    sandbox.copy("db.sqlite out/");
    assert_is_chinook(&sandbox.path("out"));
}
