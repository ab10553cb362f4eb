//! XML, fixed-width text, zip archives, and JSON by path.

mod archives;
mod fixed;
mod json_paths;
mod xml;

use serde_json::Value;

use crate::support::Sandbox;

/// What a copy of one file prints.
#[track_caller]
fn rows_of(name: &str, content: impl AsRef<[u8]>, settings: &str) -> Value {
    Sandbox::new().write(name, content).copy(&format!("{name} - {settings}")).rows().into()
}

/// How many splits the file is read in, once its types have settled.
fn splits(sandbox: &Sandbox, connection: impl FnOnce(&mut transship_connectors::Connection), name: &str) -> usize {
    let mut own = transship_connectors::Connection::default();
    connection(&mut own);
    let bytes = std::sync::Arc::new(bytes::Bytes::from(std::fs::read(sandbox.path(name)).unwrap()));
    let format = transship_formats::FileName::parse(name).format(None).unwrap();
    let (inputs, wishes) = ([transship_formats::Input { name: name.to_owned(), format, bytes }], Default::default());
    let mut reading = match own.xml.rows {
        Some(_) => transship_formats::xml::open(&inputs, &own.xml, &wishes).unwrap(),
        None => transship_formats::json::open(&inputs, &own.json, &wishes).unwrap(),
    };
    reading.settle(0).unwrap();
    reading.splits().len()
}
