use super::{counts, project, rows};
use crate::support::Sandbox;

#[test]
fn a_drop_folder_may_be_empty_but_not_missing() {
    for streams in ["", "streams: [t]", "sql: select n from t"] {
        let sandbox = project(&format!("{{from: in/, to: out.sqlite, new_files: true, {streams}}}"));
        sandbox.run("transship run").fails(2, &["does not exist"]);
        sandbox.run("mkdir in && transship run").succeeds().says(&["no files"]);
        assert_eq!(counts(sandbox.write("in/t/a.csv", "n\n1\n"), "run")[1], 1);
        sandbox.run("mv in/t done && transship run && mv done in/t && transship run").succeeds();
        assert_eq!(rows(&sandbox, "out.sqlite"), ["1"]);
    }
}

#[test]
fn a_file_that_is_renamed_and_then_grows_gives_only_its_new_rows() {
    for (to, key) in [("out.sqlite", "n"), ("out/", "null"), ("out.csv", "n")] {
        let sandbox = project(&format!("{{from: 'in/*.csv', to: {to}, new_files: true, key: {key}}}"));
        counts(sandbox.write("in/a.csv", "n\n1\n"), "run");
        sandbox.run("mv in/a.csv in/b.csv && transship run && echo 2 >> in/b.csv").succeeds();
        assert_eq!(counts(&sandbox, "run")[1], 1, "{to}");
        assert_eq!(rows(&sandbox, to), ["1", "2"]);
    }
}

#[test]
fn a_key_travels_through_any_number_of_folders() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "id,n\n1,1\n").copy("t.csv a/ --key id");
    sandbox
        .run("transship copy a/ b/ && for _ in 1 2; do transship copy b/ out.sqlite --mode merge || exit; done")
        .succeeds();
    assert_eq!(rows(&sandbox, "out.sqlite"), ["1,1"]);
}
