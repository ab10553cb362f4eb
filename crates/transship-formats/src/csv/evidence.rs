//! What the values of one CSV column show about its type.

use arrow_schema::{DataType, Field, TimeUnit};
use transship_core::{Notice, excerpt, set_flag, tag};

use super::{CsvOptions, DecimalMark};
use crate::value::moment::{self, DateOrder, DateSpelling, Moment, MomentEvidence};
use crate::value::number::{self, Notation, NumberEvidence};
use crate::value::{self, Spelling};

const NOTATIONS: [Notation; 3] = [Notation::Plain, Notation::Point, Notation::Comma];
const ORDERS: [Option<DateOrder>; 3] = [None, Some(DateOrder::Dmy), Some(DateOrder::Mdy)];
/// So many of a column's first values are counted, to tell a typed column with a blemish from a column of text.
const COUNTED: u32 = 100;

/// Each reading is `None` once a value has ruled it out.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub struct Evidence {
    numbers: [Option<NumberEvidence>; 3],
    dates: [Option<MomentEvidence>; 3],
    booleans: bool,
    times: bool,
    pub any_value: bool,
    any_blank: bool,
    any_short_year: bool,
    /// A value that some reading of numbers or dates could not take or would take differently.
    telling: Option<Vec<u8>>,
    counted: u32,
    typed: u32,
    /// The first value that is no number or date.
    blemish: Option<Vec<u8>>,
}

impl Default for Evidence {
    fn default() -> Self {
        Self {
            numbers: [Some(NumberEvidence::default()); 3],
            dates: [Some(MomentEvidence::default()); 3],
            booleans: true,
            times: true,
            any_value: false,
            any_blank: false,
            any_short_year: false,
            telling: None,
            counted: 0,
            typed: 0,
            blemish: None,
        }
    }
}

pub struct Verdict {
    /// `None` if the column has no values.
    pub field: Option<Field>,
    pub spelling: Spelling,
    /// Whether it is text only until further values tell more.
    pub doubtful: bool,
    pub notice: Option<Notice>,
}

/// What holds for the whole file.
pub struct Context<'a> {
    pub options: &'a CsvOptions,
    /// Whether `1.234` may well be a whole number here.
    pub doubts_points: bool,
    pub as_written: bool,
}

/// Whether a text is a number or a date in any spelling.
pub fn looks_typed(text: &[u8]) -> bool {
    let is_number = |notation| number::respell(text, notation, true, &mut Vec::new()).is_some();
    let is_date = |order| Moment::parse(text, DateSpelling { order, short_years: true }).is_some();
    text.iter().any(u8::is_ascii_digit)
        && (NOTATIONS[1..].iter().copied().any(is_number) || ORDERS[1..].iter().copied().any(is_date))
}

fn has_unit(text: &[u8]) -> bool {
    let text = String::from_utf8_lossy(text);
    let bare = text.trim_matches(['$', '€', '£', '¥', '%', '-', ' ']);
    text.contains(['$', '€', '£', '¥', '%']) && looks_typed(bare.as_bytes())
}

impl Evidence {
    fn any_reading(&self) -> bool {
        self.booleans
            || self.times
            || self.numbers.iter().any(Option::is_some)
            || self.dates.iter().any(Option::is_some)
    }

    /// Whether no further value could change the verdict.
    pub fn is_final(&self) -> bool {
        !self.any_reading() && self.counted >= COUNTED
    }

    /// `""` is a value, unless `empty_is_blank`.
    pub fn observe(&mut self, untrimmed: &[u8], empty_is_blank: bool, buffer: &mut Vec<u8>) {
        let text = value::trim(untrimmed);
        if text.is_empty() && (empty_is_blank || !untrimmed.is_empty()) {
            self.any_blank = true;
            return;
        }
        self.any_value = true;
        self.booleans = self.booleans && value::boolean(text).is_some();
        self.times = self.times && moment::time_of_day(text).is_some_and(|nanos| nanos % 1000 == 0);
        self.observe_number(text, buffer);
        self.observe_date(text);
        let is_counted = self.counted < COUNTED;
        if is_counted || (self.blemish.is_none() && !self.any_reading()) {
            let is_typed = self.any_reading() || looks_typed(text);
            self.counted += u32::from(is_counted);
            self.typed += u32::from(is_counted && (is_typed || has_unit(text)));
            if !is_typed {
                self.blemish.get_or_insert_with(|| text[..text.len().min(100)].to_vec());
            }
        }
    }

