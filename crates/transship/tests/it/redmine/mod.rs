//! A real Gitea migrated into a real Redmine by `examples/gitea-to-redmine`, through nginx and tinyproxy.

use serde_json::Value;

use crate::support::Sandbox;

const PROJECT: &str = include_str!("../../../../../examples/gitea-to-redmine/transship.yaml");
const GUARDED: &str = r#"
environments:
  guarded:
    vars: {gitea: "${env:GITEA_FRONT}/", redmine: "${env:GITEA_FRONT}/redmine/"}
    connections:
      gitea: &way
        proxy: ${env:GITEA_PROXY}
        rate: 15/s
        tls: {ca_file: "${env:GITEA_FILES}/ca.pem", cert_file: "${env:GITEA_FILES}/client.pem", key_file: "${env:GITEA_FILES}/client.key"}
      redmine: *way
"#;
const FILL: &str = r#"set -e
    call() { curl -fsS -o /dev/null -H "Authorization: Bearer $GITEA_TOKEN" $GITEA/api/v1/$1 "${@:2}"; }
    call user/repos --json '{"name": "tools"}'
    for name in bug idée; do call repos/tester/tools/labels --json "{\"name\": \"$name\", \"color\": \"ffffff\"}"; done
    for n in $(seq 12); do
        call repos/tester/tools/issues --json "{\"title\": \"a & b? $n\", \"body\": \"text $n\", \"labels\": [$(seq -s, $((n % 3)))]}"
    done
    for n in 1 2 3; do call repos/tester/tools/issues/2/comments --json "{\"body\": \"comment $n\"}"; done
    head -c 300000 /dev/urandom > 'naïve file.zip'
    for owner in 2 5; do call repos/tester/tools/issues/$owner/assets -F 'attachment=@naïve file.zip'; done
    comment=$(curl -fsS $GITEA/api/v1/repos/tester/tools/issues/2/comments | grep -o '^.{"id":[0-9]*' | cut -d: -f2)
    echo note > note.txt; call repos/tester/tools/issues/comments/$comment/assets -F attachment=@note.txt
    printf %s $GITEA_TOKEN | transship secret set gitea_token --env guarded
    printf %s $REDMINE_KEY | transship secret set redmine_key --env guarded"#;

#[test]
#[ignore = "needs Gitea and Redmine"]
fn issues_arrive_with_labels_comments_and_files_despite_kills_and_can_be_undone() {
    let names = ["GITEA", "GITEA_TOKEN", "GITEA_FILES", "GITEA_FRONT", "GITEA_PROXY", "REDMINE", "REDMINE_KEY"];
    let variable = |name: &str| std::env::var(format!("TRANSSHIP_TEST_{name}")).expect("run `scripts/test redmine`");
    let sandbox = names.into_iter().fold(Sandbox::new(), |sandbox, name| sandbox.with(name, variable(name)));
    let get = |path: &str| {
        sandbox.run(&format!("curl -fsS -H \"X-Redmine-API-Key: $REDMINE_KEY\" \"$REDMINE/{path}\"")).succeeds()
    };
    let transship = |command: &str| sandbox.run(&format!("transship {command} --env guarded"));
    sandbox.write("transship.yaml", [PROJECT, GUARDED].concat()).run(FILL).succeeds();

    transship("run").fails(4, &["issues: 12"]);
    transship("approve load").succeeds();
    for point in [21, 22, 23] {
        sandbox.run(&format!("TRANSSHIP_FAULT={point} transship run --env guarded")).says(&["aborted at"]);
    }
    transship("run").succeeds();
    transship("verify load").succeeds();

    let issues = get("issues.json?sort=id").report()["issues"].as_array().unwrap().clone();
    let texts =
        |all: &[Value], name: &str| all.iter().map(|own| own[name].as_str().unwrap().to_owned()).collect::<Vec<_>>();
    assert_eq!(texts(&issues, "subject"), (1..=12).map(|n| format!("#{n} a & b? {n}")).collect::<Vec<_>>());
    let second = get(&format!("issues/{}.json?include=journals,attachments", issues[1]["id"])).report()["issue"].take();
    assert_eq!([&second["description"], &second["category"]["name"]], ["text 2\r\n\r\nLabels: bug, idée", "bug"]);
    let notes: Vec<&str> = second["journals"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(|own| own["notes"].as_str()?.split(": ").nth(1))
        .collect();
    assert_eq!(notes, ["comment 1", "comment 2", "comment 3"]);
    let mut files = second["attachments"].as_array().unwrap().clone();
    files.sort_by_key(|file| file["filename"].to_string());
    assert_eq!(texts(&files, "filename"), ["naïve file.zip", "note.txt"]);
    let download =
        format!("curl -fsS -H \"X-Redmine-API-Key: $REDMINE_KEY\" $REDMINE/attachments/download/{}", files[0]["id"]);
    sandbox.run(&format!("{download} | cmp - 'naïve file.zip'")).succeeds();

    let edit = r#"curl -fsS -o /dev/null -H "Authorization: Bearer $GITEA_TOKEN" -X PATCH --json '{"title": "new"}'"#;
    sandbox.run(&format!("{edit} $GITEA/api/v1/repos/tester/tools/issues/3")).succeeds();
    transship("run").fails(4, &["have changed"]);
    transship("approve load").succeeds();
    let streams = transship("run --json").succeeds().report()["streams"].take();
    assert_eq!(streams.as_array().unwrap().iter().map(|own| own["written"].as_u64().unwrap()).sum::<u64>(), 1);
    assert_eq!(get(&format!("issues/{}.json", issues[2]["id"])).report()["issue"]["subject"], "#3 new");

    transship("undo load --yes").succeeds();
    assert_eq!(get("projects.json").report()["total_count"], 0);
    sandbox
        .run("grep -q CONNECT $GITEA_FILES/proxy.log && grep -q 'POST /redmine/' $GITEA_FILES/access.log")
        .succeeds();
}
