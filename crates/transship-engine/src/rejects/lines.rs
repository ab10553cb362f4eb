//! JSON Lines that the engine has made, as a source of one stream.

use std::sync::Arc;

use transship_core::{Reading, Result, Source, Spooled, Stream, Wishes};
use transship_formats::{Input, Stored, Syntax, json};

pub struct Lines {
    stream: Stream,
    bytes: Arc<dyn Stored>,
}

impl Lines {
    pub fn new(stream: Stream, lines: Spooled) -> Self {
        Self { stream, bytes: Arc::new(Arc::new(lines)) }
    }
}

impl Source for Lines {
    fn streams(&self) -> Result<Vec<Stream>> {
        Ok(vec![Stream { weight: self.bytes.size(), ..self.stream.clone() }])
    }

    fn open(&self, _: &Stream, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        let input = Input { name: "the rejects".to_owned(), format: Syntax::Jsonl.into(), bytes: self.bytes.clone() };
        json::open(&[input], &json::JsonOptions::default(), wishes)
    }
}
