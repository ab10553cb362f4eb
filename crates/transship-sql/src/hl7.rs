//! `hl7_time`, which spells a time such as `201308151030-0800` in ISO 8601, as precisely as it is given.

use std::fmt::Write;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, StringBuilder};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use transship_core::{Error, Result, tag};

use crate::kernel::Kernel;
use crate::output::strictly;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Hl7Time;

/// The digits up to the second, the fraction with its point, and the zone with its sign.
fn parts(time: &str) -> Option<(&str, &str, &str)> {
    let (local, zone) = time.split_at(time.find(['+', '-']).unwrap_or(time.len()));
    let (digits, fraction) = local.split_at(local.find('.').unwrap_or(local.len()));
    let is_numeric = |part: &str, from: usize| part.bytes().skip(from).all(|byte| byte.is_ascii_digit());
    let has_its_lengths = [4, 6, 8, 10, 12, 14].contains(&digits.len())
        && (fraction.is_empty() || digits.len() == 14)
        && (zone.is_empty() || (zone.len() == 5 && digits.len() >= 8));
    (has_its_lengths && is_numeric(digits, 0) && is_numeric(fraction, 1) && is_numeric(zone, 1))
        .then_some((digits, fraction, zone))
}

fn spell(time: &str, out: &mut impl Write) -> std::fmt::Result {
    let Some((digits, fraction, zone)) = parts(time) else { return out.write_str(time) };
    out.write_str(&digits[..4])?;
    for (start, separator) in (4..digits.len()).step_by(2).zip("--T::".chars()) {
        write!(out, "{separator}{}", &digits[start..start + 2])?;
    }
    out.write_str(if digits.len() == 10 { ":00" } else { fraction })?;
    // A day has no zone.
    if digits.len() > 8 && !zone.is_empty() { write!(out, "{}:{}", &zone[..3], &zone[3..]) } else { Ok(()) }
}

impl Kernel for Hl7Time {
    fn name(&self) -> String {
        "hl7_time".to_owned()
    }

    fn field(&self, arguments: &[FieldRef]) -> Result<Field> {
        if arguments.len() == 1 { Ok(tag::text("")) } else { Err(Error::usage("`hl7_time` takes one value")) }
    }

    fn apply(&self, arguments: &[ArrayRef], _: &[FieldRef], _: &Field) -> Result<ArrayRef> {
        let (times, mut spelt) = (strictly(&arguments[0], &DataType::Utf8)?, StringBuilder::new());
        for time in times.as_string::<i32>() {
            time.map_or(Ok(()), |time| spell(time, &mut spelt)).map_err(Error::system)?;
            spelt.append_option(time.map(|_| ""));
        }
        Ok(Arc::new(spelt.finish()))
    }
}
