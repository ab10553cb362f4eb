//! Each environment's data key, which a master key wraps.

use transship_core::{DataKey, Error, Result, Secret};

use crate::database::{Link, params};
use crate::key::{Keeper, Wrapped, derive};
use crate::{Keys, State, ring};

impl Wrapped {
    /// Runs a statement that takes its environment, bytes and keeper.
    fn store(&self, link: &dyn Link, statement: &str) -> Result<u64> {
        let keeper = serde_json::to_string(&self.keeper).map_err(Error::system)?;
        link.execute(statement, params![self.environment, self.bytes, keeper])
    }
}

impl State {
    fn wrapped_keys(&self) -> Result<Vec<Wrapped>> {
        let query = "select environment, keeper, wrapped from @data_keys order by environment";
        let rows = self.database.rows(query, &[], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))?;
        let wrapped = |(environment, keeper, bytes): (String, String, Vec<u8>)| {
            let unknown = |_| Error::usage(format!("the data key of the environment {environment} is damaged"));
            Ok(Wrapped { keeper: serde_json::from_str(&keeper).map_err(unknown)?, environment, bytes })
        };
        rows.into_iter().map(wrapped).collect()
    }

    /// The key on this machine that the project uses, if it uses one. All its environments share it.
    fn local_master(&self) -> Result<Option<DataKey>> {
        let any = self.wrapped_keys()?.into_iter().find(|wrapped| wrapped.keeper == Keeper::Local);
        any.map(|wrapped| self.keys.open_locally(&wrapped).map(|(master, _)| master)).transpose()
    }

    pub(crate) fn check_master_key(&self) -> Result<()> {
        if self.stored_key()?.is_none() && self.keys.keeper == Keeper::Local {
            self.local_master()?;
        }
        Ok(())
    }

    fn stored_key(&self) -> Result<Option<&DataKey>> {
        if let Some(key) = self.data_key.get() {
            return Ok(Some(key));
        }
        let own = self.wrapped_keys()?.into_iter().find(|wrapped| wrapped.environment == self.environment);
        let Some(wrapped) = own else { return Ok(None) };
        if !wrapped.keeper.is_named_like(&self.keys.keeper) {
            return Err(Error::usage(format!(
                "the environment {} is sealed with {}, but the project file asks for {}",
                self.environment, wrapped.keeper, self.keys.keeper
            ))
            .hint("correct `master_key`, or move to that key with `transship key rotate`"));
        }
        self.keys.unwrap(&wrapped).map(|key| Some(self.data_key.get_or_init(|| key)))
    }

    /// It is made on first need.
    pub(crate) fn data_key(&self) -> Result<&DataKey> {
        if let Some(key) = self.stored_key()? {
            return Ok(key);
        }
        self.refuse_fresh_start()?;
        let master = || self.local_master()?.map_or_else(|| self.keys.ring.current(), Ok);
        let fresh = self.keys.wrap(&self.environment, &ring::random()?, master)?;
        self.database
            .with(|link| fresh.store(link, "insert into @data_keys values (?1, ?2, ?3) on conflict do nothing"))?;
        self.data_key()
    }

    /// A key for one purpose, derived from the environment's data key.
    pub fn key_for(&self, purpose: &str) -> Result<DataKey> {
        derive(self.data_key()?, None, purpose)
    }

    /// The master key that opens this project, which may be older than the newest in the key file.
    pub fn export_key(&self) -> Result<Secret> {
        let own = if self.keys.keeper == Keeper::Local { self.local_master()? } else { None };
        own.map_or_else(|| self.keys.export(false), |master| Ok(ring::encode(&[master])))
    }

    /// Wraps every environment's data key with a new master key, in one transaction, and says where the new keys are.
    ///
    /// `keys_of` gives the keys that an environment is to have. Old keys stay where they are.
    pub fn rotate(&self, keys_of: impl Fn(&str) -> Result<Keys>, before_commit: impl FnOnce()) -> Result<Vec<String>> {
        let mut opened = Vec::new();
        for old in self.wrapped_keys()? {
            let keys = keys_of(&old.environment)?;
            opened.push((keys.unwrap(&old)?, keys, old));
        }
        let is_local = |keys: &Keys| keys.keeper == Keeper::Local;
        let stays_local = opened.iter().all(|(_, keys, old)| is_local(keys) == (old.keeper == Keeper::Local));
        let needs_local = opened.iter().any(|(_, keys, _)| is_local(keys));
        let local = needs_local.then(|| self.keys.ring.successor(stays_local)).transpose()?;
        let (mut homes, mut fresh) = (Vec::new(), Vec::new());
        for (key, keys, old) in &opened {
            let home = match (&keys.keeper, &local) {
                (Keeper::Local, Some((_, home))) => format!("in {home}"),
                (keeper, _) => keeper.to_string(),
            };
            if !homes.contains(&home) {
                homes.push(home);
                if let (Keeper::Transit { mount, key }, true) = (&keys.keeper, keys.keeper == old.keeper) {
                    keys.vault()?.rotate(mount, key)?;
                }
            }
            let master = || local.as_ref().map_or_else(|| keys.ring.current(), |(master, _)| Ok(master.clone()));
            fresh.push(keys.wrap(&old.environment, key, master)?);
        }
        self.database.transaction(|link| {
            for wrapped in &fresh {
                wrapped.store(link, "update @data_keys set wrapped = ?2, keeper = ?3 where environment = ?1")?;
            }
            before_commit();
            Ok(())
        })?;
        Ok(homes)
    }
}
