//! The project file, and runs of its pipelines.

use crate::operating::project;
use crate::support::{Sandbox, check_each, read};

const TWO_STEPS: &str = "
pipelines:
  p:
    steps:
      first: {from: a.csv, to: db.sqlite, mode: append}
      second: {from: b.csv, to: out/}
      third: {from: db.sqlite, to: all.jsonl}
";

fn repository(path: &str) -> String {
    std::fs::read_to_string(format!("../../{path}")).unwrap()
}

#[test]
fn the_manuals_example_runs_and_runs_again() {
    let (sandbox, manual) = (Sandbox::new(), repository("docs/projects.md"));
    sandbox.run("transship init --project shop").succeeds();
    assert!(manual.contains(&sandbox.read("shop/transship.yaml")));
    let commands = manual.split("```sh\n").nth(1).unwrap().split("```").next().unwrap();
    sandbox.run(&format!("set -e; cd shop; {commands}")).succeeds();
    assert_eq!(sandbox.run("transship run --project shop --json").succeeds().report()["streams"][2]["written"], 4);
    assert_eq!(read::folder(sandbox.path("shop/out/default/lake/orders")).len(), 4);
    let runs = sandbox.run("transship runs --project shop --json").report();
    assert_eq!((&runs["runs"][0]["id"], &runs["runs"][1]["status"]), (&2.into(), &"done".into()));
}

