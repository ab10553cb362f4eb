//! Sessions, API tokens and one-time links. Each is 256 random bits, of which only a hash is kept.

use std::time::{Duration, UNIX_EPOCH};

use sha2::{Digest, Sha256};
use transship_core::{Error, Kind, Result, Secret, id};

use super::accounts::{self, COLUMNS};
use super::{Account, AccountChange, Grant, ServerState};
use crate::database::{Link, Params, Row, params};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CredentialKind {
    Session,
    Token,
    /// A link that makes an administrator, as long as there is none.
    Setup,
    /// A link that makes an administrator in any case.
    Recovery,
}

impl CredentialKind {
    fn name(self) -> &'static str {
        match self {
            Self::Session => "session",
            Self::Token => "token",
            Self::Setup => "setup",
            Self::Recovery => "recovery",
        }
    }
}

/// A session or a token that has not expired.
#[derive(Clone)]
pub struct Credential {
    pub id: i64,
    pub name: String,
    pub owner: Account,
    /// Never more than its owner has now.
    pub grant: Grant,
    pub created: String,
    pub expires: String,
}

fn digest(secret: &str) -> Vec<u8> {
    Sha256::digest(secret).to_vec()
}

fn select(link: &dyn Link, condition: &str, params: Params) -> Result<Vec<Credential>> {
    let query = format!(
        "select {COLUMNS}, c.id, c.name, c.role, c.environments, c.created, c.expires \
         from @credentials c join @accounts a on a.id = c.account where c.expires > @now and {condition} order by c.id"
    );
    link.rows(&query, params, |row: &Row| {
        let (owner, expires) = (Account::read(row)?, Duration::from_millis(row.get::<i64>(11)?.unsigned_abs()));
        Ok(Credential {
            id: row.get(6)?,
            name: row.get(7)?,
            grant: Grant::read(row, 8)?.within(&owner.grant),
            created: row.get(10)?,
            expires: humantime::format_rfc3339_seconds(UNIX_EPOCH + expires).to_string(),
            owner,
        })
    })
}

fn insert(
    link: &dyn Link,
    kind: CredentialKind,
    (account, name): (i64, &str),
    grant: &Grant,
    life: Duration,
) -> Result<Secret> {
    // The prefix lets scanners find a token that has leaked.
    let prefix = if kind == CredentialKind::Token { "tsp_" } else { "" };
    let secret = format!("{prefix}{}", hex::encode(id::random_bytes::<32>()?));
    link.script("delete from @credentials where expires <= @now")?;
    let insert = "insert into @credentials (digest, kind, account, name, role, environments, created, expires) \
                  values (?1, ?2, ?3, ?4, ?5, ?6, @time, @now + ?7)";
    let (role, environments, life) = (grant.role.name(), grant.environments_json(), life.as_millis() as i64);
    link.execute(insert, params![digest(&secret), kind.name(), account, name, role, environments, life])?;
    Ok(secret.into())
}

fn is_open(link: &dyn Link, secret: &str) -> Result<bool> {
    let query = "select kind from @credentials where digest = ?1 and expires > @now";
    match link.value::<String>(query, params![digest(secret)])?.as_deref() {
        Some("recovery") => Ok(true),
        Some("setup") => accounts::has_administrator(link).map(|has| !has),
        _ => Ok(false),
    }
}

impl ServerState {
    /// A new session or token. Refused if the account or its password has changed since `owner` was read.
    pub fn issue(
        &self,
        kind: CredentialKind,
        (owner, name): (&Account, &str),
        grant: &Grant,
        life: Duration,
    ) -> Result<(Credential, Secret)> {
        let changed = || Error::new(Kind::Superseded, "the account has just been changed").hint("sign in again");
        self.in_turn(|link| {
            let now = accounts::named(link, &owner.name)?;
            now.filter(|now| now.id == owner.id && now.password == owner.password).ok_or_else(changed)?;
            let secret = insert(link, kind, (owner.id, name), grant, life)?;
            Ok((select(link, "c.digest = ?1", params![digest(secret.expose())])?.pop().ok_or_else(changed)?, secret))
        })
    }

    pub fn credential(&self, kind: CredentialKind, secret: &str) -> Result<Option<Credential>> {
        let find =
            |link: &dyn Link| select(link, "c.digest = ?1 and c.kind = ?2", params![digest(secret), kind.name()]);
        Ok(self.database()?.with(find)?.pop())
    }

    pub fn api_tokens(&self) -> Result<Vec<Credential>> {
        self.database()?.with(|link| select(link, "c.kind = 'token'", &[]))
    }

    pub fn revoke(&self, credential: i64) -> Result<()> {
        self.database()?.execute("delete from @credentials where id = ?1", params![credential]).map(drop)
    }

    /// The secret of a link that makes an administrator.
    pub fn new_link(&self, kind: CredentialKind, life: Duration) -> Result<Secret> {
        self.in_turn(|link| insert(link, kind, (0, ""), &Grant::EVERYTHING, life))
    }

    pub fn link_is_open(&self, secret: &str) -> Result<bool> {
        self.database()?.with(|link| is_open(link, secret))
    }

    /// Uses up a link, and all others with it. An account of that name gets the password and all rights.
    pub fn follow_link(&self, secret: &str, name: &str, password: &str) -> Result<Option<Account>> {
        self.in_turn(|link| {
            if !is_open(link, secret)? {
                return Ok(None);
            }
            link.script("delete from @credentials where kind in ('setup', 'recovery')")?;
            match accounts::named(link, name)?.filter(|known| known.password.is_some()) {
                Some(known) => {
                    // Whoever had the account meanwhile must not gain by this.
                    link.execute("delete from @credentials where account = ?1", params![known.id])?;
                    let change = AccountChange { grant: Grant::EVERYTHING, password: Some(password.to_owned()) };
                    accounts::update(link, known, change)
                }
                None => accounts::insert(link, name, &Grant::EVERYTHING, Some(password), None),
            }
            .map(Some)
        })
    }
}
