//! From a link to a file and its column.

use serde_json::json;

use super::{CANDIDATES, RESUME, WITH_CURSOR, candidates, configure, content, file, project, resumes, rows};
use crate::http::mock::{Mock, ok, status};
use crate::support::{Sandbox, sorted};

fn three_files() -> Mock {
    Mock::new(|asked| match asked.path() {
        "/v1/candidates" => {
            let whole = json!(format!("http://{}/c.pdf", asked.header("host")));
            candidates([json!("files/a.pdf"), json!("/b.pdf"), whole, json!(null), json!(""), json!("files/a.pdf")])
        }
        _ => file(asked),
    })
}

#[test]
fn links_become_files_once_and_keep_their_paths() {
    let mock = three_files();
    let sandbox = project(&mock, CANDIDATES, RESUME);
    assert_eq!(sandbox.run("transship run --json").succeeds().report()["streams"][0]["files"], 3);
    assert_eq!(resumes(&sandbox), ["a.pdf", "b.pdf", "c.pdf", "-", "-", "a.pdf"]);
    let described = || {
        rows(
            &sandbox,
            "select resume.path as path, resume.name as name, resume.type as type from candidates order by id",
        )
    };
    let first = described();
    assert_eq!([&first[0]["name"], &first[0]["type"]], ["a.pdf", "application/pdf"]);
    assert_eq!(sandbox.files("blobs").len(), 3);

    std::fs::remove_file(sandbox.path("blobs").join(first[1]["path"].as_str().unwrap())).unwrap();
    sandbox.run("transship run && transship verify extract").succeeds();
    let downloads = mock.targets("/").into_iter().filter(|target| target.ends_with(".pdf"));
    assert_eq!(sorted(downloads.collect()), ["/b.pdf", "/b.pdf", "/c.pdf", "/v1/files/a.pdf"]);
    sandbox.run("rm -r .transship blobs; transship run").succeeds();
    assert_eq!(described(), first);
}

#[test]
fn sql_and_every_destination_see_the_new_column() {
    let (mock, sandbox) = (three_files(), Sandbox::new());
    configure(
        &sandbox,
        (&mock.url, CANDIDATES),
        RESUME,
        "sql: 'select id, resume.name as cv from candidates where id < 3'",
    );
    sandbox.run("transship run").succeeds();
    assert_eq!(
        rows(&sandbox, "select cv from candidates order by id"),
        [json!({"cv": "a.pdf"}), json!({"cv": "b.pdf"})]
    );
    for to in ["out.csv", "out.sqlite", "out.parquet"] {
        sandbox.copy(&format!("api {to} --set attachments.resume_url.to=blobs"));
        assert!(sandbox.copy(&format!("{to} -")).rows()[0]["resume_url_file"].to_string().contains("/a.pdf"), "{to}");
    }
}

#[test]
fn templates_members_and_lists_are_followed() {
    let mock = Mock::new(|asked| match asked.path() {
        "/v1/candidates" => ok(json!([
            {"id": "a/b", "cv": {"url": "cv.txt"}, "docs": [{"n": 1, "url": "1.txt", "title": "One.txt"}, {"n": 2}]},
            {"id": "c", "cv": null, "docs": []},
        ])),
        path => ok(path),
    });
    let rules = r#"photo: {get: "people/{id}/photo"}, cv.url: {as: cv}, docs.url: {name: docs.title},
        pages: {get: "people/{id}/docs/{docs[].n}"}, "*": {to: blobs}"#;
    let sandbox = project(&mock, CANDIDATES, &rules.replace('\n', ""));
    sandbox.run("transship run").succeeds();
    let rows = rows(&sandbox, "select * from candidates order by id");
    let files =
        [&rows[0]["photo"], &rows[0]["cv"], &rows[0]["docs_file"][0], &rows[0]["docs_file"][1], &rows[0]["pages"][1]];
    let wanted = ["/v1/people/a%2Fb/photo", "/v1/cv.txt", "/v1/1.txt", "-", "/v1/people/a%2Fb/docs/2"];
    assert_eq!(files.map(|file| content(&sandbox, file)), wanted);
    assert_eq!(rows[0]["docs_file"][0]["name"], "One.txt");
    assert_eq!([&rows[1]["cv"], &rows[1]["pages"]], [&json!(null), &json!([])]);
}

