//! Why a row was set aside: in words that others with the same fault share, and as a listing may tell it.

use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::Reject;
use crate::protect::Censor;

const LONGEST: usize = 400;
/// A setting in backticks, a quoted text, or a word with a digit or an at sign.
static PARTS: LazyLock<Option<Regex>> = LazyLock::new(|| {
    Regex::new(r#"`[^`]*`|"(?:[^"\\]|\\.)*"?(?:\.\.\.)?|[[:word:].+-]*[0-9@](?:[[:word:].:/+@-]*[[:word:]])?"#).ok()
});

impl Reject {
    /// Its error without what is particular to its row.
    pub fn cause(&self) -> String {
        let row = self.mended.as_ref().map_or(&self.row, |mended| &mended.original);
        let is_value = |quoted: &str| {
            !quoted.ends_with('"')
                || quoted.contains(|c: char| c.is_ascii_digit() || "@\\".contains(c))
                || row.contains(quoted)
        };
        let general = |found: &Captures| match &found[0] {
            setting if setting.starts_with('`') => setting.to_owned(),
            quoted if quoted.starts_with('"') => if is_value(quoted) { "\"…\"" } else { quoted }.to_owned(),
            _ => "…".to_owned(),
        };
        let error = &self.error[..self.error.floor_char_boundary(LONGEST)];
        PARTS.as_ref().map_or(error.into(), |parts| parts.replace_all(error, general)).into_owned()
    }

    /// Takes the values out of its texts, if it is protected.
    pub fn censor(&mut self, stream: &str) {
        if self.shape.is_protected {
            let mut censor = Censor::default();
            self.shape.columns.keys().map(String::as_str).chain([stream]).for_each(|name| censor.allow_name(name));
            let texts = [&mut self.error, &mut self.at].into_iter().chain(&mut self.column);
            texts.for_each(|text| *text = censor.apply(text));
        }
    }
}
