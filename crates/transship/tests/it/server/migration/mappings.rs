//! Mappings and flags in the page and in the workbook, with several people at work.

use std::io::{Cursor, Write};

use reqwest::Method;
use serde_json::{Value, json};
use zip::write::SimpleFileOptions;

use crate::mappings::{fill, rows};
use crate::server::{Answer, Client, Server};
use crate::support::Sandbox;

const E: &str = "/api/environments/default";
const BOOK: &str = "mappings/default.xlsx";
const PROJECT: &str = "
mappings: {lists: {stages: {allowed: [New, Screen, Hired]}}, flags: {notes: true}}
pipelines: {p: {steps: {s: {from: in.csv, to: out.csv, map: {stage: stages}}}}}
";

fn waiting(stages: &[&str]) -> (Sandbox, Server) {
    let sandbox = Sandbox::new();
    sandbox.write("transship.yaml", PROJECT).write("in.csv", format!("stage\n{}\n", stages.join("\n")));
    sandbox.run("transship run").fails(4, &[]);
    let server = Server::start(&sandbox);
    (sandbox, server)
}

fn edit(client: &Client, value: &str, to: Option<&str>, was: Option<&str>) -> Answer {
    client
        .patch(&format!("{E}/mappings/stages"), json!({"changes": [{"source_value": value, "map_to": to, "was": was}]}))
}

fn upload(client: &Client, bytes: Vec<u8>) -> Answer {
    client.send(client.request(Method::PUT, &format!("{E}/workbook")).body(bytes))
}

/// A copy, as it is once someone has filled it in at home.
fn filled(copy: &[u8], sheet: &str, answers: &[(&str, &str)]) -> Vec<u8> {
    let home = Sandbox::new();
    fill(home.write(BOOK, copy), sheet, answers);
    std::fs::read(home.path(BOOK)).unwrap()
}

#[test]
fn a_list_is_paged_searched_and_edited_in_the_workbook_that_runs_use() {
    let (sandbox, server) = waiting(&["Phone screen", "Phone screen", "New", "=1+1", "<b>won</b>"]);
    let page = |query: &str| server.get(&format!("{E}/mappings/stages?{query}")).ok();
    let values = |page: &Value| -> Vec<Value> {
        page["entries"].as_array().unwrap().iter().map(|entry| entry["source_value"].clone()).collect()
    };
    let overview = server.get(&format!("{E}/mappings")).ok();
    assert_eq!(overview["lists"], json!([{"name": "stages", "values": 4, "unmapped": 3, "error": null}]));
    let first = page("limit=2&unmapped=true");
    assert_eq!((values(&first), &first["matches"]), (vec![json!("Phone screen"), json!("<b>won</b>")], &json!(3)));
    assert_eq!(
        (&first["allowed"], &first["entries"][0]["suggestion"]),
        (&json!(["New", "Screen", "Hired"]), &json!("Screen"))
    );
    assert_eq!(values(&page(&format!("unmapped=true&after={}", first["next"]))), ["=1+1"]);
    assert_eq!(values(&page("search=WON")), ["<b>won</b>"]);

    edit(&server, "=1+1", Some("Hird"), None).fails(422, &["not allowed", "Hired"]);
    edit(&server, "=1+1", Some("(no value)"), None).ok();
    edit(&server, "<b>won</b>", Some(" hired"), None).ok();
    edit(&server, "Phone screen", Some("New"), None).ok();
    edit(&server, "Phone screen", Some("Screen"), None).fails(409, &["\"Phone screen\" is now mapped to \"New\""]);
    edit(&server, "Phone screen", None, Some("New")).ok();
    sandbox.run("transship run").fails(4, &["1 value is unmapped"]);
    edit(&server, "Phone screen", Some("Screen"), None).ok();
    sandbox.run("transship run").succeeds();
    assert_eq!(sandbox.read("out.csv").replace("\n\n", "\n"), "stage\nScreen\nScreen\nNew\nHired\n");

    server.put(&format!("{E}/flags/notes"), json!({"value": false})).ok();
    assert_eq!(rows(&sandbox, "flags")[1], "notes|no");
    assert_eq!(
        server.get(&format!("{E}/flags")).ok()["flags"],
        json!([{"name": "notes", "value": false, "is_editable": true}])
    );
    server.put(&format!("{E}/flags/other"), json!({"value": false})).fails(404, &[]);
    server.get(&format!("{E}/mappings/other")).fails(404, &[]);
}

