//! Checks Singer messages as they come, and sorts them into their streams.

use std::collections::HashMap;
use std::io::{ErrorKind, Read};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use transship_core::{Error, Place, Result, excerpt, limits};
use transship_formats::singer::{Line, LineReader, Message, Verdict, prune, quote_non_finite};
use transship_transform::Paths;

use super::gathered::{Gathered, Kind};
use super::{batch, schema};
use crate::Context;

const READ_BYTES: usize = 64 << 10;
/// A tap writes a line at a time, and pays for waking its reader each time. So the reader lets some pile up.
const NAP: Duration = Duration::from_millis(1);
/// The keys of an object may be data, and never come again.
const MOST_VERDICTS: usize = 50_000;

/// For a stream as messages name it: its name here and its selected fields, or `None` if it is not wanted.
pub type Router = Box<dyn Fn(&str) -> Option<(String, Option<Paths>)> + Send>;

type Map<K, V> = HashMap<K, V, foldhash::fast::RandomState>;

struct Route {
    stream: usize,
    has_schema: bool,
    fields: Option<Paths>,
    verdicts: Map<Vec<u8>, Verdict>,
    line: Vec<u8>,
}

fn unreadable(what: &str) -> impl Fn(serde_json::Error) -> Error {
    move |cause| Error::data(format!("the {what} message cannot be read: {cause}"))
}

fn no_message(line: &[u8], is_last: bool) -> Error {
    let why = match serde_json::from_slice::<Value>(line) {
        _ if !line.starts_with(b"{") => {
            // Whole words, since half a secret would not be recognised.
            let end = line.iter().take(50).rposition(u8::is_ascii_whitespace).unwrap_or(0);
            format!("it starts with {}", excerpt(if line.len() > 50 { &line[..end] } else { line }))
        }
        Ok(_) => "it lacks its `type`, its `stream`, or an object as its `record`".to_owned(),
        Err(_) if is_last => return Error::data("the last line is cut short: it ends in the middle of a message"),
        Err(cause) => cause.to_string().replace("line 1 column", "byte"),
    };
    Error::data(format!("the line is not a Singer message in JSON; {why}"))
        .hint("a tap may print only messages on standard output; its log belongs on standard error")
}

impl Route {
    /// `parts` are a RECORD message: what comes before its record, that, and the rest.
    fn record(&mut self, [start, record, end]: [&[u8]; 3], version: Option<i128>, into: &mut Gathered) -> Result<()> {
        let Self { fields, verdicts, line, .. } = self;
        line.clear();
        line.extend_from_slice(start);
        if let Some(fields) = fields {
            let mut judge = |path: &[u8]| {
                verdicts.get(path).copied().unwrap_or_else(|| {
                    let text = String::from_utf8_lossy(path);
                    let keys: Vec<&str> = text.split('\0').skip(1).collect();
                    let verdict = Verdict { is_kept: fields.keeps(&keys), looks_inside: fields.reaches_inside() };
                    (verdicts.len() < MOST_VERDICTS).then(|| verdicts.insert(path.to_vec(), verdict));
                    verdict
                })
            };
            prune(record, &mut judge, line).ok_or_else(|| Error::data("the record is not valid JSON"))?;
        } else {
            line.extend_from_slice(record);
        }
        line.extend_from_slice(end);
        into.push(self.stream, Kind::Record(version), line)
    }

    fn schema(&mut self, line: &[u8], into: &mut Gathered) -> Result<()> {
        let mut message: Value = serde_json::from_slice(line).map_err(unreadable("SCHEMA"))?;
        if message["key_properties"].is_string() {
            message["key_properties"] = json!([message["key_properties"].take()]);
        }
        self.has_schema = true;
        let key: Vec<String> = Vec::deserialize(&message["key_properties"]).unwrap_or_default();
        if let Some(fields) = &mut self.fields {
            fields.add_key(&key);
            schema::prune(&mut message["schema"], fields);
            self.verdicts.clear();
        }
        into.push(self.stream, Kind::Schema(key), message.to_string().as_bytes())
    }
}

