//! Real Singer targets, the checker of taps, and Meltano.

use serde_json::json;

use crate::support::{Database, Sandbox};

const ORDERS: &str = r#"
    create table orders (id integer primary key, total numeric(30, 10), at timestamp, zoned timestamptz, day date,
        clock time, token uuid, tags text[], extra jsonb, paid boolean, rate float8, scan bytea);
    insert into orders values (1, 12345678901234567890.0123456789, '2024-01-01 10:00:00.123456', '2024-01-01 10:00+02',
        '2024-01-01', '10:00:00.5', gen_random_uuid(), '{a,"b c"}', '{"a": [1.10]}', true, 0.1, '\x00ff');
    insert into orders (id) values (2)"#;

/// The commands of `scripts/servers/targets.sh` are below `$OPT`.
fn prepared() -> (Database, Sandbox) {
    let (database, sandbox) = Database::prepared(ORDERS);
    let installs = std::env::var("TRANSSHIP_TEST_INSTALLS").expect("run `scripts/test targets`");
    (database, sandbox.with("OPT", installs).with("MELTANO_SEND_ANONYMOUS_USAGE_STATS", "false"))
}

#[test]
#[ignore = "needs Singer targets"]
fn singer_check_tap_passes_our_tap() {
    let (_database, sandbox) = prepared();
    let checked = sandbox.run("transship tap $DB | $OPT/singer-tools/bin/singer-check-tap").succeeds().stdout;
    assert!(checked.contains("The output is valid") && checked.contains("2 record messages"), "{checked}");
}

#[test]
#[ignore = "needs Singer targets"]
fn target_jsonl_gets_every_digit() {
    let (_database, sandbox) = prepared();
    let target =
        r#"{target: {command: "${env:OPT}/target-jsonl/bin/target-jsonl"}, config: {do_timestamp_file: false}}"#;
    sandbox.write("transship.yaml", format!("connections: {{files: {target}}}"));
    for _ in 0..2 {
        sandbox.copy("$DB files --cursor id");
    }
    assert_eq!(sandbox.copy("orders.jsonl -").stdout.replace(' ', ""), sandbox.copy("$DB -").stdout.replace(' ', ""));
}

#[test]
#[ignore = "needs Singer targets"]
fn target_postgres_gets_types_and_keys_and_a_replace_removes_rows() {
    let (database, sandbox) = prepared();
    let Database { user, password, port, name } = &database;
    let config = json!({"host": "127.0.0.1", "port": port.parse::<u16>().unwrap(), "user": user, "password": password,
        "database": name, "default_target_schema": "landed", "hard_delete": true});
    let target = json!({"target": {"command": "${env:OPT}/target-postgres/bin/target-postgres"}, "config": config});
    sandbox.write("transship.yaml", json!({"connections": {"warehouse": target}}).to_string());
    let rows = |table: &str| {
        database.query(&format!("select id, total, at, zoned::timestamptz, day, token, tags, extra -> 'a', paid, rate from {table} order by 1"))
    };
    sandbox.copy("$DB warehouse --stream orders");
    assert_eq!((rows("landed.orders"), database.key("landed.orders")), (rows("orders"), database.key("orders")));
    database.query("delete from orders where id = 1; update orders set total = 5");
    sandbox.copy("$DB warehouse --stream orders --mode replace");
    assert_eq!(rows("landed.orders"), rows("orders"));
}

#[test]
#[ignore = "needs Meltano"]
fn meltano_runs_our_tap_and_target_and_its_project_is_then_taken_over() {
    let (database, sandbox) = prepared();
    let manifest = "
default_environment: dev
environments: [{name: dev}]
plugins:
  extractors:
  - name: tap-shop
    namespace: shop
    executable: ./tap-transship
    capabilities: [discover, catalog, state]
    settings: [{name: connection, sensitive: true}]
    select: ['orders.*', '!orders.token']
    metadata: {orders: {replication-method: INCREMENTAL, replication-key: id}}
  loaders:
  - {name: target-lake, namespace: lake, executable: ./target-transship, config: {connection: lake/, format: jsonl}}
";
    sandbox.write("meltano.yml", manifest).write(".env", format!("TAP_SHOP_CONNECTION={}", database.url()));
    for role in ["tap", "target"] {
        sandbox.write(&format!("{role}-transship"), format!("#!/bin/sh\nexec transship {role} \"$@\"\n"));
    }
    let meltano = "chmod +x *-transship; $OPT/meltano/bin/meltano run tap-shop target-lake";
    sandbox.run(meltano).succeeds().says(&["Copied 2 rows"]);
    database.query("insert into orders (id) values (3)");
    sandbox.run(meltano).succeeds().says(&["Copied 1 row "]);

    sandbox.run("transship init singer --from meltano.yml").succeeds().says(&["state dev:tap-shop-to-target-lake"]);
    database.query("insert into orders (id) values (4)");
    assert_eq!(sandbox.run("transship run --json").succeeds().report()["streams"][0]["written"], 1);
    let rows = sandbox.copy("lake/ -").rows();
    assert_eq!(rows.len(), 4);
    assert!(rows.iter().all(|row| row.get("token").is_none() && row.get("paid").is_some()));
}
