//! What people have entered in the console: environments, and each one's variables.

use std::collections::BTreeMap;

use transship_core::{Error, Result, Secret};

use crate::State;
use crate::database::{Link, params};
use crate::key::cipher;
use crate::secrets::{seal, unseal};

const PURPOSE: &str = "transship entered 1";

/// An environment's entries and secrets at one moment, so that no address is ever paired with another's secret.
#[derive(Clone, Default)]
pub struct Entered {
    /// The engine's JSON.
    pub entries: Option<Secret>,
    /// `None` if Vault keeps them.
    pub secrets: Option<BTreeMap<String, Result<Secret>>>,
    sealed: Option<Vec<u8>>,
}

impl State {
    /// Each with the environment of the project file that it is like.
    pub fn added_environments(&self) -> Result<Vec<(String, String)>> {
        let query = "select environment, base from @environments order by environment";
        self.database.rows(query, &[], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    /// False if one has that name already, in any letter case.
    pub fn add_environment(&self, name: &str, base: &str) -> Result<bool> {
        let insert = "insert into @environments values (?1, ?2, ?3) on conflict do nothing";
        self.database.execute(insert, params![name, name.to_lowercase(), base]).map(|added| added > 0)
    }

    pub fn remove_environment(&self, name: &str) -> Result<()> {
        self.database.execute("delete from @environments where environment = ?1", params![name]).map(drop)
    }

    fn sealed_entries(&self, link: &dyn Link) -> Result<Option<Vec<u8>>> {
        link.value("select sealed from @entered where environment = ?1", params![self.environment])
    }

    pub fn entered(&self) -> Result<Entered> {
        let (sealed, secrets) = self.database.snapshot(|link| {
            let query = "select name, sealed from @secrets where environment = ?1";
            let secrets: Vec<(String, Vec<u8>)> =
                link.rows(query, params![self.environment], |row| Ok((row.get(0)?, row.get(1)?)))?;
            Ok((self.sealed_entries(link)?, secrets))
        })?;
        let open = |sealed: &Vec<u8>| -> Result<Secret> {
            let damaged = || Error::system("the variables that were entered in the console are damaged");
            let bytes = unseal(&cipher(&self.key_for(PURPOSE)?[..])?, PURPOSE, sealed).ok_or_else(damaged)?;
            Ok(String::from_utf8_lossy(&bytes).into_owned().into())
        };
        let opened = secrets.iter().map(|(name, sealed)| (name.clone(), self.unseal_secret(name, sealed)));
        let secrets = self.vault_entry().is_none().then(|| opened.collect());
        Ok(Entered { entries: sealed.as_ref().map(open).transpose()?, secrets, sealed })
    }

    /// Keeps the entries, and sets or removes secrets, in one step. False if the entries are no longer those `seen`.
    pub fn enter(&self, seen: &Entered, entries: &str, secrets: &[(&str, Option<&Secret>)]) -> Result<bool> {
        let sealed = seal(&cipher(&self.key_for(PURPOSE)?[..])?, PURPOSE, entries.as_bytes())?;
        let secrets = secrets
            .iter()
            .map(|&(name, value)| Ok((name, value.map(|value| self.seal_secret(name, value)).transpose()?)))
            .collect::<Result<Vec<_>>>()?;
        self.database.transaction(|link| {
            link.serialize()?;
            if self.sealed_entries(link)? != seen.sealed {
                return Ok(false);
            }
            secrets.iter().try_for_each(|(name, sealed)| self.write_secret(link, name, sealed.as_ref()).map(drop))?;
            let keep = "insert into @entered values (?1, ?2) on conflict (environment) do update set sealed = ?2";
            link.execute(keep, params![self.environment, sealed]).map(|_| true)
        })
    }
}
