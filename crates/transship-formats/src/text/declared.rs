//! Tells whether values fit the type that a user declared.

use arrow_schema::Field;
use transship_core::column_type::describe;
use transship_core::{ColumnType, Error, excerpt, set_flag};

use crate::value::{self, Column, Latitude, Spelling};

pub struct Declared {
    pub field: Field,
    trials: Vec<Column>,
}

impl Declared {
    /// `None` for a type that takes any value.
    pub fn new(name: &str, declared: Option<ColumnType>, spellings: &[Spelling]) -> Option<Self> {
        let field = declared.filter(|declared| !matches!(declared, ColumnType::Text | ColumnType::Json))?.field(name);
        let trial = |spelling: &Spelling| Column::new(&field, Spelling { latitude: Latitude::Declared, ..*spelling });
        Some(Self { trials: spellings.iter().map(trial).collect(), field })
    }

    /// Whether the text is blank, or a value in one of the spellings.
    pub fn takes(&mut self, text: &[u8]) -> bool {
        let text = value::trim(text);
        text.is_empty()
            || self.trials.iter_mut().any(|trial| {
                trial.truncate(0);
                trial.push(text)
            })
    }
}

pub fn unfit(field: &Field, text: &[u8]) -> Error {
    Error::data(format!("{} is not {}", excerpt(text), describe(field)))
        .in_column(field.name())
        .hint(format!("to keep it as written, use {}", set_flag(format!("columns.{}", field.name()), "text")))
}
