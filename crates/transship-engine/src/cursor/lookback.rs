//! How far before its last value a cursor reads again.

use serde::Deserialize;
use transship_transform::{Line, Ordinal};

/// In the unit of [`Ordinal`]. A plain number counts seconds where the cursor is a moment.
#[derive(Debug, Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub struct Lookback(pub(super) i128);

impl TryFrom<String> for Lookback {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let number =
            Ordinal::parse(text.trim().as_bytes()).filter(|found| found.line == Line::Numbers && found.value >= 0);
        let duration = || humantime::parse_duration(&text).ok().map(|duration| duration.as_nanos().cast_signed());
        let refused = || format!("{text:?} is neither a number nor a time such as 10m, 2h or 3 days");
        number.map(|number| number.value).or_else(duration).map(Self).ok_or_else(refused)
    }
}
