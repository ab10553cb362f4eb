//! Columns whose values each have a kind, as cells do: what those show about the type, and how they are then read.

use arrow_schema::{DataType, Field, TimeUnit};
use transship_core::{ColumnType, Notice, Wishes, excerpt, set_flag, tag};

use crate::TEXT_SYSTEM;
use crate::value::moment::{DateSpelling, Moment, MomentEvidence};
use crate::value::number::{Notation, NumberEvidence};
use crate::value::{self, Column, Latitude, Spelling};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// Text of nothing but spaces. It is null among numbers or dates.
    Blank,
    Number,
    Boolean,
    Date,
    Time,
    Timestamp,
    /// Such as `#N/A`.
    Error,
    /// A formula that has no saved value.
    Unsaved,
}

impl Kind {
    pub const fn bit(self) -> u16 {
        1 << self as u16
    }
}

const TEXTS: u16 = Kind::Text.bit() | Kind::Error.bit();
/// How a text is read in a column whose type the user set.
pub const DECLARED: Spelling = Spelling {
    latitude: Latitude::Declared,
    numbers: Notation::Plain,
    dates: DateSpelling { order: None, short_years: false },
};

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
pub struct Evidence {
    /// A [`Kind::bit`] for each that was seen.
    kinds: u16,
    numbers: NumberEvidence,
    moments: MomentEvidence,
    first_text: Option<String>,
}

impl Evidence {
    pub fn observe(&mut self, kind: Kind, text: &[u8]) {
        self.kinds |= kind.bit();
        match kind {
            Kind::Number => drop(self.numbers.observe(text)),
            // Among timestamps a date is its midnight, as it is in Excel.
            Kind::Date | Kind::Timestamp => {
                if let Some(moment) = Moment::parse(text, DateSpelling::default()) {
                    self.moments.observe(Moment { time: moment.time.or(Some(0)), ..moment });
                }
            }
            Kind::Text if self.first_text.is_none() => self.first_text = Some(excerpt(text)),
            _ => {}
        }
    }

    pub fn absorb(&mut self, other: Self) {
        self.kinds |= other.kinds;
        self.numbers.absorb(&other.numbers);
        self.moments.absorb(&other.moments);
        self.first_text = self.first_text.take().or(other.first_text);
    }

    fn values(&self) -> u16 {
        self.kinds & !Kind::Blank.bit()
    }

    pub fn any_value(&self) -> bool {
        self.values() != 0
    }

    pub fn has_dates_among_timestamps(&self) -> bool {
        self.values() == Kind::Date.bit() | Kind::Timestamp.bit()
    }

    /// `None` for text.
    fn field(&self, name: &str, as_written: bool) -> Option<Field> {
        let data_type = match self.values() {
            kinds if kinds == Kind::Number.bit() => return Some(self.numbers.field(name, as_written)),
            kinds if kinds == Kind::Boolean.bit() => DataType::Boolean,
            kinds if kinds == Kind::Time.bit() => DataType::Time64(TimeUnit::Microsecond),
            kinds if kinds == Kind::Date.bit() => DataType::Date32,
            kinds if kinds & !Kind::Date.bit() == Kind::Timestamp.bit() && !self.moments.offsets => {
                self.moments.data_type()?
            }
            _ => return None,
        };
        Some(Field::new(name, data_type, true))
    }

    fn why_text(&self, name: &str) -> Option<Notice> {
        let typed = self.values() & !TEXTS;
        let why = match &self.first_text {
            Some(text) if typed != 0 => format!("{text} is text among other kinds of cell"),
            None if typed.count_ones() > 1 => "its cells are of several kinds".to_owned(),
            _ => return None,
        };
        let declare = set_flag(format!("columns.{name}"), "TYPE");
        let notice = Notice::note(format!("column {name:?} is read as text: {why}. To convert it, use {declare}"));
        Some(Notice { text_column: Some(name.to_owned()), ..notice })
    }
}

/// How one column of the stream is read.
pub struct Plan {
    pub field: Field,
    spelling: Spelling,
    /// The kinds of cell that leave its type as it is.
    kinds: u16,
    pub notice: Option<Notice>,
}

impl Plan {
    pub fn new(
        name: &str,
        evidence: &Evidence,
        (declared, existing): (Option<ColumnType>, Option<&Field>),
        wishes: &Wishes,
    ) -> Self {
        let spelling = Spelling { latitude: Latitude::Given, ..Spelling::default() };
        let text = Self { field: tag::text(name), spelling, kinds: u16::MAX, notice: None };
        let stays_text =
            wishes.verbatim || existing.is_some_and(|field| tag::is_plain_text(field) || tag::is_json(field));
        let as_written = wishes.system == TEXT_SYSTEM || existing.is_some_and(|field| field.data_type().is_floating());
        let kinds = evidence.kinds | Kind::Blank.bit();
        match (declared.map(|declared| declared.field(name)), evidence.field(name, as_written)) {
            (Some(field), _) if !tag::is_json(&field) => Self { field, spelling: DECLARED, ..text },
            (declared, _) if declared.is_some() || stays_text => text,
            (_, Some(field)) if field.data_type().is_temporal() => Self { field, kinds, ..text },
            (_, Some(field)) => Self { field, kinds, spelling: Spelling::default(), ..text },
            _ if !evidence.any_value() => Self { kinds, ..text },
            _ => Self { notice: evidence.why_text(name), ..text },
        }
    }

    pub fn takes_all(&self) -> bool {
        self.kinds == u16::MAX
    }

    pub fn column(&self) -> Column {
        Column::new(&self.field, self.spelling)
    }

    /// False if the column's type does not hold the cell.
    #[inline]
    pub fn push(&self, column: &mut Column, kind: Kind, text: &[u8]) -> bool {
        if self.kinds & kind.bit() == 0 {
            return false;
        }
        if column.push(text) {
            return true;
        }
        let text = value::trim(text);
        if text.is_empty() {
            column.push_null();
            return true;
        }
        column.push(text)
    }
}
