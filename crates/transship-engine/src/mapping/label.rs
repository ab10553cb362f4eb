//! How a value is written in a cell, so that a person can see it and every spreadsheet program keeps it.

const EMPTY: &str = "(empty)";
/// Stands for null.
pub const NO_VALUE: &str = "(no value)";

/// Whether it is invisible, would be changed by a save, or would be taken for another value's label.
fn needs_quotes(value: &str) -> bool {
    let is_unsafe = |letter: char| {
        (letter.is_control() && !"\t\n".contains(letter)) || "\u{2028}\u{2029}\u{fffe}\u{ffff}".contains(letter)
    };
    // A workbook's own escape, as in `_x000D_`.
    let is_escape = |(at, _): (usize, &str)| value.as_bytes().get(at + 6) == Some(&b'_');
    value.trim().is_empty()
        || value.contains(is_unsafe)
        || (value.contains('\n') && (value.contains('\t') || value.trim() != value))
        || value.match_indices("_x").any(is_escape)
        || [EMPTY, NO_VALUE].iter().any(|mark| value.trim().eq_ignore_ascii_case(mark))
        || unquoted(value).is_some()
}

fn unquoted(label: &str) -> Option<String> {
    let is_quoted = label.starts_with('"') && label.ends_with('"');
    is_quoted.then(|| serde_json::from_str::<String>(label).ok()).flatten().filter(|inner| needs_quotes(inner))
}

pub fn of(value: Option<&str>) -> String {
    let escaped = |letter: char| match letter {
        '\n' => r"\n".to_owned(),
        '\r' => r"\r".to_owned(),
        '\t' => r"\t".to_owned(),
        '"' | '\\' => format!("\\{letter}"),
        ' ' => letter.to_string(),
        '_' | '\u{fffe}' | '\u{ffff}' => format!("\\u{:04x}", u32::from(letter)),
        _ if letter.is_control() || letter.is_whitespace() => format!("\\u{:04x}", u32::from(letter)),
        _ => letter.to_string(),
    };
    match value {
        None => NO_VALUE.to_owned(),
        Some("") => EMPTY.to_owned(),
        Some(odd) if needs_quotes(odd) => format!("\"{}\"", odd.chars().map(escaped).collect::<String>()),
        Some(plain) => plain.to_owned(),
    }
}

pub fn value(label: &str) -> Option<String> {
    match label.trim() {
        mark if mark.eq_ignore_ascii_case(NO_VALUE) => None,
        mark if mark.eq_ignore_ascii_case(EMPTY) => Some(String::new()),
        _ => Some(unquoted(label).unwrap_or_else(|| label.to_owned())),
    }
}

/// Without what a person does not mean to tell apart: letter case, and the amount of space.
pub fn folded(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ").to_lowercase()
}

/// Whether a program may have made the number, date or truth value `typed` out of `text`.
pub fn may_stand_for(typed: &str, text: &str) -> bool {
    let numbers = typed.parse::<f64>().ok().zip(text.trim().parse::<f64>().ok());
    let moment = |text: &str| folded(text).replace('t', " ").trim_end_matches(" 00:00:00").to_owned();
    numbers.map_or_else(|| moment(typed) == moment(text), |(typed, text)| typed == text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_value_has_a_label_of_its_own() {
        let mut values: Vec<String> =
            ["", " ", "\u{a0}", "a ", "a\nb", "a\r\nb", "\0", "_x000D_", "(Empty)", "(no value)", "\"a\"", "\"\""]
                .map(str::to_owned)
                .into();
        values.extend(values.clone().iter().flat_map(|own| [of(Some(own)), of(Some(&of(Some(own))))]));
        for own in &values {
            assert_eq!(value(&of(Some(own))).as_ref(), Some(own));
        }
        assert_eq!(["a ", "\"a\"", " ", "a\r\nb"].map(|own| of(Some(own))), ["a ", "\"a\"", "\" \"", r#""a\r\nb""#]);
    }
}