#[test]
fn json_that_holds_no_link_stays_as_it_is_written() {
    let mock = Mock::new(|asked| match asked.path() {
        "/v1/candidates" => {
            ok(r#"[{"id":1,"a":{"x":1.50},"docs":["1.txt"]},{"id":2,"a":{"y":2},"docs":["2.txt","3.txt"]}]"#)
        }
        _ => file(asked),
    });
    let copied = project(&mock, CANDIDATES, RESUME).copy("api - --set attachments.docs.to=blobs");
    assert!(copied.stdout.contains(r#""a":{"x":1.50}"#) && copied.stdout.contains(r#""a":{"y":2}"#), "{copied}");
    assert_eq!(copied.rows()[1]["docs_file"][1]["name"], "3.txt");
}

#[test]
fn two_queries_of_one_stream_share_its_files() {
    let (mock, sandbox) = (three_files(), Sandbox::new());
    let query = "{sql: 'select resume.path from candidates'}";
    configure(&sandbox, (&mock.url, CANDIDATES), RESUME, &format!("streams: {{one: {query}, two: {query}}}"));
    sandbox.run("transship run").succeeds();
    assert_eq!((mock.targets("/").len(), sandbox.files("blobs").len()), (4, 3));
}

#[test]
fn files_share_the_token_and_the_rate_of_their_rows() {
    let mock = Mock::new(|asked| match asked.path() {
        "/token" => ok(json!({"access_token": "access"})),
        _ if asked.header("authorization") != "Bearer access" => status(401, ""),
        "/candidates" => candidates((0..6).map(|number| format!("{number}.txt"))),
        _ => file(asked),
    });
    let (sandbox, url) = (project(&mock, CANDIDATES, RESUME), &mock.url);
    let auth =
        format!("/\", rate: 4/200ms, auth: {{oauth2: {{token_url: {url}/token, client_id: a, client_secret: b}}}}");
    sandbox.write("transship.yaml", sandbox.read("transship.yaml").replace("/v1/\", auth: {bearer: the-token}", &auth));
    sandbox.run("transship run").succeeds();
    assert_eq!((mock.targets("/token").len(), sandbox.files("blobs").len()), (1, 6));
    assert!(mock.asked("/").windows(5).all(|five| (five[4].at - five[0].at).as_millis() >= 200));
}

#[test]
fn wrong_settings_are_refused_before_any_file() {
    let mock = three_files();
    for (rules, words) in [
        ("resume_url: {as: resume}", "needs `to`"),
        ("resume_url: {to: blob}", "did you mean \"blobs\"?"),
        ("resume_url: {to: store.files}", "cannot hold files"),
        ("resume_ulr: {to: blobs}", "did you mean \"resume_url\"?"),
        ("resume_url: {to: blobs, as: ID}", "which exists"),
        ("resume_url: {to: blobs, from: nowhere/}", "no folder"),
        ("resume_url: {to: blobs, allow: ['a:80']}", "without a port"),
        ("'*': {to: blobs}", "describes none"),
    ] {
        let sandbox = project(&mock, CANDIDATES, rules);
        sandbox.run("transship run").fails(2, &[words]);
        assert!(!sandbox.path("blobs").exists());
    }
}

#[test]
fn checks_and_tests_fetch_nothing() {
    let mock = three_files();
    let sandbox = project(&mock, CANDIDATES, RESUME);
    sandbox.write("tests/extract/in/candidates.csv", "id,resume_url\n1,a.pdf\n");
    sandbox.write("tests/extract/want/candidates.csv", "id,resume_url\n1,a.pdf\n");
    sandbox.run("transship check --connect && transship run --dry-run && transship test").succeeds();
    assert_eq!((mock.targets("/"), sandbox.path("blobs").exists()), (Vec::new(), false));
}

#[test]
fn erase_removes_the_files_of_one_environment_and_no_others() {
    let sandbox = project(&three_files(), CANDIDATES, RESUME);
    sandbox.run("transship run --env a").succeeds();
    let beside = format!("{}.notes", sandbox.files("blobs")[0]);
    sandbox.write(&beside, "mine").write("blobs/candidates-resume/mine.txt", "mine");
    let of_a: Vec<String> = sandbox.files("blobs").into_iter().filter(|name| name.ends_with(".pdf")).collect();
    sandbox.run("transship run --env b").succeeds();
    let mut others = sandbox.files("blobs");
    others.retain(|name| !of_a.contains(name));
    assert_eq!(others.len(), 5);
    sandbox.run("transship erase --env a --yes").succeeds().says(&["3 attachments"]);
    assert_eq!(sandbox.files("blobs"), others);

    // The file need no longer name the environment, or the folder.
    sandbox.write("transship.yaml", "pipelines: {}\n").run("transship erase --env b --yes").succeeds();
    assert_eq!(sandbox.files("blobs"), [beside, "blobs/candidates-resume/mine.txt".to_owned()]);
}

#[test]
fn new_rows_may_lack_the_columns_of_earlier_ones() {
    let mock = Mock::new(|asked| match (asked.path(), asked.param("since")) {
        ("/v1/candidates", Some(_)) => ok(json!([{"id": 2, "updated_at": "2024-02-01T00:00:00Z"}])),
        ("/v1/candidates", None) => ok(json!([{"id": 0, "updated_at": "2024-01-01T00:00:00Z"}, {
            "id": 1, "updated_at": "2024-01-01T00:00:00Z", "resume_url": "a.pdf", "docs": [{"url": "b.pdf"}], "age": 30,
        }])),
        _ => file(asked),
    });
    let (sandbox, rules) = (Sandbox::new(), format!("{RESUME}, docs.url: {{to: blobs}}"));
    configure(&sandbox, (&mock.url, WITH_CURSOR), &rules, "checks: ['age is null or age > 0']");
    sandbox.run("transship run && transship run").succeeds();
    assert_eq!(resumes(&sandbox), ["-", "a.pdf", "-"]);
    let without_list = rows(&sandbox, "select id from candidates where docs_file is null order by id");
    assert_eq!(without_list, [json!({"id": 0}), json!({"id": 2})]);
}
