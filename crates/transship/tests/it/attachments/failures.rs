//! Files that do not come: they are reported, remembered, and tried again by themselves.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::{CANDIDATES, RESUME, WITH_CURSOR, candidates, configure, file, project, resumes, rows};
use crate::http::mock::{Answer, Mock, ok, status};
use crate::support::Sandbox;

/// `b.pdf` fails until the number is raised. With a cursor, no row is sent twice.
fn failing_once() -> (Mock, Arc<AtomicUsize>) {
    let phase = Arc::new(AtomicUsize::new(0));
    let own = phase.clone();
    let mock = Mock::new(move |asked| match asked.path() {
        "/v1/candidates" if asked.param("since").is_some() => ok("[]"),
        "/v1/candidates" => candidates(["a.pdf", "b.pdf", "c.pdf"]),
        "/v1/b.pdf" if own.load(SeqCst) == 0 => status(404, ""),
        _ => file(asked),
    });
    (mock, phase)
}

#[test]
fn only_the_failure_is_tried_again_whether_or_not_its_row_is_read_again() {
    let sql = "streams: {candidates: {cursor: updated_at, sql: 'select id, updated_at, resume from candidates'}}";
    for (connection, step) in
        [(CANDIDATES, ""), (WITH_CURSOR, ""), (WITH_CURSOR, "columns: {id: {as: ID}}"), (WITH_CURSOR, sql)]
    {
        let ((mock, phase), sandbox) = (failing_once(), Sandbox::new());
        configure(&sandbox, (&mock.url, connection), RESUME, step);
        sandbox.run("transship run").fails(3, &["1 file is missing", " = \"2\", \"b.pdf\"", "404"]);
        assert_eq!(resumes(&sandbox), ["a.pdf", "-", "c.pdf"]);
        assert_eq!(sandbox.run("transship run --json").fails(3, &[]).report()["streams"][0]["missing_files"], 1);
        phase.store(1, SeqCst);
        sandbox.run("transship run && transship run").succeeds();
        assert_eq!(resumes(&sandbox), ["a.pdf", "b.pdf", "c.pdf"]);
        assert_eq!(["a", "b.", "c."].map(|name| mock.targets(&format!("/v1/{name}")).len()), [1, 3, 1], "{step}");
    }
}

#[test]
fn a_run_that_continues_another_still_tells_and_tries() {
    let (mock, phase) = failing_once();
    let sandbox = project(&mock, CANDIDATES, RESUME);
    let later = "      names: {from: store.raw, to: names.csv, sql: 'select resume.name as n from candidates order by id'}\n      \
                 last: {from: in.csv, to: out.csv}\n";
    sandbox.write("transship.yaml", sandbox.read("transship.yaml") + later).write("in.csv", "a\n\"cut");
    sandbox.run("transship run").fails(1, &["1 file is missing"]);
    sandbox.run("transship run").fails(1, &["1 file is missing"]);
    phase.store(1, SeqCst);
    sandbox.write("in.csv", "a\n1\n").run("transship run").succeeds();
    assert_eq!(sandbox.read("names.csv"), "n\na.pdf\nb.pdf\nc.pdf\n");
    assert_eq!(mock.targets("/v1/candidates").len(), 1);
}

#[test]
fn a_later_version_of_the_row_is_never_overwritten_by_the_one_that_waited() {
    let row = |id: u8, day: u8, link: &str| json!({"id": id, "updated_at": format!("2024-01-0{day}T00:00:00Z"), "resume_url": link});
    let mock = Mock::new(move |asked| match (asked.path(), asked.param("since")) {
        ("/v1/candidates", None) => ok(json!([row(1, 1, "old1"), row(2, 2, "new2"), row(2, 1, "old2")])),
        ("/v1/candidates", _) => ok(json!([row(1, 3, "new1")])),
        (path, _) if path.contains("old") && asked.repeat == 0 => status(404, ""),
        _ => file(asked),
    });
    let sandbox = project(&mock, WITH_CURSOR, RESUME);
    sandbox.run("transship run").fails(3, &["1 file is missing"]);
    sandbox.run("transship run && transship run").succeeds();
    assert_eq!(resumes(&sandbox), ["new1", "new2"]);
}

