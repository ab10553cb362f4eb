//! Lists the words that the libraries have in their string literals. A step with `protect` shows no others.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs, io};

const CRATES: [&str; 7] = ["connectors", "core", "engine", "formats", "sql", "store", "transform"];

fn gather(path: &Path, words: &mut BTreeSet<String>) -> io::Result<()> {
    if path.is_dir() {
        return fs::read_dir(path)?.try_for_each(|entry| gather(&entry?.path(), words));
    }
    if path.extension().is_none_or(|extension| extension != "rs") {
        return Ok(());
    }
    let source = fs::read_to_string(path)?;
    let lines = source.lines().take_while(|line| *line != "#[cfg(test)]");
    let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect::<Vec<_>>().join("\n");
    let code = [r"\\", "'\"'", "\\\"", r"\n", r"\t"].iter().fold(code, |code, escape| code.replace(escape, " "));
    // What is between quotes and has no statement's end, in case a raw string has thrown the count off.
    for literal in code.split('"').filter(|text| !text.contains(";\n")) {
        let all = literal.split(|letter: char| !letter.is_alphanumeric() && letter != '_');
        words.extend(all.filter(|word| word.starts_with(char::is_alphabetic)).map(str::to_owned));
    }
    Ok(())
}

fn main() -> io::Result<()> {
    let mut words = BTreeSet::new();
    for name in CRATES {
        let folder = format!("../transship-{name}/src");
        println!("cargo::rerun-if-changed={folder}");
        gather(folder.as_ref(), &mut words)?;
    }
    let out = env::var_os("OUT_DIR").ok_or(io::ErrorKind::NotFound)?;
    fs::write(Path::new(&out).join("words.txt"), Vec::from_iter(words).join(" "))
}
