use std::io::{Read, Write};
use std::net::TcpListener;

use crate::support::{MariaDb, Sandbox};

#[test]
#[ignore = "needs MariaDB"]
fn certificates_and_passwords_are_checked() {
    let (database, sandbox) = MariaDb::prepared("create table t (id int); insert into t values (1)");
    let MariaDb { password, port, name } = &database;
    let folder = std::env::var("TRANSSHIP_TEST_CERTIFICATES").unwrap();
    let cipher = |host: &str, settings: &str| {
        let query = "select length(variable_value) > 0 as tls from /*M! information_schema */ /*!80000 performance_schema */.session_status where variable_name = '\\''ssl_cipher'\\''";
        let url = format!("mariadb://test@{host}:{port}/{name}?{settings}");
        sandbox.run(&format!("MYSQL_PWD={password} transship copy '{url}' - --set 'query={query}'"))
    };
    assert_eq!(cipher("127.0.0.1", "").succeeds().stdout, "{\"tls\":1}\n");
    assert_eq!(cipher("127.0.0.1", "sslmode=disable").succeeds().stdout, "{\"tls\":0}\n");
    cipher("localhost", &format!("ssl-mode=VERIFY_IDENTITY&ssl-ca={folder}/ca.crt")).succeeds();
    cipher("127.0.0.1", &format!("ssl-ca={folder}/ca.crt")).fails(1, &["certificate", "ssl-ca"]);
    cipher("localhost", &format!("ssl-ca={folder}/stranger.crt")).fails(1, &["certificate"]);
    cipher("localhost", "ssl-mod=required").fails(2, &["ssl-mode"]);
    let refused =
        sandbox.try_copy(&format!("mysql://test:not-this@127.0.0.1:{port}/{name} -")).fails(1, &["MYSQL_PWD"]);
    assert!(!refused.stderr.contains("not-this"));
}

#[test]
fn a_server_that_asks_for_a_local_file_gets_none() {
    let (listener, sandbox) = (TcpListener::bind("127.0.0.1:0").unwrap(), Sandbox::new());
    let (port, file) = (listener.local_addr().unwrap().port(), sandbox.write("own.txt", "PRIVATE").path("own.txt"));
    let server = std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        let greeting = b"\x0a8.0.0\0\x01\0\0\0abcdefgh\0\xff\xf7\x2d\x02\0\x08\0\x15\0\0\0\0\0\0\0\0\0\0ijklmnopqrst\0mysql_native_password\0";
        let request = [&b"\xfb"[..], file.as_os_str().as_encoded_bytes()].concat();
        let mut heard = Vec::new();
        for (number, packet) in [(0, &greeting[..]), (2, &b"\0\0\0\x02\0\0\0"[..]), (1, &request[..])] {
            client.write_all(&[&[packet.len() as u8, 0, 0, number][..], packet].concat()).unwrap();
            let mut answer = [0; 4096];
            let length = client.read(&mut answer).unwrap_or(0);
            heard.push(String::from_utf8_lossy(&answer[..length]).into_owned());
        }
        heard
    });
    sandbox.try_copy(&format!("mysql://user@127.0.0.1:{port}/db?ssl-mode=disabled -")).fails(1, &["no local file"]);
    assert!(!server.join().unwrap().concat().contains("PRIVATE"));
}
