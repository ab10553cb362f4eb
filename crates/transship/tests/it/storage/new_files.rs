//! `new_files`: each file, and each row of a folder that transship writes, is taken once.

use transship_connectors::Connection;

use crate::support::{Sandbox, check_each, sorted};

fn project(from: &str) -> Sandbox {
    let (sandbox, step) = (Sandbox::new(), format!("{{from: {from}, to: out/, as: t, mode: append, new_files: true}}"));
    sandbox.write("transship.yaml", format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}"));
    sandbox
}

/// Runs `script` and then the pipeline, which must say `words`. Gives the first column of all that has arrived.
#[track_caller]
fn after(sandbox: &Sandbox, script: &str, words: &[&str]) -> String {
    let outcome = sandbox.run(&format!("set -e; {script}; transship run")).succeeds().says(words);
    assert!(!words.is_empty() || !outcome.stderr.contains("taken"), "{outcome}");
    let csv = sandbox.copy("out/ - --format csv").stdout;
    csv.lines().skip(1).map(|row| row.split(',').next().unwrap()).collect::<Vec<_>>().join(" ")
}

#[test]
fn content_decides_what_is_new() {
    check_each([("glob", "'in/t/*.csv'"), ("folder", "in/")], |_, from| {
        let sandbox = project(from);
        sandbox.write("in/t/a.csv", "id\n1\n").write("in/t/b.csv", "id\n2\n");
        assert_eq!(after(&sandbox, ":", &[]), "1 2");
        assert_eq!(after(&sandbox, "touch -d 2031-01-01 in/t/a.csv; cp in/t/b.csv b; mv b in/t/b.csv", &[]), "1 2");
        assert_eq!(after(&sandbox, "printf 'id\\n3\\n' > in/t/0.csv; mv in/t/a.csv a", &[]), "1 2 3");
        assert_eq!(after(&sandbox, "cp a in/t/a.csv; mv in/t/0.csv in/t/done.csv", &[]), "1 2 3");
        assert_eq!(after(&sandbox, "printf 'id\\n4\\n' > in/t/b.csv", &["other content", "b.csv"]), "1 2 3 4");
        assert_eq!(after(&sandbox, "cp a in/t/c.csv", &["same content", "c.csv"]), "1 2 3 4 1");
    });
}

#[test]
fn a_file_that_has_grown_gives_its_added_rows() {
    let growths = [
        ("t.csv", r"printf 'id,v\n1,\x22a\x22\n'", r"printf '2,b\n'", r"printf '3,c'"),
        ("t.csv", r"printf '\xef\xbb\xbfid\r\n1\r'", r"printf '\n2'", r"printf '\r\n3\r\n'"),
        ("t.csv", r"printf '\xff\xfei\0d\0\n\x001\0\n\0'", r"printf '2\0\n\0'", r"printf '3\0\n\0'"),
        ("t.csv.gz", r"printf 'id,é\n1,é\n' | gzip", r"printf '2,é\n' | gzip", r"printf '3,é\n' | gzip"),
        ("t.jsonl", r#"echo '{"id":1}'"#, r#"echo '{"id":2,"new":"x"}'"#, r#"echo '{"id":3}'"#),
    ];
    check_each(growths.map(|growth| (growth.1, growth)), |_, (name, first, second, third)| {
        let sandbox = project(name);
        for (more, ids) in [(first, "1"), (second, "1 2"), (third, "1 2 3")] {
            assert_eq!(after(&sandbox, &format!("{more} >> {name}"), &[]), ids);
        }
    });
}

#[test]
fn a_large_file_that_has_grown_keeps_its_line_numbers() {
    let sandbox = project("t.csv");
    after(&sandbox, "(echo id; seq 1 600000) > t.csv", &[]);
    let ids: Vec<String> = (1..=900_000).map(|id| id.to_string()).collect();
    assert!(after(&sandbox, "seq 600001 900000 >> t.csv", &[]) == ids.join(" "));
    sandbox.run("echo 1,2 >> t.csv; transship run").fails(1, &["line 900002"]);
}

#[test]
fn a_line_that_was_taken_unfinished_stops_the_run() {
    let sandbox = project("t.csv");
    assert_eq!(after(&sandbox, "printf 'id\\n1\\n2' > t.csv", &[]), "1 2");
    sandbox.run("echo 5 >> t.csv; transship run").fails(1, &["has grown", "not yet complete", "first 6 bytes"]);
    assert_eq!(after(&sandbox, "truncate -s 6 t.csv", &[]), "1 2");
}

#[test]
fn rows_that_transship_writes_again_are_not_new() {
    check_each([("store", "store.raw"), ("folder", "raw/"), ("text", "raw/ --format csv")], |_, raw| {
        let (sandbox, mut wanted) = (project(raw.split(' ').next().unwrap()), Vec::new());
        let mut pending: Vec<usize> = Vec::new();
        for step in 0..30 {
            // One row is new, and the other comes every fourth time.
            let ids = [step, 100 + step % 4];
            sandbox.write("t.csv", format!("id,step\n{},{step}\n{},{step}\n", ids[0], ids[1]));
            sandbox.copy(&format!("t.csv {raw} --mode merge --key id"));
            pending.retain(|id| !ids.contains(id));
            pending.extend(ids);
            if [2, 3, 12, 29].contains(&step) {
                wanted.append(&mut pending);
                let arrived = after(&sandbox, ":", &[]);
                let arrived = arrived.split(' ').map(|id| id.parse().unwrap()).collect();
                assert_eq!(sorted::<usize>(arrived), sorted(wanted.clone()));
            }
        }
    });
}

#[test]
fn what_cannot_be_followed_is_refused() {
    let sandbox = project("'raw/t/*.parquet'");
    sandbox.write("t.csv", "id\n1\n2\n").copy("t.csv raw/");
    sandbox.run("transship run").fails(2, &["rewrites the files", "raw/t/"]);

    let sandbox = project("raw/");
    sandbox.write("t.csv", "id\n1\n2\n").copy("t.csv raw/t/hand-made.parquet");
    assert_eq!(after(&sandbox, ":", &[]), "1 2");
    sandbox.write("t.csv", "id\n2\n").copy("t.csv raw/ --mode merge --key id");
    sandbox.run("transship run").fails(1, &["written again"]);
}

#[test]
fn an_emptied_folder_can_be_a_source_with_nothing_new() {
    let sandbox = Sandbox::new();
    let open = |path| {
        super::source(&Connection { may_be_empty: true, ..Connection::new(sandbox.path(path).display().to_string()) })
    };
    assert!(open("").streams().unwrap().is_empty());
    let glob = open("orders-*.csv");
    let stream = &glob.streams().unwrap()[0];
    assert!(stream.name.table == "orders" && glob.new_files(stream, None).unwrap().source.is_none());
}

#[test]
fn a_store_that_was_put_back_stops_its_reader() {
    let sandbox = project("store.raw");
    let land = |id: u8| format!("printf 'id\\n{id}\\n' > t.csv; transship copy t.csv store.raw --mode append");
    assert_eq!(after(&sandbox, &format!("{}; transship state backup kept", land(1)), &[]), "1");
    assert_eq!(after(&sandbox, "transship state restore kept --yes", &[]), "1");
    assert_eq!(after(&sandbox, &land(2), &[]), "1 2");
    sandbox.run("transship state restore kept --yes").succeeds();
    for id in [3, 4] {
        sandbox.run(&format!("{}; transship run", land(id))).fails(1, &["earlier state", "reset"]);
    }
    assert_eq!(after(&sandbox, "rm -r out; transship state reset --yes", &[]), "1 3 4");
}