#[test]
fn a_row_that_could_not_be_mended_later_is_set_aside() {
    let (mock, phase) = failing_once();
    let sandbox = project(&mock, &WITH_CURSOR.replace("key: id,", ""), RESUME);
    sandbox.run("transship run").fails(3, &["1 row is set aside"]);
    assert_eq!(resumes(&sandbox), ["a.pdf", "c.pdf"]);
    assert!(sandbox.run("transship rejects list").stdout.contains("a file cannot be fetched"));
    sandbox.run("transship rejects retry").fails(3, &["1 row is set aside"]);
    sandbox.run("transship run").fails(3, &["still are"]);
    assert_eq!(resumes(&sandbox), ["a.pdf", "c.pdf"]);
    phase.store(1, SeqCst);
    sandbox.run("transship run && transship run").succeeds();
    assert_eq!(resumes(&sandbox), ["a.pdf", "b.pdf", "c.pdf"]);
}

#[test]
fn on_missing_chooses_what_a_failure_does() {
    let with = |policy: &str| {
        project(&failing_once().0, CANDIDATES, &format!("resume_url: {{to: blobs, on_missing: {policy}}}"))
    };
    let count = |sandbox: &Sandbox| rows(sandbox, "select id from candidates").len();
    let (warned, rejected) = (with("warn"), with("reject"));
    warned.run("transship run").succeeds().says(&["1 file is missing"]);
    rejected.run("transship run").fails(3, &["1 row is set aside"]);
    assert_eq!([count(&warned), count(&rejected)], [3, 2]);
    with("stop").run("transship run").fails(1, &["a file cannot be fetched", "id = \"2\"", "Nothing was written"]);
}

#[test]
fn what_is_not_the_whole_file_is_never_kept() {
    let mock = Mock::new(|asked| match asked.path() {
        "/v1/candidates" => candidates([
            "cut",
            "cut-once",
            "endless",
            "large",
            "login.pdf",
            "page.html",
            "ftp://a/b",
            "empty",
            "error.pdf",
        ]),
        "/v1/cut" => Answer { is_cut: true, ..ok("0123456789") },
        "/v1/cut-once" => Answer { is_cut: asked.repeat == 0, ..ok("0123456789") },
        "/v1/endless" => Answer { is_endless: true, ..ok("x".repeat(100_000)) },
        "/v1/large" => ok("x".repeat(1_000_001)),
        "/v1/error.pdf" => ok("<!DOCTYPE html>"),
        "/v1/empty" => ok(""),
        _ => ok("<html>").with("content-type", "text/html"),
    });
    let sandbox = project(&mock, CANDIDATES, "resume_url: {to: blobs, as: resume, max_size: 1MB}");
    let causes = ["6 files are missing", "was cut off", "larger than 1.0 MB", "an HTML page", "not an https://"];
    sandbox.run("transship run").fails(3, &causes);
    assert_eq!(resumes(&sandbox), ["-", "0123456789", "-", "-", "-", "<html>", "-", "", "-"]);
    assert_eq!(sandbox.files("blobs").len(), 3);
}

#[test]
fn a_wrong_label_spoils_no_file_and_json_is_no_document() {
    let mock = Mock::new(|asked| match asked.path() {
        "/v1/candidates" => candidates(["a.pdf", "b.zip", "error.pdf", "expired.pdf", "data.json"]),
        "/v1/a.pdf" => ok("%PDF-1.7").with("content-type", "text/html"),
        "/v1/b.zip" => ok("PK\x03\x04").with("content-type", "text/html"),
        "/v1/expired.pdf" => ok("Session expired").with("content-type", "text/html"),
        _ => ok(r#"{"error":1}"#).with("content-type", "application/json"),
    });
    let sandbox = project(&mock, CANDIDATES, RESUME);
    sandbox.run("transship run").fails(3, &["2 files are missing", "JSON in place of the file"]);
    assert_eq!(resumes(&sandbox), ["%PDF-1.7", "PK\x03\x04", "-", "-", r#"{"error":1}"#]);
    assert_eq!(rows(&sandbox, "select resume from candidates where id = 1")[0]["resume"]["type"], "application/pdf");
}
