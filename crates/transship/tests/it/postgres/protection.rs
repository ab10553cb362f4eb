//! `protect` between two tables, whose values would otherwise pass in the server's own encoding.

use crate::protection::{assert_silent, rules};
use crate::support::Database;

#[test]
#[ignore = "needs PostgreSQL"]
fn no_value_passes_natively_and_no_error_of_the_server_shows_one() {
    let (database, sandbox) = Database::prepared(
        "create table t (id int primary key, name text, born date, seen timestamptz, more jsonb, n numeric(9,2));
         insert into t values (7391, 'zyxwv', '1980-02-03', '2020-05-06 10:00Z', '{\"zip\": \"02155\", \"a\": 1}', 1.50);
         create function fail(text) returns int language plpgsql as $$ begin raise 'no patient %', $1; end $$",
    );
    let copy = format!(
        "$DB $DB --stream t --as u --cursor seen {}",
        rules("*=keep id=token name=drop born=birth_year seen=shift more.zip=zip3")
    );
    sandbox.copy(&copy);
    database.query("update t set n = 2, seen = seen + interval '1 hour'");
    sandbox.copy(&copy);
    let found = "select concat_ws(' ', left(id, 4), born, seen::date <> '2020-05-06', more, n) from u";
    assert_eq!(database.query(found), [r#"tok_ 1980 t {"a": 1, "zip": "021"} 2.00"#]);
    assert_eq!(database.query("select count(*)::text from _transship own where own::text like '%sealed%'"), ["1"]);
    for value in ["name::int", "fail(name)", "fail(id::text)"] {
        let outcome =
            sandbox.try_copy(&format!("$DB - --set 'query=select {value} as x from t' {}", rules("*=drop x=token")));
        assert_silent(&outcome.says(&["***"]), &["zyxwv", "7391"]);
    }
}