pub struct Intake {
    /// Where the messages come from, as errors show it.
    name: String,
    router: Router,
    routes: Map<Arc<str>, Option<Route>>,
    reader: LineReader,
    lines: u64,
    context: Context,
}

impl Intake {
    pub fn new(name: String, router: Router, context: &Context) -> Self {
        Self { name, router, routes: Map::default(), reader: LineReader::default(), lines: 0, context: context.clone() }
    }

    /// Reads to the end, or to the first bad line.
    pub fn read(&mut self, mut input: impl Read, into: &Mutex<Gathered>) -> Result<()> {
        let (mut block, mut unfinished) = (vec![0; READ_BYTES], Vec::new());
        loop {
            let count = match input.read(&mut block) {
                Ok(0) => return self.line(&unfinished, true, &mut into.lock()),
                Err(cause) if cause.kind() == ErrorKind::Interrupted => continue,
                read => read.map_err(|cause| Error::io("read", &self.name, cause))?,
            };
            let (mut gathered, mut start) = (into.lock(), 0);
            for end in memchr::memchr_iter(b'\n', &block[..count]) {
                if unfinished.is_empty() {
                    self.line(&block[start..end], false, &mut gathered)?;
                } else {
                    unfinished.extend_from_slice(&block[start..end]);
                    self.line(&std::mem::take(&mut unfinished), false, &mut gathered)?;
                }
                start = end + 1;
            }
            drop(gathered);
            unfinished.extend_from_slice(&block[start..count]);
            if unfinished.len() > limits::ROW_BYTES {
                let error =
                    Error::data(format!("a message is longer than {} MB, which is the limit", limits::ROW_BYTES >> 20));
                return Err(error.at(Place::line(&self.name, self.lines + 1)));
            }
            if count < READ_BYTES / 16 {
                std::thread::sleep(NAP);
            }
        }
    }

    fn line(&mut self, line: &[u8], is_last: bool, into: &mut Gathered) -> Result<()> {
        self.lines += 1;
        let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line).trim_ascii();
        let outcome = match self.reader.read(line) {
            Some(Line::OfStream { stream, version, message }) => self.message(&stream, version, message, line, into),
            Some(Line::State(value)) => {
                into.state = Some(value);
                into.mark();
                Ok(())
            }
            Some(Line::Other) => Ok(()),
            None if line.is_empty() => Ok(()),
            None => {
                let quoted = quote_non_finite(line).unwrap_or_default();
                match self.reader.read(&quoted) {
                    Some(Line::OfStream { stream, version, message }) => {
                        self.message(&stream, version, message, &quoted, into)
                    }
                    _ => Err(no_message(line, is_last)),
                }
            }
        };
        outcome.map_err(|error| error.at(Place::line(&self.name, self.lines)))
    }

    fn message(
        &mut self,
        stream: &Arc<str>,
        version: Option<i128>,
        message: Message,
        line: &[u8],
        into: &mut Gathered,
    ) -> Result<()> {
        let route = self.routes.entry(stream.clone()).or_insert_with(|| {
            let (name, fields) = (self.router)(stream)?;
            Some(Route {
                stream: into.admit(&name),
                has_schema: false,
                fields,
                verdicts: Map::default(),
                line: Vec::new(),
            })
        });
        let Some(route) = route else { return Ok(()) };
        match message {
            Message::Schema => route.schema(line, into),
            Message::ActivateVersion => into.push(route.stream, Kind::Activation(version), line),
            _ if !route.has_schema => {
                Err(Error::data(format!("a record of the stream {stream:?} comes before its schema"))
                    .hint("a tap must send a stream's SCHEMA message first"))
            }
            Message::Record(_) if route.fields.is_none() => into.push(route.stream, Kind::Record(version), line),
            Message::Record(at) => route.record([&line[..at.start], &line[at.clone()], &line[at.end..]], version, into),
            Message::Batch => {
                let start = format!(r#"{{"type":"RECORD","stream":{},"record":"#, Value::from(&**stream));
                let batch = serde_json::from_slice(line).map_err(unreadable("BATCH"))?;
                batch::read(&batch, &self.context, &mut |record| {
                    route.record([start.as_bytes(), record, b"}"], None, into)
                })
            }
        }
    }
}
