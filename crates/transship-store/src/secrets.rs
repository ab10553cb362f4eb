//! Secrets, sealed with their environment's data key, or kept in Vault.

use aes_gcm::Aes256Gcm;
use aes_gcm::aead::{Aead, Payload};
use secrecy::zeroize::Zeroizing;
use serde_json::Value;
use transship_core::{Error, Result, Secret, id};

use crate::State;
use crate::database::{Link, params};
use crate::key::cipher;
use crate::vault::Fields;

const NONCE_BYTES: usize = 12;

/// `label` says what the bytes are, so that they open in no other place.
pub(crate) fn seal(cipher: &Aes256Gcm, label: &str, bytes: &[u8]) -> Result<Vec<u8>> {
    let nonce = id::random_bytes::<NONCE_BYTES>()?;
    let sealed = cipher.encrypt(&nonce.into(), Payload { msg: bytes, aad: label.as_bytes() }).map_err(Error::system)?;
    Ok([&nonce[..], &sealed].concat())
}

pub(crate) fn unseal(cipher: &Aes256Gcm, label: &str, sealed: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let (nonce, sealed) = sealed.split_first_chunk::<NONCE_BYTES>()?;
    cipher.decrypt(&(*nonce).into(), Payload { msg: sealed, aad: label.as_bytes() }).ok().map(Zeroizing::new)
}

impl State {
    /// The mount and path of the entry that holds the secrets, if Vault keeps them.
    pub(crate) fn vault_entry(&self) -> Option<(&str, &str)> {
        let options = &self.keys.options.secrets;
        Some((options.mount.as_deref().unwrap_or("secret"), options.vault.as_deref()?))
    }

    /// Read once, so that a run sees one version.
    fn vault_fields(&self) -> Result<Option<&Fields>> {
        let Some((mount, path)) = self.vault_entry() else { return Ok(None) };
        let read = || self.keys.vault()?.entry(mount, path).map(|(fields, _)| fields);
        self.vault_fields.get_or_init(read).as_ref().map(Some).map_err(Error::clone)
    }

    /// Where the secrets are, for a message.
    pub fn secrets_place(&self) -> String {
        match self.vault_entry() {
            Some((mount, path)) => format!("{mount}/{path} in Vault"),
            None => format!("the environment {}", self.environment),
        }
    }

    pub fn set_secret(&self, name: &str, value: &Secret) -> Result<()> {
        if let Some((mount, path)) = self.vault_entry() {
            let value = Value::from(value.expose());
            let set = |fields: &mut Fields| fields.insert(name.to_owned(), value.clone()).as_ref() != Some(&value);
            return self.keys.vault()?.change_entry(mount, path, set).map(drop);
        }
        let sealed = self.seal_secret(name, value)?;
        self.database.with(|link| self.write_secret(link, name, Some(&sealed))).map(drop)
    }

    pub(crate) fn seal_secret(&self, name: &str, value: &Secret) -> Result<Vec<u8>> {
        seal(&cipher(&self.data_key()?[..])?, name, value.expose().as_bytes())
    }

    pub(crate) fn unseal_secret(&self, name: &str, sealed: &[u8]) -> Result<Secret> {
        let damaged =
            || Error::usage(format!("the secret {name:?} is damaged")).hint("set it again with `transship secret set`");
        let bytes = unseal(&cipher(&self.data_key()?[..])?, name, sealed).ok_or_else(damaged)?;
        Ok(String::from_utf8_lossy(&bytes).into_owned().into())
    }

    /// `None` removes it. Gives the number of rows that have changed.
    pub(crate) fn write_secret(&self, link: &dyn Link, name: &str, sealed: Option<&Vec<u8>>) -> Result<u64> {
        let set = "insert into @secrets values (?1, ?2, ?3) on conflict (environment, name) do update set sealed = ?3";
        match sealed {
            Some(sealed) => link.execute(set, params![self.environment, name, sealed]),
            None => link
                .execute("delete from @secrets where environment = ?1 and name = ?2", params![self.environment, name]),
        }
    }

    pub fn secret(&self, name: &str) -> Result<Option<Secret>> {
        if let Some(fields) = self.vault_fields()? {
            let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned).into();
            return Ok(fields.get(name).filter(|value| !value.is_null()).map(text));
        }
        let query = "select sealed from @secrets where environment = ?1 and name = ?2";
        let sealed: Option<Vec<u8>> = self.database.value(query, params![self.environment, name])?;
        sealed.map(|sealed| self.unseal_secret(name, &sealed)).transpose()
    }

    pub fn secret_names(&self) -> Result<Vec<String>> {
        if let Some(fields) = self.vault_fields()? {
            return Ok(fields.keys().cloned().collect());
        }
        let query = "select name from @secrets where environment = ?1 order by name";
        self.database.rows(query, params![self.environment], |row| row.get(0))
    }

    /// Says whether there was one.
    pub fn remove_secret(&self, name: &str) -> Result<bool> {
        if let Some((mount, path)) = self.vault_entry() {
            return self.keys.vault()?.change_entry(mount, path, |fields| fields.remove(name).is_some());
        }
        self.database.with(|link| self.write_secret(link, name, None)).map(|removed| removed > 0)
    }
}
