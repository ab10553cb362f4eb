//! Takes a connection's secrets out of what its server says.

use std::borrow::Cow;
use std::sync::LazyLock;

use parking_lot::Mutex;
use regex::{Captures, Regex};
use transship_core::id;
use url::Url;

use super::decoded;
use crate::Connection;
use crate::http::json::quoted;

const HIDDEN: &str = "***";
const EXCERPT_CHARACTERS: usize = 300;
/// Any header, cookie or parameter may be a key, unless it is shorter than this.
pub const SHORTEST_KEY: usize = 8;

#[derive(Default)]
pub struct Redactor {
    /// The longest first.
    spellings: Mutex<Vec<String>>,
    /// A digest of the secrets that were configured.
    pub identity: String,
}

static ESCAPE: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r#"(\\u[0-9a-fA-F]{4})+|\\["/\\]|&(amp|lt|gt|quot|apos|#x?[0-9a-fA-F]+);"#).ok());

fn unescaped(text: &str) -> String {
    let plain = |found: &Captures| match found[0].starts_with('&') {
        true => quick_xml::escape::unescape(&found[0]).ok().map(Cow::into_owned),
        false => serde_json::from_str(&format!("\"{}\"", &found[0])).ok(),
    };
    let replace = |escape: &Regex| {
        escape.replace_all(text, |found: &Captures| plain(found).unwrap_or_else(|| found[0].to_owned()))
    };
    ESCAPE.as_ref().map_or(text.into(), replace).into_owned()
}

impl Redactor {
    pub fn of(connection: &Connection, base: &Url) -> Self {
        let proxy = connection.proxy.as_ref().and_then(|proxy| Url::parse(proxy.expose()).ok());
        let passwords = proxy.iter().chain([base]).filter_map(Url::password).map(decoded);
        let mut maybe: Vec<String> = base.query_pairs().map(|(_, value)| value.into_owned()).collect();
        maybe.extend(connection.params.values().cloned());
        maybe.extend(connection.headers.values().flat_map(|value| value.split(' ')).map(str::to_owned));
        maybe.retain(|value| value.len() >= SHORTEST_KEY);
        let own = connection.auth.secrets().into_iter().map(str::to_owned);
        let secrets: Vec<String> = own.chain(passwords).chain(maybe).collect();
        let redactor = Self { spellings: Mutex::default(), identity: id::digest(&format!("{secrets:?}")) };
        secrets.iter().for_each(|secret| redactor.add(secret));
        redactor
    }

    pub fn add(&self, secret: &str) {
        let secret = secret.trim();
        let json = quoted(secret);
        let json = &json[1..json.len() - 1];
        let mut spellings = self.spellings.lock();
        for spelling in [secret.to_owned(), secret.replace(' ', "+"), json.to_owned(), json.replace('/', r"\/")] {
            if !spelling.is_empty() && !spellings.contains(&spelling) {
                spellings.push(spelling);
            }
        }
        spellings.sort_by_key(|spelling| std::cmp::Reverse(spelling.len()));
    }

    /// The result has lost the escapes of URLs, JSON and HTML, so that no secret, known here or not, slips by in them.
    pub fn redact(&self, text: &str) -> String {
        let spellings = self.spellings.lock();
        let hide = |text: String| spellings.iter().fold(text, |text, secret| text.replace(secret, HIDDEN));
        (0..3).fold(hide(text.to_owned()), |text, _| hide(unescaped(&hide(decoded(&text)))))
    }

    /// One line. It is cut between words, since half a secret would not be recognised later.
    pub fn excerpt(&self, text: &str) -> String {
        let text = self.redact(text).replace(char::is_control, " ");
        let Some((end, _)) = text.char_indices().nth(EXCERPT_CHARACTERS) else { return text.trim().to_owned() };
        format!("{}...", text[..text[..end].rfind([' ', '"']).unwrap_or(0)].trim())
    }
}
