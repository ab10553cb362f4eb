//! `init singer`, and the conversion of Meltano projects.

use serde_json::{Value, json};

use crate::support::{Outcome, Sandbox};

const TAP: &str = include_str!("../../../../../examples/singer/tap_shop.py");
/// Keeps the config and the variables that it is given.
const RECORDER: &str = "#!/bin/sh\ncp \"$2\" config.json; env >variables; exec python3 tap.py \"$@\"\n";
const SHOP: &str = "
plugins:
  extractors:
  - name: tap-shop
    namespace: shop
    executable: ./tap.sh
    config: {start_date: '2024-01-01', end_date: '2024-01-10'}
";

fn convert(manifest: &str, files: &[(&str, &str)]) -> (Sandbox, Outcome) {
    let sandbox = Sandbox::new();
    sandbox.write("meltano.yml", manifest).write("tap.py", TAP).write("tap.sh", RECORDER);
    files.iter().for_each(|(name, text)| _ = sandbox.write(name, text));
    let outcome = sandbox.run("chmod +x tap.sh; transship init singer --from meltano.yml").succeeds();
    (sandbox, outcome)
}

fn written(sandbox: &Sandbox, arguments: &str) -> Value {
    let report = sandbox.run(&format!("transship run --json {arguments}")).succeeds().report();
    let streams = report["streams"].as_array().unwrap().iter();
    streams.map(|stream| (stream["name"].as_str().unwrap(), stream["written"].clone())).collect()
}

#[test]
fn the_template_runs_and_then_reads_only_what_is_new() {
    let sandbox = Sandbox::new();
    sandbox.run("transship init singer && transship check").succeeds();
    assert!(written(&sandbox, "")["orders"].as_u64() > Some(300));
    assert!(written(&sandbox, "")["orders"].as_u64() <= Some(1));
    assert!(!sandbox.copy("lake - --stream customers").stdout.contains("email"));
}

