//! A process that dies at any point.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use super::{RESUME, WITH_CURSOR, candidates, file, project, resumes};
use crate::http::mock::{Answer, Mock, ok, status};
use crate::support::Sandbox;

/// Those under their final names.
fn published(sandbox: &Sandbox) -> Vec<String> {
    sandbox.files("blobs").into_iter().filter(|name| !name.contains("/.")).collect()
}

#[test]
fn a_rerun_ends_like_an_undisturbed_run_and_fetches_only_what_is_missing() {
    let is_up = Arc::new(AtomicBool::new(false));
    let own = is_up.clone();
    let mock = Mock::new(move |asked| match asked.path() {
        "/v1/candidates" if asked.param("since").is_some() => ok("[]"),
        "/v1/candidates" => candidates(["f/a", "f/b", "f/late"]),
        "/v1/f/late" if !own.load(SeqCst) => status(404, ""),
        _ => file(asked),
    });
    // After the first round, it dies while it catches up on a failure.
    let keyless = WITH_CURSOR.replace("key: id,", "");
    for (has_failed_before, connection) in [(false, WITH_CURSOR), (true, WITH_CURSOR), (true, &keyless)] {
        for point in 1.. {
            let sandbox = project(&mock, connection, RESUME);
            if has_failed_before {
                is_up.store(false, SeqCst);
                sandbox.run("transship run").fails(3, &[]);
            }
            is_up.store(true, SeqCst);
            let killed = sandbox.run(&format!("TRANSSHIP_FAULT={point} transship run"));
            let (present, asked) = (published(&sandbox), mock.targets("/v1/f/").len());
            assert!(present.iter().all(|name| name.ends_with(&format!("/{}", sandbox.read(name)))));
            sandbox.run("transship run").succeeds();
            assert_eq!(resumes(&sandbox), ["a", "b", "late"], "{killed}");
            assert_eq!(
                (mock.targets("/v1/f/").len() - asked, sandbox.files("blobs").len()),
                (3 - present.len(), 3),
                "{killed}"
            );
            if killed.code == 0 {
                assert!(point > 4);
                break;
            }
        }
    }
}

#[test]
fn half_a_file_has_no_final_name_and_is_erased_too() {
    let mock = Mock::new(|asked| match asked.path() {
        "/v1/candidates" => candidates(["whole", "half"]),
        "/v1/half" => Answer { is_endless: true, ..ok("x".repeat(50_000)) },
        _ => file(asked),
    });
    let sandbox = project(&mock, WITH_CURSOR, RESUME);
    let both = "find blobs -name whole | grep -q . && find blobs -type f -size +100k | grep -q .";
    sandbox
        .run(&format!("transship run & for _ in $(seq 600); do {both} && break; sleep 0.05; done; kill -9 $!; wait"));
    assert_eq!((published(&sandbox).len(), sandbox.files("blobs").len()), (1, 2));
    sandbox.run("transship erase --env default --yes").succeeds();
    assert_eq!(sandbox.files("blobs"), [""; 0]);
}
