//! What can be told from a tap's state. It is opaque, but most taps keep an entry for each stream in `bookmarks`.

use indexmap::IndexMap;
use serde_json::value::RawValue;

/// Keys and their values as they are written, so that every digit stays.
type Members = IndexMap<String, Box<RawValue>>;

/// The entries of `bookmarks`, and what else counts.
struct Parts {
    bookmarks: Members,
    rest: Members,
}

fn text<'a>(members: &'a Members, key: &str) -> Option<&'a str> {
    members.get(key).map(|value| value.get())
}

fn is_same(a: &Members, b: &Members) -> bool {
    a.keys().chain(b.keys()).all(|key| text(a, key) == text(b, key))
}

fn parts(state: Option<&str>) -> Option<Parts> {
    let mut rest: Members = serde_json::from_str(state.unwrap_or("{}")).ok()?;
    rest.shift_remove("currently_syncing");
    let bookmarks = rest.shift_remove("bookmarks").map(|all| serde_json::from_str(all.get())).transpose().ok()?;
    Some(Parts { bookmarks: bookmarks.unwrap_or_default(), rest })
}

/// `state` with other entries in `bookmarks`.
fn with_bookmarks(state: &str, bookmarks: &Members) -> Option<String> {
    let mut members: Members = serde_json::from_str(state).ok()?;
    members.insert("bookmarks".to_owned(), serde_json::value::to_raw_value(bookmarks).ok()?);
    serde_json::to_string(&members).ok()
}

/// The entry of the stream that goes by `ids`, or else all of the state.
pub fn shown(state: &str, ids: &[String]) -> String {
    let own =
        parts(Some(state)).and_then(|parts| ids.iter().find_map(|id| text(&parts.bookmarks, id).map(str::to_owned)));
    own.unwrap_or_else(|| state.to_owned())
}

/// Whether a tap that starts from `after` can be taken to skip the stream's rows that came since `before`.
///
/// `all` are the ids of all streams. If none has an entry, any change counts.
pub fn moves_on(before: Option<&str>, after: Option<&str>, ids: &[String], all: &[String]) -> bool {
    let (Some(earlier), Some(later)) = (parts(before), parts(after)) else { return before != after };
    if !all.iter().any(|id| later.bookmarks.contains_key(id)) {
        return !is_same(&earlier.rest, &later.rest) || !is_same(&earlier.bookmarks, &later.bookmarks);
    }
    // Meltano's SDK marks the progress of an unsorted stream, but starts it again all the same.
    let is_progress = |entry: &str| entry != "{}" && !entry.contains(r#""progress_markers""#);
    let has_moved = |id: &String| {
        text(&later.bookmarks, id).is_some_and(|own| is_progress(own) && Some(own) != text(&earlier.bookmarks, id))
    };
    ids.iter().any(has_moved) || !is_same(&earlier.rest, &later.rest)
}

/// Whether a run for the streams of `ids` has left the entries of all others alone.
pub fn keeps_apart(before: Option<&str>, after: Option<&str>, ids: &[String]) -> bool {
    let (Some(earlier), Some(later)) = (parts(before), parts(after)) else { return false };
    later.bookmarks.iter().all(|(id, own)| ids.contains(id) || text(&earlier.bookmarks, id) == Some(own.get()))
}

/// `base` with the entries that `other` has for `ids`. `None` if the two differ in more than their entries.
pub fn joined(base: &str, other: Option<&str>, ids: &[String]) -> Option<String> {
    let (Parts { mut bookmarks, rest }, other) = (parts(Some(base))?, parts(other)?);
    if ids.iter().all(|id| text(&bookmarks, id) == text(&other.bookmarks, id)) {
        return is_same(&rest, &other.rest).then(|| base.to_owned());
    }
    bookmarks.retain(|id, _| !ids.contains(id));
    bookmarks.extend(other.bookmarks.into_iter().filter(|(id, _)| ids.contains(id)));
    with_bookmarks(base, &bookmarks).filter(|_| is_same(&rest, &other.rest))
}

pub fn without(state: String, ids: &[String]) -> String {
    let stripped = parts(Some(&state)).and_then(|Parts { mut bookmarks, .. }| {
        let count = bookmarks.len();
        bookmarks.retain(|id, _| !ids.contains(id));
        with_bookmarks(&state, &bookmarks).filter(|_| bookmarks.len() < count)
    });
    stripped.unwrap_or(state)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn states_join_by_their_entries_and_keep_every_digit() {
        let (ids, other) = (["b".to_owned()], Some(r#"{"bookmarks":{"a":0,"b":1.10000000000000000000001}}"#));
        let both = r#"{"bookmarks":{"a":1,"b":1.10000000000000000000001},"currently_syncing":null}"#;
        assert_eq!(joined(r#"{"bookmarks":{"a":1,"b":0},"currently_syncing":null}"#, other, &ids).unwrap(), both);
        assert_eq!(joined(r#"{"offset":1}"#, Some(r#"{"offset":2}"#), &ids), None);
    }

    #[test]
    fn only_a_streams_own_entry_moves_it_on() {
        let ids = ["a", "b"].map(str::to_owned);
        let moves = |after| moves_on(Some(r#"{"bookmarks":{"a":1,"b":1}}"#), Some(after), &ids[..1], &ids);
        assert!(moves(r#"{"bookmarks":{"a":2,"b":1}}"#));
        assert!(!moves(r#"{"bookmarks":{"a":1,"b":2},"currently_syncing":"a"}"#));
        assert!(!moves(r#"{"bookmarks":{"a":{"progress_markers":{"id":5}},"b":1}}"#));
    }
}
