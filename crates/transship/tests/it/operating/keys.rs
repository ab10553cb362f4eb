//! Rotating the master key, and where a Vault token goes.

use super::listener::Listener;
use super::{KEY_FILE, NEEDS_SECRET, assert_no_key_file, project};
use crate::support::Sandbox;

const BOTH: &str = "transship run && transship run --env e";

fn sealed(prefix: &str) -> Sandbox {
    let sandbox = project(&format!("{NEEDS_SECRET}environments: {{e: {{}}}}"));
    sandbox
        .run(&format!("{prefix} for env in default e; do echo a | transship secret set s --env $env; done"))
        .succeeds();
    sandbox
}

#[test]
fn a_rotation_locks_the_old_key_out_and_leaves_other_projects_working() {
    let sandbox = sealed("");
    sandbox
        .run("cp -r . ../other && transship key export > old && transship key rotate")
        .succeeds()
        .says(&["master.key"]);
    sandbox.run(&format!("export TRANSSHIP_KEY=$(transship key export); {BOTH}")).succeeds();
    for env in ["default", "e"] {
        sandbox.run(&format!("TRANSSHIP_KEY=$(cat old) transship run --env {env}")).fails(2, &["not the one"]);
    }
    assert_eq!(
        sandbox.run(&format!("cd ../other; {BOTH} && transship key export")).succeeds().stdout,
        sandbox.read("old")
    );
    assert_eq!(sandbox.run(&format!("stat -c %a {KEY_FILE}; transship key export --all | wc -l")).stdout, "600\n2\n");
}

#[cfg(debug_assertions)]
#[test]
fn a_rotation_killed_on_either_side_of_its_commit_loses_nothing() {
    for fault in [1, 2] {
        let sandbox = sealed("");
        sandbox.run(&format!("TRANSSHIP_FAULT={fault} transship key rotate")).says(&["aborted at"]);
        sandbox.run(&format!("{BOTH} && transship key rotate && {BOTH}")).succeeds();
    }
}

#[test]
fn a_key_in_the_environment_moves_to_one_that_the_user_holds() {
    let [old, new] = ["A", "B"].map(|letter| letter.repeat(42) + "A=");
    let sandbox = sealed(&format!("export TRANSSHIP_KEY={old};")).with("TRANSSHIP_KEY", &old);
    sandbox.run("transship key rotate").fails(2, &["TRANSSHIP_NEW_KEY"]);
    let rotated =
        sandbox.run(&format!("export TRANSSHIP_NEW_KEY={new}; {BOTH} && transship key rotate && {BOTH}")).succeeds();
    assert!(!rotated.stderr.contains(&new));
    sandbox.run("transship run").fails(2, &["not the one"]);
    sandbox.run(&format!("export TRANSSHIP_KEY={new}; {BOTH}")).succeeds();
    assert_no_key_file(&sandbox);
}

#[test]
fn an_imported_key_never_displaces_another() {
    let sandbox = sealed("");
    sandbox.run(&format!("mv {KEY_FILE} kept; transship run")).fails(2, &["none here"]);
    sandbox.run("transship key rotate").fails(2, &["none here"]);
    assert_no_key_file(&sandbox);
    sandbox.run(&format!("echo {}= | transship key import", "A".repeat(43))).succeeds();
    sandbox.run("transship key import < kept").fails(2, &["--add"]);
    sandbox.run(&format!("transship key import --add < kept && {BOTH} && grep -q AAAAAAAA {KEY_FILE}")).succeeds();
}

#[test]
fn a_vault_token_follows_no_redirect() {
    let elsewhere = Listener::answering(&["200 OK"]);
    let vault = Listener::answering(&[&format!("307 Temporary Redirect\r\nlocation: {}/", elsewhere.url)]);
    let sandbox = project(&format!("secrets: {{vault: \"shop/a b?\"}}{NEEDS_SECRET}")).with("VAULT_ADDR", &vault.url);
    sandbox.run("transship run").fails(2, &["VAULT_TOKEN"]);
    let outcome = sandbox.run("VAULT_TOKEN=planted VAULT_NAMESPACE=team transship run").fails(2, &["no redirect"]);
    assert!(!outcome.stderr.contains("planted"));
    let head = &vault.requests()[0].0;
    assert!(
        head.starts_with("GET /v1/secret/data/shop/a%20b%3F ") && head.contains("x-vault-namespace: team"),
        "{head}"
    );
    assert_eq!(elsewhere.requests(), []);
}

#[test]
fn the_key_file_has_a_format_and_a_bare_key_does_too() {
    let sandbox = sealed("");
    let title = sandbox.run(&format!("cp {KEY_FILE} whole; transship key export > bare; head -1 whole")).stdout;
    assert_eq!(title, "# transship master keys, format 1\n");
    for kept in ["whole", "bare"] {
        sandbox.run(&format!("rm {KEY_FILE}; TRANSSHIP_KEY=$(cat {kept}) transship run")).succeeds();
        sandbox.run(&format!("sed 's/$/\\r/' {kept} | transship key import && {BOTH}")).succeeds();
        sandbox.run(&format!("cp {kept} {KEY_FILE} && {BOTH}")).succeeds();
    }
    sandbox.run(&format!("sed 's/format 1/format 2/' whole > {KEY_FILE}; transship run")).fails(2, &["later release"]);
}
