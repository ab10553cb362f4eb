//! `transship service`.

use crate::support::Sandbox;

const PROJECT: &str = r#"
connections:
  cloud: ${env:CLOUD_URL}
pipelines:
  upload:
    steps:
      a: {from: drop/, to: "../out 100%/${run:env}/", new_files: true}
      b: {from: drop/, to: cloud}
  once:
    steps:
      a: {from: drop/, to: out/, command: [cat]}
environments: {prod: {}}
"#;

#[test]
fn the_unit_names_its_paths_as_text_and_holds_no_key() {
    let key = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";
    let sandbox = Sandbox::new().with("TRANSSHIP_KEY", key);
    sandbox.write("a %h $HOME/transship.yaml", PROJECT);
    let print = |rest: &str| sandbox.run(&format!("transship service --project 'a %h $HOME' {rest}"));
    let outcome = sandbox.unchanged_by(|| print("upload --env prod --key-file 'k %i'")).succeeds();
    let (unit, work) =
        (outcome.says(&["CLOUD_URL", "make the folder"]).stdout, sandbox.path("").canonicalize().unwrap());
    let work = work.display();
    for line in [
        format!(" run upload --watch --project \"{work}/a %%h $$HOME\" --env prod "),
        format!("\nReadWritePaths=\"{work}/a %%h $HOME\"\n"),
        format!("\nReadWritePaths=\"{work}/out 100%%/prod\"\n"),
        format!("\nLoadCredential=transship-master-key:{work}/k %%i\n"),
        "\nEnvironmentFile=/etc/transship/prod.env\n".to_owned(),
        "\nMemoryDenyWriteExecute=yes\n".to_owned(),
    ] {
        assert!(unit.contains(&line), "{line} is not in\n{unit}");
    }
    assert!(!unit.contains(key));
    let once = print("once").succeeds().stdout;
    assert!(once.contains("Type=oneshot") && !once.contains("--watch") && !once.contains("MemoryDeny"), "{once}");
    print("").fails(2, &["name the pipeline"]);
    print("once --writable $'a\\nExecStart=b'").fails(2, &["cannot hold"]);
    print("once --user 'a b'").fails(2, &["account"]);
}

#[test]
fn the_credential_opens_the_state() {
    let sandbox = Sandbox::new();
    sandbox
        .write("a.csv", "id\n1\n")
        .write("transship.yaml", "pipelines: {p: {steps: {s: {from: a.csv, to: '${secret:to}'}}}}");
    sandbox.run("echo b.csv | transship secret set to && mkdir given").succeeds();
    sandbox
        .run("mv ../config/transship/master.key given/transship-master-key && transship run")
        .fails(2, &["master key"]);
    sandbox.run("CREDENTIALS_DIRECTORY=$PWD/given transship run").succeeds();
    assert_eq!(sandbox.read("b.csv"), "id\n1\n");
}
