//! Each folder in `tests/cases` is a test.
//!
//! - `cmd` has one shell command on each line. Lines that start with `#` say what the case is about.
//! - `in/` has the input.
//! - `want/terminal.txt` has what the commands print, their exit codes, and the names that they leave in the folder.
//! - The rest of `want/` has the text files that they write.
//!
//! `TRANSSHIP_TEST_FILL=1` writes `want/` afresh. Review what it wrote before keeping it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use regex::Regex;

use crate::support::{Sandbox, check_each, names_in};

/// The content of each file that belongs in `want/`.
fn answers(case: &Path) -> BTreeMap<String, String> {
    let sandbox = Sandbox::new().with("CASE", case);
    sandbox.run(r#"cp -R "$CASE/in" in"#).succeeds();
    let mut terminal = String::new();
    for line in fs::read_to_string(case.join("cmd")).unwrap().lines().filter(|line| !line.starts_with('#')) {
        terminal += &format!("{}\n\n", sandbox.run(line));
    }
    let mut made = names_in(sandbox.path(""));
    made.retain(|name| name != "in");
    terminal += &format!("made: {made:?}\n");
    let times = Regex::new(r#"( in )\d+\.\d+( s\.)|(seconds":)[\d.e-]+"#).unwrap();
    let pace = Regex::new(r#"(, [\d.]+ \w*B)?, the \w+ was slower \(.*\)|,"slow_side":"\w+""#).unwrap();
    let terminal = times.replace_all(&pace.replace_all(&terminal, ""), "$1$3[time]$2").into_owned();
    let is_text = |name: &&String| [".csv", ".tsv", ".jsonl", ".json"].iter().any(|end| name.ends_with(end));
    let files = made.iter().filter(is_text).map(|name| (name.clone(), sandbox.read(name)));
    files.chain([("terminal.txt".to_owned(), terminal)]).collect()
}

#[test]
fn every_case_gives_what_it_wants() {
    let cases = Path::new("tests/cases").canonicalize().unwrap();
    check_each(names_in(&cases).iter().map(|name| (name, cases.join(name))), |_, case| {
        let (want, answers) = (case.join("want"), answers(&case));
        if std::env::var_os("TRANSSHIP_TEST_FILL").is_some() {
            fs::remove_dir_all(&want).ok();
            fs::create_dir(&want).unwrap();
            answers.iter().for_each(|(name, text)| fs::write(want.join(name), text).unwrap());
        }
        for (name, found) in &answers {
            let wanted = fs::read_to_string(want.join(name)).unwrap_or_default();
            assert!(*found == wanted, "{name} differs\n--- found\n{found}--- wanted\n{wanted}");
        }
        assert_eq!(Vec::from_iter(answers.into_keys()), names_in(want));
    });
}
