//! What a column read from MongoDB says of its values, so that they can be written back as they were.

use arrow_schema::Field;

/// The one origin of all columns between two MongoDB databases, whose fields have no types to agree on.
pub const ORIGIN: &str = "bson";
/// In a native column, a value has its place in the document in these bytes, then its type's byte, and then its own.
pub const PLACE_BYTES: usize = 4;

#[derive(Clone, Copy)]
pub enum Mark {
    Int32,
    Decimal,
    /// JSON in which `{"$oid": ...}` and the like stand for BSON's own types.
    Extended,
    /// Each null is a field that the document lacks.
    Absent,
    /// No field of the documents was left out.
    Whole,
}

impl Mark {
    fn key(self) -> &'static str {
        match self {
            Self::Int32 => "transship:v1:bson:int32",
            Self::Decimal => "transship:v1:bson:decimal",
            Self::Extended => "transship:v1:bson:extended",
            Self::Absent => "transship:v1:bson:absent",
            Self::Whole => "transship:v1:bson:whole",
        }
    }

    pub fn put(self, field: &mut Field) {
        field.metadata_mut().insert(self.key().to_owned(), String::new());
    }

    pub fn is_on(self, field: &Field) -> bool {
        field.metadata().contains_key(self.key())
    }
}
