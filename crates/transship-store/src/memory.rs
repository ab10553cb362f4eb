//! What connectors remember: sealed values in the state, and journals beside it.

use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::Arc;

use transship_core::{Error, Journal, Memory, Result, Secret, Table, id};

use crate::State;
use crate::database::params;
use crate::journal::{self, JournalFile};
use crate::key::cipher;
use crate::lease::LOCK_TIME;
use crate::lock::Lock;
use crate::secrets::{seal, unseal};
use crate::table::KeptTable;

impl State {
    /// Apart from the environment's other files, since a backup has no use for them.
    pub(crate) fn journals(&self) -> PathBuf {
        self.working_folder.join("journals").join(id::digest(&self.environment))
    }

    /// A name may be made from a secret, so it is stored only as a keyed digest.
    pub(crate) fn veiled(&self, name: &str) -> Result<String> {
        Ok(id::digest(&format!("{:?}", *self.key_for(&format!("transship name 1 {name}"))?)))
    }
}

impl Memory for State {
    fn change(&self, name: &str, change: &mut dyn FnMut(Option<Secret>) -> Result<Option<Secret>>) -> Result<()> {
        let name = self.veiled(name)?;
        let _lock = if self.is_shared() {
            Lock::Lease(self.await_lease(&format!("memory {name}"), LOCK_TIME, &|| Ok(()))?)
        } else {
            let path = self.locks().join("lock-memories");
            let lock = File::create(&path).and_then(|file| file.lock().map(|()| file));
            Lock::File(lock.map_err(|cause| Error::io("lock", path.display(), cause))?)
        };
        let cipher = cipher(&self.key_for("transship memory 1")?[..])?;
        let query = "select sealed from @memories where environment = ?1 and name = ?2";
        let sealed: Option<Vec<u8>> = self.database.value(query, params![self.environment, name])?;
        let open = |sealed: Vec<u8>| {
            let damaged = || Error::system("a saved token is damaged").hint("give the connection a new one");
            let bytes = unseal(&cipher, &name, &sealed).ok_or_else(damaged)?;
            Ok::<_, Error>(String::from_utf8_lossy(&bytes).into_owned().into())
        };
        let Some(value) = change(sealed.map(open).transpose()?)? else { return Ok(()) };
        let sealed = seal(&cipher, &name, value.expose().as_bytes())?;
        let keep =
            "insert into @memories values (?1, ?2, ?3) on conflict (environment, name) do update set sealed = ?3";
        self.database.execute(keep, params![self.environment, name, sealed]).map(drop)
    }

    fn journal(&self, name: &str) -> Result<Option<Arc<dyn Journal>>> {
        // A run that continues another has its token, and one that was restarted has a new one.
        let query = "select distinct token from @open_steps where environment = ?1 order by token";
        let runs: Vec<String> = self.database.rows(query, params![self.environment], |row| row.get(0))?;
        let folder = self.journals();
        fs::create_dir_all(&folder).map_err(|cause| Error::io("create", folder.display(), cause))?;
        journal::sweep(&folder);
        let cipher = cipher(&self.key_for(&format!("transship journal 1 {name} {runs:?}"))?[..])?;
        Ok(JournalFile::open(folder.join(self.veiled(name)?), cipher)?.map(|journal| Arc::new(journal) as _))
    }

    fn table(&self, name: &str) -> Result<Arc<dyn Table>> {
        let (name, mut open) = (self.veiled(name)?, self.tables.lock());
        if let Some(table) = open.get(&name).and_then(std::sync::Weak::upgrade) {
            return Ok(table);
        }
        let table = Arc::new(KeptTable::open(self, &name)?);
        open.insert(name, Arc::downgrade(&table));
        Ok(table)
    }
}
