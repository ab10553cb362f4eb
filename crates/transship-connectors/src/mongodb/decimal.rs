//! BSON's decimal: a sign, an exponent of 14 bits, and up to 34 digits as a binary number.

use std::io::Write;

use mongodb::bson::Decimal128;
use transship_formats::value::number::POWERS;

const DIGITS: usize = 34;
const DIGIT_BITS: u32 = 113;
const EXPONENT_BIAS: i32 = 6176;

/// `digits` / 10^`scale`, if it has no more than 34 significant digits.
pub fn from_scaled(digits: i128, scale: i8) -> Option<[u8; 16]> {
    let (mut size, mut exponent) = (digits.unsigned_abs(), EXPONENT_BIAS - i32::from(scale));
    while size >= POWERS[DIGITS].unsigned_abs() {
        (size, exponent) = ((size % 10 == 0).then_some(size / 10)?, exponent + 1);
    }
    Some((u128::from(digits < 0) << 127 | (exponent as u128) << DIGIT_BITS | size).to_le_bytes())
}

/// `None` if it would be rounded.
pub fn parse(text: &[u8]) -> Option<[u8; 16]> {
    Some(str::from_utf8(text).ok()?.parse::<Decimal128>().ok()?.bytes())
}

/// As a JSON number with all its digits, or as `NaN` or an infinity.
pub fn print(decimal: Decimal128, out: &mut Vec<u8>) {
    let bits = u128::from_le_bytes(decimal.bytes());
    let (size, exponent) = (bits & ((1 << DIGIT_BITS) - 1), (bits >> DIGIT_BITS & 0x3fff) as i32);
    let sign = if bits >> 127 == 1 { "-" } else { "" };
    // The library is slow, and prints small numbers with an exponent.
    let _ = match usize::try_from(EXPONENT_BIAS - exponent) {
        _ if size >= POWERS[DIGITS].unsigned_abs() => write!(out, "{decimal}"),
        Ok(0) => write!(out, "{sign}{size}"),
        Ok(scale @ 1..=38) => {
            let one = POWERS[scale].unsigned_abs();
            write!(out, "{sign}{}.{:0scale$}", size / one, size % one)
        }
        _ => write!(out, "{decimal}"),
    };
}
