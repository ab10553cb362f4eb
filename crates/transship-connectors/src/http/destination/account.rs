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
use super::find::Search;
use crate::http::json::plain;

/// The account that is first written at a URL, unless it is given another name.
const FIRST: &str = "default";
/// So many of each stream's records are looked for, to tell whether new credentials lead to them.
const PROBED: usize = 5;

pub struct Account {
    memory: Arc<dyn Memory>,
    name: String,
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
        Ok(Self { notes: memory.table(&name)?, memory: memory.clone(), name, tables: Mutex::default(), notice: None })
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
        let mut notice = None;
        let name = match (connection.account.clone(), read::<Option<String>>(&*register, &credentials)?) {
            (Some(name), _) | (None, Some(name)) => name,
            (None, None) => {
                let mut verdicts = Vec::new();
                for name in &known {
                    verdicts.push((name.as_str(), self.leads_to(&Account::open(&memory, url, name)?)?));
                }
                let (last, with): (Option<String>, _) =
                    (read(&*register, &step)?, |wanted| verdicts.iter().filter(move |(_, own)| *own == wanted));
                match (
                    with(Some(true)).next(),
                    with(None).find(|(name, _)| Some(*name) == last.as_deref()),
                    with(None).next(),
                ) {
                    (Some((name, _)), ..) => (*name).to_owned(),
                    (None, Some((name, _)), _) => {
                        notice = Some(Notice::warning(
                            "the API's credentials have changed, and are taken to be for the same account; \
                             if they are not, give the connection a new `account` name",
                        ));
                        (*name).to_owned()
                    }
                    (None, None, Some((name, _))) => return Err(unclear(name)),
                    (None, None, None) if known.is_empty() => FIRST.to_owned(),
                    (None, None, None) => id::random()?,
                }
            }
        };
        known.insert(name.clone());
        let (named, known) = (encode(&name)?, encode(&known)?);
        register.put(&[("accounts", Some(&known)), (&credentials, Some(&named)), (&step, Some(&named))])?;
        register.sync()?;
        Ok(Account { notice, ..Account::open(&memory, url, &name)? })
    }

    /// Whether this connection finds an account's records. `None` if it has some, but no way to look for them.
    fn leads_to(&self, account: &Account) -> Result<Option<bool>> {
        let (mut has_records, mut has_looked) = (false, false);
        for stream in account.keys()?.keys() {
            let records = account.book(stream)?.some_records(PROBED)?;
            has_records |= !records.is_empty();
            let Ok(outlet) = self.outlet(account, stream) else { continue };
            // Another account may well have a record with the same id, so `read` proves nothing.
            let Some(find) = &outlet.route.find else { continue };
            for record in records.iter().filter(|record| outlet.can_fill(find, record)) {
                has_looked = true;
                if let Search::Found(found) = outlet.search(find, &record.values)?
                    && found.iter().any(|own| own.id.as_deref().map(plain) == record.id.as_deref().map(plain))
                {
                    return Ok(Some(true));
                }
            }
        }
        Ok((has_looked || !has_records).then_some(false))
    }
}

fn unclear(known: &str) -> Error {
    Error::usage(
        "this API was loaded with other credentials before, and it is not known whether they are for one account",
    )
    .hint(format!("if they are, set `account: {known}` in this connection, and nothing is sent twice"))
    .hint("if this is another account, set `account` to a new name")
}
