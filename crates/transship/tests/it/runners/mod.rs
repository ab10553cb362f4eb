//! `transship tap` and `target`, targets as destinations, Singer as a format, and Meltano projects.

mod format;
mod meltano;
mod sending;
mod tap;
mod target;

use serde_json::Value;

use crate::support::Sandbox;

/// Customers with a key, orders with a key and a moment, a log without a key, and a view.
pub fn shop() -> Sandbox {
    let sandbox = Sandbox::new();
    change(
        &sandbox,
        "create table customers (id integer primary key, name text, email text);
         insert into customers values (1, 'Ada', 'ada@example.com'), (2, 'Bo', null);
         create table orders (id integer primary key, total real, updated_at timestamp);
         insert into orders values (1, 1.5, '2024-01-01 10:00:00'), (2, 2.25, '2024-01-02 10:00:00');
         create table log (seq integer, line text);
         insert into log values (1, 'a'), (2, 'b');
         create view names as select name from customers",
    );
    sandbox
}

pub fn change(sandbox: &Sandbox, sql: &str) {
    rusqlite::Connection::open(sandbox.path("shop.sqlite")).unwrap().execute_batch(sql).unwrap();
}

/// Those of one type, and of one stream unless it is empty.
pub fn messages(lines: &str, kind: &str, stream: &str) -> Vec<Value> {
    let all = crate::support::read::json_lines(lines).into_iter();
    all.filter(|message| message["type"] == kind && (stream.is_empty() || message["stream"] == stream)).collect()
}

pub fn records(lines: &str, stream: &str) -> Vec<Value> {
    messages(lines, "RECORD", stream).iter().map(|message| message["record"].clone()).collect()
}
