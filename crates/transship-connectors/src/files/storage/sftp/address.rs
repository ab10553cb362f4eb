//! `sftp://user@host:port/path`.

use std::path::PathBuf;

use percent_encoding::percent_decode_str;
use transship_core::{Error, Result, Secret};
use url::Url;

use crate::Connection;

pub const USUAL_PORT: u16 = 22;

#[derive(Clone)]
pub struct Address {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: Option<Secret>,
    /// Such as `sftp://etl@host:2222`.
    pub root: String,
    /// A relative one starts in the user's home folder.
    pub path: PathBuf,
    pub is_folder: bool,
}

fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

impl Address {
    pub fn parse(connection: &Connection) -> Result<Self> {
        let rest = connection.url.expose().split_once("://").map_or("", |(_, rest)| rest);
        // The path is cut off first, since a glob may have a `?`.
        let (server, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let has_cut_password = !server.contains('@') && server.contains(':') && path.contains('@');
        let url =
            Url::parse(&format!("sftp://{server}")).ok().filter(|_| !has_cut_password && !server.contains(['?', '#']));
        let wrong = || {
            Error::usage("the SFTP URL is not understood")
                .hint("write it like sftp://user@host:22/folder/, and give `password` apart")
        };
        let url = url.ok_or_else(wrong)?;
        let host = url.host_str().filter(|host| !host.is_empty()).ok_or_else(wrong)?.to_lowercase();
        let named = Some(decoded(url.username())).filter(|user| !user.is_empty());
        let (at, port) = (named.as_ref().map(|user| format!("{user}@")), url.port().map(|port| format!(":{port}")));
        let user = named.or_else(|| ["USER", "LOGNAME", "USERNAME"].iter().find_map(|name| std::env::var(name).ok()));
        let path = match decoded(path) {
            path if ["", "/~", "/~/"].contains(&path.as_str()) => "./".to_owned(),
            path => path.strip_prefix("/~/").map_or_else(|| path.clone(), str::to_owned),
        };
        Ok(Self {
            root: format!("sftp://{}{host}{}", at.unwrap_or_default(), port.unwrap_or_default()),
            host: host.trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(USUAL_PORT),
            user: user.ok_or_else(wrong)?,
            password: connection.password.clone().or_else(|| url.password().map(|password| decoded(password).into())),
            is_folder: path.ends_with('/'),
            path: path.into(),
        })
    }

    pub fn show(&self, path: &std::path::Path) -> String {
        let home = if path.has_root() { "" } else { "/~/" };
        format!("{}{home}{}", self.root, path.to_string_lossy().trim_start_matches("./"))
    }
}
