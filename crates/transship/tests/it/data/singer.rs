//! Recorded Singer messages, sent by a tap.

use regex::Regex;

use super::{expected, reading};
use crate::singer::{project_file, rows, with_tap};
use crate::support::{check_each, data, read, sorted};

#[test]
#[ignore = "needs the public data sets"]
fn a_tap_delivers_its_rows_and_is_handed_its_last_state() {
    for to in ["out/", "out.sqlite"] {
        check_each(expected("singer"), |name, answer| {
            let sandbox = reading(&format!("singer/{name}"));
            with_tap(&sandbox, &[], "cat \"$IN\"").write("transship.yaml", project_file("", &format!("to: {to}")));
            let (run, problems) = (sandbox.run("transship run"), answer["problems"].to_string());
            let faults = [
                ("not a JSON", "not a Singer message"),
                ("before its schema", "before its schema"),
                ("key property", "key"),
            ];
            if let Some((_, words)) = faults.iter().find(|(problem, _)| problems.contains(problem)) {
                run.fails(1, &[words]);
                return;
            }
            run.succeeds();
            for (stream, facts) in answer["streams"].as_object().unwrap() {
                let wanted = match (stream.as_str(), facts.get("distinct_keys")) {
                    // It has no column, so there is no table.
                    ("test_invalid_schema", _) => continue,
                    // One record there is older than the version that is activated.
                    ("test_activate_version_hard", _) => &7.into(),
                    (_, Some(keys)) if !name.ends_with("new-pk.json") => keys,
                    _ => &facts["records"],
                };
                assert_eq!(*wanted, rows(&sandbox, to, &format!("'{stream}'")).len(), "{stream}");
            }
            with_tap(&sandbox, &[], "").run("transship run").succeeds();
            let handed = read::json_lines(&sandbox.read("seen/states").replace("none\n", "null\n"));
            assert_eq!(handed.last(), Some(&answer["last_state"]));
        });
    }
}

#[test]
#[ignore = "needs the public data sets"]
fn a_taps_long_decimals_keep_every_digit() {
    let name = "singer/pipelinewise-bigquery/messages-with-bad-decimals.json";
    let numbers = |text: &str| {
        let found = Regex::new(r#""decimalColumn": ?"?(-?[\d.]+)"#).unwrap();
        sorted(found.captures_iter(text).map(|number| number[1].to_owned()).collect())
    };
    let wanted = numbers(&std::fs::read_to_string(data(name)).unwrap());
    assert!(wanted.iter().any(|number| number.len() > 38));
    for to in ["out/", "out.sqlite", "out.jsonl"] {
        let sandbox = reading(name);
        with_tap(&sandbox, &[], "cat \"$IN\"").write("transship.yaml", project_file("", &format!("to: {to}")));
        assert_eq!(numbers(&sandbox.run(&format!("transship run && transship copy {to} -")).succeeds().stdout), wanted);
    }
}
