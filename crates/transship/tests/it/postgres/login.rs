use crate::support::{Database, Sandbox};

/// A database with one row, and a sandbox whose variables hold the parts of its URL.
fn server() -> (Database, Sandbox) {
    let (database, sandbox) = Database::prepared("create table t as select 1 as id");
    let sandbox = sandbox.with("U", &database.user).with("PW", &database.password);
    let sandbox = sandbox.with("PORT", &database.port).with("NAME", &database.name);
    (database, sandbox)
}

const ROW: &str = "{\"id\":1}\n";
const NO_PASSWORD: &str = "postgres://$U@127.0.0.1:$PORT/$NAME";

#[test]
#[ignore = "needs PostgreSQL"]
fn tls_is_used_as_asked() {
    let (database, sandbox) = server();
    database.query("create view tls as select ssl from pg_stat_ssl where pid = pg_backend_pid()");
    for (parameters, is_used) in [("", true), ("?sslmode=require", true), ("?sslmode=disable", false)] {
        assert_eq!(sandbox.copy(&format!("\"$DB{parameters}\" - --stream tls")).rows()[0]["ssl"], is_used);
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn certificates_are_verified() {
    let (_database, sandbox) = server();
    let folder = std::env::var_os("TRANSSHIP_TEST_CERTIFICATES").expect("run `scripts/test postgres`");
    let sandbox = sandbox.with("CERTIFICATES", folder);
    // The server's certificate is signed by `ca` and names only localhost.
    let call = |host, mode, root| {
        format!("\"postgres://$U:$PW@{host}:$PORT/$NAME?sslmode={mode}&sslrootcert=$CERTIFICATES/{root}.crt\" -")
    };
    assert_eq!(sandbox.copy(&call("localhost", "verify-full", "ca")).stdout, ROW);
    assert_eq!(sandbox.copy(&call("127.0.0.1", "verify-ca", "ca")).stdout, ROW);
    sandbox.refuses(&call("127.0.0.1", "verify-full", "ca"), 1, &["certificate", "hint: "]);
    sandbox.refuses(&call("localhost", "verify-full", "stranger"), 1, &["certificate", "hint: "]);
    sandbox.refuses(&call("localhost", "verify-ca", "stranger"), 1, &["certificate", "hint: "]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn pgpass_is_used_only_if_it_is_private() {
    let (_database, sandbox) = server();
    sandbox
        .run(r#"printf '%s\n' "other:*:*:*:wrong" "127.0.0.1:$PORT:*:$U:$PW" >~/.pgpass; chmod 644 ~/.pgpass"#)
        .succeeds();
    sandbox.try_copy(&format!("{NO_PASSWORD} -")).fails(1, &[".pgpass", "chmod 600"]);
    sandbox.run("chmod 600 ~/.pgpass").succeeds();
    assert_eq!(sandbox.copy(&format!("{NO_PASSWORD} -")).stdout, ROW);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn variables_and_settings_complete_the_url() {
    let (database, sandbox) = server();
    let scripts = [
        "PGHOST=127.0.0.1 PGPORT=$PORT PGUSER=$U PGPASSWORD=$PW PGDATABASE=$NAME transship copy postgres:// - -v"
            .to_owned(),
        format!("transship copy {NO_PASSWORD} - --set 'from.password=${{env:PW}}' --json"),
        "PGPASSWORD=wrong PGDATABASE=wrong transship copy $DB - --json".to_owned(),
    ];
    for script in scripts {
        let outcome = sandbox.run(&script).succeeds();
        assert_eq!(outcome.stdout, ROW);
        assert!(!outcome.stderr.contains(&database.password), "{outcome}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_refused_login_is_explained_without_the_password() {
    let (database, sandbox) = server();
    let wrong = sandbox.refuses("postgres://$U:hunter2@127.0.0.1:$PORT/$NAME out/ --json", 1, &["password", "hint: "]);
    assert!(!(wrong.stdout + &wrong.stderr).contains("hunter2"));
    sandbox.refuses(&format!("{NO_PASSWORD} out/"), 1, &["password", "hint: "]);
    let absent = sandbox.refuses("${DB}_absent out/", 1, &["_absent", "hint: "]);
    assert!(!absent.stderr.contains(&database.password));
}
