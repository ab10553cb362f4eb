//! Signed links, which change with each read and expire.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use serde_json::json;

use super::{CANDIDATES, RESUME, WITH_CURSOR, candidates, configure, content, file, project, resumes, rows};
use crate::http::mock::{Mock, ok, status};
use crate::support::Sandbox;

#[test]
fn a_new_signature_is_the_same_file_and_a_new_path_is_not() {
    let mock = Mock::new(|asked| match (asked.path(), asked.repeat) {
        ("/v1/candidates", read) => candidates([
            format!("f/same.pdf?X-Amz-Date={read}&X-Amz-Signature={read}"),
            format!("f/new{read}.pdf?sig=1"),
            format!("f/download?token={read}"),
        ]),
        _ => ok(&asked.target),
    });
    for connection in [CANDIDATES, &CANDIDATES.replace(", key: id", "")] {
        let (sandbox, before) = (project(&mock, connection, RESUME), mock.targets("/v1/f/same").len());
        sandbox.run("transship run && transship run").succeeds();
        assert_eq!(mock.targets("/v1/f/same").len(), before + 1);
        // Only a key and a row that is otherwise the same vouch for a link that is nothing but a token.
        let reads = [before * 2 + 1, before * 3];
        assert_eq!(
            resumes(&sandbox)[1..],
            [format!("/v1/f/new{}.pdf?sig=1", reads[0]), format!("/v1/f/download?token={}", reads[1])]
        );
    }
}

#[test]
fn version_says_when_a_file_has_changed() {
    let mock = Mock::new(|asked| match (asked.path(), asked.repeat) {
        ("/v1/candidates", read) => ok(json!([{"id": 1, "revision": read / 2, "resume_url": format!("f/{read}/cv")}])),
        (path, _) => ok(path),
    });
    let sandbox = project(&mock, CANDIDATES, "resume_url: {to: blobs, as: resume, version: revision}");
    sandbox.run("transship run && transship run && transship run").succeeds();
    assert_eq!(mock.targets("/v1/f/"), ["/v1/f/0/cv", "/v1/f/2/cv"]);
    assert_eq!(resumes(&sandbox), ["/v1/f/2/cv"]);
}

/// Links are good from the `valid`th read of their rows on, but for that of `gone.pdf`.
fn expiring(valid: usize) -> Mock {
    let reads = AtomicUsize::new(0);
    Mock::new(move |asked| match asked.path() {
        "/v1/candidates" if asked.param("since").is_some() => ok("[]"),
        "/v1/candidates" => {
            let read = reads.fetch_add(1, SeqCst);
            candidates(["a", "b", "gone"].map(|name| format!("f/{name}.pdf?signature=s3cr3t&expires={read}")))
        }
        path if asked.number("expires", 0) < valid || path.contains("gone") => status(403, &asked.target),
        _ => file(asked),
    })
}

#[test]
fn an_expired_link_is_refreshed_from_its_row_and_never_shown() {
    for connection in [CANDIDATES, &CANDIDATES.replace(", key: id", "")] {
        let sandbox = project(&expiring(1), connection, RESUME);
        let told =
            sandbox.run("transship run -v; transship run --json; transship runs 1").says(&["1 file is missing", "403"]);
        assert!(!format!("{}{}", told.stdout, told.stderr).contains("s3cr3t"), "{told}");
        assert_eq!(resumes(&sandbox), ["a.pdf", "b.pdf", "-"]);
        assert_eq!(sandbox.run("grep -rl s3cr3t .transship blobs").stdout, "");
    }
}

#[test]
fn so_is_the_link_of_a_row_that_the_cursor_has_passed() {
    let sandbox = project(&expiring(2), WITH_CURSOR, RESUME);
    sandbox.run("transship run").fails(3, &["3 files are missing"]);
    sandbox.run("transship run").fails(3, &["1 file is missing"]);
    assert_eq!(resumes(&sandbox), ["a.pdf", "b.pdf", "-"]);
}

#[test]
fn a_later_step_can_fetch_and_refresh_through_the_api() {
    let mock = Mock::new(|asked| match (asked.path(), asked.param("sig").as_deref()) {
        ("/v1/candidates", _) => ok(json!({"data": [{"id": 1, "resume_url": "f/a.pdf?sig=old"}]})),
        ("/v1/candidates/1", _) => ok(json!({"id": 1, "resume_url": "f/a.pdf?sig=new"})),
        (_, Some("new")) => file(asked),
        _ => status(410, ""),
    });
    let sandbox = project(&mock, &format!("rows: $.data, {CANDIDATES}"), "");
    let rule = "resume_url: {from: api, to: blobs, as: resume, refresh: 'candidates/{id}'}";
    let later = format!("      files: {{from: store.first, to: store.raw, attachments: {{{rule}}}}}\n");
    sandbox.write("transship.yaml", sandbox.read("transship.yaml").replace("store.raw", "store.first") + &later);
    sandbox.run("transship run").succeeds();
    assert_eq!((resumes(&sandbox), mock.targets("/v1/cand").len()), (vec!["a.pdf".to_owned()], 2));
}