#[test]
fn an_upload_changes_only_what_its_author_has_changed() {
    let (sandbox, server) = waiting(&["a", "b", "c"]);
    let copy = server.get(&format!("{E}/workbook"));
    assert_eq!(copy.header("content-disposition"), "attachment; filename=\"default.xlsx\"");
    edit(&server, "a", Some("New"), None).ok();
    server.put(&format!("{E}/flags/notes"), json!({"value": false})).ok();
    sandbox.write("in.csv", "stage\na\nb\nc\nd\n").run("transship run").fails(4, &[]);

    let clashing = filled(&copy.bytes, "stages", &[("a", "Hired"), ("b", "Hired")]);
    upload(&server, clashing).fails(409, &["\"a\" is now mapped to \"New\", where you chose \"Hired\""]);
    upload(&server, filled(&copy.bytes, "stages", &[("c", "Hird")])).fails(422, &["cell D4", "not allowed"]);
    assert_eq!(upload(&server, filled(&copy.bytes, "stages", &[("b", "screen")])).ok()["changed"], 1);
    assert_eq!(rows(&sandbox, "stages")[1..], ["a|1||New", "b|1||Screen", "c|1||", "d|1||"]);
    assert_eq!(rows(&sandbox, "flags")[1], "notes|no");

    let copy = server.get(&format!("{E}/workbook")).bytes;
    let changed = filled(&filled(&copy, "stages", &[("a", "Hired"), ("b", "")]), "flags", &[("notes", "yes")]);
    assert_eq!(upload(&server, changed).ok()["changed"], 3);
    assert_eq!(rows(&sandbox, "stages")[1..3], ["a|1||Hired", "b|1||"]);

    // One that was never downloaded can only fill gaps.
    let found = std::fs::read(sandbox.path(BOOK)).unwrap();
    upload(&server, filled(&found, "stages", &[("a", "New")])).fails(409, &[]);
    assert_eq!(upload(&server, filled(&found, "stages", &[("d", "New")])).ok()["changed"], 1);
}

#[test]
fn a_bad_upload_is_refused_and_changes_nothing() {
    let (sandbox, server) = waiting(&["a"]);
    let before = std::fs::read(sandbox.path(BOOK)).unwrap();
    let mut bomb = zip::ZipWriter::new_append(Cursor::new(before.clone())).unwrap();
    bomb.start_file("xl/sharedStrings.xml", SimpleFileOptions::default()).unwrap();
    bomb.write_all(&[b' '; 1 << 16]).unwrap();
    let mut bomb = bomb.finish().unwrap().into_inner();
    // The last entry of its directory now says that it unpacks to 1 GiB.
    let entry = bomb.windows(4).rposition(|bytes| bytes == b"PK\x01\x02").unwrap();
    bomb[entry + 24..entry + 28].copy_from_slice(&(1u32 << 30).to_le_bytes());
    sandbox.copy("in.csv other.xlsx");
    upload(&server, bomb).fails(422, &["unpack"]);
    upload(&server, std::fs::read(sandbox.path("other.xlsx")).unwrap())
        .fails(422, &["none of the mapping workbook's sheets"]);
    for bytes in [Vec::new(), b"stage\na\n".to_vec(), before[..before.len() / 2].to_vec()] {
        upload(&server, bytes).fails(422, &["the uploaded workbook"]);
    }
    upload(&server, vec![0; 33 << 20]).fails(413, &[]);
    edit(&server, &"x".repeat(4001), Some("New"), None).fails(422, &["longer"]);
    assert!(std::fs::read(sandbox.path(BOOK)).unwrap() == before);
}

#[test]
fn people_and_runs_at_the_same_time_lose_nothing() {
    let values: Vec<String> = (0..24).map(|number| format!("v{number}")).collect();
    let (sandbox, server) = waiting(&["shared"]);
    let statuses: Vec<u16> = std::thread::scope(|scope| {
        let (server, sandbox) = (&server.admin, &sandbox);
        scope.spawn(move || {
            for turn in 0..4 {
                sandbox.write("in.csv", format!("stage\nrun{turn}\n")).run("transship run").fails(4, &[]);
            }
        });
        let person = |(own, choice): (&[String], &str)| {
            let status = edit(server, "shared", Some(choice), None).status;
            own.iter().for_each(|value| drop(edit(server, value, Some(choice), None).ok()));
            status
        };
        let people = values.chunks(8).zip(["New", "Screen", "Hired"]).map(|own| scope.spawn(move || person(own)));
        people.collect::<Vec<_>>().into_iter().map(|person| person.join().unwrap()).collect()
    });
    assert_eq!(crate::support::sorted(statuses), [200, 409, 409]);
    let page = server.get(&format!("{E}/mappings/stages")).ok();
    let chosen = page["entries"].as_array().unwrap().iter().filter(|entry| entry["map_to"].is_string()).count();
    assert_eq!((&page["values"], chosen), (&json!(29), 25));
}
