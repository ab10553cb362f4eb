//! What a `sharepoint://` URL names.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use transship_core::{Error, Result};

const SCHEME: &str = "sharepoint://";
/// How the path of a site starts, unless it is the host's own.
const SITE_KINDS: [&str; 3] = ["sites", "teams", "personal"];
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~').remove(b'!');

pub enum Library {
    Drive(String),
    /// `site` is as Graph names it.
    Named {
        site: String,
        name: String,
    },
}

pub struct Address {
    /// The URL up to the end of the library.
    pub root: String,
    pub library: Library,
    pub path: String,
}

pub fn accepts(url: &str) -> bool {
    url.starts_with(SCHEME)
}

pub fn escaped(name: &str) -> String {
    utf8_percent_encode(name, ESCAPED).to_string()
}

pub fn decoded(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}

pub fn parse(url: &str) -> Result<Address> {
    let rest = decoded(url.trim_start_matches(SCHEME));
    let parts: Vec<&str> = rest.strip_suffix('/').unwrap_or(&rest).split('/').collect();
    let length = match parts[..] {
        [drive, ..] if !drive.contains('.') => 1,
        [_, kind, ..] if SITE_KINDS.contains(&kind.to_lowercase().as_str()) => 4,
        _ => 2,
    };
    let is_odd = parts.iter().any(|part| ["", ".", ".."].contains(part)) || parts[0].contains(['@', ':']);
    // The message does not quote the URL, which may have a secret where none belongs.
    let Some((root, path)) = parts.split_at_checked(length).filter(|_| !is_odd) else {
        return Err(Error::usage("the URL does not name a place in a SharePoint library")
            .hint("write it like sharepoint://HOST/sites/SITE/LIBRARY/folder/, or sharepoint://DRIVE_ID/folder/"));
    };
    let library = match root {
        [host, name] => Library::Named { site: escaped(host), name: (*name).to_owned() },
        [host, kind, site, name] => {
            Library::Named { site: format!("{}:/{kind}/{}:", escaped(host), escaped(site)), name: (*name).to_owned() }
        }
        _ => Library::Drive(parts[0].to_owned()),
    };
    Ok(Address { root: format!("{SCHEME}{}", root.join("/")), library, path: path.join("/") })
}
