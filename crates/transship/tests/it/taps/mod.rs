//! Real taps that read PostgreSQL, and a tap's commits to real servers.

use serde_json::json;

use crate::singer::{ids, rows};
use crate::storage::minio::Bucket;
use crate::support::{Database, Sandbox};

/// Both have the command `tap-postgres`, and they need different versions of the same libraries.
const PROJECT: &str = r#"
connections:
  sdk:
    tap: {pip: meltanolabs-tap-postgres==0.10.0, python: "3.12", command: tap-postgres}
    config:
      host: 127.0.0.1
      port: ${var:port}
      user: test
      password: ${secret:db}
      database: ${var:database}
      filter_schemas: [public]
  older:
    tap: {pip: pipelinewise-tap-postgres==2.1.0, python: "3.9"}
    config:
      host: 127.0.0.1
      port: ${var:port}
      user: test
      password: ${secret:db}
      dbname: ${var:database}
pipelines:
  both:
    schedule: {cron: "0 2 * * *", zone: Europe/Berlin}
    steps:
      sdk:
        from: sdk
        to: ${env:LAKE}
        format: jsonl
        streams:
          public-people: {replication_key: changed, select: ["*", "!email", "!/^internal_/"]}
          public-colours: {replication_method: full_table}
      older:
        from: older
        to: older.sqlite
        streams:
          people: {replication_key: changed, select: ["!email", "!/^internal_/"]}
          colours: {}
"#;

const TABLES: &str = "
create table people (id int primary key, changed int, balance numeric(30, 10), email text, internal_note text);
insert into people select n, n, 12345678901234567890.0123456789, 'private', 'private' from generate_series(1, 3) n;
create table colours (id int primary key); insert into colours values (1), (2);";

fn with_tools(sandbox: Sandbox) -> Sandbox {
    let variable = |name| std::env::var(name).expect("run `scripts/test taps`");
    let path = format!("{}:{}", variable("TRANSSHIP_TEST_TOOLS"), sandbox.run("echo -n $PATH").stdout);
    sandbox.with("PATH", path).with("UV_CACHE_DIR", variable("UV_CACHE_DIR")).with("UV_OFFLINE", "1")
}

#[test]
#[ignore = "needs real taps"]
fn two_taps_on_two_pythons_in_one_project() {
    let ((database, sandbox), bucket) = (Database::prepared(TABLES), Bucket::new());
    let sandbox = with_tools(bucket.admit(sandbox)).with("LAKE", format!("{}/lake/", bucket.url()));
    sandbox.write("transship.yaml", format!("vars: {{port: {}, database: {}}}{PROJECT}", database.port, database.name));
    let first = sandbox.run(&format!("echo {} | transship secret set db && transship run", database.password));
    assert!(!first.succeeds().says(&["uv: ", "METRIC"]).stderr.contains(&database.password));
    let versions =
        sandbox.run("for python in .transship/programs/*/bin/python; do $python -V | cut -d. -f2; done | sort");
    assert_eq!(versions.stdout, "12\n9\n");

    database.query(
        "update people set changed = 4, balance = 1 where id = 1; insert into people values (5, 5);
         delete from colours where id = 1; alter table people add column city text",
    );
    let second = sandbox.run("transship run --json").succeeds();
    assert!(!second.stderr.contains("uv: "), "{second}");
    let report = second.report();
    // Both taps send the row at their bookmark again.
    let people = report["streams"].as_array().unwrap().iter().filter(|stream| stream["name"] == "public-people");
    assert_eq!(people.map(|stream| &stream["read"]).collect::<Vec<_>>(), [&json!(3); 2]);
    for place in ["\"$LAKE\"", "older.sqlite"] {
        assert_eq!(
            (ids(&sandbox, place, "public-people"), ids(&sandbox, place, "public-colours")),
            (vec![1, 2, 3, 5], vec![2])
        );
        let text = sandbox.copy(&format!("{place} - --stream public-people")).stdout;
        assert!(text.matches("12345678901234567890.0123456789").count() == 2 && !text.contains("private"), "{text}");
        assert!(rows(&sandbox, place, "public-people").iter().any(|row| row["id"] == 1 && row["changed"] == 4));
    }
    for tap in ["sdk", "older"] {
        let log = sandbox.run(&format!("transship discover {tap} --changes")).succeeds().stdout;
        assert!(log.lines().count() == 1 && log.contains("city was added as string"), "{log}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_record_that_departs_from_its_schema_reaches_postgres() {
    let (_database, sandbox) = Database::prepared("");
    crate::singer::messages::departs(&sandbox, "'${env:DB}'");
}

#[cfg(debug_assertions)]
mod killed {
    use crate::singer::kill;
    use crate::support::place::System;

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn into_postgres() {
        kill::check(System::Postgres);
    }

    #[test]
    #[ignore = "needs MinIO"]
    fn into_a_bucket() {
        kill::check(System::Prefix);
    }
}
