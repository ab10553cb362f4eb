//! The messages of one commit, as a source.
//!
//! No batch shows what later ones hold, so a column is JSON unless its type is given or an option looks at its values.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use arrow_select::concat::concat_batches;
use indexmap::{IndexMap, IndexSet};
use transship_core::{BadRow, Chunk, ColumnType, Emit, Message, Place, Reading, Result, Source, Split, Stream, Wishes};
use transship_formats::value::json_string;
use transship_formats::{Input, Syntax, json};
use transship_transform::nested::Nesting;

use super::screen::members;
use super::unit::Unit;
use crate::StreamOptions;

#[derive(Default)]
pub struct Batch {
    streams: Vec<Stream>,
    lines: bytes::Bytes,
    /// Where each message is from.
    places: Arc<[Place]>,
    /// The columns that the messages have, and those that were added.
    pub columns: IndexSet<String>,
    untyped: Vec<String>,
}

/// All that the options say about the values of columns, in lower case.
fn mentions(options: &StreamOptions) -> String {
    let sql = options.sql.iter().chain(&options.checks).map(|sql| &sql.text);
    let plugins: Vec<String> = options.transform.0.values().map(ToString::to_string).collect();
    let named = options.lookup.keys().chain(options.map.keys()).chain(options.attachments.keys()).chain(&plugins);
    let paths = options.select.iter().chain(options.columns.keys()).filter(|name| name.contains('.'));
    let all: Vec<&str> =
        sql.chain(named).chain(paths).chain(&options.key).chain(&options.partition_by).map(String::as_str).collect();
    all.join("\n").to_lowercase()
}

/// An object that is only passed on stays as it is, rather than gain its neighbours' keys.
fn is_looked_at(name: &str, is_nested: bool, mentions: &str) -> bool {
    let (name, is_word) = (name.to_lowercase(), |letter: char| letter.is_alphanumeric() || letter == '_');
    mentions.match_indices(&name).any(|(at, _)| {
        let (before, after) = (&mentions[..at], &mentions[at + name.len()..]);
        let looks_inside =
            after.trim_start_matches('"').starts_with(['.', '[', ')']) || before.trim_end_matches('"').ends_with('(');
        !before.ends_with(is_word) && !after.starts_with(is_word) && (looks_inside || !is_nested)
    })
}

impl Batch {
    pub fn listing(streams: Vec<Stream>) -> Self {
        Self { streams, ..Self::default() }
    }

    /// For rows that pass a stream's SQL by.
    pub fn rename(&mut self, name: &str) {
        let others = self.streams.iter_mut().filter(|stream| stream.name.to_string() != name);
        others.for_each(|stream| stream.name = transship_core::StreamName::dotted(name));
    }

    /// `added` columns are there even if no message has them. A destination that `is_text` needs no types to stay the same.
    pub fn new(unit: &Unit, messages: &[&Message], added: &IndexSet<String>, is_text: bool) -> Result<Self> {
        let (mut columns, mut lines) = (IndexMap::<String, bool>::new(), Vec::new());
        for message in messages {
            for (name, value) in members(&message.body)? {
                let is_nested = value.get().starts_with(['{', '[']);
                match columns.get_mut(&*name.0) {
                    Some(was_nested) => *was_nested |= is_nested,
                    None => drop(columns.insert(name.0.into_owned(), is_nested)),
                }
            }
            lines.extend(json::line(&message.body));
        }
        for name in added.iter().filter(|_| !messages.is_empty()) {
            if !columns.keys().any(|own| own.to_lowercase() == name.to_lowercase()) {
                lines.truncate(lines.len() - "}\n".len());
                lines.extend((!lines.trim_ascii_end().ends_with(b"{")).then_some(b','));
                json_string(name, &mut lines);
                lines.extend(b":null}\n");
                columns.insert(name.clone(), false);
            }
        }
        let (mentions, unnests) =
            (mentions(&unit.options), matches!(unit.options.nested, Nesting::Flatten | Nesting::Tables));
        let is_typed = |name: &str, is_nested: bool| {
            [name, &unit.options.renamed(name)].iter().any(|name| is_looked_at(name, is_nested, &mentions))
                || if is_nested { unnests } else { is_text }
        };
        let place = |(row, message): (u64, &&Message)| Place {
            row: unit.options.rejects().then_some(row),
            ..super::landing::place(&unit.source.name.to_string(), message)
        };
        Ok(Self {
            streams: vec![Stream { weight: lines.len() as u64, ..unit.source.clone() }],
            lines: lines.into(),
            places: (0..).zip(messages).map(place).collect(),
            untyped: columns
                .iter()
                .filter(|(name, is_nested)| !is_typed(name, **is_nested))
                .map(|(name, _)| name.clone())
                .collect(),
            columns: columns.into_keys().collect(),
        })
    }
}

impl Source for Batch {
    fn streams(&self) -> Result<Vec<Stream>> {
        Ok(self.streams.clone())
    }

    fn open(&self, stream: &Stream, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        let given = wishes.declared_types(&self.untyped).into_iter().zip(wishes.existing_fields(&self.untyped));
        let json = self.untyped.iter().zip(given).filter(|(_, (declared, existing))| {
            declared.is_none() && existing.is_none_or(|existing| existing.data_type().is_null())
        });
        let declared = json.map(|(name, _)| (name.clone(), ColumnType::Json)).chain(wishes.declared.clone()).collect();
        let input =
            Input { name: stream.name.to_string(), format: Syntax::Jsonl.into(), bytes: Arc::new(self.lines.clone()) };
        let mut lines =
            json::open(&[input], &json::JsonOptions::default(), &Wishes { declared, threads: 1, ..wishes.clone() })?;
        if !lines.is_settled() {
            lines.settle(0)?;
        }
        Ok(Box::new(Whole { lines, places: self.places.clone(), weight: self.lines.len() as u64 }))
    }
}

/// Gives all rows in one chunk, so that a row's place in it is the number of its message.
struct Whole {
    lines: Box<dyn Reading>,
    places: Arc<[Place]>,
    weight: u64,
}

impl Reading for Whole {
    fn schema(&self) -> SchemaRef {
        self.lines.schema()
    }

    fn splits(&self) -> Vec<Split> {
        vec![Split::whole(0, self.weight)]
    }

    fn read(&self, _: &Split, emit: Emit) -> Result<()> {
        let (mut batches, mut bad, mut before) = (Vec::new(), Vec::new(), 0);
        for split in self.lines.splits() {
            self.lines.read(&split, &mut |chunk| {
                bad.extend(chunk.bad.into_iter().map(|own| BadRow { row: before + own.row, ..own }));
                before += chunk.rows.num_rows();
                batches.push(chunk.rows);
                Ok(())
            })?;
        }
        if batches.is_empty() {
            Ok(())
        } else {
            emit(Chunk { rows: concat_batches(&self.schema(), &batches)?, reached: self.weight, bad })
        }
    }

    fn is_sparse(&self) -> bool {
        true
    }

    fn locate(&self, _: &Split, row: u64) -> Place {
        self.places.get(row as usize).cloned().unwrap_or_default()
    }
}
