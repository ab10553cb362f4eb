//! JSON Lines that the engine has made, as a source of one stream.

use std::io::Read;
use std::sync::Arc;

use transship_core::{Reading, Result, Source, Stream, Wishes};
use transship_formats::{Input, Stored, Syntax, json};

pub struct Lines {
    stream: Stream,
    bytes: Arc<Held>,
}

struct Held(Arc<[u8]>);

impl Stored for Held {
    fn size(&self) -> u64 {
        self.0.len() as u64
    }

    fn read_from(&self, offset: u64) -> std::io::Result<Box<dyn Read + Send>> {
        let mut bytes = std::io::Cursor::new(self.0.clone());
        bytes.set_position(offset);
        Ok(Box::new(bytes))
    }
}

impl Lines {
    pub fn new(stream: Stream, lines: String) -> Self {
        Self { stream, bytes: Arc::new(Held(lines.into_bytes().into())) }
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