#[test]
fn a_wrong_file_is_refused_by_line_before_anything_is_written() {
    let step = |rest: &str| {
        format!(
            "connections: {{c: {{use: d}}, e: a.csv}}\npipelines:\n  p:\n    steps:\n      ok: {{from: e, to: o.csv}}\n      s: {rest}\n"
        )
    };
    let bomb = (1..9).fold("a0: &a0 [x,x,x,x,x,x,x,x,x]\n".to_owned(), |text, n| {
        format!("{text}a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9))
    });
    let files: [(String, &[&str]); 12] = [
        (step("{from: e, to: x.csv, mode:append}"), &["space after the colon"]),
        (step("{from: e, to: x.csv, mdoe: null}"), &["no setting mdoe"]),
        (step("{from: e, to: x.csv, select: [\"/(/\"]}"), &["not a pattern"]),
        (step("{from: e, to: x.csv, mdoe: merge}"), &["mdoe", "line 6, column 31", "did you mean \"mode\""]),
        (step("{form: e, to: x.csv}"), &["did you mean \"from\""]),
        (step("{from: {use: e, csv: {header: maybe}}, to: x.csv}"), &["from.csv.header", "true or false", "line 6"]),
        (step("{from: ee, to: x.csv}"), &["no connection \"ee\""]),
        (step("{from: \"${var:x}\", to: x.csv}"), &["${var:x} is not set", "line 6"]),
        (step("{from: ${var:x}, to: x.csv}"), &["double quotes"]),
        (step("{from: e, to: x.csv, select: [*]}"), &["double quotes"]),
        (step("{from: c, to: x.csv}").replace("e: a.csv", "d: {use: c}, e: a.csv"), &["uses itself"]),
        (bomb, &["counting aliases"]),
    ];
    check_each(files, |yaml, words| {
        let sandbox = project(yaml);
        sandbox.run("transship run").fails(2, words);
        assert!(!sandbox.path("o.csv").exists());
    });
}

#[test]
fn options_cascade_and_explain_their_origin() {
    let sandbox = project(
        r#"
vars: {name: low, on: false}
connections:
  base: {url: in/, csv: {header: false, nulls: [No, 01]}}
pipelines:
  p:
    steps:
      s:
        from: {use: base, csv: {header: null}}
        to: "${run:env}-${var:name}/"
        format: csv
        select: [id]
        streams: {a: {use: shared.yaml, as: renamed}, "*": {}, skipped: {when: "${var:on}"}}
environments:
  e: {vars: {name: middle}}
"#,
    );
    sandbox.write("shared.yaml", "select: [v, id]\nas: shared\n").write("in/a.csv", "id,v\n01,No\n2,x\n");
    sandbox.write("in/b.csv", "id,v\n3,y\n").write("in/skipped.csv", "id\n4\n");
    for (flags, folder) in [("", "default-low"), ("--env e", "e-middle"), ("--env e --var name=high", "e-high")] {
        sandbox.run(&format!("transship run {flags}")).succeeds();
        assert_eq!(sandbox.run(&format!("cat {folder}/*/*.csv")).stdout, "id\n3\nv,id\n,\nx,2\n");
    }
    let explained = sandbox.run("transship check --explain").succeeds().stdout;
    assert!(explained.contains("p.s.streams.a.select[0] = v    (shared.yaml, line 1, column 10)"), "{explained}");
}

#[test]
fn a_step_replaces_only_what_it_made() {
    check_each(["t.csv", "t.sqlite", "out/"].map(|place| (place, ())), |place, ()| {
        let sandbox = project(&format!("pipelines: {{p: {{steps: {{s: {{from: a.csv, to: {place}}}}}}}}}"));
        sandbox.run("transship run").succeeds();
        sandbox.write("a.csv", "id,v\n7,b\n").run("transship run").succeeds();
        assert_eq!(sandbox.copy(&format!("{place} - --format csv")).stdout, "id,v\n7,b\n");
        sandbox.copy(&format!("a.csv {place} --mode replace"));
        sandbox.run("transship run").fails(2, &["is not empty"]);
    });
}

#[test]
fn a_failed_run_is_continued_unless_restarted() {
    let sandbox = project(TWO_STEPS);
    sandbox.write("b.csv", "id,v\n2,b\nplanted\n3,c\n").run("transship run").fails(1, &["line 3", "\"second\""]);
    sandbox.run("transship run").fails(1, &["line 3"]);
    sandbox.write("b.csv", "id\n2\n").run("transship run").succeeds();
    assert_eq!(sandbox.read("all.jsonl").lines().count(), 1);

    sandbox.run("rm b.csv; transship run").fails(2, &["b.csv"]);
    sandbox.write("b.csv", "id\n2\n").run("transship run --restart").succeeds();
    assert_eq!(sandbox.read("all.jsonl").lines().count(), 3);
}

#[test]
fn a_dry_run_writes_nothing_and_step_runs_one() {
    let sandbox = project(TWO_STEPS);
    sandbox.run("transship run --dry-run --step first --step second").succeeds().says(&["first/a", "second/b"]);
    sandbox.run("transship run --step second").succeeds();
    assert_eq!((sandbox.path("db.sqlite").exists(), sandbox.path("out/b").exists()), (false, true));
}

#[test]
fn two_runs_of_a_pipeline_never_overlap() {
    let sandbox = project("pipelines: {p: {steps: {s: {from: pipe.jsonl, to: o.csv}}}}");
    // Opening the pipe returns only once the first run is reading it, and so holds the lock.
    let script = "mkfifo pipe.jsonl; transship run & exec 3>pipe.jsonl; transship run; code=$?; echo '{\"a\":1}' >&3; exec 3>&-; wait; exit $code";
    sandbox.run(script).fails(1, &["running already"]);
    assert_eq!(sandbox.read("o.csv"), "a\n1\n");
}

#[cfg(debug_assertions)]
#[test]
fn a_run_killed_at_any_point_is_finished_by_the_next() {
    for has_run_before in [false, true] {
        for fault in 1.. {
            let sandbox = project(TWO_STEPS);
            if has_run_before {
                sandbox.run("transship run").succeeds();
            }
            if sandbox.run(&format!("TRANSSHIP_FAULT={fault} transship run")).code == 0 {
                assert!(fault > 15, "too few fault points were passed");
                break;
            }
            sandbox.run("transship run --threads 3").succeeds();
            assert_eq!(sandbox.read("all.jsonl").lines().count(), 1 + usize::from(has_run_before), "fault {fault}");
            assert_eq!(read::folder(sandbox.path("out/b")), ["2"], "fault {fault}");
        }
    }
}

#[test]
fn a_secret_is_in_no_file_and_no_output_and_needs_its_key() {
    let sandbox =
        project("pipelines: {p: {steps: {s: {from: \"${secret:s}.csv\", to: o.csv}}}}\nenvironments: {other: {}}");
    sandbox.run("echo Planted-Secret | transship secret set s").succeeds().says(&["master key"]);
    assert_eq!(sandbox.run("transship secret list").stdout, "s\n");
    sandbox.run("transship run --env other").fails(2, &["secret set s --env other"]);
    let failed =
        sandbox.run("transship check --explain; transship run -v --json").fails(2, &["${secret:s}.csv does not exist"]);
    assert!(!failed.to_string().contains("Planted"));
    assert_eq!(sandbox.run("grep -rl Planted . $HOME $XDG_CONFIG_HOME").stdout, "");

    sandbox.run("transship key export > backup && rm $XDG_CONFIG_HOME/transship/master.key").succeeds();
    sandbox.run("transship secret list").fails(2, &["key import"]);
    sandbox.run(&format!("TRANSSHIP_KEY={}= transship run", "A".repeat(43))).fails(2, &["not the one"]);
    sandbox.run("transship key import < backup && cp a.csv Planted-Secret.csv && transship run").succeeds();
    sandbox.run("transship secret remove s && transship run").fails(2, &["is not set"]);
}

#[test]
fn state_from_a_later_release_is_refused() {
    let sandbox = project(TWO_STEPS);
    sandbox.run("transship check").succeeds();
    rusqlite::Connection::open(sandbox.path(".transship/state.sqlite"))
        .unwrap()
        .pragma_update(None, "user_version", 999)
        .unwrap();
    sandbox.run("transship run").fails(2, &["later release"]);
}

#[test]
fn init_makes_a_project_that_runs_and_can_be_discovered() {
    let sandbox = Sandbox::new();
    sandbox.run("transship init && transship run").succeeds();
    sandbox.run("transship init").fails(2, &["transship.yaml exists"]);
    let found = sandbox.run("transship discover warehouse").succeeds().stdout;
    assert!(
        found.starts_with("countries, key country\n  country: text\n") && found.contains("  total: decimal(18,2)\n"),
        "{found}"
    );
}

#[test]
fn erase_forgets_one_environment() {
    let sandbox = project("environments: {a: {}, b: {}}");
    sandbox.run("for env in a b; do echo x | transship secret set name_of_$env --env $env; done").succeeds();
    sandbox.run("transship erase --yes").fails(2, &["--env"]);
    sandbox.run("transship erase --env a").fails(2, &["--yes"]);
    sandbox.run("transship erase --env a --yes").succeeds();
    assert_eq!(sandbox.run("grep -aoh 'name_of_.' -r .transship | sort -u").stdout, "name_of_b\n");
}

#[test]
fn another_project_with_the_same_names_owns_nothing() {
    let sandbox = project("");
    for folder in ["one", "two"] {
        sandbox.write(
            &format!("{folder}/transship.yaml"),
            "pipelines: {p: {steps: {s: {from: ../a.csv, to: ../t.sqlite}}}}",
        );
    }
    sandbox.run("transship run --project one").succeeds();
    sandbox.run("transship run --project two").fails(2, &["is not empty"]);
}

#[test]
fn a_continued_run_repeats_just_what_has_changed() {
    let sandbox = project(
        "pipelines: {p: {steps: {
           load: {from: in/, to: db.sqlite, mode: append},
           export: {from: db.sqlite, to: out/, format: csv},
           last: {from: late.csv, to: last.csv}}}}",
    );
    let exported = || sandbox.run("tail -qn +2 out/*/*.csv").stdout;
    sandbox.write("in/a.csv", "v\na\n").write("in/b.csv", "v\nb\n").run("transship run").fails(2, &["late.csv"]);
    sandbox.run("transship run --step load --project $PWD").succeeds();
    sandbox.write("in/b.csv", "v\nb2\n").run("transship run").fails(2, &["late.csv"]);
    assert_eq!(exported(), "a\nb\nb2\n");

    sandbox.write("late.csv", "v\nc\n").run("transship run --step last && transship run").succeeds();
    assert_eq!(exported(), "a\na\nb\nb2\nb2\n");
}
