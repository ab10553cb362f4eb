//! Finds the credentials that are written out in options.

use std::ops::Range;

/// Whether an option's or a variable's name says that its value is a credential.
pub fn is_credential(path: &str) -> bool {
    let path = path.to_lowercase();
    let parts: Vec<&str> = path.split('.').collect();
    let has = |words: &[&str]| parts.last().is_some_and(|name| words.iter().any(|word| name.contains(word)));
    let is_login = parts.windows(2).any(|pair| matches!(pair, ["from" | "to" | "vars_from", "auth"]));
    let is_sent = matches!(parts[..], [.., "headers" | "params", _]) && has(&["auth", "key", "cookie"]);
    let is_handed = parts.contains(&"config")
        && parts.last().is_some_and(|name| transship_connectors::singer::program::is_credential(name));
    is_login
        || path
            .split_once(".hadoop")
            .is_some_and(|(_, rest)| rest.contains('.') && transship_connectors::hadoop::is_secret(rest))
        || is_sent
        || is_handed
        || has(&["password", "secret", "token", "webhook", "access_key", "account_key", "api_key"])
}

/// Where a URL has passwords: after the user's name, and in its query.
fn password_spans(url: &str) -> Vec<Range<usize>> {
    if let Some(spans) = transship_connectors::odbc::secret_spans(url) {
        return spans;
    }
    let Some(start) = url.find("://").map(|at| at + 3) else { return Vec::new() };
    let mut spans = Vec::new();
    // Taken up to the last `@`, so that no part of a password with an `@` or a `/` in it is left.
    if let Some((end, colon)) = url.rfind('@').and_then(|end| Some((end, url.get(start..end)?.find(':')?))) {
        let is_reference = url[start..start + colon].contains("${");
        let colon = if is_reference { url[start..end].find("}:").map(|at| at + 1) } else { Some(colon) };
        spans.extend(colon.map(|colon| start + colon + 1..end));
    }
    for (at, _) in url.match_indices('=') {
        let (key, end) = (
            url[..at].rsplit(['?', '&']).next().unwrap_or_default(),
            url[at..].find('&').map_or(url.len(), |end| at + end),
        );
        if url[..at].contains('?')
            && (is_credential(key) || key == "sig" || key.eq_ignore_ascii_case("pwd"))
            && spans.iter().all(|span| span.end <= at)
        {
            spans.push(at + 1..end);
        }
    }
    spans
}

/// The parts of an option's value that are credentials.
pub fn spans(path: &str, text: &str) -> Vec<Range<usize>> {
    if is_credential(path) { std::iter::once(0..text.len()).collect() } else { password_spans(text) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_part_of_a_password_in_a_url_is_found() {
        let found = |url: &'static str| password_spans(url).into_iter().map(|span| &url[span]).collect::<Vec<_>>();
        assert_eq!(found("postgres://u:a@b/c@host:1/db?sslmode=require&password=d&x=y"), ["a@b/c", "d"]);
        assert_eq!(found("postgres://${env:USER}:a@host/db"), ["a"]);
        assert_eq!(found("postgres://${env:USER}@host:1/db"), [""; 0]);
    }
}
