//! Single values between text and Arrow, exactly. Every format and every cast goes through here.

mod column;
pub(crate) mod kinds;
pub mod moment;
pub mod number;
mod render;

pub use column::{Column, Latitude, Spelling, Validity};
pub use render::{Object, Renderer, Style, json_string};
pub(crate) use render::{clock as print_clock, date as print_date, float as print_float, interval as print_interval};

/// Removes spaces, tabs and no-break spaces from both ends.
pub fn trim(mut text: &[u8]) -> &[u8] {
    while let [b' ' | b'\t', rest @ ..] | [0xc2, 0xa0, rest @ ..] = text {
        text = rest;
    }
    while let [rest @ .., b' ' | b'\t'] | [rest @ .., 0xc2, 0xa0] = text {
        text = rest;
    }
    text
}

pub fn boolean(text: &[u8]) -> Option<bool> {
    if text.eq_ignore_ascii_case(b"true") { Some(true) } else { text.eq_ignore_ascii_case(b"false").then_some(false) }
}
