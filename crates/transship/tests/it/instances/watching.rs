//! A watching run takes each file once it is complete.

use super::{WAITING, ids, project};
use crate::support::Sandbox;

#[test]
fn every_step_takes_its_files_as_they_are_completed() {
    let sandbox = Sandbox::new();
    let step = |name: &str| format!("{name}: {{from: {name}/, to: out-{name}/, new_files: true, settle: 200ms}}");
    sandbox.write("transship.yaml", format!("pipelines: {{p: {{steps: {{{}, {}}}}}}}", step("one"), step("two")));
    sandbox.write("one/t/a.csv", "id\n1\n").write("two/t/bad.csv", "id\n1\n2,2\n");
    let outcome = sandbox.run(&format!(
        r"{WAITING} set -e
        transship run --watch --json & watcher=$!
        await has out-one/ 1
        exec 3>one/t/slow.csv; printf 'id\n2\n3' >&3
        printf 'id\n4\n' > one/t/b.csv.part; printf 'id\n7\n' > two/t/a.csv
        await has out-two/ 1
        runs=$(transship runs | wc -l); sleep 1
        test $(transship runs | wc -l) = $runs
        test $(transship copy out-one/ - -q | wc -l) = 1
        echo 0 >&3; exec 3>&-; mv one/t/b.csv.part one/t/b.csv; printf 'id\n8\n' > two/t/bad.csv
        await has out-one/ 4; await has out-two/ 2
        kill $watcher; wait $watcher"
    ));
    let outcome = outcome.succeeds();
    assert_eq!(outcome.stderr.matches("bad.csv is left out").count(), 1, "{outcome}");
    assert_eq!(outcome.report()["streams"][0]["written"], 4);
    assert_eq!([ids(&sandbox, "out-one/"), ids(&sandbox, "out-two/")], [vec![1, 2, 4, 30], vec![7, 8]]);
}

#[test]
fn a_step_may_ask_for_it_and_drain_turns_it_off() {
    let sandbox = project("from: in/, to: out.sqlite, watch: true, settle: 100ms, archive: in/_done/");
    sandbox.write("in/t/a.csv", "id\n1\n").run("transship run --drain").succeeds();
    let script = "transship run & printf 'id\\n2\\n' > in/t/b.csv; await test -e in/_done/t/b.csv; kill $!; wait $!";
    sandbox.run(&format!("{WAITING} {script}")).succeeds();
    assert_eq!(ids(&sandbox, "out.sqlite"), [1, 2]);
}

#[test]
fn a_wrong_setting_ends_it() {
    project("from: misspelt/, to: out/, settle: 100ms").run("transship run --watch").fails(2, &["does not exist"]);
    let sandbox = Sandbox::new();
    sandbox.write("transship.yaml", "pipelines: {p: {steps: {s: {from: in/, to: out/}}}}");
    sandbox.run("transship run --watch").fails(2, &["nothing to watch", "new_files"]);
}

#[test]
fn a_cursor_waits_for_a_failed_file_through_later_passes() {
    for (mend, expected) in [(r"printf 'id\n1\n2\n' > in/t/a.csv", vec![1, 2, 3]), ("rm in/t/a.csv", vec![3])] {
        let sandbox = project("from: in/, to: out/, cursor: id, settle: 100ms");
        sandbox.write("in/t/a.csv", "id\n1\n2,2\n");
        let script = format!(
            r"{WAITING} set -e
            transship run --watch 2>log & watcher=$!
            await grep -q 'left out' log
            printf 'id\n3\n' > in/t/b.csv; sleep 1
            {mend}; await has out/ {}
            kill $watcher; wait $watcher",
            expected.len()
        );
        sandbox.run(&script).succeeds();
        assert_eq!(ids(&sandbox, "out/"), expected);
    }
}

#[cfg(target_os = "linux")]
#[test]
fn a_file_that_could_not_be_read_is_tried_again_unchanged() {
    let sandbox = project("from: in/, to: out/, settle: 30ms");
    sandbox.write("in/t/a.csv", "id\n1\n");
    let script = format!(
        r"{WAITING} set -e
        test $EUID != 0 || plainly='setpriv --bounding-set=-dac_override,-dac_read_search'
        chmod 0 in/t/a.csv; $plainly transship run --watch 2>log & watcher=$!
        await grep -q 'left out' log
        chmod 644 in/t/a.csv; await has out/ 1
        kill $watcher; wait $watcher"
    );
    sandbox.run(&script).succeeds();
    assert_eq!(ids(&sandbox, "out/"), [1]);
}
