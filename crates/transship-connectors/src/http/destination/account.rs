//! Which ledger a connection writes in. One URL may serve many accounts, and one account have many credentials.

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexSet;
use parking_lot::Mutex;
use serde::Serialize;
use serde::de::DeserializeOwned;
use transship_core::{Error, Memory, Notice, Result, Table, id};

use super::Api;
use super::book::{Book, decode, encode};
use super::find::{Match, Search};
use super::outlet::Outlet;
use crate::http::json::plain;

/// The account that is first written at a URL, unless it is given another name.
const FIRST: &str = "default";
/// So many of each stream's records are looked for, to tell whether new credentials lead to them.
const PROBED: usize = 5;

pub struct Account {
    memory: Arc<dyn Memory>,
    pub name: String,
    /// Its name in the settings, if it is only assumed to be the one that the credentials lead to.
    guess: Option<String>,
    /// Its positions, and its streams' keys.
    notes: Arc<dyn Table>,
    /// They stay open, and so locked, until the step ends.
    tables: Mutex<HashMap<String, Arc<dyn Table>>>,
    pub notice: Option<Notice>,
}

fn read<T: DeserializeOwned + Default>(table: &dyn Table, key: &str) -> Result<T> {
    decode(table.get(&[key])?[0].as_deref())
}

fn write(table: &dyn Table, key: &str, value: &impl Serialize) -> Result<()> {
    table.put(&[(key, Some(&encode(value)?))]).and_then(|()| table.sync())
}

impl Account {
    fn open(memory: &Arc<dyn Memory>, url: &str, name: &str) -> Result<Self> {
        let name = format!("ledger 1 {url:?} {name:?}");
        Ok(Self {
            notes: memory.table(&name)?,
            memory: memory.clone(),
            name,
            tables: Mutex::default(),
            guess: None,
            notice: None,
        })
    }

    fn table(&self, name: String) -> Result<Arc<dyn Table>> {
        let table = self.memory.table(&format!("{} {}", self.name, name.to_lowercase()))?;
        self.tables.lock().insert(name, table.clone());
        Ok(table)
    }

    pub fn book(&self, stream: &str) -> Result<Book> {
        self.table(format!("{stream:?}")).map(Book)
    }

    /// For the values of other columns than a stream's key, that key.
    pub fn index(&self, stream: &str, columns: &[String]) -> Result<Arc<dyn Table>> {
        self.table(format!("{stream:?} {columns:?}"))
    }

    /// By stream.
    pub fn positions(&self, owner: &str) -> Result<HashMap<String, String>> {
        read(&*self.notes, &format!("positions {owner}"))
    }

    pub fn keep_positions(&self, owner: &str, positions: &HashMap<String, String>) -> Result<()> {
        let key = format!("positions {owner}");
        if positions.is_empty() {
            return self.notes.put(&[(&key, None)]).and_then(|()| self.notes.sync());
        }
        write(&*self.notes, &key, positions)
    }

    /// Each stream that has been loaded, with the columns of its key.
    pub fn keys(&self) -> Result<HashMap<String, Vec<String>>> {
        read(&*self.notes, "keys")
    }

    /// Another account may have records with the same ids, and they must not be taken for ours.
    pub fn refuse_guess(&self) -> Result<()> {
        self.guess.as_deref().map_or(Ok(()), |name| Err(unclear(name)))
    }

    fn proven(&self) -> Result<IndexSet<String>> {
        read(&*self.notes, "proven")
    }

    /// Notes once that a stream's `find` does find, so that its silence under other credentials means something.
    pub fn prove_find(&self, outlet: &Outlet) -> Result<()> {
        let (Some(find), Some(witness), mut proven) = (&outlet.route.find, outlet.witness.get(), self.proven()?) else {
            return Ok(());
        };
        if proven.insert(outlet.route.name.clone()) && matches!(outlet.search(find, witness), Ok(Search::Found(_))) {
            write(&*self.notes, "proven", &proven)?;
        }
        Ok(())
    }

    /// Refuses another key than a stream's records are known by, under which they would all be sent again.
    pub fn fix_key(&self, stream: &str, key: &[String]) -> Result<()> {
        let mut keys = self.keys()?;
        let folded = |key: &[String]| key.join(", ").to_lowercase();
        match keys.insert(stream.to_owned(), key.to_vec()) {
            Some(earlier) if folded(&earlier) == folded(key) => Ok(()),
            Some(earlier) if !self.book(stream)?.some_records(1)?.is_empty() => {
                let shown = |key: &[String]| {
                    if key.is_empty() { "no key".to_owned() } else { format!("the key {}", key.join(", ")) }
                };
                let message = format!(
                    "its records were loaded with {}, and with {} they would be sent again",
                    shown(&earlier),
                    shown(key)
                );
                Err(Error::usage(message).hint("go back to what it was, or `transship undo` the load first"))
            }
            _ => write(&*self.notes, "keys", &keys),
        }
    }
}

