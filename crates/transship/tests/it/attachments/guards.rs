//! Where a link may lead, what it is sent there, and what a file may be called.

use super::{CANDIDATES, RESUME, candidates, configure, file, project, resumes, rows};
use crate::http::mock::{Mock, ok, status};
use crate::support::Sandbox;

/// An API whose first link leads to `url`, and whose second is redirected there.
fn leading_to(url: String) -> Mock {
    Mock::new(move |asked| match asked.path() {
        "/v1/candidates" => candidates([format!("{url}/a.pdf"), "moved".to_owned()]),
        _ => status(302, "").with("location", format!("{url}/b.pdf")),
    })
}

#[test]
fn credentials_stay_with_their_origin() {
    let other = Mock::new(file);
    let api = leading_to(other.url.clone());
    let sandbox = project(&api, &format!("headers: {{x-key: private-key}}, {CANDIDATES}"), RESUME);
    sandbox.run("transship run").succeeds();
    assert_eq!(resumes(&sandbox), ["a.pdf", "b.pdf"]);
    assert_eq!(api.asked("/v1/moved")[0].header("authorization"), "Bearer the-token");
    assert!(other.asked("/").iter().all(|asked| [asked.header("authorization"), asked.header("x-key")] == ["", ""]));
}

#[test]
fn a_private_address_is_refused_by_number_by_name_and_after_a_redirect_until_it_is_allowed() {
    for (own, linked, allowed) in [("localhost", "127.0.0.1", "127.0.0.1/32"), ("127.0.0.1", "localhost", "localhost")]
    {
        let (other, sandbox) = (Mock::new(file), Sandbox::new());
        let url = leading_to(other.url.replace("127.0.0.1", linked)).url.replace("127.0.0.1", own);
        configure(&sandbox, (&url, CANDIDATES), RESUME, "");
        sandbox.run("transship run").fails(3, &["2 files are missing", "private or link-local"]);
        assert_eq!(other.targets("/"), [""; 0]);
        configure(
            &sandbox,
            (&url, CANDIDATES),
            &format!("resume_url: {{to: blobs, as: resume, allow: [{allowed}]}}"),
            "",
        );
        sandbox.run("transship run").succeeds();
        assert_eq!(resumes(&sandbox), ["a.pdf", "b.pdf"]);
    }
}

#[test]
fn files_take_the_proxy_of_their_rows_which_is_not_asked_for_a_private_one() {
    let link = Mock::new(file).url;
    let proxy = Mock::new(move |asked| match asked.path() {
        "http://api.invalid/v1/candidates" => candidates(["a.pdf".to_owned(), format!("{link}/b.pdf")]),
        _ => file(asked),
    });
    let (sandbox, through) = (Sandbox::new(), proxy.url.replace("127.0.0.1", "localhost"));
    configure(&sandbox, ("http://api.invalid", &format!("proxy: \"{through}\", {CANDIDATES}")), RESUME, "");
    sandbox.run("transship run").fails(3, &["private or link-local"]);
    assert_eq!((resumes(&sandbox), proxy.targets("").len()), (vec!["a.pdf".to_owned(), "-".to_owned()], 2));
}

#[test]
fn rows_from_a_file_have_no_host_of_their_own() {
    let (mock, sandbox) = (Mock::new(file), Sandbox::new());
    sandbox.write("in.csv", format!("link\n{}/a.pdf\n", mock.url));
    let copy = "in.csv - --set attachments.link.to=blobs/";
    sandbox.try_copy(copy).fails(3, &["private or link-local"]);
    assert_eq!(
        sandbox.copy(&format!("{copy} --set attachments.link.allow=127.0.0.1")).rows()[0]["link_file"]["size"],
        5
    );
    assert_eq!(mock.targets("/"), ["/a.pdf"]);
}

#[test]
fn no_name_leads_out_of_the_folder() {
    let offered = ["\"../../../out.txt\"", "\"C:\\dir\\con.txt\"", "..", "\"a?b*c.txt\"", "same.txt", "same.txt"];
    let mock = Mock::new(move |asked| match asked.path().strip_prefix("/v1/").unwrap().parse::<usize>() {
        Ok(at) => ok(at).with("content-disposition", format!("attachment; filename={}", offered[at])),
        Err(_) => candidates((0..offered.len()).map(|at| at.to_string())),
    });
    let sandbox = project(&mock, CANDIDATES, RESUME);
    sandbox.run("transship run").succeeds();
    assert_eq!(resumes(&sandbox), ["0", "1", "2", "3", "4", "5"]);
    let named = |row: &serde_json::Value| {
        let path: Vec<&str> = row["path"].as_str().unwrap().split('/').collect();
        assert!(path.len() == 3 && path[0] == "candidates-resume", "{path:?}");
        format!("{} {}", row["name"].as_str().unwrap(), path[2])
    };
    let rows = rows(&sandbox, "select resume.name as name, resume.path as path from candidates order by id limit 4");
    assert_eq!(
        rows.iter().map(named).collect::<Vec<_>>(),
        ["out.txt out.txt", "con.txt file-con.txt", "2 2", "a?b*c.txt a_b_c.txt"]
    );
}
