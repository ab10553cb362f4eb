//! Text files whose bad rows are kept. What remains must read as the same file without them does.

use serde_json::{Value, json};
use transship_core::{Chunk, ColumnType, Kind, Reading, Result, Split, Wishes};

use super::{columns, open, rows, settled};
use crate::support::{Sandbox, assert_same, read};

struct Sifted {
    good: Vec<String>,
    columns: Vec<String>,
    /// Each bad row's line, object and message.
    bad: Vec<(u64, Value, String)>,
}

fn reading(name: &str, content: &[u8], keeps_bad_rows: bool) -> (Sandbox, Result<Box<dyn Reading>>) {
    let sandbox = Sandbox::new();
    let declared = vec![("N".to_owned(), ColumnType::Integer), ("day".to_owned(), ColumnType::Date)];
    let wishes = Wishes { declared, keeps_bad_rows, threads: 2, ..Wishes::default() };
    let reading = open(sandbox.write(name, content).path(name).to_str().unwrap(), "t", &wishes);
    (sandbox, reading)
}

fn sift(name: &str, content: &[u8]) -> Result<Sifted> {
    let (_sandbox, reading) = reading(name, content, true);
    let mut reading = reading?;
    let read = |reading: &dyn Reading, split: &Split| {
        let (mut good, mut bad, mut numbers) = (Vec::new(), Vec::new(), Vec::new());
        reading.read(split, &mut |chunk: Chunk| {
            let (first, mut set_aside) = (good.len() + bad.len(), chunk.bad.into_iter().peekable());
            for (at, row) in read::cells(&chunk.rows).into_iter().enumerate() {
                let Some(found) = set_aside.next_if(|bad| bad.row == at) else {
                    good.push(row.join("|"));
                    continue;
                };
                assert!(row.iter().all(|value| value == read::NULL));
                numbers.push((first + at) as u64);
                bad.push(found);
            }
            Ok(())
        })?;
        let located = reading.locate_all(split, &numbers).into_iter().zip(bad).map(|(place, bad)| {
            (place.line.unwrap(), serde_json::from_str(&bad.json).unwrap(), bad.error.message().to_owned())
        });
        Ok((good, located.collect::<Vec<_>>()))
    };
    let (good, bad): (Vec<_>, Vec<_>) = settled(&mut *reading, read)?.into_iter().unzip();
    Ok(Sifted { good: good.concat(), columns: columns(&*reading), bad: bad.concat() })
}

/// A bad row as it is written, the object that it becomes, and a word of its error.
type Bad = (&'static [u8], Value, &'static str);

fn unread(text: &'static str, word: &'static str) -> Bad {
    (text.as_bytes(), json!({"_unread": text}), word)
}

/// Puts the bad rows in turn after every `every`th of `count` good ones, and after the last.
fn check(name: &str, (head, between, tail): (&str, &str, &str), good: impl Fn(usize) -> String, bad: &[Bad]) {
    for (count, every) in [(bad.len(), 1), (40_000, 1999), (40_000, 7)] {
        let (mut clean, mut dirty, mut wanted) = (Vec::new(), Vec::new(), Vec::new());
        let mut line = head.lines().count() as u64 + 1;
        for index in 1..=count {
            let row = good(index);
            line += row.lines().count() as u64;
            dirty.push(row.clone().into_bytes());
            clean.push(row);
            if index % every == 0 || index == count {
                let (text, object, word) = &bad[wanted.len() % bad.len()];
                dirty.push(text.to_vec());
                wanted.push((line, object.clone(), *word));
                line += 1;
            }
        }
        let found = sift(name, &[head.as_bytes(), &dirty.join(between.as_bytes()), tail.as_bytes()].concat()).unwrap();
        let (_sandbox, calm) = reading(name, [head, &clean.join(between), tail].concat().as_bytes(), false);
        let mut calm = calm.unwrap();
        assert_same(&found.good, &rows(&mut *calm));
        assert_eq!((found.columns, found.bad.len()), (columns(&*calm), wanted.len()));
        for (found, (line, object, word)) in found.bad.iter().zip(wanted) {
            // A line that the split's end cuts off gets its error from there.
            let is_explained = found.2.contains(word) || (word == "not valid" && found.2.contains("middle"));
            assert!(
                (found.0, &found.1) == (line, &object) && is_explained,
                "{found:?} is not {line}, {object}, {word}"
            );
        }
    }
}

