//! SharePoint, on a mock of Microsoft Graph.

mod graph;

use std::collections::HashSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde_json::Value;

use self::graph::{Graph, SECRET, SIGNATURE};
use crate::conformance;
use crate::http::mock::status;
use crate::mappings::{fill, rows};
use crate::support::place::System;
use crate::support::{Sandbox, read};

const LIBRARY: &str = "sharepoint://acme.sharepoint.com/sites/hr/Shared%20Documents/";

/// `sp` is the library's `path`, and the library is the sandbox's folder `drive`.
fn connect(sandbox: &Sandbox, graph: &Graph, path: &str, more: &str) {
    sandbox.write(
        "transship.yaml",
        format!("connections: {{sp: {}}}\n{more}", graph.options(&format!("{LIBRARY}{path}"))),
    );
}

#[test]
fn files_and_folders_conform() {
    for (system, path) in [(System::File("csv"), "t.csv"), (System::Folder, "lake/")] {
        conformance::check_through(system, |place| {
            serde_json::from_value(Graph::over(place.sandbox.path("to")).options(&format!("sharepoint://b!1/{path}")))
                .unwrap()
        });
    }
}

#[test]
fn a_folder_is_read_page_by_page_whatever_its_names() {
    let sandbox = Sandbox::new();
    let graph = Graph::over(sandbox.path("drive"));
    for (id, name) in ["a", "b #1", "c 100%", "d+é", "e&f", "g'h", "deep/er"].iter().enumerate() {
        sandbox.write(&format!("drive/My Files/logs/{name}.csv"), format!("id\n{id}\n"));
    }
    connect(&sandbox, &graph, "My Files/", "");
    assert_eq!(sandbox.copy("sp -").rows().len(), 7);
    assert_eq!(graph.transfers.asked("/down").len(), 7);
    connect(&sandbox, &graph, "My Files/logs/c*.csv", "");
    assert_eq!(sandbox.copy("sp -").stdout, "{\"id\":2}\n");
    connect(&sandbox, &graph, "missing.csv", "");
    sandbox.try_copy("sp -").fails(2, &["missing.csv"]);
}

#[test]
fn a_large_file_arrives_whole_through_throttles_and_lost_replies() {
    let (sandbox, seen) = (Sandbox::new(), Mutex::new(HashSet::new()));
    let graph = Graph::meddled(sandbox.path("drive"), move |asked, serve| {
        let is_first = |what: &str| {
            seen.lock().unwrap().insert(format!("{} {} {what}", asked.method, asked.header("content-range")))
        };
        match () {
            () if is_first("throttled") => status(429, "").with("retry-after", "0.05"),
            () if is_first("lost") => (serve(), status(502, "")).1,
            () => serve(),
        }
    });
    let text: String = (0..60_000).map(|id| format!("{id},{}\n", "x".repeat(100))).collect();
    sandbox.write("in.csv", format!("id,text\n{text}"));
    connect(&sandbox, &graph, "out/big.csv", "");
    sandbox.run("transship copy in.csv sp && transship copy sp back.csv && cmp in.csv back.csv").succeeds();
    assert_eq!(sandbox.files("drive"), ["drive/out/big.csv"]);
    assert!(graph.transfers.asked("/up").iter().any(|asked| asked.method == "GET"), "no range was resumed");
}

#[test]
fn a_file_that_changes_while_it_is_read_stops_the_copy() {
    let sandbox = Sandbox::new();
    let path = sandbox.write("drive/t.csv", "id\n1\n").path("drive/t.csv");
    let graph = Graph::meddled(sandbox.path("drive"), move |asked, serve| {
        asked.path().starts_with("/down").then(|| std::fs::write(&path, "id\n2\n").unwrap());
        serve()
    });
    connect(&sandbox, &graph, "t.csv", "");
    sandbox.try_copy("sp t.csv").fails(1, &["changed while it was being read"]);
}

#[test]
fn no_message_shows_a_secret_or_a_signed_link() {
    let sandbox = Sandbox::new();
    let graph = Graph::meddled(sandbox.path("drive"), |asked, serve| match asked.target.contains(SIGNATURE) {
        true => status(403, format!("no {} for you", asked.target)),
        false => serve(),
    });
    sandbox.write("drive/t.csv", "id\n1\n").write("in.csv", "id\n1\n");
    connect(&sandbox, &graph, "t.csv", "");
    for arguments in ["sp - -v", "in.csv sp --mode replace -v"] {
        let said = sandbox.try_copy(arguments).fails(1, &["403"]).to_string();
        assert!(![SIGNATURE, SECRET, "graph-token"].iter().any(|secret| said.contains(secret)), "{said}");
    }
}

