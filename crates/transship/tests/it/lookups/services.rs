//! Lookups that ask an HTTP service.

use serde_json::json;

use super::{column, configure};
use crate::http::mock::{Mock, ok, status};
use crate::support::{Sandbox, sorted};

const TITLE: &str = "from: titles, get: 'title?q={title}', take: $.name";

/// Gives each text in capitals.
fn service() -> Mock {
    Mock::new(|asked| match asked.param("q").unwrap_or(asked.body.clone()).as_str() {
        "unknown" if asked.repeat == 0 => status(404, ""),
        "nothing" => ok(json!({"name": null})),
        "refused" => status(422, "too odd"),
        "broken" if asked.repeat == 0 => status(500, ""),
        "busy" if asked.repeat == 0 => ok(json!({"error": "try later"})),
        "page" => ok("<html>"),
        other => ok(json!({"name": other.to_uppercase(), "length": other.len()})),
    })
}

fn project(mock: &Mock, (connection, lookup, more): (&str, &str, &str), titles: &[&str]) -> Sandbox {
    let sandbox = Sandbox::new();
    let lines = titles.iter().map(|title| json!({"title": title, "land": "de"}).to_string() + "\n");
    sandbox.write("in/t.jsonl", lines.collect::<String>());
    let connection = format!("titles: {{url: \"{}/\", retries: 0, {connection}}}", mock.url);
    configure(&sandbox, &connection, &format!("lookup: {{title: {{{lookup}}}}}, {more}"));
    sandbox
}

#[test]
fn each_value_is_asked_once_within_the_rate_and_kept_encrypted() {
    let (mock, titles) = (service(), ["carpenter", "r&d / q=a", "é", "cook", "nurse"]);
    let sandbox = project(&mock, ("rate: 2/100ms, params: {key: k}", TITLE, ""), &titles.repeat(20_000));
    sandbox.run("transship run && transship run && transship verify s").succeeds();
    assert!(column(&sandbox, "title").ends_with(r#""CARPENTER" "R&D / Q=A" "É" "COOK" "NURSE""#));
    let asked = mock.asked("/");
    assert_eq!(sorted(asked.iter().map(|asked| asked.param("q").unwrap()).collect()), sorted(titles.to_vec()));
    assert!(
        asked.windows(3).all(|three| (three[2].at - three[0].at).as_millis() >= 100 && three[0].param("key").is_some())
    );
    assert_eq!(sandbox.run("grep -rli carpenter .transship").stdout, "");
}

#[test]
fn a_body_may_name_other_columns_and_answers_may_expire() {
    let mock = service();
    let lookup =
        "from: titles, post: title, body: {t: '{value}', l: '{land}'}, take: $.length, type: integer, expires: 1ms";
    let sandbox = project(&mock, ("", lookup, ""), &["a\"b", "a\"b"]);
    sandbox.run("transship run && transship run").succeeds();
    assert_eq!(mock.asked("/").iter().map(|asked| &asked.body).collect::<Vec<_>>(), [r#"{"t":"a\"b","l":"de"}"#; 2]);
    assert_eq!(column(&sandbox, "title"), "21 21");
}

#[test]
fn after_a_failure_only_what_is_lacking_is_asked_again() {
    for (title, words) in [("unknown", "does not find \"unknown\""), ("broken", "500")] {
        let mock = service();
        let sandbox = project(&mock, ("concurrency: 1", TITLE, ""), &["cook", title]);
        sandbox.run("transship run").fails(1, &[words]);
        sandbox.run("transship run").succeeds();
        assert_eq!([mock.targets("/title?q=cook").len(), mock.targets("/").len()], [1, 3]);
    }
}

#[test]
fn only_what_the_service_does_not_know_may_be_kept() {
    let (mock, keeping) = (service(), format!("{TITLE}, on_missing: keep"));
    let sandbox = project(&mock, ("", &keeping, "on_error: reject"), &["cook", "unknown", "nothing", "refused"]);
    sandbox.run("transship run; transship run").fails(3, &["has kept, 2 values", "1 row is set aside"]);
    assert_eq!(column(&sandbox, "title"), r#""COOK" "unknown" "nothing""#);
    assert_eq!(mock.targets("/").len(), 5);
    assert!(sandbox.run("transship rejects list").stdout.contains("too odd"));
    project(&mock, ("", &keeping, ""), &["page"]).run("transship run").fails(1, &["an HTML page"]);
}

#[test]
fn an_error_with_status_200_is_not_remembered_and_other_params_have_other_answers() {
    let mock = service();
    let sandbox = project(&mock, ("params: {language: de}", &format!("{TITLE}, on_missing: keep"), ""), &["busy"]);
    sandbox.run("transship run && transship run && transship run").succeeds();
    assert_eq!((column(&sandbox, "title").as_str(), mock.targets("/").len()), (r#""BUSY""#, 2));
    sandbox.write("transship.yaml", sandbox.read("transship.yaml").replace("language: de", "language: fr"));
    sandbox.run("transship run").succeeds();
    assert_eq!(mock.targets("/title?q=busy&language=fr").len(), 1);
}

#[test]
fn a_test_reads_the_answers_from_a_fixture() {
    let mock = service();
    let sandbox = project(&mock, ("", TITLE, ""), &[]);
    sandbox
        .write("tests/s/in/t.csv", "title\ncook\n")
        .write("tests/s/in/titles/title.csv", "value,result\ncook,Chef\n");
    sandbox.write("transship.yaml", sandbox.read("transship.yaml").replace("to: out.jsonl", "to: out/, streams: [t]"));
    sandbox.write("tests/s/want/t.csv", "title\nChef\n").run("transship test").succeeds();
    assert_eq!(mock.targets("/"), [""; 0]);
}
