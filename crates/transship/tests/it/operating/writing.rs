//! Project files as people write them, rightly and wrongly.

use super::project;
use crate::support::check_each;

const FIRST: &str = "pipelines:\n  p:\n    steps:\n      first: {from: a.csv, to: o.csv}\n";

#[test]
fn a_typo_anywhere_in_the_file_stops_a_run_before_its_first_step() {
    let cases: [(&str, &[&str]); 10] = [
        ("      off: {when: false, from: a.csv, to: x.csv, moed: merge}", &["moed", "line 5"]),
        ("      s: {from: a.csv, to: x.parqet}", &["x.parqet", "line 5"]),
        ("      s: {from: a.csv, to: \"${HOME}/x.csv\"}", &["${env:X}", "line 5"]),
        ("  q: {steps: {s: {from: a.csv, to: x.csv, streams: {a: {kee: id}}}}}", &["streams.a.kee", "\"key\""]),
        ("  q: {steps: {s: {from: {use: later, cvs: {header: \"${var:x}\"}}, to: x.csv}}}", &["from.cvs"]),
        ("  q: {steps: [{from: a.csv, to: x.csv}]}", &["not a list"]),
        ("connections: {c: {use: d}, d: {use: c}}", &["uses itself"]),
        ("connections: {c: {url: a.csv, cvs: {}}}", &["c.cvs"]),
        ("environments: {e: {connections: {c: {ulr: a.csv}}}}", &["c.ulr"]),
        ("environments: {e: {pipelines: {p: {steps: {first: {mode: mrege}}}}}}", &["mrege"]),
    ];
    check_each(cases, |rest, words| {
        let sandbox = project(&format!("{FIRST}{rest}"));
        sandbox.run("transship run p").fails(2, words);
        sandbox.run("transship check").fails(2, words);
        assert!(!sandbox.path("o.csv").exists());
    });
}

#[test]
fn steps_that_are_not_run_need_no_values_and_no_connections() {
    let other = "  q: {steps: {s: {from: later, to: {use: later, password: \"${secret:x}\"}, mode: \"${var:x}\"}}}";
    project(&format!("{FIRST}{other}")).run("transship run p").succeeds();
}

#[test]
fn when_takes_the_usual_words_for_yes_and_no() {
    let sandbox = project(&FIRST.replace("{from", "{when: \"${var:x}\", from"));
    for (word, runs) in [("No", false), ("0", false), ("off", false), ("yes", true), ("1", true)] {
        sandbox.run(&format!("rm -f o.csv; transship run --var x={word}")).succeeds();
        assert_eq!(sandbox.path("o.csv").exists(), runs, "{word}");
    }
    sandbox.run("transship run --var x=").fails(2, &["true or false"]);
}

#[test]
fn a_map_takes_in_others_and_its_own_entries_win() {
    let steps = "      a: &a {from: b.csv, to: x.csv}\n      b: {to: y.csv, <<: [*a, {from: a.csv}]}";
    let sandbox = project(&format!("{FIRST}{steps}"));
    sandbox.run("transship run").succeeds();
    assert_eq!(sandbox.read("y.csv"), "id\n2\n");
}

#[test]
fn an_environment_adds_options_to_a_connection_that_is_a_plain_text() {
    let sandbox = project(
        "connections: {c: b.csv}
pipelines: {p: {steps: {s: {from: c, to: o.csv}}}}
environments:
  e:
    connections: {c: {csv: {nulls: [2]}}}
    pipelines: {p: {steps: {s: {to: {format: jsonl}}}}}",
    );
    sandbox.run("transship run --env e").succeeds();
    assert_eq!(sandbox.read("o.csv"), "{\"id\":null}\n");
}

#[test]
fn a_variable_names_a_stream_and_one_that_is_typed_stays_text() {
    let step = "{from: a.csv, to: o.csv, streams: {\"${var:t}\": {sql: \"select ${var:x} as x from a\"}}}";
    let sandbox = project(&format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}"));
    let report = sandbox.run("transship run --json --var t=mine --var 'x=${env:HOME}'").succeeds().report();
    assert_eq!((&report["streams"][0]["name"], sandbox.read("o.csv")), (&"mine".into(), "x\n${env:HOME}\n".to_owned()));
}

#[test]
fn a_secret_typed_as_an_argument_is_neither_shown_nor_kept() {
    let sandbox = project(FIRST);
    for arguments in ["pw planted", "pw=planted"] {
        let outcome = sandbox.run(&format!("echo a | transship secret set {arguments}")).fails(2, &["stdin"]);
        assert!(!outcome.stderr.contains("planted"), "{outcome}");
    }
    assert_eq!(sandbox.run("transship secret list").succeeds().stdout, "");
}

#[test]
fn an_environment_that_has_left_the_file_can_be_erased() {
    let sandbox = project("environments: {gone: {}}");
    sandbox.run("transship copy a.csv store.raw --env gone").succeeds();
    sandbox.write("transship.yaml", "").run("transship erase --env goen --yes").fails(2, &["no environment"]);
    assert_ne!(sandbox.files(".transship/environments"), [""; 0]);
    sandbox.run("transship erase --env gone --yes").succeeds();
    assert_eq!(sandbox.files(".transship/environments"), [""; 0]);
}

#[test]
fn aliases_of_a_long_text_are_refused() {
    let yaml = format!("vars: {{a: &a {}, b: [{}]}}", "x".repeat(1 << 20), "*a,".repeat(1000));
    project(&yaml).run("transship check").fails(2, &["counting aliases"]);
}

#[test]
fn explain_hides_a_variable_that_gives_a_password() {
    let sandbox = project(
        r#"vars: {a: "${var:b}", b: planted, host: shown}
pipelines:
  p:
    steps:
      s: {from: "postgres://u:${var:c}@${var:host}/db", to: {url: "postgres://u@h/db", password: "${var:a}"}}"#,
    );
    let told = sandbox.run("transship check --explain --var c=planted").succeeds();
    assert!(told.stdout.contains("vars.host = shown") && !told.stdout.contains("planted"), "{told}");
}

#[test]
fn explain_hides_an_apis_login() {
    for auth in ["{bearer: planted}", "{basic: {user: planted}}", "{api_key: {header: X-K, value: planted}}"] {
        let api = format!(
            "{{url: 'http://127.0.0.1:9/', auth: {auth}, headers: {{Cookie: planted, Accept: shown}}, streams: {{t: {{get: t}}}}}}"
        );
        let sandbox = project(&format!("pipelines: {{p: {{steps: {{s: {{from: {api}, to: out/}}}}}}}}"));
        let told = sandbox.run("transship check --explain").succeeds();
        assert!(told.stdout.contains("Accept = shown") && !told.stdout.contains("planted"), "{told}");
    }
}
