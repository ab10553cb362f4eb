//! The options `protect` and `reveal`, as people write them.

use serde::Deserialize;
use serde_json::{Map, Value};
use transship_core::names;

/// The keys of a rule that is written as a map.
pub const OPTIONS: [&str; 5] = ["rule", "by", "days", "restricted", "optional"];
const SHIFT_DAYS: u64 = 365;
const MOST_SHIFT_DAYS: u64 = 36_500;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Rule {
    Keep,
    Drop,
    Mask,
    Hash,
    Token,
    Encrypt,
    Year,
    BirthYear,
    Age,
    /// With the prefixes that become `000`, if they are not the usual ones.
    Zip3(Option<Vec<String>>),
    Shift {
        by: Option<String>,
        days: u64,
    },
    /// Unless it is strict, a value that is neither a token nor encrypted stays as it is.
    Reveal {
        is_strict: bool,
    },
}

const NAMED: [Rule; 11] = [
    Rule::Keep,
    Rule::Drop,
    Rule::Mask,
    Rule::Hash,
    Rule::Token,
    Rule::Encrypt,
    Rule::Year,
    Rule::BirthYear,
    Rule::Age,
    Rule::Zip3(None),
    Rule::Shift { by: None, days: SHIFT_DAYS },
];

impl Rule {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Keep => "keep",
            Self::Drop => "drop",
            Self::Mask => "mask",
            Self::Hash => "hash",
            Self::Token => "token",
            Self::Encrypt => "encrypt",
            Self::Year => "year",
            Self::BirthYear => "birth_year",
            Self::Age => "age",
            Self::Zip3(_) => "zip3",
            Self::Shift { .. } => "shift",
            Self::Reveal { .. } => "reveal",
        }
    }

    /// Whether values that differ stay different, and equal ones equal.
    pub fn keeps_identity(&self) -> bool {
        matches!(self, Self::Keep | Self::Hash | Self::Token | Self::Encrypt | Self::Reveal { .. })
    }

    fn parse(text: &str) -> Result<Self, String> {
        let called = text.trim().strip_suffix(')').and_then(|open| open.split_once('('));
        let (name, by) = called.or_else(|| text.split_once(" by ")).unzip();
        let name = name.unwrap_or(text).trim().to_lowercase().replace(['-', ' '], "_");
        match (NAMED.into_iter().find(|rule| rule.name() == name), by) {
            (Some(Self::Shift { days, .. }), Some(by)) => Ok(Self::Shift { by: Some(by.trim().to_owned()), days }),
            (Some(rule), None) => Ok(rule),
            _ => Err(format!("{text:?} is not a rule; {}", names::suggest(text, &NAMED.each_ref().map(Self::name)))),
        }
    }

    /// Also says whether it is optional.
    fn with_options(options: &Map<String, Value>) -> Result<(Self, bool), String> {
        let (mut rule, mut is_optional) = (Self::parse(&options.get("rule").map(plain).unwrap_or_default())?, false);
        for (key, value) in options.iter().filter(|(key, _)| *key != "rule") {
            match (key.as_str(), &mut rule, plain(value)) {
                ("optional", _, text) => {
                    is_optional = text.to_lowercase().parse().map_err(|_| "`optional` takes true or false")?;
                }
                ("by", Self::Shift { by, .. }, text) => *by = Some(text),
                ("days", Self::Shift { days, .. }, text) => {
                    let count = text.parse().ok().filter(|count| (1..=MOST_SHIFT_DAYS).contains(count));
                    *days = count.ok_or(format!("`days` takes a whole number from 1 to {MOST_SHIFT_DAYS}"))?;
                }
                ("restricted", Self::Zip3(restricted), _) => {
                    let prefixes = items(value);
                    if !prefixes.iter().all(|own| own.len() == 3 && own.bytes().all(|byte| byte.is_ascii_digit())) {
                        return Err("`restricted` takes prefixes of three digits, such as 036".to_owned());
                    }
                    *restricted = Some(prefixes);
                }
                (_, rule, _) => return Err(format!("the rule `{}` has no setting {key:?}", rule.name())),
            }
        }
        Ok((rule, is_optional))
    }
}

fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), |text| text.trim().to_owned())
}

