//! Recorded Singer messages, sent by a tap.

use super::{expected, reading};
use crate::singer::{project_file, rows, with_tap};
use crate::support::{check_each, read};

#[test]
#[ignore = "needs the public data sets"]
fn a_tap_delivers_its_rows_and_is_handed_its_last_state() {
    for to in ["out/", "out.sqlite"] {
        check_each(expected("singer"), |name, answer| {
            let sandbox = reading(&format!("singer/{name}"));
            with_tap(&sandbox, &[], "cat \"$IN\"").write("transship.yaml", project_file("", &format!("to: {to}")));
            let (run, problems) = (sandbox.run("transship run"), answer["problems"].to_string());
            let faults = [
                ("not a JSON", "not a Singer message"),
                ("before its schema", "before its schema"),
                ("key property", "key"),
            ];
            if let Some((_, words)) = faults.iter().find(|(problem, _)| problems.contains(problem)) {
                run.fails(1, &[words]);
                return;
            }
            run.succeeds();
            for (stream, facts) in answer["streams"].as_object().unwrap() {
                // One record there is older than the version that is activated.
                let dropped = usize::from(stream == "test_activate_version_hard");
                let wanted = facts.get("distinct_keys").unwrap_or(&facts["records"]);
                assert_eq!(*wanted, rows(&sandbox, to, &format!("'{stream}'")).len() + dropped, "{stream}");
            }
            with_tap(&sandbox, &[], "").run("transship run").succeeds();
            let handed = read::json_lines(&sandbox.read("seen/states").replace("none\n", "null\n"));
            assert_eq!(handed.last(), Some(&answer["last_state"]));
        });
    }
}
