//! Text that must not be shown.

use regex::Regex;
use secrecy::zeroize::Zeroizing;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Deserializer};

/// A key for AES-256, wiped when it is dropped.
pub type DataKey = Zeroizing<[u8; 32]>;

/// A password, or a URL that may hold one. It cannot be displayed or serialised, and `Debug` hides it.
#[derive(Debug, Clone, Default)]
pub struct Secret(SecretString);

impl Secret {
    pub fn expose(&self) -> &str {
        self.0.expose_secret()
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text.into())
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer).map(Self::from)
    }
}

/// Hides what follows `password=` or `PWD=`, and the password in a URL, in a text that is only being quoted.
pub fn without_passwords(text: &str) -> String {
    match Regex::new(r"(?m)(://[^:/\s]*:)[^$].*(@)|((?i:password|pwd)=)[^$].*?('|$)") {
        Ok(passwords) => passwords.replace_all(text, "$1$3***$2$4").into_owned(),
        Err(_) => String::new(),
    }
}
