//! Gathered messages as a source.

use std::sync::Arc;

use serde_json::Value;
use transship_core::{Error, Reading, Result, Source, Spooled, Stream, Wishes};
use transship_formats::json::JsonOptions;
use transship_formats::singer::Recording;
use transship_formats::{Input, Stored, Syntax};

use crate::Context;

/// Each stream with its messages, and its name in them.
#[derive(Default)]
pub struct Segment(Vec<(Stream, Option<(Recording, String)>)>);

impl Segment {
    /// Streams that can be listed, but not read.
    pub fn listing(streams: impl IntoIterator<Item = Stream>) -> Self {
        Self(streams.into_iter().map(|stream| (stream, None)).collect())
    }

    /// Without `messages`, it has only the SCHEMA that `announcement` gives.
    pub fn add(
        &mut self,
        stream: Stream,
        messages: Option<Arc<dyn Stored>>,
        announcement: impl FnOnce() -> Value,
        context: &Context,
    ) -> Result<()> {
        let announced = || {
            let mut line = Spooled::new((context.spools)());
            line.push(announcement().to_string().as_bytes()).map(|()| Arc::new(Arc::new(line)) as _)
        };
        let name = format!("the messages of the stream {:?} since its last commit", stream.name.to_string());
        let input = Input { name, format: Syntax::Singer.into(), bytes: messages.map_or_else(announced, Ok)? };
        let recording = Recording::index(&[input], &JsonOptions::default(), context.threads)?;
        let Ok([Stream { name, may_be_empty, weight, .. }]) = <[Stream; 1]>::try_from(recording.streams()) else {
            return Err(Error::data(format!(
                "the messages have two names for the stream {:?}",
                stream.name.to_string()
            )));
        };
        self.0.push((Stream { may_be_empty, weight, ..stream }, Some((recording, name.table))));
        Ok(())
    }
}

impl Source for Segment {
    fn streams(&self) -> Result<Vec<Stream>> {
        Ok(self.0.iter().map(|(stream, _)| stream.clone()).collect())
    }

    fn open(&self, stream: &Stream, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        let found = self.0.iter().find(|(own, _)| own.name == stream.name).and_then(|(_, messages)| messages.as_ref());
        let (recording, name) =
            found.ok_or_else(|| Error::system(format!("the tap has sent nothing of {}", stream.name)))?;
        recording.open(name, wishes)
    }
}
