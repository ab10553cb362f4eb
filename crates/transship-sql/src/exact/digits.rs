//! A number of any length, read from text.

use datafusion::arrow::datatypes::i256;
use transship_formats::value::{number, trim};

/// Its value is 0.`digits` times ten to the `point`.
pub struct Digits {
    is_negative: bool,
    /// Without zeros at either end.
    digits: String,
    point: i64,
    written_scale: i64,
}

impl Digits {
    /// Also takes `+1`, `007`, `.5` and spaces around it.
    pub fn parse(text: &[u8]) -> Option<Self> {
        let text = str::from_utf8(trim(text)).ok()?;
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let (mantissa, power) = unsigned.split_once(['e', 'E']).unwrap_or((unsigned, "0"));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let (all, power) = ([whole, fraction].concat(), i64::from(power.parse::<i32>().ok()?));
        if all.is_empty() || !all.bytes().all(|byte| byte.is_ascii_digit()) {
            return None;
        }
        let significant = all.trim_start_matches('0');
        let written_scale = fraction.len() as i64 - power;
        let point = if significant.is_empty() { 0 } else { significant.len() as i64 - written_scale };
        let digits = significant.trim_end_matches('0').to_owned();
        Some(Self { is_negative: text.starts_with('-') && !digits.is_empty(), digits, point, written_scale })
    }

    /// The digits, in all and after the point, of the narrowest decimal that shows it as it was written.
    pub fn size(&self) -> Option<(u8, i8)> {
        let scale = self.written_scale.max(0);
        let digits = (self.point.max(0) + scale).max(1);
        (digits <= 38).then_some((digits as u8, scale as i8))
    }

    /// The number times ten to the `scale`. Halves round away from zero.
    pub fn scaled(&self, scale: i8, may_round: bool) -> Option<i256> {
        let length = self.point + i64::from(scale);
        if length > 76 || (!may_round && !self.digits.is_empty() && self.digits.len() as i64 > length) {
            return None;
        }
        let digit = |at: i64| {
            usize::try_from(at).ok().and_then(|at| self.digits.as_bytes().get(at)).map_or(0, |byte| byte - b'0')
        };
        let ten = i256::from_i128(10);
        let whole = (0..length).fold(i256::ZERO, |sum, at| sum * ten + i256::from_i128(digit(at).into()));
        let rounded = whole + i256::from_i128((digit(length) / 5).into());
        Some(if self.is_negative { -rounded } else { rounded })
    }

    /// A text that sorts as the number does, as PostgreSQL sorts them: `NaN` comes last.
    pub fn sort_key(text: &[u8]) -> Option<String> {
        const MIDDLE: i64 = 500_000_000_000;
        let Some(Self { is_negative, digits, point, .. }) = Self::parse(text) else {
            let class = |special: f64| {
                if special.is_nan() {
                    "5"
                } else if special < 0.0 {
                    "0"
                } else {
                    "4"
                }
            };
            return number::special(text).map(|special| class(special).to_owned());
        };
        Some(match (is_negative, digits.is_empty()) {
            (_, true) => "2".to_owned(),
            (false, _) => format!("3{}{digits}", MIDDLE + point),
            (true, _) => {
                let reversed: String = digits.bytes().map(|digit| char::from(b'9' - digit + b'0')).collect();
                format!("1{}{reversed}~", MIDDLE - point)
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_sort_as_numbers_do() {
        let key = |text: &str| Digits::sort_key(text.as_bytes()).unwrap();
        let ascending = [
            "-Infinity",
            "-1e50",
            "-10",
            "-9.51",
            "-9.5",
            "-0.01",
            "0",
            "1e-400",
            ".5",
            "9.5",
            "9.51",
            "10",
            "Infinity",
            "NaN",
        ];
        assert!(ascending.map(key).is_sorted_by(|a, b| a < b));
        assert_eq!(["0042", "4.20e1", "-0.0"].map(key), ["42", "42", "0"].map(key));
    }

    #[test]
    fn rounds_only_when_it_may() {
        let scaled = |text: &str, may_round| Digits::parse(text.as_bytes())?.scaled(2, may_round)?.to_i128();
        assert_eq!(
            ["1.005", "-0.995", "0.0049", "12e1"].map(|text| scaled(text, true)),
            [101, -100, 0, 12000].map(Some)
        );
        assert_eq!(["1.005", "1.500", "1e99", "-"].map(|text| scaled(text, false)), [None, Some(150), None, None]);
    }
}
