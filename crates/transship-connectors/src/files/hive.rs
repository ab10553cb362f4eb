//! Names of streams and partitions as folder names, escaped as Hive escapes them.

use std::collections::HashMap;
use std::path::Path;

use percent_encoding::percent_decode_str;
use transship_core::{Error, Result, excerpt};

pub const NULL: &str = "__HIVE_DEFAULT_PARTITION__";
/// What most file systems allow.
const LONGEST_NAME: usize = 255;
/// The most characters that a metastore keeps of a partition's folders.
const LONGEST_PARTITION: usize = 767;

/// A partition column and its value.
pub type Partition = (String, Option<String>);

pub fn is_hidden(name: &str) -> bool {
    name.starts_with(['.', '_'])
}

fn escape(text: &str, escape_first: bool) -> String {
    let mut escaped = String::with_capacity(text.len());
    for (index, c) in text.chars().enumerate() {
        if c.is_ascii_control() || "\"#%'*/:=?\\{[]^".contains(c) || (index == 0 && escape_first) {
            escaped.push_str(&format!("%{:02X}", u32::from(c)));
        } else {
            escaped.push(c);
        }
    }
    escaped
}

/// A folder name that is never hidden and never leads anywhere else.
pub fn folder_name(name: &str) -> String {
    escape(name, is_hidden(name))
}

pub fn unescape(name: &str) -> String {
    percent_decode_str(name).decode_utf8().map_or_else(|_| name.to_owned(), Into::into)
}

pub fn partition_folder(column: &str, value: Option<&[u8]>) -> Result<String> {
    let refuse = |why: &str| {
        let error = Error::data(format!("{} cannot be a partition value: {why}", excerpt(value.unwrap_or_default())));
        Err(error.in_column(column).hint("correct the value, or partition by another column"))
    };
    let text = value.map(String::from_utf8_lossy);
    if matches!(text.as_deref(), Some("" | NULL)) {
        return refuse("it would be read back as null");
    }
    let folder = format!(
        "{}={}",
        folder_name(&column.to_lowercase()),
        text.map_or(NULL.to_owned(), |text| escape(&text, false))
    );
    if folder.len() > LONGEST_NAME { refuse("it is too long for a folder's name") } else { Ok(folder) }
}

/// Refuses the partitions of files that a metastore could not register, before they are committed.
pub fn refuse_unregistrable<'a>(files: impl Iterator<Item = &'a Path>) -> Result<()> {
    let mut seen = HashMap::new();
    for folder in files.filter_map(|file| file.parent()?.to_str()) {
        // Most of the databases beneath a metastore compare texts without their last spaces.
        let twin = seen.insert(folder.trim_end_matches(' '), folder).filter(|twin| *twin != folder);
        let why = match twin {
            Some(twin) => format!("cannot tell it from {}", excerpt(twin.as_bytes())),
            None if folder.chars().count() > LONGEST_PARTITION => format!("keeps only {LONGEST_PARTITION} characters"),
            None => continue,
        };
        let message = format!("{} cannot be a partition: Hive's metastore {why}", excerpt(folder.as_bytes()));
        return Err(Error::data(message).hint("correct the value, or partition by another column"));
    }
    Ok(())
}

/// The partitions that a file's folders name.
pub fn partitions(relative: &Path) -> Vec<Partition> {
    let folders = relative.parent().into_iter().flatten().filter_map(|folder| folder.to_str()?.split_once('='));
    let mut partitions: Vec<Partition> =
        folders.map(|(column, value)| (unescape(column), (value != NULL).then(|| unescape(value)))).collect();
    // Each of very many files has these.
    partitions.shrink_to_fit();
    partitions
}
