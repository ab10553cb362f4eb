//! The engine's cursor, as an API's parameter.

use chrono::DateTime;
use transship_core::{Bound, Condition};

use super::CLOCK_COLUMN;
use super::options::{Cursor, Spelling};
use crate::http::json::quoted;

impl Cursor {
    /// The parameter's value as JSON. It errs towards asking for more, since the engine drops what it has delivered.
    pub fn bound(&self, conditions: &[Condition]) -> Option<String> {
        let column = self.column.as_deref().unwrap_or(CLOCK_COLUMN).to_lowercase();
        // Only a cursor wants the unknown values too, and only it can bear a filter that is not exact.
        let is_ours = |own: &&Condition| {
            own.or_unknown && own.column.to_lowercase() == column && own.wanted.iter().all(|order| order.is_ge())
        };
        let (text, is_number) = match conditions.iter().find(is_ours)?.bound {
            Bound::Moment(nanos) => {
                let moment = DateTime::from_timestamp(nanos.div_euclid(1_000_000_000).try_into().ok()?, 0)?;
                match self.format {
                    Spelling::Iso => (moment.format("%FT%TZ").to_string(), false),
                    // The server's day may start later than UTC's, and its filter may leave that day out.
                    Spelling::Date => (moment.date_naive().pred_opt()?.format("%F").to_string(), false),
                    Spelling::Epoch => (moment.timestamp().to_string(), true),
                    Spelling::EpochMs => (moment.timestamp_millis().to_string(), true),
                }
            }
            // One less, since the server's filter may leave out the bound itself.
            Bound::Number { digits, scale } => {
                let below = (digits - 1).div_euclid(10i128.checked_pow(scale.into())?);
                (Some(below).filter(|below| *below >= 0)?.to_string(), true)
            }
            Bound::Text(_) => return None,
        };
        Some(match &self.template {
            Some(template) => quoted(&template.replace("{value}", &text)),
            None if is_number => text,
            None => quoted(&text),
        })
    }
}
