//! `numeric` in binary: a count of digits in base 10,000, the first one's weight, a sign and the displayed scale.

use transship_formats::value::number::POWERS;

const NEGATIVE: u16 = 0x4000;

/// The value times ten to the `scale`. `None` for NaN, an infinity, or a number that the decimal does not hold.
#[inline]
pub fn decode(bytes: &[u8], digits: u8, scale: i8) -> Option<i128> {
    let [_, weight, sign, shown_scale, groups @ ..] = bytes.as_chunks::<2>().0 else { return None };
    let sign = u16::from_be_bytes(*sign);
    if sign & !NEGATIVE != 0 || i16::from_be_bytes(*shown_scale) > scale.into() {
        return None;
    }
    let (mut value, mut exponent) = (0i128, 4 * i32::from(i16::from_be_bytes(*weight)) + i32::from(scale));
    for group in groups.iter().map(|group| u16::from_be_bytes(*group)) {
        value = value.checked_add(match exponent {
            // What is divided away lies beyond the displayed scale, and so is zero.
            -3..0 => (group / POWERS[exponent.unsigned_abs() as usize] as u16).into(),
            0..=33 => i128::from(group) * POWERS[exponent as usize],
            _ => i128::from(group).checked_mul(*POWERS.get(usize::try_from(exponent).ok()?)?)?,
        })?;
        exponent -= 4;
    }
    (value < *POWERS.get(usize::from(digits))?).then_some(if sign == NEGATIVE { -value } else { value })
}

#[inline]
pub fn encode(value: i128, scale: u8, out: &mut Vec<u8>) {
    let (mut groups, mut count) = ([0u16; 12], 0);
    let mut rest = value.unsigned_abs();
    let mut take = |size: u64| {
        let (quotient, remainder) = match u64::try_from(rest) {
            Ok(small) => ((small / size).into(), small % size),
            Err(_) => (rest / u128::from(size), (rest % u128::from(size)) as u64),
        };
        rest = quotient;
        (remainder as u16, rest == 0)
    };
    let partial = usize::from(scale % 4);
    let mut is_done = value == 0;
    if partial > 0 && !is_done {
        (groups[0], is_done) = take(POWERS[partial] as u64);
        groups[0] *= POWERS[4 - partial] as u16;
        count = 1;
    }
    while !is_done {
        (groups[count], is_done) = take(10_000);
        count += 1;
    }
    let weight = count as i16 - 1 - i16::from(scale.div_ceil(4));
    let head = [count as u16, weight.cast_unsigned(), if value < 0 { NEGATIVE } else { 0 }, scale.into()];
    out.extend_from_slice(head.map(u16::to_be_bytes).as_flattened());
    groups[..count].iter().rev().for_each(|group| out.extend_from_slice(&group.to_be_bytes()));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn matches_the_servers_bytes_and_reads_them_back() {
        let mut bytes = Vec::new();
        encode(-1_234_550, 2, &mut bytes);
        assert_eq!(bytes, [0, 3, 0, 1, 0x40, 0, 0, 2, 0, 1, 0x09, 0x29, 0x13, 0x88]);
        for value in [0, 1, -1, 10_000, POWERS[38] - 1, 1 - POWERS[38]] {
            for scale in 0..=38 {
                bytes.clear();
                encode(value, scale, &mut bytes);
                assert_eq!(decode(&bytes, 38, scale.cast_signed()), Some(value));
            }
        }
    }
}
