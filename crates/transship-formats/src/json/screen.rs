//! Tries a row apart from all others, so that a bad one leaves no trace in the types.

use transship_core::{Error, Wishes};

use super::cursor::{Cursor, Step, Stop};
use super::shape::{Counter, Members, Shape};
use crate::text::{self, Declared};
use crate::value::Spelling;
use crate::value::number::Notation;

/// The declared types among some columns, each with its column's place.
pub struct Declarations {
    columns: Vec<(usize, Declared)>,
    unquoted: Vec<u8>,
}

impl Declarations {
    pub fn new(wishes: &Wishes, names: &[impl AsRef<str>]) -> Self {
        let declare = |(index, declared)| {
            let name = Some(AsRef::<str>::as_ref(&names[index])).filter(|name| (wishes.selects)(name))?;
            Some((
                index,
                Declared::new(name, declared, &[Spelling { numbers: Notation::Plain, ..Spelling::default() }])?,
            ))
        };
        let columns = wishes.declared_types(names).into_iter().enumerate().filter_map(declare).collect();
        Self { columns, unquoted: Vec::new() }
    }

    /// The first column whose value does not fit. `value_at` says where in `bytes` a column's value starts.
    pub fn misfit(&mut self, bytes: &[u8], value_at: impl Fn(usize) -> Option<usize>) -> Option<(usize, Error)> {
        self.columns.iter_mut().find_map(|(index, declared)| {
            let value = Cursor::new(bytes.get(value_at(*index)?..)?).skip().ok().filter(|value| value != b"null")?;
            let text = super::unquote(value, &mut self.unquoted);
            (!declared.takes(text)).then(|| (*index, text::unfit(&declared.field, text)))
        })
    }
}

pub struct Screen<'a> {
    wishes: &'a Wishes,
    seen: Members,
    objects: Counter,
    /// For the keys in `seen`, when there were so many.
    declarations: (usize, Declarations),
    /// The last row as it is written and its error, if a value did not fit.
    pub refusal: Option<(String, Error)>,
    /// The keys whose values did not fit.
    pub refused_keys: Members,
}

impl<'a> Screen<'a> {
    pub fn new(wishes: &'a Wishes) -> Self {
        Self {
            wishes,
            seen: Members::default(),
            objects: Counter::default(),
            declarations: (0, Declarations::new(wishes, &[""; 0])),
            refusal: None,
            refused_keys: Members::default(),
        }
    }

    pub fn check(&mut self, cursor: &mut Cursor) -> Step {
        let (first, start, before) = (cursor.peek(), cursor.at, self.objects);
        if first != b'{' {
            return Err(Stop::NotObject);
        }
        let known = self.seen.len();
        Shape::observe_row(&mut self.seen, cursor, &mut self.objects).inspect_err(|_| self.seen.truncate(known))?;
        if self.declarations.0 != self.seen.len() && !self.wishes.declared.is_empty() {
            let names = Vec::from_iter(self.seen.keys().map(|key| String::from_utf8_lossy(key)));
            self.declarations = (names.len(), Declarations::new(self.wishes, &names));
        }
        let misfit = self.declarations.1.misfit(cursor.bytes, |index| self.seen[index].value_after(before));
        let Some((index, error)) = misfit else { return Ok(()) };
        self.refused_keys.extend(self.seen.get_index(index).map(|(key, _)| (key.clone(), Shape::default())));
        self.refusal = Some((String::from_utf8_lossy(&cursor.bytes[start..cursor.at]).into_owned(), error));
        Err(Stop::Misfit)
    }
}
