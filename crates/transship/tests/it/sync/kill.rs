//! Kills the second run of an incremental pipeline at each fault point in turn.

use super::{rows, sqlite};
use crate::support::{Sandbox, check_each};

const SECRET: &str = "planted-secret-7731";
const VALUE: &str = "planted-value-4410";

const PROJECT: &str = "
pipelines:
  sync:
    steps:
      land:
        from: ../in.sqlite
        to: store.raw
        cursor: v
        on_error: reject
        checks: [\"v > 0 or note = '${secret:token}'\"]
      files: {from: ../drop/, to: store.files, new_files: true}
      publish:
        from: store.raw
        to: out.sqlite
        streams:
          log: {cursor: v, select: [id, v]}
          totals: {sql: 'select count(*) as n, sum(people.v * f.weight) as total from people join store.files.weights f using (id)'}
";

/// After a first run, with new rows waiting. The sources are outside the folder that must stay clean.
fn prepared() -> Sandbox {
    let sandbox = Sandbox::new();
    let insert = |values: &str| format!("replace into people values {values}; insert into log values {values};");
    let tables = "create table people (id integer primary key, v integer, note text); create table log (id integer, v integer, note text);";
    sqlite(&sandbox, "../in.sqlite", &format!("{tables} {}", insert(&format!("(1, 1, '{VALUE}'), (2, 2, 'b')"))));
    sandbox.write("transship.yaml", PROJECT).write("../drop/weights/a.csv", "id,weight\n1,10\n2,20\n");
    sandbox.run(&format!("echo {SECRET} | transship secret set token && transship run")).succeeds();
    sqlite(&sandbox, "../in.sqlite", &insert(&format!("(1, 3, '{VALUE}'), (3, 2, 'c'), (4, null, 'd')")));
    sqlite(&sandbox, "../in.sqlite", &format!("insert into log values (5, null, '{VALUE}')"));
    sandbox.write("../drop/weights/b.csv", "id,weight\n3,30\n");
    sandbox.write("transship.yaml", PROJECT.replace("v > 0", "id < 4 and coalesce(v, 1) > 0"));
    sandbox
}

fn result(sandbox: &Sandbox) -> Vec<Vec<String>> {
    let places = [
        "store.raw --stream people",
        "store.raw --stream log",
        "store.files",
        "out.sqlite --stream log",
        "out.sqlite --stream totals",
    ];
    let rejects = sandbox.run("transship rejects export").succeeds().rows();
    let rejects = rejects.iter().map(|reject| format!("{} {}", reject["_stream"], reject["id"])).collect();
    places.iter().map(|place| rows(sandbox, place)).chain([crate::support::sorted(rejects)]).collect()
}

#[track_caller]
fn assert_nothing_leaks(sandbox: &Sandbox, output: &str) {
    assert!(!output.contains(SECRET) && !output.contains(VALUE), "{output}");
    sandbox.run(&format!("! grep -r -a -l -e {SECRET} -e {VALUE} . $TMPDIR $HOME $XDG_CONFIG_HOME")).succeeds();
}

#[test]
fn a_rerun_after_a_kill_equals_an_undisturbed_run() {
    let calm = prepared();
    calm.run("transship run").fails(3, &["3 rows are set aside"]);
    let wanted = result(&calm);
    assert_eq!(wanted[4], ["3,130"]);
    let killed = (1..).map(|point| (point, prepared())).map_while(|(point, sandbox)| {
        let outcome = sandbox.run(&format!("TRANSSHIP_FAULT={point} transship run -v"));
        outcome.stderr.contains("aborted at").then_some((point, (sandbox, outcome)))
    });
    check_each(killed, |_, (sandbox, outcome)| {
        assert_nothing_leaks(&sandbox, &outcome.to_string());
        let rerun = sandbox.run("transship run -v --threads 3");
        assert!([0, 3].contains(&rerun.code), "{outcome}\n{rerun}");
        assert_eq!(result(&sandbox), wanted, "{outcome}");
        assert_nothing_leaks(&sandbox, &rerun.to_string());
    });
}

#[test]
fn a_killed_retry_adds_its_rows_once() {
    let killed = (1..).map_while(|point| {
        let sandbox = super::project("{from: t.csv, to: out/, on_error: reject, checks: [n > 2]}");
        sandbox.write("t.csv", "n\n1\n2\n3\n").run("transship run").fails(3, &[]);
        super::set_step(&sandbox, "{from: t.csv, to: out/, on_error: reject, checks: [n > 1]}");
        let outcome = sandbox.run(&format!("TRANSSHIP_FAULT={point} transship rejects retry"));
        outcome.stderr.contains("aborted at").then_some((point, sandbox))
    });
    check_each(killed, |_, sandbox| {
        sandbox.run("transship rejects retry").fails(3, &[]);
        assert_eq!(rows(&sandbox, "out/"), ["2", "3"]);
        assert_eq!(sandbox.run("transship rejects export").succeeds().rows().len(), 1);
    });
}