#[test]
fn wrong_settings_are_refused() {
    let sandbox = Sandbox::new();
    let graph = Graph::over(sandbox.path("drive"));
    sandbox.write("in.csv", "id,kind\n1,a\n2,A\n");
    for (url, flags, words) in [
        ("sharepoint://acme.sharepoint.com/sites/hr/", "", "does not name a place"),
        ("sharepoint://acme.sharepoint.com/sites/hr/Documnts/", "", "did you mean \"Documents\""),
        ("sharepoint://acme.sharepoint.com/sites/it/Documents/", "", "no site"),
        ("sharepoint://b!1/../x/", "", "does not name a place"),
        ("sharepoint://b!1/lake/", "--set partition_by=kind", "cannot tell `a` from `A`"),
    ] {
        sandbox.write("transship.yaml", format!("connections: {{sp: {}}}", graph.options(url)));
        sandbox.try_copy(&format!("in.csv sp {flags}")).fails(2, &[words]);
    }
    assert_eq!(sandbox.files("drive"), [""; 0]);
    // Another server is not sent the credentials.
    let elsewhere = format!("{{use: sp, endpoint: {:?}}}", graph.transfers.url);
    connect(&sandbox, &graph, "", &format!("pipelines: {{p: {{steps: {{s: {{from: in.csv, to: {elsewhere}}}}}}}}}"));
    sandbox.run("transship check").fails(2, &["needs `auth`"]);
}

#[test]
fn the_workbook_is_never_written_over_a_persons_save() {
    let project = "mappings: {file: {use: sp, path: \"mappings/${run:env}.xlsx\"}, lists: {stages: {allowed: [Hired]}}}\n\
                   pipelines: {p: {steps: {s: {from: in.csv, to: out.csv, map: {stage: stages}}}}}";
    // The person saves just before the session begins, and just after.
    for is_before in [true, false] {
        let (person, sandbox) = (Sandbox::new(), Sandbox::new());
        connect(&sandbox, &Graph::over(person.path("")), "", project);
        sandbox.write("in.csv", "stage\nWon\n").run("transship run").fails(4, &["Documents/mappings/default.xlsx"]);
        let (root, has_saved) = (person.path(""), AtomicBool::new(false));
        let person = std::sync::Arc::new(person);
        let saver = person.clone();
        let graph = Graph::meddled(root, move |asked, serve| {
            if !asked.path().ends_with("createUploadSession") || has_saved.swap(true, Relaxed) {
                return serve();
            }
            let early = (!is_before).then(serve);
            fill(&saver, "stages", &[("Won", "Hired")]);
            early.unwrap_or_else(serve)
        });
        connect(&sandbox, &graph, "", project);
        sandbox.write("in.csv", "stage\nWon\nHired\n").run("transship run").succeeds();
        assert_eq!(rows(&person, "stages")[1..], ["Won|1||Hired", "Hired|1|Hired|Hired"]);
        assert_eq!(sandbox.read("out.csv"), "stage\nHired\nHired\n");
    }
}

#[test]
fn attachments_are_read_from_a_library_and_kept_in_one() {
    let sandbox = Sandbox::new();
    let graph = Graph::over(sandbox.path("drive"));
    sandbox.write("drive/old/cv 1.pdf", [0, 255, 1]).write("drive/old/empty.txt", "");
    sandbox.write("in.csv", "id,cv\n1,old/cv 1.pdf\n2,old/empty.txt\n");
    let step = "{from: in.csv, to: out.jsonl, key: id, attachments: {cv: {from: sp, to: sp, as: kept}}}";
    connect(&sandbox, &graph, "", &format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}"));
    sandbox.run("transship run").succeeds();
    let kept = |row: &Value| std::fs::read(sandbox.path("drive").join(row["kept"]["path"].as_str().unwrap())).unwrap();
    assert_eq!(
        read::json_lines(&sandbox.read("out.jsonl")).iter().map(kept).collect::<Vec<_>>(),
        [&[0, 255, 1][..], &[]]
    );
}
