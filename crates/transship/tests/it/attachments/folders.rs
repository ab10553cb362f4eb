//! Rows that give paths in a file connection.

use super::{content, rows};
use crate::support::Sandbox;

fn project(step: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let step =
        format!("{{from: in/, to: store.raw, attachments: {{path: {{from: docs/, to: blobs/, as: file}}}}, {step}}}");
    sandbox.write("transship.yaml", format!("pipelines:\n  p: {{steps: {{s: {step}}}}}\n")).write("docs/a.txt", "a");
    sandbox
}

#[track_caller]
fn contents(sandbox: &Sandbox) -> Vec<String> {
    rows(sandbox, "select file from t order by id").iter().map(|row| content(sandbox, &row["file"])).collect()
}

#[test]
fn a_row_cannot_leave_the_folder() {
    let sandbox = project("");
    sandbox.write("docs/sub/b é.txt", "b").write("secret.txt", "secret").write("docs2/c.txt", "secret");
    sandbox.run("ln -s ../secret.txt docs/link.txt && ln -s .. docs/up && mkfifo docs/pipe").succeeds();
    let [inside, outside, beside] =
        ["docs/a.txt", "secret.txt", "docs2/c.txt"].map(|name| sandbox.path(name).display().to_string());
    let good = ["./a.txt", "sub\\b é.txt", &inside];
    let bad = [
        "../secret.txt",
        "sub/../../secret.txt",
        "..\\secret.txt",
        &outside,
        &beside,
        "link.txt",
        "up/secret.txt",
        "pipe",
        "sub",
        "no",
    ];
    let lines = good.iter().chain(&bad).enumerate().map(|(id, path)| format!("{id},{path}\n"));
    sandbox.write("in/t.csv", format!("id,path\n{}", lines.collect::<String>()));
    sandbox.run("transship run").fails(3, &["10 files are missing", "leads out of the folder", "has no file \"no\""]);
    assert_eq!(contents(&sandbox), [&["a", "b", "a"][..], &["-"; 10]].concat());
    assert_eq!(sandbox.files("blobs").len(), 2);
}

#[test]
fn a_changed_file_is_copied_again_and_a_late_one_finds_its_row() {
    let sandbox = project("key: id, new_files: true");
    sandbox.write("in/t/1.csv", "id,path\n1,late.txt\n2,a.txt\n").run("transship run").fails(3, &["1 file is missing"]);
    sandbox.write("docs/late.txt", "late").write("docs/a.txt", "changed").write("in/t/2.csv", "id,path\n2,a.txt\n");
    sandbox.run("transship run").succeeds();
    assert_eq!(contents(&sandbox), ["late", "changed"]);
}
