//! Files that rows link to.

mod failures;
mod fetching;
mod folders;
mod guards;
#[cfg(debug_assertions)]
mod killed;
mod links;
mod minio;

use serde_json::{Value, json};

use crate::http::mock::{Answer, Asked, Mock, ok};
use crate::support::Sandbox;

const CANDIDATES: &str = "streams: {candidates: {get: candidates, key: id}}";
const WITH_CURSOR: &str =
    "streams: {candidates: {get: candidates, key: id, cursor: {column: updated_at, param: since}}}";
const RESUME: &str = "resume_url: {to: blobs, as: resume}";

/// One step, which lands the connection `api` with these `attachments` in `store.raw`.
fn configure(sandbox: &Sandbox, (url, connection): (&str, &str), attachments: &str, step: &str) {
    let api = format!("{{url: \"{url}/v1/\", auth: {{bearer: the-token}}, retries: 1, {connection}}}");
    let step = format!("{{from: api, to: store.raw, attachments: {{{attachments}}}, {step}}}");
    let pipelines = format!("pipelines:\n  p:\n    steps:\n      extract: {step}\n");
    sandbox.write(
        "transship.yaml",
        format!("environments: {{a: {{}}, b: {{}}}}\nconnections:\n  blobs: blobs/\n  api: {api}\n{pipelines}"),
    );
}

fn project(mock: &Mock, connection: &str, attachments: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    configure(&sandbox, (&mock.url, connection), attachments, "");
    sandbox
}

/// Rows with the ids 1, 2 and so on, and these links.
fn candidates(links: impl IntoIterator<Item = impl Into<Value>>) -> Answer {
    let row = |(id, link): (u32, Value)| json!({"id": id, "updated_at": "2024-01-01T00:00:00Z", "resume_url": link});
    ok((1..).zip(links.into_iter().map(Into::into)).map(row).collect::<Value>())
}

/// A file whose content is the last part of its path.
fn file(asked: &Asked) -> Answer {
    ok(asked.path().rsplit('/').next().unwrap())
}

#[track_caller]
fn rows(sandbox: &Sandbox, sql: &str) -> Vec<Value> {
    sandbox.copy(&format!("store.raw - --sql \"{sql}\"")).rows()
}

/// The content of a file that a row describes, once its size and hash are found to be right.
#[track_caller]
fn content(sandbox: &Sandbox, file: &Value) -> String {
    let Some(path) = file["path"].as_str().map(|path| sandbox.path("blobs").join(path)) else { return "-".to_owned() };
    let summed = std::process::Command::new("sha256sum").arg(&path).output().unwrap().stdout;
    assert_eq!(file["sha256"], *String::from_utf8_lossy(&summed[..64]));
    let content = std::fs::read_to_string(path).unwrap();
    assert_eq!(file["size"], content.len());
    content
}

/// The content of each candidate's resume, and a dash for none.
#[track_caller]
fn resumes(sandbox: &Sandbox) -> Vec<String> {
    let rows = rows(sandbox, "select resume from candidates order by id");
    rows.iter().map(|row| content(sandbox, &row["resume"])).collect()
}
