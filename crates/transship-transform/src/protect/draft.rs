//! Protected text in two steps, so that a whole batch needs only one durable write of tokens: it is drafted with holes,
//! and those are then filled.

use std::io::Write;
use std::sync::Arc;

use arrow_array::builder::{ArrayBuilder, BinaryBuilder};
use arrow_array::{Array, ArrayRef, BinaryArray, StringArray};
use transship_core::{Error, Result, set_flag};
use transship_formats::value::{json_string, trim};

use super::tree::{Node, raise};
use super::values::{self, OLDEST};
use super::{Faults, Keyring, Rule, dates};

/// The rules whose results the keyring gives.
const EXCHANGED: [Rule; 4] = [Rule::Hash, Rule::Token, Rule::Encrypt, Rule::Reveal { is_strict: true }];
const REVEALED: usize = 3;
const MASK: &[u8] = b"***";

pub type Answers = Vec<BinaryArray>;
/// For each `by` of a `shift`, each row's seed.
pub type Seeds<'a> = Vec<(&'a Option<String>, Vec<Option<u64>>)>;

struct Hole {
    at: usize,
    /// Which answer fills it.
    kind: usize,
    index: usize,
    is_in_json: bool,
}

/// The values of one array.
#[derive(Default)]
pub struct Draft {
    pub bytes: Vec<u8>,
    holes: Vec<Hole>,
    /// Where each value ends among the bytes and the holes. `None` for a null.
    ends: Vec<Option<(usize, usize)>>,
}

impl Draft {
    /// What was written for a null is taken back.
    pub fn end(&mut self, is_value: bool, (bytes, holes): (usize, usize)) {
        if !is_value {
            self.bytes.truncate(bytes);
            self.holes.truncate(holes);
        }
        self.ends.push(is_value.then(|| self.place()));
    }

    pub fn place(&self) -> (usize, usize) {
        (self.bytes.len(), self.holes.len())
    }

    pub fn fill(self, answers: &Answers) -> Result<ArrayRef> {
        let mut filled = BinaryBuilder::with_capacity(self.ends.len(), self.bytes.len() + 36 * self.holes.len());
        let (mut at, mut first_hole, mut value, mut quoted) = (0, 0, Vec::new(), Vec::new());
        for end in self.ends {
            let Some((end, last_hole)) = end else {
                filled.append_null();
                continue;
            };
            value.clear();
            for hole in &self.holes[first_hole..last_hole] {
                value.extend_from_slice(&self.bytes[std::mem::replace(&mut at, hole.at)..hole.at]);
                let answer = answers[hole.kind].value(hole.index);
                if hole.is_in_json && hole.kind == REVEALED {
                    quoted.clear();
                    json_string(&String::from_utf8_lossy(answer), &mut quoted);
                    value.extend_from_slice(&quoted[1..quoted.len() - 1]);
                } else {
                    value.extend_from_slice(answer);
                }
            }
            value.extend_from_slice(&self.bytes[at..end]);
            (at, first_hole) = (end, last_hole);
            filled.append_value(&value);
        }
        Ok(Arc::new(StringArray::try_from_binary(filled.finish())?))
    }
}

/// A value that is no object, list or null.
#[derive(Clone, Copy)]
pub struct Scalar<'a> {
    pub text: &'a [u8],
    pub is_number: bool,
    pub is_in_json: bool,
}

/// What became of a [`Scalar`].
#[derive(PartialEq, Eq)]
pub enum Drafted {
    Value,
    Null,
    /// It is for the caller to copy.
    Unchanged,
}

/// What one batch needs from the keyring, and what is wrong with it.
pub struct Work<'a> {
    this_year: i64,
    seeds: Seeds<'a>,
    asked: [BinaryBuilder; EXCHANGED.len()],
    /// The row and the column of each value that is to be revealed.
    revealed: Vec<(usize, usize)>,
    faults: Faults,
    /// The names of the columns so far, and the row in hand.
    pub columns: Vec<String>,
    pub row: usize,
}

impl<'a> Work<'a> {
    pub fn new(this_year: i64, seeds: Seeds<'a>) -> Self {
        let (asked, revealed, faults, columns) = Default::default();
        Self { this_year, seeds, asked, revealed, faults, columns, row: 0 }
    }

    pub fn column(&self) -> &str {
        self.columns.last().map_or("", String::as_str)
    }

    /// Makes the row in hand a bad one.
    pub fn refuse(&mut self, what: &str, hint: &str) -> Drafted {
        let error = Error::data(format!("a value cannot be protected, as it {what}")).in_column(self.column());
        self.faults.entry(self.row).or_insert(error.hint(hint));
        Drafted::Null
    }

    fn ask(&mut self, kind: usize, Scalar { text, is_number, is_in_json }: Scalar, draft: &mut Draft) {
        let (start, id) = values::split_reference(values::canonical(text, is_number));
        draft.bytes.extend_from_slice(start);
        if !id.is_empty() {
            draft.holes.push(Hole { at: draft.bytes.len(), kind, index: self.asked[kind].len(), is_in_json });
            self.asked[kind].append_value(id);
            self.revealed.extend((kind == REVEALED).then(|| (self.row, self.columns.len() - 1)));
        }
    }

