//! The manual's examples, and the project of `init deidentify`.

use crate::support::Sandbox;

#[test]
fn the_examples_are_valid() {
    for page in ["packs", "plugins", "hospital"] {
        let manual = std::fs::read_to_string(format!("../../docs/{page}.md")).unwrap();
        let example = manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
        Sandbox::new().write("transship.yaml", example).run("transship check").succeeds();
    }
}

#[test]
fn the_template_runs_at_once_and_takes_each_file_once() {
    let sandbox = Sandbox::new();
    sandbox.run("transship init deidentify && transship test && transship run && transship run").succeeds();
    let sql = "select count(*) as n from encounters e join patients p on e.patient = p.id where p.zip = '021'";
    assert_eq!(sandbox.copy(&format!("out/ - --sql \"{sql}\"")).stdout, "{\"n\":2}\n");
    sandbox.run("grep -rE 'Family|Street|Note|[EM]00[12]|1980-|2024-01-' out/*/*.jsonl").fails(1, &[]);
}

#[test]
fn the_backup_restores_the_tokens_on_another_machine() {
    let sandbox = Sandbox::new();
    sandbox
        .run(
            "transship init deidentify && transship run && transship key export > key && transship state backup backup",
        )
        .succeeds();
    let before = sandbox.copy("out/ - --stream patients").rows();
    sandbox.run("rm -r .transship out ../config/transship").succeeds();
    sandbox.run("transship key import < key && transship state restore backup && transship run").succeeds();
    assert_eq!(before.len(), 3);
    assert!(sandbox.copy("out/ - --stream patients").rows().iter().all(|row| before.contains(row)));
}

#[test]
fn a_commands_log_is_not_shown_beside_protect() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "name,n\nFamily1,1\n");
    let copy = |script: &str| {
        let step = "{from: t.csv, to: out.csv, command: [sh, p.sh], protect: {'*': drop, n: keep}}";
        sandbox.write("transship.yaml", format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}"));
        let outcome = sandbox.write("p.sh", script).run("transship run -v");
        assert!(!outcome.stderr.contains("Family1"), "{outcome}");
        outcome
    };
    copy("cat >&2; exit 1").fails(1, &["failed with exit code 1", "its log is not shown"]);
    copy("sed 's/^{.name.:.//'").fails(1, &["line 1"]);
    copy("tee /dev/stderr").succeeds();
    assert_eq!(sandbox.read("out.csv"), "n\n1\n");
}
