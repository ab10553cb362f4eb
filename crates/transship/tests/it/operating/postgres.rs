//! Variables, saved passwords and `check --connect` against a real PostgreSQL.

use crate::support::Database;

#[test]
#[ignore = "needs PostgreSQL"]
fn variables_come_from_a_query_and_a_saved_url_keeps_no_password() {
    let (database, sandbox) =
        Database::prepared("create table params (k text, v numeric); insert into params values ('least', 1.50)");
    sandbox.write("a.csv", "id\n1\n2\n").write(
        "transship.yaml",
        "vars_from: {url: \"${env:DB}\", query: \"select k, v from params\"}\nconnections: {absent: \"${env:DB}_none\"}\n",
    );
    sandbox.copy("a.csv $DB --sql 'select id from a where id > cast(${var:least} as decimal(9,2))' --as t --save");
    assert_eq!(sandbox.run(&format!("transship run && grep -rl {} .", database.password)).says(&["1 row"]).stdout, "");
    let tried = sandbox.run("transship check --connect").stdout;
    assert!(
        tried.contains("absent: failed") && tried.contains(": ok, 2 streams") && !tried.contains(&database.password),
        "{tried}"
    );
}
