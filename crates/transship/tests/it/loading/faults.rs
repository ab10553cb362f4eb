//! Failures of the API, and of the process.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::SeqCst};

use serde_json::json;

use super::target::{Target, lost};
use super::{STEP, STREAMS, assert_loaded, configure, counts, hiring};
use crate::http::mock::{ok, status};

#[test]
fn throttles_errors_and_lost_replies_leave_each_record_once() {
    let turn = AtomicU64::new(0);
    let target =
        Target::new(move |asked, records| match turn.fetch_add(1, SeqCst).wrapping_mul(2_654_435_761) >> 7 & 15 {
            0 => status(429, "").with("retry-after", 0),
            5 => (records.serve(asked), status(503, "").with("retry-after", 0)).1,
            1 => status(500, "before the write"),
            2 => (records.serve(asked), status(500, "after the write")).1,
            3 => (records.serve(asked), lost()).1,
            4 => (records.serve(asked), ok("<html>maintenance</html>")).1,
            _ => records.serve(asked),
        });
    let sandbox = hiring(&target, 60);
    sandbox.run("transship run && transship verify load").succeeds();
    assert_loaded(&target, 60);
    sandbox.run("transship undo load --yes").succeeds();
    assert!(target.is_empty());
}

#[cfg(debug_assertions)]
#[test]
fn a_kill_at_any_point_of_a_load_or_an_undo_is_made_good() {
    for (command, mends) in
        [("run", "run"), ("run", "undo load --yes"), ("undo load --yes", "undo load --yes"), ("undo load --yes", "run")]
    {
        for point in 1.. {
            let target = Target::calm();
            let sandbox = hiring(&target, 1);
            if command != "run" {
                sandbox.run("transship run").succeeds();
            }
            if sandbox.run(&format!("TRANSSHIP_FAULT={point} transship {command}")).code == 0 {
                assert!(point > 4);
                break;
            }
            sandbox.run(&format!("transship {mends}")).succeeds();
            if mends == "run" { assert_loaded(&target, 1) } else { assert!(target.is_empty(), "{command} at {point}") }
        }
    }
}

#[test]
fn a_refused_row_is_set_aside_and_its_children_wait_until_it_is_mended() {
    let target =
        Target::new(
            |asked, records| {
                if asked.body.contains("\"c3\"") { status(403, "a reserved name") } else { records.serve(asked) }
            },
        );
    let sandbox = hiring(&target, 5);
    for _ in 0..2 {
        let report = sandbox.run("transship run --json").fails(3, &[]).report();
        assert_eq!([counts(&report, "candidates")[3], counts(&report, "applications")[3]], [1, 1]);
    }
    let listed = sandbox.run("transship rejects list").stdout;
    assert!(listed.contains("a reserved name") && listed.contains("waits for candidates 3"), "{listed}");
    assert_eq!(listed.matches("1 reject\n").count(), 2);
    sandbox.run("transship rejects export --stream candidates --to bad.csv && sed -i s/,c3/,c33/ bad.csv").succeeds();
    sandbox.run("transship rejects retry --from bad.csv").succeeds();
    assert_loaded(&target, 5);
    // The mended record stands for the row, which is as it was.
    sandbox.run("transship run && transship verify load").succeeds();
    assert_eq!(target.record("candidates", 3)["name"], "c33");

    configure(&sandbox, &target, STREAMS, &format!("on_error: stop, {STEP}"));
    sandbox.run("transship undo load --yes && transship run").fails(1, &["a reserved name", "candidates 3"]);
}

#[test]
fn a_row_in_doubt_with_no_way_to_tell_waits_for_a_person() {
    let target = Target::new(|asked, records| match asked.body.as_str() {
        body if body.contains("\"c1\"") => (records.serve(asked), lost()).1,
        body if body.contains("\"c2\"") && records.all.values().all(|(kind, _)| kind != "applications") => {
            status(500, "oops")
        }
        _ => records.serve(asked),
    });
    let sandbox = hiring(&target, 3);
    configure(&sandbox, &target, &STREAMS.replacen("idempotency_header: Idempotency-Key,", "", 1), STEP);
    sandbox.run("transship run").fails(3, &["2 of the rows", "rejects settle"]);
    sandbox.run("transship rejects retry; transship run").fails(3, &["2 of the rows"]);
    assert_eq!(target.mock.asked("/candidates").len(), 3);
    let listed = sandbox.run("transship rejects list --stream candidates --json").report();
    let number = |at: &str| {
        listed["streams"][0]["first"].as_array().unwrap().iter().find(|own| own["at"] == at).unwrap()["id"].clone()
    };
    sandbox
        .run(&format!(
            "transship rejects settle {} --id {}",
            number("candidates 1"),
            target.record("candidates", 1)["id"]
        ))
        .succeeds();
    sandbox
        .run(&format!("transship rejects settle {} --absent && transship rejects retry", number("candidates 2")))
        .succeeds();
    assert_loaded(&target, 3);
}

#[test]
fn an_expired_key_is_not_trusted_and_neither_is_a_find_that_finds_nothing() {
    let target = Target::new(|asked, records| match asked.method.as_str() {
        "GET" => status(404, ""),
        _ if asked.body.contains("Welder") || asked.body.contains("c0") => (records.serve(asked), lost()).1,
        _ => records.serve(asked),
    });
    let sandbox = hiring(&target, 1);
    configure(&sandbox, &target, &format!("idempotency_expiry: 1ms, concurrency: 1, {STREAMS}"), STEP);
    sandbox.run("transship run").fails(3, &["2 of the rows"]);
    assert_eq!([target.keys("jobs").len(), target.mock.asked("/candidates").len()], [2, 1]);
}

