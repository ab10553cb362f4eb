//! What makes a column look as if it identified someone: its name, or its values.

use std::sync::LazyLock;

use regex::RegexSet;

use super::{Rule, dates, values};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Name,
    Place,
    Zip,
    Birth,
    Date,
    Age,
    Contact,
    Number,
    Id,
    FreeText,
}

const NAMES: &str = "name names first last middle given family maiden surname forename firstname lastname fullname fname \
    lname nickname alias initials prefix suffix employer guardian spouse mother father kin signature photo";
const PLACES: &str = "address addr street city town county district birthplace lat lon lng latitude longitude \
    geolocation coordinates apartment precinct fips censustract addline";
const ZIPS: &str = "zip zipcode postal postalcode postcode";
const BIRTHS: &str = "birthdate birthday dob born dateofbirth birthyear yob birthtime";
const DATES: &str = "date dates datetime timestamp dod dt dttm deceased admitted discharged";
const CONTACTS: &str = "phone telephone tel mobile fax email mail telecom contact website ip pager \
    cellphone homeph workph";
const NUMBERS: &str = "ssn social passport drivers license licence certificate vin plate udi serial imei fingerprint";
const IDS: &str = "id ids uid uuid guid identifier mrn npi csn mbi hicn accession acct reference";
/// These name a row of another stream when they stand alone, or before a word of `NUMBERED`.
const ENTITIES: &str = "patient pat subject person encounter visit provider practitioner member subscriber account \
    claim policy record chart insurance beneficiary device";
const NUMBERED: &str = "number num no nbr key ref";
/// Their numbers are a person's.
const ISSUED: &str = "medicaid medicare plan lic";
const TEXTS: &str = "note notes comment comments narrative remarks div linenote";
/// Their names are nobody's.
const THINGS: &str =
    "drug medication med test procedure diagnosis product code lab vaccine condition unit type category";
/// Within an address, these may stay.
const REGIONS: &str = "state country";

const SPELLINGS: [(&str, Sign); 10] = [
    (r"\b\d{3}-\d{2}-\d{4}\b", Sign::Number),
    (r"\w@[\w-]+\.[A-Za-z]{2}", Sign::Contact),
    (r"(\(\d{3}\) ?|\b\d{3}[-. ])\d{3}[-. ]\d{4}\b|^\+\d[\d -]{8,}$", Sign::Contact),
    (r"^\d{1,3}(\.\d{1,3}){3}$", Sign::Contact),
    (r"\b[[:xdigit:]]{8}(-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}\b", Sign::Id),
    (r"^https?://", Sign::Contact),
    (
        r"(?i)^\d+ [\w. ]+ (st|street|ave|avenue|rd|road|blvd|lane|ln|drive|dr|way|court|ct|apt|suite|unit)\b",
        Sign::Place,
    ),
    (r"^(Mr|Mrs|Ms|Miss|Dr)\.? [A-Z]", Sign::Name),
    (r"^\d{5}-\d{4}$", Sign::Zip),
    (r"\b((19|20)\d\d-[01]\d-[0-3]\d|\d\d?/\d\d?/(19|20)\d\d)\b", Sign::FreeText),
];
static PATTERNS: LazyLock<RegexSet> = LazyLock::new(|| {
    RegexSet::new(SPELLINGS.map(|(pattern, _)| format!("(?-u){pattern}"))).unwrap_or_else(|_| RegexSet::empty())
});

