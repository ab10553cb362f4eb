//! A program's config, log, environment and end.

use serde_json::json;

use super::{entry, project, project_file, with_tap};
use crate::support::{Sandbox, read};

const TOKEN: &str = "planted-value-5521";

fn configured(connection: &str, sync: &str) -> Sandbox {
    let sandbox = project(&[entry("a", "", &[], json!({}))], "", sync);
    sandbox.write("transship.yaml", project_file(connection, "to: out/"));
    sandbox
}

#[test]
fn config_is_typed_private_and_removed() {
    let sandbox = configured("", r#"stat -c %a "$config" "${config%/*}" >seen/modes"#);
    let config = "    config:
      port: 5432
      ratio: 0.5
      ssl: true
      quoted: '5432'
      zip: 01234
      country: No
      start: 2024-01-01
      size: ${var:size}
      pin: ${secret:pin}
      streams: [{name: a, keys: [id], deep: {on: false}}]
";
    let file = format!("vars: {{size: 10}}\nconnections:\n  api:\n    tap: {{command: [bash, tap.sh]}}\n{config}");
    sandbox
        .write("transship.yaml", file)
        .run("echo 123456 | transship secret set pin && transship copy api out/")
        .succeeds();
    let streams = json!([{"name": "a", "keys": ["id"], "deep": {"on": false}}]);
    let wanted = json!({"port": 5432, "ratio": 0.5, "ssl": true, "quoted": "5432", "zip": "01234", "country": "No", "start": "2024-01-01", "size": 10, "pin": "123456", "streams": streams});
    assert_eq!(read::json(sandbox.path("seen/config")), wanted);
    assert_eq!(sandbox.read("seen/modes"), "600\n700\n");
    assert_eq!(sandbox.run("ls -A $TMPDIR").stdout, "");
}

#[test]
fn secrets_reach_neither_the_log_nor_the_arguments_nor_the_environment() {
    let sync = r#"env >seen/env; cat "$config" >&2; echo >&2
        echo 'INFO METRIC: {"type": "counter", "value": 3}' >&2; cat "$config"; echo; exit 1"#;
    let sandbox = configured("config: {login: '${env:LOGIN}', api_key: written-out-7788}", sync);
    let variables = format!(
        "LOGIN={TOKEN} PGPASSWORD={TOKEN} DB=postgres://u:{TOKEN}@h/d PLAIN=kept TRANSSHIP_KEY={}=",
        "A".repeat(43)
    );
    let failed =
        sandbox.run(&format!("{variables} transship run -v")).fails(1, &[r#"tap.sh: {"login":"***","api_key":"***"}"#]);
    let logged = sandbox.run(&format!("{variables} transship run --log-format json")).stderr;
    let metric = read::json_lines(&logged).into_iter().find(|line| line["event"] == "program_metric").unwrap();
    assert_eq!(metric["metric"], json!({"type": "counter", "value": 3}));
    let all = [failed.stderr, logged, sandbox.read("seen/calls"), sandbox.read("seen/env")].concat();
    assert!(all.contains("PLAIN=kept"));
    assert!(![TOKEN, "written-out", "TRANSSHIP_KEY"].iter().any(|secret| all.contains(secret)), "{all}");
}

#[test]
fn a_rewritten_token_is_kept_until_the_user_sets_another() {
    let rotate = r#"grep -o 'fresh-[a-z-]*' "$config" >>../tokens; sed -i -E 's/(fresh-[a-z-]*)/\1x/' "$config"; cat "$config" >&2"#;
    let sandbox =
        configured("config: {refresh_token: '${env:FIRST}', day: '${env:DAY}'}", &format!("{rotate}; exit 1"));
    sandbox.write("discover.sh", rotate);
    for (first, day) in [("fresh-token-a", 1), ("fresh-token-a", 2), ("fresh-token-b", 2)] {
        let failed =
            sandbox.run(&format!("FIRST={first} DAY={day} transship run")).fails(1, &[r#""refresh_token":"***""#]);
        assert!(!failed.stderr.contains("fresh-"), "{failed}");
    }
    let handed = sandbox.read("../tokens").replace("fresh-token-", "");
    assert_eq!(handed.lines().collect::<Vec<_>>(), ["a", "ax", "axx", "axxx", "b", "bx"]);
    sandbox.run("! grep -r -a fresh-token .transship $TMPDIR").succeeds();
}

#[test]
fn a_silent_tap_times_out_and_one_that_logs_does_not() {
    let sandbox = configured("timeout: 1s", "echo waiting >&2; sleep 60");
    sandbox.run("transship run -q").fails(1, &["silent for 1s", "waiting", "`timeout`"]);
    with_tap(&sandbox, &[], "for _ in {1..15}; do echo working >&2; sleep 0.1; done").run("transship run").succeeds();
}

#[cfg(target_os = "linux")]
#[test]
fn no_descendant_and_no_config_outlives_the_run() {
    let family =
        "sleep 60 & echo $! >pids; (setsid sleep 60 & echo $! >>pids); echo $$ >>pids; trap '' TERM; touch ready";
    let gone = "for _ in {1..200}; do left=$(ls $TMPDIR; for pid in $(<pids); do ls -d /proc/$pid 2>&-; done); [[ $left ]] || exit 0; sleep 0.05; done; exit 1";
    configured("", family).run(&format!("transship run || exit; {gone}")).succeeds();
    for signal in ["KILL", "TERM"] {
        let stopped =
            format!("transship run & until [[ -e ready ]]; do sleep 0.05; done; kill -{signal} $!; wait; {gone}");
        configured("", &format!("{family}; wait")).run(&stopped).succeeds();
    }
}

#[test]
fn a_wrong_program_is_a_wrong_setting() {
    let cases = [
        ("{tap: {command: tap-absent}}", "\"tap-absent\" was not found"),
        ("{tap: {}}", "neither `pip` nor `command`"),
        ("{tap: {command: ./tap.sh}, url: a.csv}", "either a `url`"),
        ("{url: a.csv, config: {a: 1}}", "is for a `tap`"),
        ("{tap: {comand: x}}", "did you mean \"command\""),
    ];
    for (connection, words) in cases {
        let sandbox = Sandbox::new();
        sandbox
            .write("transship.yaml", format!("connections: {{api: {connection}}}"))
            .run("transship copy api out/")
            .fails(2, &[words]);
    }
}

/// It makes a tap of the scripted one, slowly, and dies half-way while the file `dies` is there.
const UV: &str = r#"#!/bin/bash
echo "$1 $2" >>uv.log
case "$1 $2" in
venv*) mkdir -p "${@: -1}/bin" && touch "${@: -1}/bin/python" ;;
"pip install") cat "${@:6:1}" "${@:8:1}" >asked 2>&-; cp tap.sh "${4%/*}/tap-example"; sleep 0.3; test ! -e dies ;;
"pip freeze") echo tap-example==1.4.0 ;;
esac"#;

#[test]
fn an_environment_is_made_once_and_pinned() {
    let sandbox = configured("", "schema a; rows a 1 1");
    sandbox
        .write("bin/uv", UV)
        .write("transship.yaml", "connections: {api: {tap: {pip: tap-example, python: '3.10'}}}");
    let run = |script: &str| sandbox.run(&format!("chmod +x bin/uv; PATH=$PWD/bin:$PATH; rm -f uv.log; {script}"));
    run("touch dies; transship discover api").fails(1, &["the installation of the tap tap-example failed"]);
    run("rm dies; transship copy api a/ & transship copy api b/ && wait $! && transship copy api c/").succeeds();
    assert_eq!(sandbox.read("uv.log"), "venv --quiet\npip install\npip freeze\n");
    assert_eq!(run("cat locks/tap-example-*.txt").stdout, "tap-example==1.4.0\n");
    run("rm -r .transship/programs; transship discover api").succeeds();
    assert!(sandbox.read("asked").contains("tap-example==1.4.0"));
}