/// Those of a list, or of a text with commas.
fn items(value: &Value) -> Vec<String> {
    if let Value::Array(items) = value {
        return items.iter().map(plain).collect();
    }
    let text = plain(value);
    let items = text.strip_prefix('[').and_then(|open| open.strip_suffix(']')).unwrap_or(&text).split(',');
    items.map(|item| item.trim().trim_matches('"').to_owned()).filter(|item| !item.is_empty()).collect()
}

/// A column, or a member at some depth within one, that has a rule of its own.
#[derive(Debug, Clone)]
pub struct Listed {
    /// Names with dots between them. Lists are passed through.
    pub path: String,
    pub rule: Rule,
    /// Whether the rows need not have it.
    pub is_optional: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct Protect {
    pub listed: Vec<Listed>,
    /// The rule for `*`. It may be missing until the options are cascaded.
    pub others: Option<Rule>,
}

impl Protect {
    fn list(&mut self, path: &str, rule: Rule, is_optional: bool) -> Result<(), String> {
        let path = path.strip_prefix("$.").unwrap_or(path).replace("[]", "").replace("[*]", "");
        match path.as_str() {
            "*" if matches!(rule, Rule::Keep | Rule::Drop) => self.others = Some(rule),
            "*" => return Err("\"*\" takes `keep` or `drop`".to_owned()),
            _ if path.strip_suffix(".*").unwrap_or(&path).contains('*') => {
                return Err(format!("{path:?} is a pattern, and each column must be named in full"));
            }
            _ => {
                self.listed.retain(|earlier| earlier.path != path);
                self.listed.push(Listed { path, rule, is_optional });
            }
        }
        Ok(())
    }

    fn read(&mut self, above: &str, entries: &Map<String, Value>) -> Result<(), String> {
        for (key, value) in entries {
            let path = format!("{above}{key}");
            let by = value.get("shift").map(plain).filter(|by| Rule::parse(by).is_err());
            let rule = match (value, by) {
                (Value::Object(options), _) if options.contains_key("rule") => Rule::with_options(options),
                (Value::Object(only), Some(by)) if only.len() == 1 && only["shift"].is_string() => {
                    Ok((Rule::Shift { by: Some(by), days: SHIFT_DAYS }, false))
                }
                (Value::Object(members), _) if !members.is_empty() => {
                    self.read(&format!("{path}."), members)?;
                    continue;
                }
                (other, _) => Rule::parse(&plain(other)).map(|rule| (rule, false)),
            };
            let (rule, is_optional) = rule.map_err(|why| format!("for {path:?}, {why}"))?;
            self.list(&path, rule, is_optional)?;
        }
        Ok(())
    }

    /// For rows that need have none of the listed columns.
    pub fn all_optional(mut self) -> Self {
        self.listed.iter_mut().for_each(|listed| listed.is_optional = true);
        self
    }

    /// Lets a column of the engine's own pass.
    pub fn keeping(mut self, column: &str) -> Self {
        self.listed.push(Listed { path: column.to_owned(), rule: Rule::Keep, is_optional: true });
        self
    }
}

impl TryFrom<Value> for Protect {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        let entries = value.as_object().ok_or("it takes a rule for each column, as in `{\"*\": drop, id: token}`")?;
        let mut protect = Self::default();
        protect.read("", entries).map(|()| protect)
    }
}

/// The rules that turn tokens and encrypted values back. `None` if nothing is named.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "Value")]
pub struct Reveal(pub Option<Protect>);

impl TryFrom<Value> for Reveal {
    type Error = String;

    fn try_from(value: Value) -> Result<Self, String> {
        if value.is_object() {
            return Err("it takes a list of columns, or `true` for all".to_owned());
        }
        let (mut rules, paths) = (Protect { listed: Vec::new(), others: Some(Rule::Keep) }, items(&value));
        if paths.is_empty() || paths == ["false"] {
            return Ok(Self(None));
        }
        for path in paths {
            match path.as_str() {
                "*" | "true" => rules.others = Some(Rule::Reveal { is_strict: false }),
                path => rules.list(path, Rule::Reveal { is_strict: true }, false)?,
            }
        }
        Ok(Self(Some(rules)))
    }
}
