//! Single values, as the rules read them.

use transship_formats::value::number::Number;
use transship_formats::value::trim;

/// Safe Harbor has one group for this age and all above it.
pub const OLDEST: i64 = 90;
/// The prefixes of 20,000 people or fewer, as HHS lists them from the census of 2000.
const RESTRICTED: [&str; 17] = [
    "036", "059", "063", "102", "203", "556", "692", "790", "821", "823", "830", "831", "878", "879", "884", "890",
    "893",
];
/// A fixed list, since `Family1/Given1` has the same form as a reference.
const RESOURCES: &str = "Account AllergyIntolerance Appointment CarePlan CareTeam Claim Composition Condition Consent \
    Coverage Device DiagnosticReport DocumentReference Encounter EpisodeOfCare ExplanationOfBenefit Goal Group \
    ImagingStudy Immunization Location Media Medication MedicationAdministration MedicationDispense MedicationRequest \
    MedicationStatement Observation Organization Patient Person Practitioner PractitionerRole Procedure Provenance \
    QuestionnaireResponse RelatedPerson ServiceRequest Specimen";

/// A FHIR reference as its type and its id, so that it still leads to the protected id. Other text has no first part.
pub fn split_reference(text: &[u8]) -> (&[u8], &[u8]) {
    const URN: &[u8] = b"urn:uuid:";
    let is_type = |name: &[u8]| RESOURCES.split(' ').any(|known| known.as_bytes() == name);
    let length = match text {
        [b'u', ..] if text.starts_with(URN) => URN.len(),
        [b'A'..=b'Z', b'a'..=b'z', ..] => {
            text.iter().position(|byte| *byte == b'/').filter(|at| is_type(&text[..*at])).map_or(0, |at| at + 1)
        }
        _ => 0,
    };
    text.split_at(length)
}

/// The same text for a value whichever type it was read in. Text that is no padded number stays exactly as it is.
pub fn canonical(text: &[u8], is_number: bool) -> &[u8] {
    if is_number && text.contains(&b'.') && !text.iter().any(u8::is_ascii_alphabetic) {
        let digits = &text[..text.iter().rposition(|byte| *byte != b'0').map_or(0, |last| last + 1)];
        return digits.strip_suffix(b".").unwrap_or(digits);
    }
    Some(trim(text)).filter(|bare| bare.len() < text.len() && Number::parse_plain(bare).is_some()).unwrap_or(text)
}

fn are_digits(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

/// The first three digits of a ZIP code, which may have four more and may have lost its leading zeros.
pub fn zip3(text: &[u8], restricted: Option<&[String]>) -> Option<[u8; 3]> {
    let text = text.strip_suffix(b".0").unwrap_or(text);
    let code = match text.iter().position(|byte| b"- ".contains(byte)) {
        Some(at) => Some(&text[..at]).filter(|_| text.len() == at + 5 && are_digits(&text[at + 1..]))?,
        None if text.len() >= 7 && are_digits(text) => &text[..text.len() - 4],
        None => text,
    };
    let prefix = match *Some(code).filter(|code| are_digits(code))? {
        [a, b, c, _, _] => [a, b, c],
        [a, b, _, _] => [b'0', a, b],
        // The lowest is 00501.
        [a @ b'5'..=b'9', _, _] => [b'0', b'0', a],
        _ => return None,
    };
    let is_restricted = match restricted {
        Some(own) => own.iter().any(|known| known.as_bytes() == prefix),
        None => RESTRICTED.iter().any(|known| known.as_bytes() == prefix),
    };
    Some(if is_restricted { *b"000" } else { prefix })
}

/// In whole years.
pub fn age(text: &[u8]) -> Option<i64> {
    let years: f64 = str::from_utf8(text).ok()?.trim_end_matches('+').parse().ok()?;
    (0.0..200.0).contains(&years).then_some((years as i64).min(OLDEST))
}
