//! JSON Lines that the engine has made, as a source of one stream.

use std::sync::Arc;

use transship_core::{ColumnType, Reading, Result, Source, Spooled, Stream, Wishes};
use transship_formats::{Input, Stored, Syntax, json};

pub struct Lines {
    stream: Stream,
    bytes: Arc<dyn Stored>,
    /// The columns in which a string stays a JSON string.
    json: Vec<String>,
}

impl Lines {
    pub fn new(stream: Stream, lines: Spooled, json: Vec<String>) -> Self {
        Self { stream, bytes: Arc::new(Arc::new(lines)), json }
    }
}

impl Source for Lines {
    fn streams(&self) -> Result<Vec<Stream>> {
        Ok(vec![Stream { weight: self.bytes.size(), ..self.stream.clone() }])
    }

    fn open(&self, _: &Stream, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        let input = Input { name: "the rejects".to_owned(), format: Syntax::Jsonl.into(), bytes: self.bytes.clone() };
        let undeclared = self.json.iter().filter(|name| wishes.declared_types(&[name])[0].is_none());
        let declared = undeclared.map(|name| (name.clone(), ColumnType::Json)).chain(wishes.declared.clone()).collect();
        json::open(&[input], &json::JsonOptions::default(), &Wishes { declared, ..wishes.clone() })
    }
}
