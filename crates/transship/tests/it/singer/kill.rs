//! Kills a run at each fault point in turn, also between the commits of two streams.

use serde_json::json;

use super::{entry, ids, project, project_file, with_tap};
use crate::support::place::{Place, System};

/// The state is one number for all streams, so nothing can be told of one stream from it.
const SYNC: &str = r#"schema a; schema b; schema full id; rows full 1 1
for id in $(seq $(($(reached offset) + 1)) 2); do rows a $id $id; rows b $id $id; state "{\"offset\":$id}"; sleep 0.04; done
rows full 2 2"#;

pub fn check(system: System) {
    let entries = [
        entry("a", "", &[], json!({})),
        entry("b", "", &[], json!({})),
        entry("full", "FULL_TABLE", &["id"], json!({})),
    ];
    for point in 1.. {
        let place = Place::new(system);
        let sandbox = with_tap(&place.sandbox, &entries, SYNC);
        sandbox.write("transship.yaml", project_file("", "to: '${env:TO}'"));
        let killed = sandbox.run(&format!("TRANSSHIP_FAULT={point} transship run"));
        if !killed.stderr.contains("aborted at") {
            assert!(killed.code == 0 && point > 12, "{killed}");
            return;
        }
        sandbox.run("transship run").succeeds();
        for stream in ["a", "b", "full"] {
            assert_eq!(ids(sandbox, "\"$TO\"", stream), [1, 2], "{stream} after {killed}");
        }
    }
}

#[test]
fn a_copy_of_a_tap_that_has_no_state() {
    for point in 1.. {
        let sandbox = project(
            &["a", "b"].map(|name| entry(name, "", &[], json!({}))),
            "to: out/",
            "for s in a b; do schema $s; rows $s 1 2; done",
        );
        let killed = sandbox.run(&format!("TRANSSHIP_FAULT={point} transship copy api out/"));
        sandbox.copy("api out/");
        let is_killed = killed.stderr.contains("aborted at");
        let wanted = if is_killed { vec![1, 2] } else { vec![1, 1, 2, 2] };
        assert_eq!([ids(&sandbox, "out/", "a"), ids(&sandbox, "out/", "b")], [wanted.clone(), wanted], "{killed}");
        if !is_killed {
            return assert!(point > 6);
        }
    }
}

#[test]
fn into_a_folder() {
    check(System::Folder);
}

#[test]
fn into_sqlite() {
    check(System::Sqlite);
}
