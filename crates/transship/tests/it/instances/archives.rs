//! `archive` moves a file away after its commit.

use super::{ids, project};

#[test]
fn only_committed_files_move_and_none_is_overwritten() {
    let sandbox = project("from: in/, to: out/, archive: done/, streams: [t]");
    sandbox.write("in/t/a.csv", "id\n1\n").write("in/t/bad.csv", "id\n1\n2,2\n").write("in/other.csv", "id\n9\n");
    sandbox.run("transship run").fails(1, &["bad.csv"]);
    sandbox.write("in/t/a.csv", "id\n2\n").run("rm in/t/bad.csv; transship run").succeeds();
    assert_eq!(sandbox.files("in"), ["in/other.csv"]);
    assert_eq!([sandbox.read("done/t/a.csv"), sandbox.read("done/t/a-2.csv")], ["id\n1\n", "id\n2\n"]);
    assert_eq!(ids(&sandbox, "out/"), [1, 2]);
}

#[test]
fn a_file_stays_while_a_program_is_writing_it() {
    let sandbox = project("from: 'in/*.csv', to: out/, archive: in/done/");
    sandbox.write("in/a.csv", "id\n1\n").run("exec 3>>in/a.csv; transship run && echo 2 >&3").succeeds();
    sandbox.run("transship run").succeeds();
    assert_eq!((sandbox.files("in"), ids(&sandbox, "out/")), (vec!["in/done/a.csv".to_owned()], vec![1, 2]));
}

#[test]
fn an_archive_that_would_be_read_is_refused() {
    for archive in ["in/", "in/done/", "link/done"] {
        let sandbox = project(&format!("from: in/, to: out/, archive: {archive}"));
        sandbox.write("in/a.csv", "id\n1\n").run("ln -s in link; transship run").fails(2, &["within the source"]);
        assert_eq!(sandbox.files("in"), ["in/a.csv"]);
    }
    project("from: in/, to: out/, archive: done/, streams: {t: {}}").run("transship check").succeeds();
    project("from: db.sqlite, to: out/, archive: done/").run("transship run").fails(2, &[]);
}

#[cfg(debug_assertions)]
#[test]
fn a_kill_at_any_point_loses_no_file_and_doubles_no_row() {
    for point in 1.. {
        let sandbox = project("from: in/, to: out/, archive: done/");
        // A link is copied, as a file from another disk is.
        sandbox.write("in/t/a.csv", "id\n1\n").write("b.csv", "id\n2\n");
        let killed = sandbox.run(&format!("ln -s ../../b.csv in/t/b.csv; TRANSSHIP_FAULT={point} transship run"));
        sandbox.run("transship run").succeeds();
        assert_eq!(sandbox.run("find in done -name '*.csv' | sort").stdout, "done/t/a.csv\ndone/t/b.csv\n");
        assert_eq!(ids(&sandbox, "out/"), [1, 2]);
        if killed.code == 0 {
            return assert!(point > 5);
        }
    }
}