#[test]
fn greenhouse_asks_for_just_the_row_whose_link_has_expired() {
    let storage = Mock::new(|asked| if asked.param("Expires").unwrap() == "0" { status(403, "") } else { file(asked) });
    let url = storage.url.clone();
    let mock = Mock::new(move |asked| {
        let row = |id: u8, expires: u8| {
            let url = format!("{url}/{id}?Expires={expires}&Signature=x");
            json!({"id": id, "updated_at": "2024-01-01T00:00:00Z", "filename": format!("cv {id}.pdf"), "url": url})
        };
        ok(if asked.param("ids").is_some() { json!([row(2, 1)]) } else { json!([row(2, 0), row(1, 1)]) })
    });
    let sandbox = Sandbox::new();
    configure(&sandbox, (&mock.url, "use: greenhouse"), "'*': {to: blobs}", "streams: [attachments, users]");
    sandbox.run("transship run").succeeds();
    let files = rows(&sandbox, "select file from attachments order by id");
    assert_eq!(files.iter().map(|row| content(&sandbox, &row["file"])).collect::<Vec<_>>(), ["1", "2"]);
    assert_eq!(files[1]["file"]["name"], "cv 2.pdf");
    assert_eq!(mock.targets("/v1/attachments"), ["/v1/attachments?per_page=500", "/v1/attachments?ids=2&per_page=500"]);
}

#[test]
fn lever_downloads_resumes_and_files_from_its_own_api() {
    let mock = Mock::new(|asked| match asked.path().rsplit('/').next().unwrap() {
        "opportunities" => ok(json!({"data": [{"id": "o1"}], "hasNext": false})),
        "resumes" => ok(json!({"data": [{"id": "r1", "file": {"name": "cv.pdf"}}], "hasNext": false})),
        "files" => ok(json!({"data": [{"id": "f1", "name": "offer.pdf"}], "hasNext": false})),
        _ => ok(asked.path()),
    });
    let sandbox = Sandbox::new();
    configure(&sandbox, (&mock.url, "use: lever, rate: 1000/s"), "'*': {to: blobs}", "streams: [resumes, files]");
    sandbox.run("transship run").succeeds();
    for (stream, id, name) in [("resumes", "r1", "cv.pdf"), ("files", "f1", "offer.pdf")] {
        let file = &rows(&sandbox, &format!("select download from {stream}"))[0]["download"];
        assert_eq!(content(&sandbox, file), format!("/v1/opportunities/o1/{stream}/{id}/download"));
        assert_eq!(file["name"], name);
    }
}

#[test]
fn a_changed_row_has_its_file_compared_with_the_servers() {
    // What each run finds: the row's name, and the file's eTag or that it has gone.
    let runs = [("a", "1"), ("a", "1"), ("b", "1"), ("b", "1"), ("c", "2"), ("d", "gone")];
    let run = AtomicUsize::new(0);
    let mock = Mock::new(move |asked| match (asked.path(), runs[run.load(SeqCst)].1) {
        ("/v1/candidates", _) => {
            run.store(asked.repeat, SeqCst);
            ok(json!([{"id": 1, "name": runs[asked.repeat].0, "resume_url": "f/cv.txt"}]))
        }
        (_, "gone") => status(404, ""),
        (_, tag) => ok(format!("edition {tag}")).with("etag", tag),
    });
    let sandbox = project(&mock, CANDIDATES, RESUME);
    for (requests, edition) in [(1, 1), (1, 1), (2, 1), (2, 1), (3, 2), (4, 2)] {
        sandbox.run("transship run").succeeds();
        assert_eq!((mock.targets("/v1/f/").len(), resumes(&sandbox)), (requests, vec![format!("edition {edition}")]));
    }
    assert_eq!(sandbox.files("blobs").len(), 1);
}

#[test]
fn requests_that_the_project_makes_take_the_connections_params() {
    let mock = Mock::new(|asked| match asked.path() {
        "/v1/candidates" => candidates(["f/cv.txt?expires=0"]),
        "/v1/f/cv.txt" if asked.target.ends_with("?expires=1") => file(asked),
        _ if asked.param("tenant").is_none() => status(403, ""),
        "/v1/candidates/1" => candidates(["f/cv.txt?expires=1"]),
        _ => file(asked),
    });
    let rules = "'*': {to: blobs}, resume_url: {as: resume, refresh: 'candidates/{id}'}, photo: {get: 'photos/{id}'}";
    let sandbox = project(&mock, &format!("params: {{tenant: a}}, {CANDIDATES}"), rules);
    sandbox.run("transship run").succeeds();
    assert_eq!(sandbox.files("blobs").len(), 2);
}