#[test]
fn config_arrives_as_meltano_would_give_it_and_no_secret_is_in_the_file() {
    let manifest = r#"
default_environment: dev
include_paths: [./more/*.yml]
env: {REGION: north, TAP_EU_LOGIN: login-in-env-block}
environments:
- name: dev
  config: {plugins: {extractors: [{name: tap-eu, config: {page: 5}}]}}
- name: prod
  env: {REGION: south}
"#;
    let plugins = r#"
plugins:
  extractors:
  - name: tap-shop
    variant: own
    config: {start_date: 2024-01-01, end_date: '2024-01-03', password: written-password, ssl.mode: "off", code: "007"}
  - name: tap-eu
    inherit_from: tap-shop
    env: {LEVEL: 3}
    config:
      host: ${REGION}.example.com/$OUTER
      dsn: postgres://etl:url-password@db/shop
      headers: {X-Auth: header-secret}
      template: \${kept}
      streams: [{name: a, primary_keys: [id]}]
"#;
    let settings = json!([
        {"name": "account", "sensitive": true}, {"name": "login", "kind": "password"},
        {"name": "port", "kind": "integer"}, {"name": "page", "kind": "integer", "value": 100}]);
    let lock =
        json!({"name": "tap-shop", "namespace": "shop", "executable": "./tap.sh", "settings": settings}).to_string();
    let dotenv =
        "# A comment\nexport TAP_SHOP_ACCOUNT='dotenv pa$word'\nSHOP_PORT=5432 # Another\nSPARE=spare-secret\n";
    let files = [("more/taps.yml", plugins), ("plugins/extractors/tap-shop--own.lock", &lock), (".env", dotenv)];
    let (sandbox, outcome) = convert(manifest, &files);
    assert_eq!(outcome.stderr.matches("not converted").count(), 1, "{outcome}");
    let seen = sandbox.read("transship.yaml") + &outcome.says(&["SPARE in .env"]).stderr;
    for secret in ["written-password", "url-password", "header-secret", "dotenv pa", "login-in-env", "spare-secret"] {
        assert!(!seen.contains(secret), "{seen}");
    }
    let mut expected = json!({
        "start_date": "2024-01-01", "end_date": "2024-01-03", "password": "written-password", "ssl": {"mode": "off"},
        "code": "007", "account": "dotenv pa$word", "login": "login-in-env-block", "port": 5432, "page": 5,
        "host": "north.example.com/x", "dsn": "postgres://etl:url-password@db/shop", "template": "${kept}",
        "headers": {"X-Auth": "header-secret"}, "streams": [{"name": "a", "primary_keys": ["id"]}]});
    let config = |flags: &str| {
        sandbox.run(&format!("OUTER=x transship discover tap-eu {flags}")).succeeds();
        serde_json::from_str::<Value>(&sandbox.read("config.json")).unwrap()
    };
    assert_eq!(config(""), expected);
    assert!(sandbox.read("variables").contains("LEVEL=3\n"));
    (expected["page"], expected["host"]) = (json!(100), json!("south.example.com/x"));
    assert_eq!(config("--env prod"), expected);
}

#[test]
fn selection_holds_for_every_pattern_that_covers_a_stream_and_in_each_environment() {
    let manifest = format!(
        "{SHOP}    select: ['*.*', '!*.email', '!orders.customer_id']
    metadata: {{orders: {{replication-method: INCREMENTAL, replication-key: day, is-view: true}}}}
environments:
- name: small
  config: {{plugins: {{extractors: [{{name: tap-shop, select: [customers.name]}}]}}}}"
    );
    let (sandbox, outcome) = convert(&manifest, &[]);
    outcome.says(&["not converted: the metadata orders.is-view"]);
    let columns = |flags: &str| {
        let report = sandbox.run(&format!("rm -rf out; transship run --json {flags}")).succeeds().report();
        let of = |own: &Value| {
            (
                own["name"].as_str().unwrap().to_owned(),
                Vec::from_iter(own["columns"].as_object().unwrap().keys().cloned()),
            )
        };
        report["streams"].as_array().unwrap().iter().map(of).collect::<Value>()
    };
    assert_eq!(columns(""), json!({"customers": ["id", "name"], "orders": ["id", "day"]}));
    assert_eq!(columns("--env small"), json!({"customers": ["id", "name"]}));
}

#[test]
fn state_files_are_taken_over_with_what_an_unfinished_run_reached() {
    let manifest = format!(
        "{SHOP}default_environment: dev
environments: [{{name: dev}}, {{name: prod, state_id_suffix: eu}}]
state_backend: {{uri: 'file:///${{MELTANO_PROJECT_ROOT}}/kept'}}
schedules: [{{name: legacy, extractor: tap-shop, interval: '@daily'}}]"
    );
    let at = |day: u32| json!({"singer_state": {"orders": format!("2024-01-0{day}")}});
    let states = [json!({"completed": at(1), "partial": at(7)}), json!({"completed": at(2), "partial": {}})]
        .map(|own| own.to_string());
    let files = [("kept/legacy/state.json", &*states[0]), ("kept/dev:tap-gone-to-target-x/state.json", &*states[1])];
    let (sandbox, outcome) = convert(&manifest, &files);
    outcome.says(&["goes on from the state legacy", "dev:tap-gone-to-target-x, which belongs to no step"]);
    assert!(sandbox.read("transship.yaml").contains("cron: \"0 0 * * *\""));
    assert_eq!(written(&sandbox, "legacy")["orders"], 3);
}

#[test]
fn a_step_that_would_let_more_through_is_turned_off_and_the_rest_is_named() {
    let manifest = format!(
        "{SHOP}  - {{name: tap-listed, inherit_from: tap-shop, catalog: catalog.json}}
  - {{name: tap-crossed, inherit_from: tap-shop, select: ['cust*.*', '!*ers.email']}}
  loaders:
  - {{name: target-db, pip_url: 'git+https://hidden-token@example.com/t.git', config: {{schema: $MELTANO_EXTRACT__LOAD_SCHEMA}}}}
  utilities: [{{name: dbt}}]
jobs: [{{name: nightly, tasks: [tap-shop hide-email target-db dbt:run, [tap-listed target-db, tap-crossed target-db]]}}]
state_backend: {{uri: 's3://key:hidden-token@bucket/state'}}"
    );
    let (sandbox, outcome) = convert(&manifest, &[]);
    let gaps = [
        "the plugin dbt",
        "the task dbt:run",
        "the mapping hide-email",
        "catalog file",
        "*ers",
        "s3://",
        "no lock file",
    ];
    let (file, said) = (sandbox.read("transship.yaml"), outcome.says(&gaps).stderr);
    assert!(file.contains("schema: shop") && file.contains("schema: tap_listed"), "{file}");
    assert!(!(file + &said).contains("hidden-token"));
    assert_eq!(written(&sandbox, ""), json!({}));

    let (sandbox, outcome) = convert(&format!("{SHOP}  mappers: [{{name: hasher}}]"), &[]);
    outcome.says(&["any mapping that tap-shop-to-files was run with"]);
    assert_eq!(written(&sandbox, ""), json!({}));
}

#[test]
fn a_wrong_manifest_leaves_nothing_behind() {
    let sandbox = Sandbox::new();
    for (manifest, words) in [
        ("version: 1", "no extractors"),
        ("plugins: [", "not valid YAML"),
        ("plugins: {loaders: [{name: a, inherit_from: b}, {name: b, inherit_from: a}]}", "inherits from itself"),
    ] {
        sandbox.write("meltano.yml", manifest);
        sandbox.unchanged_by(|| sandbox.run("transship init singer --from meltano.yml")).fails(2, &[words]);
    }
}

#[test]
fn capabilities_say_how_a_tap_is_called() {
    // It takes any flag, so only its capabilities tell.
    let tap = "#!/bin/sh\necho $3 >>flags; [ \"$3\" != --discover ] || echo '{\"streams\":[{\"stream\":\"a\"}]}'\n";
    for (capabilities, flags) in [
        ("discover, properties", "--discover\n--properties\n"),
        ("discover, properties, catalog", "--discover\n--catalog\n"),
        ("state", "\n"),
    ] {
        let (sandbox, _) = convert(&format!("{SHOP}    capabilities: [{capabilities}]\n"), &[("tap.sh", tap)]);
        sandbox.run("transship run").succeeds();
        assert_eq!(sandbox.read("flags"), flags);
    }
}
