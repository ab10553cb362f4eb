//! The example plugins, through the library.

use std::sync::Once;

use serde_json::Value;
use transship_core::Kind;
use transship_engine::plugin::Plugins;
use transship_engine::{DEFAULT_ENVIRONMENT, Engine, Progress, Project, RunOptions, Settings, Surroundings};

use crate::support::Sandbox;

fn sandbox() -> Sandbox {
    static INSTALLED: Once = Once::new();
    INSTALLED.call_once(|| {
        let clash = Plugins::default().format("csv", |(): ()| Err::<Unused, _>(transship_core::Error::cancelled()));
        assert!(clash.install().unwrap_err().message().contains("cannot be called"));
        transship_plugin_example::plugins().install().unwrap();
    });
    Sandbox::new()
}

struct Unused;

impl transship_engine::plugin::Codec for Unused {
    fn decode(&self, _: Box<dyn std::io::BufRead>) -> transship_core::Result<transship_engine::plugin::Batches> {
        unreachable!()
    }
}

/// `@` stands for the sandbox's folder.
fn copy(sandbox: &Sandbox, assignments: &str) -> transship_core::Result<()> {
    let mut settings = Settings::default();
    for assignment in assignments.split(' ') {
        settings.assign(&assignment.replace('@', sandbox.path("").to_str().unwrap()))?;
    }
    Engine::default().copy(&settings.step()?, &Progress::default()).error.map_or(Ok(()), Err)
}

#[test]
fn each_kind_works_with_its_options() {
    let sandbox = sandbox();
    let to_tally = "from.url=sequence://numbers from.sequence.rows=20000 to.url=tally://@t.json to.tally.pretty=yes";
    copy(&sandbox, to_tally).unwrap();
    assert!(copy(&sandbox, to_tally).unwrap_err().message().contains("is not empty"));
    copy(&sandbox, &format!("{to_tally} mode=append")).unwrap();
    assert_eq!(serde_json::from_str::<Value>(&sandbox.read("t.json")).unwrap()["numbers"]["rows"], 40000);
    assert!(sandbox.read("t.json").contains("\n  "));

    sandbox.write("a.csv", "name\nä\nb\n");
    copy(&sandbox, "from.url=@a.csv to.url=@a.lines.gz").unwrap();
    copy(&sandbox, "from.url=@a.csv to.url=@a.lines.gz mode=append transform.upper.column=name").unwrap();
    copy(&sandbox, "from.url=@a.lines.gz from.lines.column=word to.url=@b.csv").unwrap();
    assert_eq!(sandbox.read("b.csv"), "word\nä\nb\nÄ\nB\n");
}

/// It runs itself in a sandbox, for a master key of its own and to see what it prints.
#[test]
fn messages_do_not_pass_a_transform_by() {
    let sandbox = sandbox();
    if let Some(folder) = std::env::var_os("PLUGIN_PROJECT") {
        let around = Surroundings { folder: folder.as_ref(), environment: DEFAULT_ENVIRONMENT, variables: &[] };
        let project = Project::open(&around).unwrap();
        let report = project.run(&Engine::default(), &RunOptions::default(), &Progress::default(), &|_| {});
        assert!(report.error.is_none(), "{:?}", report.error);
        return;
    }
    let step = "{from: in/, to: '-', streams: {a: {key: id, records: true, transform: {upper: {column: t}}}}}";
    sandbox.write("transship.yaml", format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}"));
    sandbox.write("in/a.jsonl", r#"{"id":1,"t":"a\nb"}"#);
    let tests = std::env::current_exe().unwrap();
    let again = format!("PLUGIN_PROJECT=\"$PWD\" '{}' messages_do_not_pass_a_transform_by", tests.display());
    let binary = "CARGO_BIN_EXE_transship";
    let sandbox = sandbox.with(binary, std::env::var_os(binary).unwrap());
    let printed = sandbox.run(&again).succeeds().stdout;
    assert!(printed.contains(r#"{"id":1,"t":"A\nB"}"#), "{printed}");
}

#[test]
fn wrong_options_are_refused() {
    let sandbox = sandbox();
    sandbox.write("a.lines", "a\n");
    for (assignments, words) in [
        ("from.url=sequence://n from.sequence.rows=1 from.sequence.row=1", "there is no setting from.sequence.row"),
        ("from.url=sequence://n from.sequence.rows=many", "it takes a whole number"),
        ("from.url=sequence://n", "missing field `rows`"),
        ("from.url=@a.lines from.lines.colum=a", "there is no setting from.lines.colum"),
        ("from.url=@a.lines transform.upper.column=line transform.upper.x=1", "there is no setting transform.upper.x"),
        ("from.url=@a.lines transform=uper", "upper"),
        ("from.url=tally://@t.json", "can be written, but not read"),
    ] {
        let error = copy(&sandbox, &format!("{assignments} to.url=@out.csv")).unwrap_err();
        assert!(error.kind() == Kind::Usage && error.to_string().contains(words), "{assignments}: {error}");
    }
    assert_eq!(sandbox.files(""), ["a.lines"]);
}

#[test]
fn a_project_file_names_them() {
    let sandbox = sandbox();
    let yaml = "connections:\n  numbers:\n    url: sequence://n\n    sequence: {rows: '${var:rows}'}\nvars: {rows: 2}\n\
                pipelines: {p: {steps: {s: {from: numbers, to: out.lines}}}}";
    let folder = sandbox.write("transship.yaml", yaml).path("");
    let open =
        || Project::open(&Surroundings { folder: &folder, environment: DEFAULT_ENVIRONMENT, variables: &[] }).unwrap();
    let report = open().run(&Engine::default(), &RunOptions::default(), &Progress::default(), &|_| {});
    assert!(report.error.is_none(), "{:?}", report.error);
    assert_eq!(sandbox.read("out.lines"), "1\n2\n");
    sandbox.write("transship.yaml", yaml.replace("{rows: '", "{rose: 1, rows: '"));
    assert_eq!(open().check(None).err().unwrap().place().line, Some(4));
}
