//! A file as an answer.

use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};

pub const XLSX: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";

/// A browser saves it, and never shows it as one of the console's pages.
pub fn attachment(name: &str, media_type: &str, bytes: Vec<u8>) -> Response {
    let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric() && !"._".contains(letter), "-");
    let disposition = format!("attachment; filename=\"{name}\"");
    ([(CONTENT_TYPE, media_type.to_owned()), (CONTENT_DISPOSITION, disposition)], bytes).into_response()
}
