//! Puts the chosen values in the place of the source's, batch by batch.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, ListArray, UInt32Array};
use arrow_buffer::OffsetBuffer;
use arrow_schema::{DataType, Field, Schema, SchemaRef};
use foldhash::HashMap;
use indexmap::IndexMap;
use transship_core::{Error, Result, excerpt, id, tag};
use transship_formats::value::{Renderer, Style};

use super::Mappings;
use super::choices::Choices;
use super::values::{self, Piece};
use crate::addition::{Addition, Bound};

/// One list's choices, ready to be applied.
pub struct Translation {
    /// Of each source value in `ids`. `None` for one that becomes null.
    places: HashMap<Vec<u8>, Option<u32>>,
    of_null: Option<u32>,
    ids: ArrayRef,
    field: Field,
    sheet: String,
    /// The same for the same choices, however the workbook is laid out.
    pub digest: String,
}

impl Translation {
    pub fn new(choices: &Choices) -> Result<Self> {
        let made: BTreeMap<_, _> =
            choices.made().map(|(value, label)| (value, label.map(|own| choices.list.id(own)))).collect();
        let (mut places, mut of_null, mut ids) = (HashMap::default(), None, Vec::new());
        for (value, id) in &made {
            let place = id.map(|_| ids.len() as u32);
            ids.extend(id);
            match value {
                Some(value) => drop(places.insert(value.as_bytes().to_vec(), place)),
                None => of_null = place,
            }
        }
        let (field, digest) = (choices.list.kind.field("item"), id::digest(&format!("{} {made:?}", choices.list.kind)));
        Ok(Self { places, of_null, ids: choices.list.typed(&ids)?, field, sheet: choices.sheet.name.clone(), digest })
    }

    /// What a column becomes.
    fn field_for(&self, source: &Field) -> Field {
        match source.data_type() {
            DataType::List(_) => Field::new_list(source.name(), self.field.clone(), true),
            _ if tag::is_json(source) => tag::json(source.name()),
            _ => self.field.clone().with_name(source.name()),
        }
    }

    fn apply(&self, source: &Field, array: &ArrayRef, unknown: impl Fn(&[u8]) -> Error) -> Result<ArrayRef> {
        let is_list = matches!(source.data_type(), DataType::List(_));
        // For each row, how many of the places are its own, and whether they make a list.
        let (mut places, mut shapes) =
            (Vec::with_capacity(array.len()), Vec::<(usize, bool)>::with_capacity(array.len()));
        values::walk(source, array, &mut |row, piece| {
            let find = |value| self.places.get(value).copied().ok_or_else(|| unknown(value).in_batch_row(row));
            match (piece, piece.value().map(find).transpose()?) {
                (Piece::List, _) => shapes.push((0, true)),
                (Piece::Whole(_), _) if is_list => shapes.push((0, false)),
                (Piece::Whole(_), place) => {
                    places.push(place.unwrap_or(self.of_null));
                    shapes.push((1, false));
                }
                // An item that is mapped to no value leaves its list.
                (Piece::Item(_), Some(None)) => {}
                (Piece::Item(_), place) => {
                    places.push(place.flatten());
                    shapes.last_mut().into_iter().for_each(|(count, _)| *count += 1);
                }
            }
            Ok(())
        })?;
        let ids = match self.ids.is_empty() {
            true => arrow_array::new_null_array(self.ids.data_type(), places.len()),
            false => arrow_select::take::take(&self.ids, &UInt32Array::from(places), None)?,
        };
        if is_list {
            let offsets = OffsetBuffer::from_lengths(shapes.iter().map(|(count, _)| *count));
            return Ok(Arc::new(ListArray::try_new(self.field.clone().into(), offsets, ids, array.nulls().cloned())?));
        }
        if tag::is_json(source) { self.as_json(&ids, &shapes) } else { Ok(ids) }
    }

    fn as_json(&self, ids: &ArrayRef, shapes: &[(usize, bool)]) -> Result<ArrayRef> {
        let ids = Renderer::new(&self.field, ids, Style::Json)?;
        let (mut texts, mut text, mut first) = (StringBuilder::new(), Vec::new(), 0);
        for &(count, is_list) in shapes {
            text.clear();
            text.extend(is_list.then_some(b'['));
            for at in first..first + count {
                text.extend((at > first).then_some(b','));
                ids.write(at, &mut text);
            }
            text.extend(is_list.then_some(b']'));
            texts.append_option((text != b"null").then(|| String::from_utf8_lossy(&text)));
            first += count;
        }
        Ok(Arc::new(texts.finish()))
    }
}

/// A stream's `map`.
pub struct Translator {
    pub columns: IndexMap<String, Arc<Translation>>,
    pub mappings: Mappings,
}

impl Translator {
    fn unknown(&self, value: &[u8], translation: &Translation) -> Error {
        self.mappings.has_met_new_value.store(true, Relaxed);
        Error::waiting(format!("{} is not mapped yet: open {}", excerpt(value), self.mappings.file())).hint(format!(
            "fill in its \"Map to\" in the sheet {:?}; `transship run` adds the values that have no row",
            translation.sheet
        ))
    }
}

impl Addition for Translator {
    fn bind(self: Arc<Self>, source: &SchemaRef) -> Result<Bound> {
        let found = values::places(&self.columns, source)?;
        let found: Vec<_> = found.into_iter().map(|(name, at)| (at, self.columns[name].clone())).collect();
        let mut fields: Vec<Field> = source.fields().iter().map(|field| field.as_ref().clone()).collect();
        found.iter().for_each(|(at, translation)| fields[*at] = translation.field_for(source.field(*at)));
        let (source, schema) = (source.clone(), Arc::new(Schema::new(fields)));
        let translated = schema.clone();
        let apply = move |rows: &mut crate::rows::Rows| {
            rows.map(|batch| {
                let mut columns = batch.columns().to_vec();
                for (at, translation) in &found {
                    let field = source.field(*at);
                    let unknown = |value: &[u8]| self.unknown(value, translation).in_column(field.name());
                    columns[*at] = translation.apply(field, batch.column(*at), unknown)?;
                }
                transship_formats::batch(&translated, columns, batch.num_rows())
            })
        };
        Ok(Bound { schema, apply: Box::new(apply) })
    }
}
