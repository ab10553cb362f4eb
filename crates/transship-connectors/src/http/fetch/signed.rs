//! Tells a link's signature, which changes with each read, from what names its file.

use url::Url;

/// A parameter is part of a signature if its name has one of the first, or is one of the second.
const PARTS: [&str; 12] = [
    "signature",
    "hmac",
    "token",
    "expir",
    "nonce",
    "credential",
    "x-amz-",
    "x-goog-",
    "x-oss-",
    "oauth_",
    "jwt",
    "tempauth",
];
const NAMES: [&str; 23] = [
    "sig",
    "sign",
    "exp",
    "auth",
    "policy",
    "key-pair-id",
    "awsaccesskeyid",
    "googleaccessid",
    "valid_until",
    "se",
    "st",
    "sp",
    "spr",
    "sr",
    "sv",
    "sip",
    "skoid",
    "sktid",
    "skt",
    "ske",
    "sks",
    "skv",
    "ttl",
];
const SCRIPTS: [&str; 6] = ["php", "asp", "aspx", "ashx", "jsp", "cgi"];

pub struct Unsigned {
    pub link: String,
    /// Whether anything was taken out.
    pub was_signed: bool,
    /// Whether the rest can tell one file from another. If not, a token may be all that does.
    pub names_file: bool,
}

impl Unsigned {
    pub fn of(url: &Url) -> Self {
        let pairs: Vec<(String, String)> =
            url.query_pairs().map(|(name, value)| (name.to_lowercase(), value.into_owned())).collect();
        let has_signature =
            pairs.iter().any(|(name, _)| name == "sig" || PARTS[..2].iter().any(|own| name.contains(own)));
        let is_signing = |name: &str| {
            PARTS.iter().any(|part| name.contains(part))
                || NAMES.contains(&name)
                || (has_signature && ["t", "ts", "timestamp"].contains(&name))
        };
        let kept: Vec<&(String, String)> = pairs.iter().filter(|(name, _)| !is_signing(name)).collect();
        let is_telling = |part: &str| {
            let is_version = part.strip_prefix('v').is_some_and(|number| number.parse::<f32>().is_ok());
            let is_file = part.rsplit_once('.').is_some_and(|(_, extension)| !SCRIPTS.contains(&extension));
            !is_version && (is_file || part.contains(|own: char| own.is_ascii_digit()))
        };
        Self {
            link: format!("{}{} {kept:?}", url.origin().ascii_serialization(), url.path()),
            was_signed: kept.len() < pairs.len(),
            names_file: url.path().split('/').chain(kept.iter().map(|(_, value)| value.as_str())).any(is_telling),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(link: &str) -> Unsigned {
        Unsigned::of(&Url::parse(&format!("https://files.example.com/{link}")).unwrap())
    }

    #[test]
    fn only_the_signature_is_taken_out() {
        let links = ["a.pdf?X-Amz-Date=1&X-Amz-Signature=2", "a.pdf?Expires=1&Signature=2", "a.pdf?se=1&sig=2&ts=3"];
        assert!(links.map(of).iter().all(|own| own.was_signed && own.link == of("a.pdf").link));
        assert_ne!(of("a.pdf?v=1&sig=2").link, of("a.pdf?v=2&sig=2").link);
        assert!(!of("a.pdf?design=1&ts=2").was_signed);
    }

    #[test]
    fn a_token_may_be_all_that_names_the_file() {
        let links =
            ["v1/download?token=a", "get.php?token=a", "get.php?id=7&token=a", "files/7?token=a", "a.pdf?token=a"];
        assert_eq!(links.map(|link| of(link).names_file), [false, false, true, true, true]);
    }
}
