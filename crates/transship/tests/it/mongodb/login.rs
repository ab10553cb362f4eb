//! Passwords, roles and TLS.

use std::net::TcpListener;

use mongodb::bson::doc;

use super::database::{Database, variable};
use crate::support::Sandbox;

#[test]
#[ignore = "needs MongoDB"]
fn a_user_needs_the_password_the_role_and_the_authority() {
    let database = Database::in_replica_set();
    for (user, role) in [("writer", "readWrite"), ("reader", "read")] {
        database.run(doc! { "createUser": user, "pwd": "hunter:@22", "roles": [role] });
    }
    let server = variable("TRANSSHIP_TEST_MONGODB_SET");
    let place = format!("{}/{}", server.split_once('@').unwrap().1, database.name);
    let sandbox = Sandbox::new().with("AT", place).with("CA", variable("TRANSSHIP_TEST_CERTIFICATES") + "/ca.crt");
    sandbox.write("t.csv", "n\n1\n");
    let write = |user: &str, more: &str| {
        let outcome = sandbox.try_copy(&format!("t.csv \"mongodb://{user}@$AT?tls=true\" -v --mode replace {more}"));
        assert!(!outcome.stderr.contains("hunter"), "{outcome}");
        outcome
    };
    let trust = "--set to.tls.ca_file=$CA";
    write("writer:hunter%3A%4022", "--set to.timeout=1s").fails(1, &["certificate", "tls.ca_file"]);
    write("writer:hunter23", trust).fails(1, &["check the user and the password"]);
    write("reader:hunter%3A%4022", trust).fails(1, &["not authorized", "readWrite"]);
    write("writer:hunter%3A%4022", trust).succeeds();
    write("writer", &format!("{trust} --set to.password=hunter:@22")).succeeds();
    let read = sandbox.copy("\"mongodb://reader:hunter%3A%4022@$AT?tlsCAFile=$CA\" - --select n");
    assert_eq!(read.stdout, "{\"n\":1}\n");
}

#[test]
fn a_wrong_url_is_named_without_its_password() {
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let cases = [
        (format!("u:hunter22@{closed}"), 2, "names no database"),
        (format!("u:hunter22@{closed}/shop.orders"), 2, "`--stream`"),
        (format!("u:hunter?22@{closed}/shop"), 2, "%3F"),
        (format!("u:hunter@22@{closed}/shop"), 2, "not understood"),
        (format!("u:hunter22@{closed}/shop?serverSelectionTimeoutMS=200"), 1, "refused"),
    ];
    for (rest, code, word) in cases {
        let failed = Sandbox::new().refuses(&format!("'mongodb://{rest}' out/"), code, &[word]);
        assert!(!failed.stderr.contains("hunter"), "{failed}");
    }
}
