//! The settings under `from.csv` and `to.csv`.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::ruler::Ruler;
use crate::value::moment::DateOrder;
use crate::{Encoding, Syntax};

/// How delimited text is read and written.
#[derive(Debug, Clone, PartialEq, Deserialize, Serialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CsvOptions {
    /// The character between fields, if it is not to be found from the file. Write `\t` for a tab.
    pub delimiter: Option<Delimiter>,
    /// The character around fields that hold a delimiter or a line end, or `none`. Reading only.
    pub quote: Quote,
    /// The file's text encoding, such as `windows-1252`, if it is not UTF-8 and has no byte-order mark. Reading only.
    pub encoding: Option<Encoding>,
    /// Whether a line names the columns. Without one they are `column_1`, `column_2` and so on.
    pub header: bool,
    /// How many lines stand above the header, if that is not to be found from the file.
    pub skip_lines: Option<usize>,
    /// How many rows of notes stand below the table, not counting blank ones. 0 keeps what looks like one.
    pub skip_footer: Option<usize>,
    /// Whether a row with too few fields is filled with nulls. Otherwise it is an error.
    pub pad_short_rows: bool,
    /// Whether a row of bare delimiters is a row of nulls. Otherwise it is passed over.
    pub keep_blank_rows: bool,
    /// Whether `""` is the empty string even in a file that quotes every field. Otherwise it is null there.
    pub keep_empty_strings: bool,
    /// Unquoted texts that mean null, such as `NA`. An empty field always does.
    pub nulls: Vec<String>,
    /// The decimal mark, `point` or `comma`, where the numbers leave it open.
    pub decimal: Option<DecimalMark>,
    /// `dmy` or `mdy`, where the dates leave it open. Two-digit years then mean 1969 to 2068.
    pub date_order: Option<DateOrder>,
    /// Whether to start with a byte-order mark, which Excel needs to recognise UTF-8. Writing only.
    pub bom: bool,
    /// Where the fields are, if the text is of fixed width.
    #[serde(skip)]
    pub ruler: Option<Arc<Ruler>>,
}

impl Default for CsvOptions {
    fn default() -> Self {
        Self {
            delimiter: None,
            quote: Quote(Some(b'"')),
            encoding: None,
            header: true,
            skip_lines: None,
            skip_footer: None,
            pad_short_rows: false,
            keep_blank_rows: false,
            keep_empty_strings: false,
            nulls: Vec::new(),
            decimal: None,
            date_order: None,
            bom: false,
            ruler: None,
        }
    }
}

impl CsvOptions {
    /// A setting for reading, as the user writes it.
    pub(super) fn setting(&self, name: &str) -> String {
        format!("from.{}.{name}", if self.ruler.is_some() { "fixed" } else { "csv" })
    }

    /// The delimiter that is set, or else the one that the format's name stands for.
    pub(crate) fn usual_delimiter(&self, syntax: Syntax) -> u8 {
        self.delimiter.map_or(if syntax == Syntax::Tsv { b'\t' } else { b',' }, |delimiter| delimiter.0)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum DecimalMark {
    #[serde(alias = ".")]
    Point,
    #[serde(alias = ",")]
    Comma,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Delimiter(pub(crate) u8);

impl TryFrom<String> for Delimiter {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.as_bytes() {
            br"\t" | b"tab" => Ok(Self(b'\t')),
            [byte] if !matches!(byte, 0 | b'"' | b'\r' | b'\n') => Ok(Self(*byte)),
            _ => Err(format!(r"{text:?} is not a delimiter; write one ASCII character, or \t for a tab")),
        }
    }
}

impl From<Delimiter> for String {
    fn from(delimiter: Delimiter) -> Self {
        char::from(delimiter.0).into()
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, Serialize, JsonSchema)]
#[serde(try_from = "String", into = "String")]
pub struct Quote(pub(crate) Option<u8>);

impl TryFrom<String> for Quote {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.as_bytes() {
            b"none" => Ok(Self(None)),
            [byte @ (b'"' | b'\'' | b'`' | b'~')] => Ok(Self(Some(*byte))),
            _ => Err(format!("{text:?} is not a quote; write one of \" ' ` ~ or `none`")),
        }
    }
}

impl From<Quote> for String {
    fn from(quote: Quote) -> Self {
        quote.0.map_or_else(|| "none".to_owned(), |byte| char::from(byte).into())
    }
}
