//! `json_first`, `json_all`, `json_text` and `json_texts`, for documents in which anything may repeat or be absent.

use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, ListBuilder, StringBuilder};
use datafusion::arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::logical_expr::ScalarUDF;
use transship_core::{Error, Result, tag};
use transship_formats::json::search::{self, Search};

use crate::json::documents;
use crate::kernel::{Kernel, typed};

pub fn functions() -> [ScalarUDF; 4] {
    [("json_first", false, false), ("json_all", false, true), ("json_text", true, false), ("json_texts", true, true)]
        .map(|(name, as_text, takes_all)| Find { name, as_text, takes_all }.function())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Find {
    name: &'static str,
    as_text: bool,
    takes_all: bool,
}

impl Find {
    fn item(&self) -> Field {
        if self.as_text { tag::text("item") } else { tag::json("item") }
    }
}

impl Kernel for Find {
    fn name(&self) -> String {
        self.name.to_owned()
    }

    fn field(&self, arguments: &[FieldRef]) -> Result<Field> {
        if arguments.len() < 2 || arguments[1..].iter().any(|path| path.data_type() != &DataType::Utf8) {
            return Err(Error::usage(format!("`{}` takes a document, and one or more paths as texts", self.name)));
        }
        Ok(if self.takes_all { typed(DataType::List(self.item().into())) } else { self.item() })
    }

    fn apply(&self, arguments: &[ArrayRef], fields: &[FieldRef], _: &Field) -> Result<ArrayRef> {
        let (documents, mut buffer) = (documents(&arguments[0], &fields[0])?, Vec::new());
        let mut lists = ListBuilder::new(StringBuilder::new()).with_field(self.item());
        let mut parsed = arguments[1..].iter().map(|_| Ok(("", Search::parse("")?))).collect::<Result<Vec<_>>>()?;
        for (row, document) in documents.as_string::<i32>().iter().enumerate() {
            let mut has_first = false;
            for (paths, last) in arguments[1..].iter().zip(&mut parsed) {
                let (Some(document), false) = (document, has_first || paths.is_null(row)) else { continue };
                let path = paths.as_string::<i32>().value(row);
                if last.0 != path {
                    *last = (path, Search::parse(path)?);
                }
                let end = last.1.each(document.as_bytes(), &mut |found| {
                    let found =
                        if self.as_text { search::text(found, &mut buffer) } else { str::from_utf8(found).ok() };
                    found.iter().for_each(|found| lists.values().append_value(found));
                    if found.is_some() && !self.takes_all { Break(()) } else { Continue(()) }
                });
                has_first = end.is_break();
            }
            match self.takes_all {
                true => lists.append(document.is_some()),
                false if has_first => {}
                false => lists.values().append_null(),
            }
        }
        Ok(if self.takes_all { Arc::new(lists.finish()) } else { Arc::new(lists.values().finish()) })
    }
}