    fn number(&self, node: &Node, text: &[u8]) -> Option<i64> {
        let earliest = self.this_year - OLDEST;
        match node.rule {
            Rule::Age => values::age(text),
            Rule::BirthYear => dates::year(text, true, self.this_year).map(|year| year.max(earliest)),
            _ => dates::year(text, false, self.this_year).inspect(|year| {
                // An older one stands for "always".
                if (1880..earliest).contains(year) {
                    raise(&node.has_old_year);
                }
            }),
        }
    }

    fn unreadable(&mut self, Node { name, rule, .. }: &Node) -> Drafted {
        let is_member = name.to_lowercase() != self.column().to_lowercase();
        let what = |what: &str| if is_member { format!("{what}, under {name:?}") } else { what.to_owned() };
        match rule {
            Rule::Age => self.refuse(&what("is not an age in years"), "correct the value, or use `drop`"),
            Rule::Zip3(_) => self.refuse(&what("is not a ZIP code"), "correct the value, or use `drop`"),
            _ => {
                let example = set_flag(format!("columns.{}.format", self.column()), "MM/DD/YYYY");
                let remedy = if is_member {
                    "use `drop`".to_owned()
                } else {
                    format!("say how dates are spelt, as with {example}")
                };
                let what = what(&format!("is not a date that `{}` can read without doubt", rule.name()));
                self.refuse(&what, &format!("correct the value, or {remedy}"))
            }
        }
    }

    /// In JSON, text gets its quotes, and nothing is written for a null.
    pub fn scalar(&mut self, node: &Node, value: Scalar, draft: &mut Draft) -> Drafted {
        let (start, bare) = (draft.bytes.len(), trim(value.text));
        let is_quoted = value.is_in_json && !matches!(node.rule, Rule::Year | Rule::BirthYear | Rule::Age);
        draft.bytes.extend(is_quoted.then_some(b'"'));
        let read = |work: &mut Self, done: Option<()>| done.map_or_else(|| work.unreadable(node), |()| Drafted::Value);
        let drafted = match &node.rule {
            Rule::Drop => Drafted::Null,
            Rule::Keep if node.has_listed() && !bare.is_empty() => self
                .refuse("is not an object, and the rules name its members", "give it one rule, or use `\"*\": drop`"),
            Rule::Keep => Drafted::Unchanged,
            Rule::Mask => read(self, draft.bytes.write_all(MASK).ok()),
            Rule::Reveal { is_strict } => {
                let id = values::split_reference(bare).1;
                if id.starts_with(b"tok_") || id.starts_with(b"enc_") || (*is_strict && !id.is_empty()) {
                    self.ask(REVEALED, Scalar { text: bare, ..value }, draft);
                    Drafted::Value
                } else {
                    Drafted::Unchanged
                }
            }
            Rule::Hash | Rule::Token | Rule::Encrypt => {
                self.ask(EXCHANGED.iter().position(|own| *own == node.rule).unwrap_or_default(), value, draft);
                Drafted::Value
            }
            _ if bare.is_empty() => Drafted::Null,
            Rule::Year | Rule::BirthYear | Rule::Age => {
                let number = self.number(node, values::canonical(bare, value.is_number));
                read(
                    self,
                    number.and_then(|number| draft.bytes.write_all(itoa::Buffer::new().format(number).as_bytes()).ok()),
                )
            }
            Rule::Zip3(restricted) => {
                let prefix = values::zip3(values::canonical(bare, value.is_number), restricted.as_deref());
                read(self, prefix.map(|prefix| draft.bytes.extend(prefix)))
            }
            Rule::Shift { by, days } => {
                match self.seeds.iter().find(|(named, _)| *named == by).and_then(|(_, seeds)| seeds[self.row]) {
                    Some(seed) => {
                        let days = (1 + (seed >> 1) % days).cast_signed() * if seed & 1 == 0 { 1 } else { -1 };
                        read(self, dates::shift(bare, days, &mut draft.bytes))
                    }
                    None => self.refuse("is a date to shift, and its row names no patient", "fill in the patient"),
                }
            }
        };
        match drafted {
            Drafted::Value => draft.bytes.extend(is_quoted.then_some(b'"')),
            _ => draft.bytes.truncate(start),
        }
        drafted
    }

    pub fn exchange(mut self, keyring: &dyn Keyring) -> Result<(Answers, Faults)> {
        let ask = |(rule, asked): (&Rule, &mut BinaryBuilder)| match asked.finish() {
            none if none.is_empty() => Ok(none),
            values => keyring.exchange(rule, &values),
        };
        let answers: Answers = EXCHANGED.iter().zip(&mut self.asked).map(ask).collect::<Result<_>>()?;
        for (_, (row, column)) in
            self.revealed.iter().enumerate().filter(|(index, _)| answers[REVEALED].is_null(*index))
        {
            let error = Error::data("a value is neither a token of this environment nor encrypted in it")
                .hint("use the `--env` that protected it; a hash cannot be revealed");
            self.faults.entry(*row).or_insert(error.in_column(&self.columns[*column]));
        }
        Ok((answers, self.faults))
    }
}