    fn observe_number(&mut self, text: &[u8], buffer: &mut Vec<u8>) {
        let short = number::short(text, b'.');
        for (reading, notation) in self.numbers.iter_mut().zip(NOTATIONS) {
            let Some(evidence) = reading else { continue };
            if let Some(short) = short.filter(|(_, scale)| *scale == 0 || notation != Notation::Comma) {
                evidence.observe_short(short);
                continue;
            }
            let json = number::respell(text, notation, false, buffer).map(|()| &buffer[..]);
            if !json.or(number::special(text).map(|_| text)).is_some_and(|json| evidence.observe(json)) {
                *reading = None;
            } else if self.telling.is_none() && text.iter().any(|byte| b"., ".contains(byte)) {
                self.telling = Some(text.to_vec());
            }
        }
    }

    fn observe_date(&mut self, text: &[u8]) {
        let mut unambiguous = None;
        for (reading, order) in self.dates.iter_mut().zip(ORDERS) {
            let Some(evidence) = reading else { continue };
            let parse = |short_years| Moment::parse(text, DateSpelling { order, short_years });
            let moment =
                unambiguous.or_else(|| parse(false)).or_else(|| parse(true).inspect(|_| self.any_short_year = true));
            match moment {
                Some(moment) => evidence.observe(moment),
                None => *reading = None,
            }
            if order.is_none() {
                unambiguous = moment;
            }
            if self.telling.is_none()
                && moment.is_some_and(|moment| {
                    unambiguous.is_none() || self.any_short_year || moment.offset.unwrap_or(0) != 0
                })
            {
                self.telling = Some(text.to_vec());
            }
        }
    }

    pub fn absorb(&mut self, other: Self) {
        fn join<T: Copy>(readings: &mut [Option<T>; 3], others: [Option<T>; 3], absorb: impl Fn(&mut T, &T)) {
            for (reading, other) in readings.iter_mut().zip(others) {
                match (reading.as_mut(), other) {
                    (Some(evidence), Some(other)) => absorb(evidence, &other),
                    _ => *reading = None,
                }
            }
        }
        join(&mut self.numbers, other.numbers, NumberEvidence::absorb);
        join(&mut self.dates, other.dates, MomentEvidence::absorb);
        self.booleans &= other.booleans;
        self.times &= other.times;
        self.any_value |= other.any_value;
        self.any_blank |= other.any_blank;
        self.any_short_year |= other.any_short_year;
        self.telling = self.telling.take().or(other.telling);
        self.counted = self.counted.saturating_add(other.counted);
        self.typed = self.typed.saturating_add(other.typed);
        self.blemish = self.blemish.take().or(other.blemish);
    }

    /// The decimal mark, if the column's numbers prove it.
    pub fn proven_mark(&self) -> Option<DecimalMark> {
        match self.numbers {
            [_, Some(point), None] if point.scale > 0 => Some(DecimalMark::Point),
            [_, None, Some(comma)] if comma.scale > 0 => Some(DecimalMark::Comma),
            _ => None,
        }
    }