#[test]
fn csv() {
    let good =
        |id| format!("{id},{id},25/03/2031,{id}.5,\"a long enough remark\n1,2,03/04/2031,4,\"\"of two lines\"\"\"");
    let object = |n, day| json!({"id": "x", "n": n, "day": day, "sum": null, "note": ""});
    let bad = [
        unread("x,y", "2 fields"),
        unread("x,y,z,a,b,c", "6 fields"),
        (b"x,1,,\xff\\,z", json!({"_unread": r"x,1,,\xff\\,z"}), "UTF-8"),
        (b"x,12B,01/02/2031,,\"\"", object("12B", "01/02/2031"), "whole number"),
        (b"x,1,soon,,\"\"", object("1", "soon"), "date"),
        unread("x,1,,x,\"a\"b", "closing quote"),
    ];
    check("t.csv", ("id,n,day,sum,note\n", "\r\n", ""), good, &bad);
}

fn record(id: usize) -> String {
    format!(r#"{{"id":{id},"n":"{id}","tags":[{id}],"note":"a remark that is long enough for several splits"}}"#)
}

fn bad_objects() -> Vec<Bad> {
    vec![
        (br#"{"id":"x","other":1,"n":"12B"}"#, json!({"id": "x", "other": 1, "n": "12B"}), "whole number"),
        (br#"{"id":1,"n":1.5}"#, json!({"id": 1, "n": 1.5}), "whole number"),
        (b"{\"id\":\"\xff\"}", json!({"_unread": r#"{"id":"\xff"}"#}), "UTF-8"),
        unread(r#"{"id":1,"id":"x"}"#, "twice"),
        unread("[1, 2]", "not a JSON object"),
        unread("7", "not a JSON object"),
    ]
}

#[test]
fn json_lines() {
    let broken = [r#"{"id":"x","tags":["#, r#"{"other":"#, "some words", r#"{"id":"x"} and more"#, r#"{"id":"cut"#];
    let bad: Vec<Bad> = bad_objects().into_iter().chain(broken.map(|text| unread(text, "not valid"))).collect();
    check("t.jsonl", ("", "\n", ""), record, &bad);
}

#[test]
fn json_array() {
    check("t.json", ("[\n", ",\n", "\n]"), record, &bad_objects());
}

#[test]
fn singer() {
    let bad = [
        unread("INFO the tap is starting", "not valid"),
        unread(r#"{"stream":"t"}"#, "Singer message"),
        (br#"{"type":"RECORD","stream":"t","record":{"id":"x","n":[]}}"#, json!({"id": "x", "n": []}), "whole number"),
        unread(r#"{"type":"RECORD","stream":"t","record":{"id":"x"},"#, "not valid"),
    ];
    check(
        "t.singer",
        ("", "\n", "\n"),
        |id| format!(r#"{{"type":"RECORD","stream":"t","record":{}}}"#, record(id)),
        &bad,
    );
}

#[test]
fn damage_that_leaves_the_rest_in_doubt_still_stops() {
    for (name, content) in [
        ("t.csv", "a,b\n1,2\n3,\"open\n5,6\n"),
        ("t.csv", "a,b\n1,\"open\n3,4\n5,\"six\"\n"),
        ("t.json", r#"[{"a":1},{"a":,{"a":3}]"#),
        ("t.json", r#"[{"a":1},{"a":2}"#),
        ("t.json", "{\n  \"a\": oops,\n  \"b\": [\n    {\"c\": 1}\n  ]\n}\n"),
        ("t.csv.gz", "\u{1f}"),
    ] {
        assert_eq!(sift(name, content.as_bytes()).err().map(|error| error.kind()), Some(Kind::Data), "{content}");
    }
}
