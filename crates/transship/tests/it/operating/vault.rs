//! Against a real HashiCorp Vault, over TLS.

use super::{KEY_FILE, NEEDS_SECRET, SPOOLED, assert_no_key_file, project};
use crate::support::Sandbox;

fn with_vault(settings: &str) -> Sandbox {
    let server = std::env::var("TRANSSHIP_TEST_VAULT").expect("run `scripts/test vault`");
    let (token, address) = server.split_once('@').unwrap();
    project(&format!("{settings}{NEEDS_SECRET}"))
        .with("VAULT_ADDR", format!("https://{address}"))
        .with("VAULT_TOKEN", token)
        .with("VAULT_CACERT", std::env::var("TRANSSHIP_TEST_VAULT_CA").unwrap())
}

#[test]
#[ignore = "needs Vault"]
fn each_environment_has_its_secrets_in_an_entry() {
    let sandbox = with_vault("secrets: {vault: \"shop/${run:env}\"}\nenvironments: {e: {}, local: {secrets: null}}");
    sandbox.run("vault kv put secret/shop/default s=a other=kept && transship run").succeeds();
    sandbox.run("transship run --env e").fails(2, &["not set in secret/shop/e in Vault"]);
    sandbox.run("for name in x y z; do echo Planted | transship secret set $name & done; wait").succeeds();
    assert_eq!(sandbox.run("transship secret remove y && transship secret list").succeeds().stdout, "other\ns\nx\nz\n");
    assert_eq!(sandbox.run("vault kv get -field=x secret/shop/default; grep -rl Planted .").stdout, "Planted");
    sandbox.run("vault kv delete secret/shop/default; transship run").fails(2, &["is not set"]);
    sandbox.run("echo a | transship secret set s && transship run").succeeds();
    assert_no_key_file(&sandbox);

    let denied = sandbox.run("VAULT_TOKEN=planted-token transship run").fails(2, &["403"]);
    assert!(!denied.stderr.contains("planted-token"));
    sandbox.run("VAULT_CACERT= transship run").fails(1, &["certificate", "VAULT_CACERT"]);
    sandbox
        .run("unset VAULT_ADDR; echo a | transship secret set s --env local && transship run --env local")
        .succeeds();
    sandbox
        .write("transship.yaml", "secrets: {vault: shop, mount: nowhere}")
        .run("transship secret list")
        .fails(2, &["`mount`"]);
}

#[test]
#[ignore = "needs Vault"]
fn transit_keeps_the_master_key_and_no_file_is_made() {
    let sandbox = with_vault("master_key: {vault: own}");
    sandbox.run("echo a | transship secret set s").fails(2, &["has no key \"own\""]);
    sandbox.run(&format!("vault write -f transit/keys/own && echo a | transship secret set s && {SPOOLED}")).succeeds();
    sandbox.run("transship key export").fails(2, &["never leaves"]);
    sandbox
        .run("transship key rotate && vault write transit/keys/own/config min_decryption_version=2 && transship run")
        .succeeds();
    sandbox.run("VAULT_TOKEN=wrong transship run").fails(2, &["403"]);
    let replace = "vault write transit/keys/own/config deletion_allowed=true && vault delete transit/keys/own && vault write -f transit/keys/own";
    sandbox.run(&format!("{replace}; transship run")).fails(2, &["sealed with the key transit/own"]);
    assert_no_key_file(&sandbox);
}

#[test]
#[ignore = "needs Vault"]
fn a_rotation_moves_the_master_key_into_vault_and_back() {
    let sandbox = with_vault("");
    sandbox
        .run("echo a | transship secret set s && vault write -f transit/keys/one && vault write -f transit/keys/two")
        .succeeds();
    for setting in ["master_key: {vault: one}", "master_key: {vault: two}", ""] {
        sandbox
            .write("transship.yaml", format!("{setting}{NEEDS_SECRET}"))
            .run("transship run")
            .fails(2, &["key rotate"]);
        sandbox.run("transship key rotate && transship run").succeeds();
        if !setting.is_empty() {
            sandbox.run(&format!("rm -f {KEY_FILE}; transship run")).succeeds();
        }
    }
    sandbox.run("unset VAULT_ADDR; transship run").succeeds();
}

#[cfg(feature = "cluster")]
#[test]
#[ignore = "needs Vault"]
fn executors_ask_vault_for_secrets_and_keys() {
    let sandbox = with_vault("");
    let shell = sandbox.command("");
    let access = || shell.get_envs().filter(|(name, _)| name.to_string_lossy().starts_with("VAULT"));
    let cluster = crate::cluster::engine::Nearby::start(|_, command| {
        command.envs(access().map(|(name, value)| (name, value.unwrap())));
    });
    sandbox.write("in.csv", "id\n1\n2\n").run("vault write -f transit/keys/spread").succeeds();
    sandbox.run("vault kv put secret/spread least=2 out=$PWD/out/").succeeds();
    let step = r#"from: "${var:here}/in.csv", to: "${secret:out}", mode: append"#;
    let filter = r#", sql: "select * from \"in\" where id >= '${secret:least}'""#;
    for (keys, more) in [("", ""), ("master_key: {vault: spread}", filter)] {
        let project =
            format!("{keys}\nsecrets: {{vault: spread}}\npipelines: {{p: {{steps: {{s: {{{step}{more}}}}}}}}}");
        // On an executor, that path leads to an empty folder.
        let run = format!("transship run --project /proc/self/cwd --var here=$PWD --cluster {}", cluster.url);
        sandbox.write("transship.yaml", project).run(&format!("rm -rf .transship; {run}")).succeeds();
    }
    assert_eq!(sandbox.copy("out/ - --format csv").stdout, "id\n1\n2\n2\n");
    assert!(cluster.executors.iter().all(|executor| !executor.home.path().join("transship/master.key").exists()));
}