    pub fn verdict(&self, name: &str, context: &Context) -> Verdict {
        let options = context.options;
        let numbers = self.notation(context);
        let order = self.date_order(options);
        let spelling = Spelling {
            numbers: match options.decimal {
                Some(DecimalMark::Point) => Notation::Point,
                Some(DecimalMark::Comma) => Notation::Comma,
                None => numbers.map_or(Notation::Plain, |index| NOTATIONS[index]),
            },
            dates: DateSpelling {
                order: options.date_order.or(order.and_then(|index| ORDERS[index])),
                short_years: options.date_order.is_some(),
            },
            ..Spelling::default()
        };
        let typed = |data_type| Some(Field::new(name, data_type, true));
        let dates = order.and_then(|index| self.dates[index]);
        let field = match numbers.and_then(|index| self.numbers[index]) {
            _ if !self.any_value => None,
            _ if self.booleans => typed(DataType::Boolean),
            _ if self.times => typed(DataType::Time64(TimeUnit::Microsecond)),
            Some(numbers) if numbers.any_finite => Some(numbers.field(name, context.as_written)),
            _ => dates.filter(|dates| !dates.offsets).and_then(|dates| dates.data_type()).and_then(typed),
        };
        if field.is_some() || !(self.any_value || self.any_blank) {
            return Verdict { field, spelling, doubtful: false, notice: None };
        }
        // Offsets and mixtures stay text whatever follows.
        let is_decided = dates.is_some() && self.any_value;
        let notice = self.any_value.then(|| self.why_text(name, options, dates)).flatten();
        Verdict { field: Some(tag::text(name)), spelling, doubtful: self.any_reading() && !is_decided, notice }
    }

    /// The place in [`NOTATIONS`] of the only reading.
    fn notation(&self, context: &Context) -> Option<usize> {
        match (context.options.decimal, self.numbers) {
            (Some(DecimalMark::Point), _) | (None, [_, Some(_), None]) => Some(1),
            (Some(DecimalMark::Comma), _) | (None, [_, None, Some(_)]) => Some(2),
            (None, [Some(plain), _, Some(comma)]) if plain.scale == comma.scale || !context.doubts_points => Some(0),
            _ => None,
        }
    }

    /// The place in [`ORDERS`] of the only reading.
    fn date_order(&self, options: &CsvOptions) -> Option<usize> {
        match (options.date_order, self.dates) {
            (Some(DateOrder::Dmy), _) => Some(1),
            (Some(DateOrder::Mdy), _) => Some(2),
            _ if self.any_short_year => None,
            (None, [Some(_), ..]) => Some(0),
            (None, [_, Some(_), None]) => Some(1),
            (None, [_, None, Some(_)]) => Some(2),
            _ => None,
        }
    }

    fn why_text(&self, name: &str, options: &CsvOptions, dates: Option<MomentEvidence>) -> Option<Notice> {
        let either =
            |key: &str, values: [&str; 2]| values.map(|value| set_flag(options.setting(key), value)).join(" or ");
        let stays = |value: &[u8], why: String| format!("column {name:?} stays text: {} {why}", excerpt(value));
        match (&self.telling, &self.blemish) {
            (Some(value), _) if options.decimal.is_none() && self.numbers[1..].iter().all(Option::is_some) => {
                Some(Notice::warning(stays(
                    value,
                    format!(
                        "can be read in two ways. To read numbers, name the decimal mark with {}",
                        either("decimal", ["point", "comma"])
                    ),
                )))
            }
            (Some(value), _)
                if options.date_order.is_none() && dates.is_none() && self.dates.iter().any(Option::is_some) =>
            {
                Some(Notice::warning(stays(
                    value,
                    format!("can be read in several ways. To read dates, use {}", either("date_order", ["dmy", "mdy"])),
                )))
            }
            (Some(value), _) if dates.is_some_and(|dates| dates.offsets) => Some(Notice::note(stays(
                value,
                format!(
                    "has an offset that a timestamp would drop. To convert to UTC, use {}",
                    set_flag(format!("columns.{name}"), "timestamptz")
                ),
            ))),
            (_, Some(value)) if self.typed * 5 >= self.counted * 3 => {
                let advice = if has_unit(value) || value.is_empty() {
                    String::new()
                } else {
                    format!(
                        ". If it stands for a missing value, use {}",
                        set_flag(options.setting("nulls"), String::from_utf8_lossy(value).escape_debug())
                    )
                };
                Some(Notice::note(stays(value, format!("is not a bare number or date{advice}"))))
            }
            (Some(value), None) if self.typed == self.counted && !self.any_reading() && !value.contains(&b' ') => {
                Some(Notice::warning(stays(value, "and other values in it are not spelt in one way".to_owned())))
            }
            _ => None,
        }
    }
}
