//! A Kerberos login that lasts as long as the program runs.

use std::collections::BTreeSet;
use std::io;
use std::process::{Command, Stdio};
use std::time::Duration;

use parking_lot::Mutex;
use transship_core::{Error, Result, id};

use super::gss::Credential;
use super::{Kerberos, Properties};

pub const LOGIN_HINT: &str = "get a new ticket with `kinit`, or name a keytab in `kerberos: {keytab: FILE}`";

/// The logins whose ticket caches a thread renews.
static RENEWED: Mutex<BTreeSet<(String, Option<String>)>> = Mutex::new(BTreeSet::new());

#[derive(Clone)]
pub struct Login {
    pub principal: String,
    pub keytab: Option<String>,
    pub cache: Option<String>,
}

impl Login {
    pub fn new(options: &Kerberos, properties: &Properties) -> Result<Self> {
        if let Some(path) = &options.keytab {
            let unreadable = |cause| Error::usage(format!("cannot read the keytab {}: {cause}", path.display()));
            std::fs::File::open(path).map_err(unreadable)?;
        }
        let keytab = options.keytab.as_ref().map(|path| path.display().to_string());
        // A keytab's tickets stay in this process, apart from the user's own.
        let private = || format!("MEMORY:transship-{}", id::digest(&format!("{options:?}")));
        let cache = options.cache.clone().or_else(|| keytab.is_some().then(private));
        let hint = match keytab {
            Some(_) => "check the principal against `klist -k` of the keytab, and the KDC in krb5.conf",
            None => LOGIN_HINT,
        };
        let failed =
            |cause: &dyn std::fmt::Display| Error::system(format!("cannot log in with Kerberos: {cause}")).hint(hint);
        let credential = Credential::acquire(options.principal.as_deref(), keytab.as_deref(), cache.as_deref());
        let (principal, lifetime) = credential.and_then(|own| own.inquire()).map_err(|cause| failed(&cause))?;
        if lifetime.is_zero() {
            return Err(failed(&format!("the ticket of {principal} has expired")));
        }
        let login = Self { principal, keytab, cache };
        if login.keytab.is_none() && RENEWED.lock().insert((login.principal.clone(), login.cache.clone())) {
            let (login, kinit) =
                (login.clone(), properties.get("hadoop.kerberos.kinit.command").unwrap_or("kinit").to_owned());
            std::thread::spawn(move || login.keep_renewing(&kinit, lifetime));
        }
        Ok(login)
    }

    pub fn credential(&self) -> io::Result<Credential> {
        Credential::acquire(Some(&self.principal), self.keytab.as_deref(), self.cache.as_deref())
    }

    /// GSSAPI cannot renew a ticket, so `kinit` does, as it does for Hadoop. If that fails, the next connection says so.
    fn keep_renewing(&self, kinit: &str, mut lifetime: Duration) {
        while !lifetime.is_zero() {
            std::thread::sleep(lifetime / 2);
            let mut renewal = Command::new(kinit);
            renewal.arg("-R").envs(self.cache.iter().map(|cache| ("KRB5CCNAME", cache)));
            let _ = renewal.stdin(Stdio::null()).output();
            lifetime = self.credential().and_then(|own| own.inquire()).unwrap_or_default().1;
        }
        RENEWED.lock().remove(&(self.principal.clone(), self.cache.clone()));
    }
}
