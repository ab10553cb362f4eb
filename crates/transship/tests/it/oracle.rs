//! The first test runs only by hand, with a server's URL:
//!
//!     TRANSSHIP_TEST_ORACLE=oracle://user:password@host/SERVICE cargo test --test it -- --ignored oracle::

use std::net::TcpListener;

use crate::support::Sandbox;

#[test]
#[ignore = "needs Oracle"]
fn values_arrive_exactly() {
    let url = std::env::var("TRANSSHIP_TEST_ORACLE").expect("TRANSSHIP_TEST_ORACLE is a server's URL");
    let query = "select 1234567890123456789012345678901234567.89 as n, cast(1.5 as number(5,2)) as d,
            to_date('2024-02-29 08:09:10', 'YYYY-MM-DD HH24:MI:SS') as day, timestamp '2024-01-01 05:30:00.123456789 +05:30' as t,
            to_clob('é') as c, hextoraw('00ff') as r, 0.1d as f, '${env:V}' as v from dual";
    let sandbox = Sandbox::new().with("DB", url).with("QUERY", query).with("V", "it's");
    assert_eq!(
        sandbox.copy("\"$DB\" - --format csv --set \"query=$QUERY\"").stdout.lines().nth(1).unwrap(),
        r"1234567890123456789012345678901234567.89,1.50,2024-02-29 08:09:10,2024-01-01T00:00:00.123456789Z,é,\x00ff,0.1,it's"
    );
    sandbox.run("transship discover \"$DB\"").succeeds();
}

#[test]
fn an_unreachable_server_is_named_without_its_password() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let refused = Sandbox::new().refuses(
        &format!("oracle://etl:not-this@127.0.0.1:{port}/ORCL out/"),
        1,
        &["Oracle", "etl@127.0.0.1"],
    );
    assert!(!refused.stderr.contains("not-this"));
}