/// `birthDate`, `BIRTH_DATE` and `birth date 2` all have the words `birth` and `date`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (letter, before) in name.chars().zip([' '].into_iter().chain(name.chars())) {
        spaced.extend((letter.is_uppercase() && before.is_lowercase()).then_some(' '));
        spaced.push(if letter.is_alphabetic() { letter } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

fn is_in(list: &str, word: &str) -> bool {
    list.split(' ').any(|known| known == word)
}

fn of_name(name: &str) -> Option<Sign> {
    let words = words(name);
    let (joined, last) = (words.concat(), words.last()?.as_str());
    let has = |list: &str| is_in(list, &joined) || words.iter().any(|word| is_in(list, word));
    let is_numbered =
        |entity: &str| joined.strip_prefix(entity).is_some_and(|rest| rest.is_empty() || is_in(NUMBERED, rest));
    let is_plain_word =
        ["paid", "valid", "fluid", "medicaid", "oid", "acid", "covid"].iter().any(|own| last.ends_with(own));
    let is_name = last.ends_with("name") || last == "nm" || words.iter().all(|word| is_in(NAMES, word));
    let signs = [
        (has(BIRTHS) || (has("birth") && (has(DATES) || has("year time") || words.len() == 1)), Sign::Birth),
        (has(ZIPS), Sign::Zip),
        (has(NUMBERS), Sign::Number),
        (is_in(IDS, last) || has("mrn npi") || (last.len() > 5 && last.ends_with("id") && !is_plain_word), Sign::Id),
        (ENTITIES.split(' ').any(is_numbered), Sign::Id),
        (is_in(NUMBERED, last) && (has(ENTITIES) || has(ISSUED)), Sign::Id),
        (has(CONTACTS), Sign::Contact),
        (has(PLACES) || joined == "birthplace", Sign::Place),
        (has(DATES) || (last.ends_with("date") && last != "update"), Sign::Date),
        (is_name && !THINGS.split(' ').any(|thing| joined.starts_with(thing)), Sign::Name),
        (has("age") && !has("group band range"), Sign::Age),
        (has(TEXTS), Sign::FreeText),
    ];
    signs.into_iter().find_map(|(shows, sign)| shows.then_some(sign))
}

/// What one value looks like.
pub fn of_value(text: &str) -> Option<Sign> {
    let spelt = || PATTERNS.matches(text).iter().next().map(|at| SPELLINGS[at].1);
    dates::is_full(text.as_bytes()).then_some(Sign::Date).or_else(spelt)
}

/// Two or three words with capitals, as in `Given1 Family1`, `FAMILY1, GIVEN1` or `FAMILY1^GIVEN1`.
pub fn is_like_name(text: &str) -> bool {
    let is_proper = |word: &str| word.starts_with(char::is_uppercase) && !word.contains(['(', '/', '%']);
    let parts: Vec<&str> = text.split([' ', '^']).collect();
    let is_spelt_so = text.contains(char::is_lowercase) || text.contains([',', '^']);
    (2..=3).contains(&parts.len()) && parts.into_iter().all(is_proper) && is_spelt_so
}

impl Sign {
    /// `values` are some of those that are neither null nor blank.
    pub fn of(path: &str, values: &[String]) -> Option<Self> {
        let names: Vec<&str> = path.rsplit('.').collect();
        let (own, parent) = (names[0].to_lowercase(), names.get(1).copied().unwrap_or_default().to_lowercase());
        let all = |is_so: &dyn Fn(&str) -> bool| !values.is_empty() && values.iter().all(|value| is_so(value));
        let most = |is_so: &dyn Fn(&str) -> bool| 2 * values.iter().filter(|value| is_so(value)).count() > values.len();
        if all(&|value| ["true", "false"].contains(&value.to_lowercase().as_str())) {
            return None;
        }
        // In FHIR these hold the names of code systems, which are URLs.
        let is_system =
            matches!((own.as_str(), parent.as_str()), ("system", _) | ("url", "extension") | ("profile", "meta"));
        if is_system && values.iter().all(|value| value.starts_with("http") || of_value(value).is_none()) {
            return None;
        }
        // What is within a name, an address or an identifier is part of it.
        let is_whole =
            |sign: &Self| matches!(sign, Self::Name | Self::Place | Self::Contact | Self::Number | Self::FreeText);
        let above = names[1..].iter().find_map(|name| of_name(name).filter(is_whole)).filter(|_| !is_in(REGIONS, &own));
        let by_name = match (own.as_str(), parent.as_str()) {
            ("value" | "extension" | "@extension", _) if of_name(&parent) == Some(Self::Id) => Some(Self::Id),
            ("display", parent) if !parent.is_empty() && !parent.ends_with("coding") && parent != "class" => {
                Some(Self::Name)
            }
            ("valuestring" | "valuedecimal", "extension") => Some(Self::FreeText),
            _ => of_name(names[0]).or(above),
        };
        let by_value = values.iter().filter_map(|value| of_value(value)).min_by_key(|sign| *sign == Self::Date);
        let is_coded = ["description", "display", "text", "reason", "title"].iter().any(|word| own.contains(word))
            || THINGS.split(' ').any(|thing| own.contains(thing));
        let has_digits = |value: &str, count| value.len() == count && value.bytes().all(|byte| byte.is_ascii_digit());
        let distinct = values.iter().collect::<std::collections::HashSet<_>>().len();
        match (by_name, by_value) {
            (Some(Self::Date), None) if all(&|value| value.len() == 4) => None,
            (Some(Self::Birth), _) => by_name,
            (_, Some(Self::Date)) if most(&|value| dates::is_full(value.as_bytes())) => by_value,
            (Some(_), _) => by_name,
            (None, Some(_)) => by_value,
            _ if all(&|value| dates::is_packed(value.as_bytes())) => Some(Self::Date),
            _ if !is_coded && all(&|value| has_digits(value, 9)) => Some(Self::Number),
            _ if !is_coded && all(&|value| has_digits(value, 5)) => Some(Self::Zip),
            _ if values.iter().any(|value| value.len() > if is_coded { 400 } else { 100 }) => Some(Self::FreeText),
            _ if !is_coded && 2 * distinct > values.len() && most(&is_like_name) => Some(Self::Name),
            _ => None,
        }
    }

    /// Ends the sentence "it looks like ...".
    pub fn described(self) -> &'static str {
        match self {
            Self::Name => "a name",
            Self::Place => "a place below a state",
            Self::Zip => "a ZIP code",
            Self::Birth => "a date of birth",
            Self::Date => "a date",
            Self::Age => "an age, which may be over 89",
            Self::Contact => "a phone number, or an email or web address",
            Self::Number => "a personal or device number",
            Self::Id => "an identifier",
            Self::FreeText => "free text",
        }
    }

    /// The rule that fits Safe Harbor and can read these values.
    pub fn remedy(self, values: &[String]) -> Rule {
        let this_year = dates::this_year();
        let reads = |rule: Rule, read: &dyn Fn(&[u8]) -> bool| {
            if values.iter().all(|value| read(value.as_bytes())) { rule } else { Rule::Drop }
        };
        match self {
            Self::Id => Rule::Token,
            Self::Zip => reads(Rule::Zip3(None), &|text| values::zip3(text, None).is_some()),
            Self::Birth => reads(Rule::BirthYear, &|text| dates::year(text, true, this_year).is_some()),
            Self::Date => reads(Rule::Year, &|text| dates::year(text, false, this_year).is_some()),
            Self::Age => reads(Rule::Age, &|text| values::age(text).is_some()),
            _ => Rule::Drop,
        }
    }
}
