//! The cookies that the server sets. No script can read them.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName, header};
use axum_extra::extract::CookieJar;
use sha2::{Digest, Sha256};

use crate::app::App;

pub const SESSION: &str = "transship_session";

/// A secret for one purpose, from which `secret` cannot be worked out.
pub(super) fn derived(purpose: &str, secret: &str) -> String {
    hex::encode(Sha256::digest(format!("transship {purpose} 1 {secret}")))
}

/// What a page sends to prove that it is the console. Only the holder of the session can work it out.
pub fn csrf_token(session: &str) -> String {
    derived("csrf", session)
}

impl App {
    /// With this prefix, a neighbouring domain cannot plant the cookie.
    pub fn cookie_name(&self, name: &str) -> String {
        format!("{}{name}", if self.address.is_https() { "__Host-" } else { "" })
    }

    pub fn cookie(&self, headers: &HeaderMap, name: &str) -> Option<String> {
        CookieJar::from_headers(headers).get(&self.cookie_name(name)).map(|cookie| cookie.value().to_owned())
    }

    /// The value must need no quoting. A life of zero removes the cookie.
    pub fn set_cookie(&self, name: &str, value: &str, life: Duration) -> (HeaderName, String) {
        let (name, secure) = (self.cookie_name(name), if self.address.is_https() { "; Secure" } else { "" });
        let cookie = format!("{name}={value}; Path=/; Max-Age={}; HttpOnly; SameSite=Lax{secure}", life.as_secs());
        (header::SET_COOKIE, cookie)
    }
}