impl Api {
    pub(super) fn identify(&self, owner: &str) -> Result<Account> {
        let memory =
            self.context.memory().ok_or_else(|| Error::usage("an API's ledger needs a state to be kept in"))?;
        let (url, connection) = (self.client.base[..url::Position::AfterPath].trim_end_matches('/'), &self.connection);
        let register = memory.table(&format!("accounts 1 {url:?}"))?;
        let told = (self.client.identity(), &connection.headers, &connection.params, self.client.base.query());
        let credentials = format!(
            "credentials {}",
            id::digest(&format!("{told:?} {:?} {:?}", connection.auth, connection.tls.cert_file))
        );
        let (mut known, step): (IndexSet<String>, _) = (read(&*register, "accounts")?, format!("owner {owner}"));
        let (name, is_guess) = match (connection.account.clone(), read(&*register, &credentials)?) {
            (Some(name), _) => (name, false),
            (None, Some(known)) => known,
            (None, None) => {
                let kinship = |name: &String| Ok((name.clone(), self.kinship(&Account::open(&memory, url, name)?)?));
                choose(&known.iter().map(kinship).collect::<Result<Vec<_>>>()?, read(&*register, &step)?)?
            }
        };
        let notice = match known.insert(name.clone()) && known.len() > 1 && connection.account.is_none() {
            true => Some(Notice::note(
                "these credentials do not lead to what was loaded at this URL before, so they count as another account",
            )),
            false => is_guess.then(|| {
                Notice::warning(format!(
                    "the API's credentials have changed, and are taken to be for the same account; if they are, set \
                 `account: {name}` in the connection, and if not, set it to a new name"
                ))
            }),
        };
        let (told, named, known) = (encode(&(&name, is_guess))?, encode(&name)?, encode(&known)?);
        register.put(&[("accounts", Some(&known)), (&credentials, Some(&told)), (&step, Some(&named))])?;
        register.sync()?;
        Ok(Account { notice, guess: is_guess.then(|| name.clone()), ..Account::open(&memory, url, &name)? })
    }

    /// Looks for a few of an account's records through this connection.
    fn kinship(&self, account: &Account) -> Result<Kinship> {
        let (mut kinship, mut is_unclear, proven) = (Kinship::Empty, false, account.proven()?);
        for stream in account.keys()?.keys() {
            let records = account.book(stream)?.some_records(PROBED)?;
            kinship = kinship.max(if records.is_empty() { Kinship::Empty } else { Kinship::Unknown });
            let Ok(outlet) = self.outlet(account, stream) else { continue };
            // Another account may well have a record with the same id, so `read` proves nothing.
            let Some(find) = &outlet.route.find else { continue };
            for record in records.iter().filter(|record| outlet.can_fill(find, record)) {
                let is_it = |own: &Match| {
                    outlet.route.keeps_key || own.id.as_deref().map(plain) == record.id.as_deref().map(plain)
                };
                match outlet.search(find, &record.values)? {
                    Search::Found(found) if found.iter().any(is_it) => return Ok(Kinship::Same),
                    Search::Unclear(_) => is_unclear = true,
                    _ if proven.contains(stream) => kinship = Kinship::Other,
                    _ => {}
                }
            }
        }
        Ok(if is_unclear { Kinship::Unknown } else { kinship })
    }
}

/// What an account has to do with new credentials.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Kinship {
    Empty,
    Unknown,
    Other,
    Same,
}

/// The account of new credentials, and whether that is a guess. `last` is the one that the step has written before.
fn choose(accounts: &[(String, Kinship)], last: Option<String>) -> Result<(String, bool)> {
    let first = |wanted| accounts.iter().find(|(_, kinship)| *kinship == wanted).map(|(name, _)| name.clone());
    let own = accounts.iter().find(|(name, _)| Some(name) == last.as_ref());
    match (first(Kinship::Same), own, first(Kinship::Unknown)) {
        (Some(name), ..) => Ok((name, false)),
        (None, Some((name, Kinship::Unknown)), _) => Ok((name.clone(), true)),
        // The records may only have been changed or removed.
        (None, Some((name, Kinship::Other)), _) => Err(unclear(name)),
        (None, _, Some(name)) => Err(unclear(&name)),
        (None, Some((name, _)), None) => Ok((name.clone(), false)),
        (None, None, None) => Ok((if accounts.is_empty() { FIRST.to_owned() } else { id::random()? }, false)),
    }
}

fn unclear(known: &str) -> Error {
    Error::usage(
        "this API was loaded with other credentials before, and it is not known whether they are for one account",
    )
    .hint(format!("if they are, set `account: {known}` in this connection, and nothing is sent twice"))
    .hint("if this is another account, set `account` to a new name")
}
