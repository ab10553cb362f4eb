//! `transship init migration`.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::http::mock::{Mock, ok, status};
use crate::mappings::fill;
use crate::support::{Sandbox, check_each, read};

fn made() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run("transship init migration").succeeds();
    sandbox
}

#[test]
fn it_is_the_example_and_passes_its_tests() {
    let sandbox = made();
    let example = std::path::absolute("../../examples/migration").unwrap();
    sandbox.run(&format!("diff -r . '{}'", example.display())).succeeds();
    assert!(sandbox.run("transship check && transship test").succeeds().stdout.contains("2 of 2 tests passed"));
    sandbox.unchanged_by(|| sandbox.run("transship init migration")).fails(2, &["transship.yaml exists already"]);
}

#[test]
fn an_unknown_template_lists_the_known_ones() {
    let sandbox = Sandbox::new();
    sandbox
        .unchanged_by(|| sandbox.run("transship init hiring"))
        .fails(2, &["shop, migration, lake, deidentify, singer"]);
    sandbox.unchanged_by(|| sandbox.run("transship init migration --from x.yml")).fails(2, &["init singer"]);
}

/// Answers the workbook as the system's test case does.
fn choose(sandbox: &Sandbox, system: &str) {
    let case = sandbox.read(&format!("tests/{system}/test.yaml"));
    for (list, choices) in case.lines().filter_map(|line| line.strip_prefix("  ")?.strip_suffix('}')?.split_once(": {"))
    {
        fill(sandbox, list, &choices.split(", ").filter_map(|choice| choice.split_once(": ")).collect::<Vec<_>>());
    }
}

#[test]
fn it_rehearses_on_its_example_rows() {
    let sandbox = made();
    sandbox.run("transship run").fails(4, &["extract: copied", "open mappings/default.xlsx"]);
    choose(&sandbox, "greenhouse");
    sandbox.run("transship run").fails(4, &["the best 3 of 3 in candidates", "transship approve"]);
    sandbox.run("transship approve load && transship run && transship verify load").succeeds();
    let sql = "select count(*) from offers join applications a on a.external_id = application_id";
    assert_eq!(read::sqlite(sandbox.path("out/default/live.sqlite"), sql), ["2"]);
}

/// The old system, with a test case's rows, and the new one at `/new/`.
fn services(sandbox: &Sandbox, system: &'static str) -> Mock {
    let (fixtures, ids) = (sandbox.path(format!("tests/{system}/in")), AtomicU64::new(9000));
    Mock::new(move |asked| {
        let rows = |stream: &str| {
            read::json_lines(&std::fs::read_to_string(fixtures.join(format!("{stream}.jsonl"))).unwrap())
        };
        let as_served = |mut row: Value| {
            row["updated_at"] = json!("2024-03-09T09:00:00Z");
            row["url"] = json!(format!("http://{}/download", asked.header("host")));
            row["name"] = row["download"].get("name").unwrap_or(&row["name"]).clone();
            row["file"] = json!({"name": row["name"]});
            let added = if system == "lever" { ["download", "opportunity_id"] } else { ["file", ""] };
            row.as_object_mut().unwrap().retain(|name, _| !added.contains(&name.as_str()));
            row
        };
        let list = |rows: Vec<Value>| {
            let rows: Value = rows.into_iter().map(as_served).collect();
            ok(if system == "lever" { json!({"data": rows, "hasNext": false}) } else { rows })
        };
        match asked.path().split('/').skip(1).collect::<Vec<_>>()[..] {
            ["token"] => ok(json!({"access_token": "access"})),
            ["new", ..] if asked.method == "GET" => ok("[]"),
            ["new", ..] => ok(json!({"id": ids.fetch_add(1, Relaxed)})),
            [.., "download"] => ok("the bytes of a file"),
            [_, "opportunities", id, stream] => {
                list(rows(stream).into_iter().filter(|row| row["opportunity_id"] == id).collect())
            }
            [_, stream] => list(rows(stream)),
            _ => status(404, ""),
        }
    })
}

#[test]
fn a_customer_goes_from_either_system_to_an_api() {
    check_each([("greenhouse", ("greenhouse", 16)), ("lever", ("lever", 13))], |_, (system, records)| {
        let sandbox = made();
        let (api, mut project) = (services(&sandbox, system), sandbox.read("transship.yaml"));
        let url = &api.url;
        let changes = [
            ("use: greenhouse\n", format!("use: greenhouse\n        url: {url}/old/\n")),
            ("oauth2: {", format!("oauth2: {{token_url: {url}/token, ")),
            ("use: lever,", format!("use: lever, rate: null, url: {url}/old/,")),
            ("https://test.example.com/api/", format!("{url}/new/trial/")),
            ("https://example.com/api/", format!("{url}/new/live/")),
            ("use: new-system.yaml,", "use: new-system.yaml, rate: null,".to_owned()),
            ("mappings/${run:env}", "mappings/default".to_owned()),
        ];
        for (example, own) in changes {
            assert!(project.contains(example), "{example}");
            project = project.replace(example, &own);
        }
        let transship = |command: &str| sandbox.run(&format!("transship {command} --env {system}_customer"));
        sandbox.write("transship.yaml", project);
        for secret in ["greenhouse_id", "greenhouse_secret", "lever_key", "trial_token", "live_token"] {
            transship(&format!("secret set {secret} <<< made-up-{secret}")).succeeds();
        }
        transship("run").fails(4, &["unmapped"]);
        choose(&sandbox, system);
        transship("run").fails(4, &["transship approve"]);
        transship("approve load").succeeds();
        transship("run").succeeds();
        let posted =
            |start: &str| api.asked(start).into_iter().filter(|asked| asked.method == "POST").collect::<Vec<_>>();
        assert_eq!([posted("/new/trial/").len(), posted("/new/live/").len()], [records; 2]);
        assert!(posted("/new/live/files")[0].body.contains("the bytes of a file"));
    });
}

#[test]
fn a_customer_may_have_no_rows_in_any_stream() {
    let files = made().files("tests");
    let fixtures = files.iter().filter(|name| name.contains("/in/")).map(|name| vec![name.as_str()]);
    let without_any_file = vec!["tests/lever/in/resumes.jsonl", "tests/lever/in/files.jsonl"];
    check_each(fixtures.chain([without_any_file]).map(|names| (names.join(" "), names)), |_, names| {
        let (sandbox, system) = (made(), names[0].split('/').nth(1).unwrap());
        names.iter().for_each(|name| _ = sandbox.write(name, ""));
        let outcome = sandbox.run(&format!("transship test {system} --json"));
        let case = &outcome.report()["tests"][0];
        // Without its reasons, an archived opportunity has an outcome that is yet to be mapped.
        let differs = case["differences"].as_array().is_some_and(|lines| !lines.is_empty());
        assert!(differs || case["error"]["kind"] == "waiting", "{outcome}");
    });
}
