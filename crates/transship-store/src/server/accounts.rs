//! The people who may sign in.

use transship_core::{Error, Kind, Result};

use super::{Grant, ServerState};
use crate::database::{Link, Params, Row, params};

pub(super) const COLUMNS: &str = "a.id, a.name, a.role, a.environments, a.password, a.created";

#[derive(Clone)]
pub struct Account {
    pub id: i64,
    pub name: String,
    pub grant: Grant,
    /// Its hash. One who signs in through OIDC has none.
    pub password: Option<String>,
    pub created: String,
}

pub struct AccountChange {
    pub grant: Grant,
    /// A new hash, which ends the account's sessions.
    pub password: Option<String>,
}

impl Account {
    pub(super) fn read(row: &Row) -> Result<Self> {
        let grant = Grant::read(row, 2)?;
        Ok(Self { id: row.get(0)?, name: row.get(1)?, grant, password: row.get(4)?, created: row.get(5)? })
    }

    /// Names that give the same text here are one name.
    pub fn folded(name: &str) -> String {
        name.trim().to_lowercase()
    }

    pub fn absent(name: &str) -> Error {
        Error::absent(format!("there is no account {name:?}"))
    }
}

fn select(link: &dyn Link, condition: &str, params: Params) -> Result<Vec<Account>> {
    link.rows(&format!("select {COLUMNS} from @accounts a where {condition} order by a.folded"), params, Account::read)
}

pub(super) fn named(link: &dyn Link, name: &str) -> Result<Option<Account>> {
    Ok(select(link, "a.folded = ?1", params![Account::folded(name)])?.pop())
}

pub(super) fn has_administrator(link: &dyn Link) -> Result<bool> {
    Ok(!select(link, "a.role = 'administrator' and a.environments is null", &[])?.is_empty())
}

pub(super) fn insert(
    link: &dyn Link,
    name: &str,
    grant: &Grant,
    password: Option<&str>,
    subject: Option<&str>,
) -> Result<Account> {
    let insert = "insert into @accounts (name, folded, role, environments, password, subject, created) \
                  values (?1, ?2, ?3, ?4, ?5, ?6, @time) on conflict do nothing";
    let (folded, environments) = (Account::folded(name), grant.environments_json());
    if link.execute(insert, params![name, folded, grant.role.name(), environments, password, subject])? == 0 {
        return Err(Error::new(Kind::Superseded, format!("the name {name:?} is taken")).hint("choose another"));
    }
    named(link, name)?.ok_or_else(|| Account::absent(name))
}

pub(super) fn update(link: &dyn Link, old: Account, change: AccountChange) -> Result<Account> {
    if change.password.is_some() {
        link.execute("delete from @credentials where account = ?1 and kind = 'session'", params![old.id])?;
    }
    let new = Account { grant: change.grant, password: change.password.or(old.password), ..old };
    let update = "update @accounts set role = ?2, environments = ?3, password = ?4 where id = ?1";
    link.execute(update, params![new.id, new.grant.role.name(), new.grant.environments_json(), new.password])?;
    Ok(new)
}

fn delete(link: &dyn Link, account: &Account) -> Result<()> {
    link.execute("delete from @credentials where account = ?1", params![account.id])?;
    link.execute("delete from @accounts where id = ?1", params![account.id]).map(drop)
}

impl ServerState {
    /// One at a time, also between servers.
    pub(super) fn in_turn<T>(&self, work: impl FnOnce(&dyn Link) -> Result<T>) -> Result<T> {
        self.database()?.transaction(|link| link.serialize().and_then(|()| work(link)))
    }

    pub fn accounts(&self) -> Result<Vec<Account>> {
        self.database()?.with(|link| select(link, "1 = 1", &[]))
    }

    pub fn account(&self, name: &str) -> Result<Option<Account>> {
        self.database()?.with(|link| named(link, name))
    }

    /// Whether somebody administers all environments.
    pub fn has_administrator(&self) -> Result<bool> {
        self.database()?.with(has_administrator)
    }

    pub fn add_account(&self, name: &str, grant: &Grant, password: &str) -> Result<Account> {
        self.in_turn(|link| insert(link, name, grant, Some(password), None))
    }

    /// An account that `manager` does not cover is as if absent. The last administrator stays.
    fn manage<T>(&self, manager: &Grant, name: &str, work: impl FnOnce(&dyn Link, Account) -> Result<T>) -> Result<T> {
        self.in_turn(|link| {
            let account = named(link, name)?.filter(|account| manager.covers(&account.grant));
            let account = account.ok_or_else(|| Account::absent(name))?;
            let was_administrator = account.grant == Grant::EVERYTHING;
            let result = work(link, account)?;
            if was_administrator && !has_administrator(link)? {
                return Err(Error::new(Kind::Superseded, "this is the last administrator of all environments")
                    .hint("make somebody else one first"));
            }
            Ok(result)
        })
    }

    pub fn change_account(
        &self,
        manager: &Grant,
        name: &str,
        change: impl FnOnce(&Account) -> Result<AccountChange>,
    ) -> Result<Account> {
        self.manage(manager, name, |link, account| change(&account).and_then(|change| update(link, account, change)))
    }

    /// Its sessions and tokens go with it.
    pub fn remove_account(&self, manager: &Grant, name: &str) -> Result<()> {
        self.manage(manager, name, |link, account| delete(link, &account))
    }

    /// Takes an environment from every account and token, so that nobody has a later one of the same name.
    pub fn withdraw(&self, environment: &str) -> Result<()> {
        self.in_turn(|link| {
            for table in ["@accounts", "@credentials"] {
                let query = format!("select id, role, environments from {table} where environments is not null");
                let update = format!("update {table} set environments = ?2 where id = ?1");
                for (id, mut grant) in link.rows(&query, &[], |row| Ok((row.get::<i64>(0)?, Grant::read(row, 1)?)))? {
                    if grant.environments.as_mut().is_some_and(|names| names.remove(environment)) {
                        link.execute(&update, params![id, grant.environments_json()])?;
                    }
                }
            }
            Ok(())
        })
    }

    /// Makes the account of an identity provider's `subject` have that grant. Without one, it is removed.
    pub fn admit(&self, subject: &str, name: &str, grant: Option<Grant>) -> Result<Option<Account>> {
        self.in_turn(|link| match (select(link, "a.subject = ?1", params![subject])?.pop(), grant) {
            (Some(known), Some(grant)) => update(link, known, AccountChange { grant, password: None }).map(Some),
            (None, Some(grant)) => insert(link, name, &grant, None, Some(subject)).map(Some),
            (Some(known), None) => delete(link, &known).map(|()| None),
            (None, None) => Ok(None),
        })
    }
}
