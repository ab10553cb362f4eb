//! The table that holds each open stream's fence, under the owner `''`, and each position. It is dropped when empty.

use transship_core::{Error, Fence, Position, Result, id};

use super::literal;
use super::session::{NO_SUCH_TABLE, Session};
use crate::sql::{self, LEDGER, LEDGER_FORMAT};

/// Waits for a lock that lasts until [`unlock`] or the connection's end. Unlike a row's, it outlasts DDL.
pub fn lock(session: &mut Session, table: &str) -> Result<()> {
    let granted = session.value(&format!("select get_lock({}, 2000000)", lock_name(table)))?;
    granted.filter(|granted| granted == "1").map(drop).ok_or_else(|| Error::superseded(table))
}

pub fn unlock(session: &mut Session, table: &str) -> Result<()> {
    session.execute(format!("do release_lock({})", lock_name(table))).map(drop)
}

fn lock_name(table: &str) -> String {
    format!("concat('transship {} ', left(sha2(database(), 256), 16))", id::digest(table))
}

/// Where there is no ledger, nothing is in it.
fn unless_absent<T: Default>(session: &mut Session, work: impl FnOnce(&mut Session) -> Result<T>) -> Result<T> {
    match work(session) {
        Err(_) if session.refusal == Some(NO_SUCH_TABLE) => Ok(T::default()),
        outcome => outcome,
    }
}

fn whose(table: &str, owner: &str) -> String {
    format!("from {LEDGER} where stream = {} and owner = {}", literal(table), literal(owner))
}

/// `proof` tells the table that a position is about from a later one of the same name.
pub fn put(session: &mut Session, (table, owner): (&str, &str), value: &str, proof: &str) -> Result<()> {
    let values = sql::list([table, owner, value, proof], literal);
    session.execute(format!("replace into {LEDGER} (stream, owner, value, proof) values ({values})")).map(drop)
}

pub fn raise_fence(session: &mut Session, table: &str, fence: &Fence) -> Result<()> {
    lock(session, LEDGER)?;
    if !unless_absent(session, |session| session.exists(&format!("select count(*) from {LEDGER}")))? {
        session.execute(format!(
            "create table {LEDGER} (stream varbinary(255) not null, owner varbinary(255) not null, value longblob not \
             null, proof blob, format int not null default {LEDGER_FORMAT}, primary key (stream, owner)) engine = InnoDB"
        ))?;
    }
    put(session, (table, ""), &fence.0, "")?;
    unlock(session, LEDGER)
}

pub fn holds_fence(session: &mut Session, table: &str, fence: &Fence) -> Result<bool> {
    let held = unless_absent(session, |session| session.value(&format!("select value {}", whose(table, ""))))?;
    Ok(held.as_ref() == Some(&fence.0))
}

pub fn lower_fence(session: &mut Session, table: &str, fence: &Fence) -> Result<()> {
    let lower = format!("delete {} and value = {}", whose(table, ""), literal(&fence.0));
    unless_absent(session, |session| session.execute(lower)).map(drop)
}

pub fn position(session: &mut Session, (table, owner): (&str, &str), proof: &str) -> Result<Option<Position>> {
    let query = format!("select value, format {} and proof = {}", whose(table, owner), literal(proof));
    let read = |[value, format]: [String; 2]| sql::position((value, format.parse().unwrap_or(i32::MAX)));
    session.texts(&query)?.pop().map(read).transpose()
}

/// Forgets one owner's position in a table, or everyone's.
pub fn forget(session: &mut Session, table: &str, owner: Option<&str>) -> Result<()> {
    let all = || format!("from {LEDGER} where stream = {} and owner <> ''", literal(table));
    session.execute(format!("delete {}", owner.map_or_else(all, |owner| whose(table, owner)))).map(drop)
}

/// Deletes an owner's positions, and then the ledger if that leaves it empty.
pub fn tidy(session: &mut Session, owner: Option<&str>) -> Result<()> {
    lock(session, LEDGER)?;
    unless_absent(session, |session| {
        let others = owner.map_or(String::new(), |owner| format!("where owner <> {}", literal(owner)));
        match owner {
            _ if !session.exists(&format!("select 1 from {LEDGER} {others}"))? => {
                session.execute(format!("drop table {LEDGER}"))
            }
            Some(owner) => session.execute(format!("delete from {LEDGER} where owner = {}", literal(owner))),
            None => Ok(0),
        }
    })?;
    unlock(session, LEDGER)
}
