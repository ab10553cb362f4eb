//! `store.NAME`.

use std::fs;

use crate::support::{Sandbox, check_each, read};

const PLANTED: &str = "planted-7f3a9c";

fn project() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("transship.yaml", "pipelines: {p: {steps: {s: {from: t.csv, to: store.raw}}}}");
    sandbox.write("t.csv", format!("id,secret_column,at\n1,{PLANTED},2031-04-05\n2,b,2031-04-06\n"));
    sandbox
}

/// The stream's manifest, and then its files.
fn stored(sandbox: &Sandbox) -> Vec<String> {
    sandbox.files(".transship").into_iter().filter(|file| file.contains("/store/raw/t/")).collect()
}

#[test]
fn nothing_is_in_clear_at_any_point_of_a_run() {
    let to = "{url: store.raw, parquet: {compression: none}}";
    let step = format!("{{from: t.csv, to: {to}, key: id, cursor: at, partition_by: [secret_column]}}");
    for fault in 1.. {
        let sandbox = project();
        sandbox.write("transship.yaml", format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}"));
        let killed = sandbox.run(&format!("TRANSSHIP_FAULT={fault} transship run"));
        for file in sandbox.files(".transship").iter().filter(|file| file.contains("/store/")) {
            let text = format!("{file} {}", String::from_utf8_lossy(&fs::read(sandbox.path(file)).unwrap()));
            assert!(![PLANTED, "secret_column", "cursor"].iter().any(|word| text.contains(word)), "{file}");
        }
        sandbox.run("transship run").succeeds();
        assert_eq!(sandbox.copy("store.raw - --format csv").stdout, sandbox.read("t.csv"));
        if !killed.stderr.contains("aborted at") {
            assert!(fs::read(sandbox.path(&stored(&sandbox)[1])).unwrap().ends_with(b"PARE"));
            break;
        }
    }
}

#[test]
fn every_change_to_its_files_is_an_error() {
    type Change = fn(&Sandbox, &[String]);
    fn flip(sandbox: &Sandbox, file: &str, at: impl Fn(usize) -> usize) {
        let mut bytes = fs::read(sandbox.path(file)).unwrap();
        let at = at(bytes.len());
        bytes[at] ^= 1;
        sandbox.write(file, bytes);
    }
    let changes: [(&str, Change); 7] = [
        ("page", |sandbox, files| flip(sandbox, &files[1], |_| 30)),
        ("footer", |sandbox, files| flip(sandbox, &files[1], |length| length - 40)),
        ("manifest", |sandbox, files| flip(sandbox, &files[0], |length| length / 2)),
        ("file removed", |sandbox, files| fs::remove_file(sandbox.path(&files[2])).unwrap()),
        ("manifest removed", |sandbox, files| fs::remove_file(sandbox.path(&files[0])).unwrap()),
        ("another's file", |sandbox, files| drop(sandbox.run(&format!("cp {} {}", files[1], files[2])).succeeds())),
        ("plain file", |sandbox, files| {
            sandbox.copy("t.csv plain.parquet");
            let (mut plain, size) =
                (fs::read(sandbox.path("plain.parquet")).unwrap(), sandbox.path(&files[1]).metadata().unwrap().len());
            // Room before the footer is never read.
            let footer =
                plain.len() - 8 - u32::from_le_bytes(*plain[plain.len() - 8..].first_chunk().unwrap()) as usize;
            plain.splice(footer..footer, vec![0; size as usize - plain.len()]);
            sandbox.write(&files[1], plain);
            assert_eq!(read::parquet(sandbox.path(&files[1])).len(), 2);
        }),
    ];
    check_each(changes, |_, change| {
        let sandbox = project();
        (0..2).for_each(|_| drop(sandbox.copy("t.csv store.raw --mode append")));
        change(&sandbox, &stored(&sandbox));
        let outcome = sandbox.try_copy("store.raw out.csv").says(&["altered", "hint: "]);
        assert!(outcome.code != 0 && !sandbox.path("out.csv").exists(), "{outcome}");
    });
}

#[test]
fn another_projects_store_cannot_be_read() {
    let (own, other) = (project(), project());
    own.copy("t.csv store.raw");
    other.copy("t.csv store.raw");
    let files = [stored(&own), stored(&other)];
    fs::copy(other.path(&files[1][0]), own.path(&files[0][0])).unwrap();
    own.try_copy("store.raw out.csv").fails(2, &["the key is wrong"]);
}

#[test]
fn inside_a_project_the_name_is_the_stores() {
    let sandbox = project();
    sandbox.write("store.csv", "id\n7\n");
    sandbox.try_copy("store.csv -").fails(2, &["nothing has been written to store.csv", "./store.csv"]);
    sandbox.copy("./store.csv store.csv").says(&["not a file"]);
    sandbox.try_copy("store.raw -").fails(2, &["nothing has been written to store.raw", "the store has store.csv"]);
    sandbox.try_copy("t.csv store.raw --format csv").fails(2, &["always encrypted Parquet"]);
    fs::remove_file(sandbox.path("transship.yaml")).unwrap();
    sandbox.copy("store.csv store.sqlite");
    assert_eq!(read::sqlite(sandbox.path("store.sqlite"), "select id from store"), ["7"]);
    sandbox.refuses("t.csv store.raw", 2, &["no project"]);
}

#[test]
fn nested_sparse_and_many_rows_come_back_the_same() {
    let sandbox = project();
    let row = |id: usize| {
        let rare = if id % 500_000 == 499_999 { "\"x\"" } else { "null" };
        format!("{{\"id\":{id},\"o\":{{\"a\":[{}],\"b\":\"t{}\"}},\"rare\":{rare}}}\n", id % 3, id % 7)
    };
    sandbox.write("t.jsonl", (0..1_100_000).map(row).collect::<String>());
    sandbox.copy("t.jsonl store.raw --threads 1");
    sandbox.run("transship copy store.raw - | cmp - t.jsonl").succeeds();
}

#[test]
fn a_key_and_refs_that_are_declared_once_travel_on() {
    check_each([("store", "store.raw"), ("folder", "raw/")], |_, between| {
        let sandbox = project();
        sandbox.write("in/a.csv", "id\n1\n").write("in/b.csv", "id,a_id\n5,1\n");
        let first = format!("{{from: in/, to: {between}, key: id, streams: {{a: {{}}, b: {{refs: {{a_id: a}}}}}}}}");
        sandbox.write("transship.yaml", format!("pipelines: {{p: {{steps: {{first: {first}}}}}}}"));
        sandbox.run("transship run").succeeds();
        sandbox.write("b.csv", "id,a_id\n5,2\n").copy(&format!("b.csv {between} --mode merge"));
        (0..2).for_each(|_| drop(sandbox.copy(&format!("{between} db.sqlite --mode merge"))));
        assert_eq!(read::sqlite(sandbox.path("db.sqlite"), "select * from b"), ["5|2"]);
        sandbox.try_copy(&format!("{between} out/ --set checks=no_orphans")).fails(1, &["a_id"]);
    });
}