#[test]
fn a_wrong_new_id_stops_the_step_and_its_replies_are_read_again() {
    let target = Target::calm();
    let sandbox = hiring(&target, 200);
    configure(&sandbox, &target, &STREAMS.replace("$.id", "$.data.id"), STEP);
    sandbox.run("transship run").fails(1, &["no id at $.data.id", "correct `new_id`"]);
    assert!(target.keys("candidates").len() < 50);
    configure(&sandbox, &target, STREAMS, STEP);
    sandbox.run("transship run").succeeds();
    assert_loaded(&target, 200);
}

#[test]
fn a_server_that_is_down_or_refuses_the_caller_stops_the_step() {
    for (answer, words) in [(500, "in a row failed"), (401, "`auth`"), (404, "first 100 records"), (301, "301")] {
        let is_down = Arc::new(AtomicBool::new(true));
        let seen = is_down.clone();
        let target = Target::new(
            move |asked, records| if seen.load(SeqCst) { status(answer, "") } else { records.serve(asked) },
        );
        let sandbox = hiring(&target, 150);
        configure(&sandbox, &target, &format!("retries: 1, {STREAMS}"), STEP);
        sandbox.run("transship run").fails(1, &[words]);
        is_down.store(false, SeqCst);
        sandbox.run("transship run").succeeds();
        assert_loaded(&target, 150);
    }
}

#[test]
fn an_error_with_status_200_is_a_refusal() {
    let target = Target::new(|asked, records| {
        if asked.body.contains("c0") { ok(json!({"id": 0, "errors": ["too short"]})) } else { records.serve(asked) }
    });
    let sandbox = hiring(&target, 2);
    sandbox.run("transship run").fails(3, &[]);
    assert!(sandbox.run("transship rejects list").stdout.contains("too short"));
}

#[test]
fn a_record_that_appears_late_is_waited_for_and_a_refused_repeat_is_no_refusal() {
    let written = Arc::new(std::sync::Mutex::new(None));
    let target = Target::new(move |asked, records| match (asked.method.as_str(), asked.path()) {
        ("POST", "/jobs") if asked.body.contains("Welder") => {
            records.serve(asked);
            *written.lock().unwrap() = Some(std::time::Instant::now());
            status(504, "")
        }
        ("GET", _) if written.lock().unwrap().is_some_and(|at| at.elapsed().as_millis() < 400) => {
            ok(json!({"data": []}))
        }
        ("POST", "/candidates") if asked.repeat == 0 => (records.serve(asked), lost()).1,
        ("POST", "/candidates") => status(422, "that idempotency key is used"),
        _ => records.serve(asked),
    });
    let sandbox = hiring(&target, 1);
    let streams = STREAMS
        .replace("50ms", "500ms")
        .replace("post: candidates,", r#"post: candidates, find: {get: "candidates?external_id={external_id}"},"#);
    configure(&sandbox, &target, &streams, STEP);
    sandbox.run("transship run").succeeds();
    assert_loaded(&target, 1);
}

#[test]
fn a_secret_that_the_api_repeats_is_in_no_reject_and_no_report() {
    let target = Target::new(|asked, _| {
        let said = format!(
            "{} {} {}",
            asked.body.replace('&', "\\u0026"),
            asked.target,
            asked.header("authorization").replace('&', "&amp;")
        );
        status(422, said)
    });
    let sandbox = hiring(&target, 1).with("ONE", "hush&one").with("TWO", "hush&two");
    let connection = r#"auth: {bearer: "${env:ONE}"}, streams: {jobs: {post: jobs, params: {k: "${env:TWO}"}, body: {k: "${env:TWO}"}}}"#;
    configure(&sandbox, &target, connection, "streams: [jobs]");
    let all =
        "transship run; transship rejects list; transship rejects export; transship verify load; cat reports/*.html";
    let said = sandbox.run(&format!("({all}) 2>&1")).stdout;
    assert!(said.matches("${env:TWO}").count() > 6 && !said.contains("hush"), "{said}");
}

#[test]
fn with_a_cursor_a_corrected_row_ends_its_reject_and_releases_its_children() {
    let target =
        Target::new(|asked, records| if asked.body.contains("bad") { status(422, "no") } else { records.serve(asked) });
    let sandbox = hiring(&target, 1);
    configure(&sandbox, &target, STREAMS, &format!("cursor: at, {STEP}"));
    sandbox.write("in/jobs.csv", "external_id,at\n0,1\n1,1\n");
    sandbox.write("in/applications.jsonl", r#"{"external_id":0,"job_id":0,"candidate_id":0,"at":1}"#);
    sandbox
        .write("in/candidates.jsonl", r#"{"external_id":0,"name":"bad","at":1}"#)
        .run("transship run")
        .fails(3, &["2 rows"]);
    sandbox.write("in/candidates.jsonl", r#"{"external_id":0,"name":"good","at":2}"#).run("transship run").succeeds();
    assert_loaded(&target, 1);
    sandbox.run("transship rejects list").says(&["no rejects"]);
}

#[test]
fn a_mended_reference_lasts() {
    let target = Target::calm();
    let sandbox = hiring(&target, 1);
    sandbox
        .write("in/applications.jsonl", r#"{"external_id":0,"job_id":77,"candidate_id":0}"#)
        .run("transship run")
        .fails(3, &[]);
    sandbox.run("transship rejects export --to bad.csv && sed -i s/,77,/,0,/ bad.csv && transship rejects retry --from bad.csv").succeeds();
    sandbox.run("transship run && transship verify load").succeeds();
    assert_loaded(&target, 1);
}
