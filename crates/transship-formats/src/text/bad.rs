//! Rows that cannot be read, as the JSON objects in which they are set aside.

use transship_core::{BadRow, Error, UNREAD};

/// In a text that is not UTF-8, each stray byte is written like `\xff` and each backslash twice.
pub fn unread(text: &[u8]) -> String {
    let escaped = |_| {
        let chunks = text.utf8_chunks();
        chunks
            .map(|chunk| format!("{}{}", chunk.valid().replace('\\', r"\\"), chunk.invalid().escape_ascii()))
            .collect()
    };
    serde_json::json!({ UNREAD: str::from_utf8(text).map_or_else(escaped, str::to_owned) }).to_string()
}

pub fn bad_row(row: usize, json: String, error: Error) -> BadRow {
    BadRow { row, json, error: error.in_batch_row(row) }
}
