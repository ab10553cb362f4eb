//! A row's file as the body of its request, streamed from where it is kept.

use std::io::{Cursor, Read};
use std::path::{Component, Path};
use std::sync::Arc;

use base64::Engine;
use transship_core::{Error, Result, id};
use transship_formats::Stored;

use super::options::Upload;
use super::outlet::Outlet;
use super::request::parse;
use super::route::FILE;
use crate::files::Location;
use crate::http::client::Payload;
use crate::http::json::{Json, plain, quoted};
use crate::http::template::{Values, fill_text};

const ANY_BYTES: &str = "application/octet-stream";
/// A multiple of three, so that only the last block is padded.
const ENCODED_AT_ONCE: u64 = 48 << 10;

struct Base64 {
    bytes: Box<dyn Read + Send>,
    block: Cursor<String>,
}

impl Read for Base64 {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        if self.block.position() == self.block.get_ref().len() as u64 {
            let mut bytes = Vec::new();
            (&mut self.bytes).take(ENCODED_AT_ONCE).read_to_end(&mut bytes)?;
            self.block = Cursor::new(base64::prelude::BASE64_STANDARD.encode(bytes));
        }
        self.block.read(buffer)
    }
}

fn open(files: &Location, path: &str) -> Result<Arc<dyn Stored>> {
    if !Path::new(path).components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        || path.contains('\0')
    {
        return Err(Error::data(format!("the file {path:?} is not a path within {files}")));
    }
    let file = files.join(path);
    let stat = file.stat()?.ok_or_else(|| Error::data(format!("there is no file {file}")))?;
    Ok(file.storage.open(&file.path, &stat))
}

fn between([before, after]: [String; 2], file: Arc<dyn Stored>, media_type: &str, is_encoded: bool) -> Payload {
    let size = if is_encoded { file.size().div_ceil(3) * 4 } else { file.size() } + (before.len() + after.len()) as u64;
    let open = move || -> Result<Box<dyn Read + Send>> {
        let bytes = file.read_from(0).map_err(|cause| Error::io("read", "a file to upload", cause))?;
        let bytes = if is_encoded { Box::new(Base64 { bytes, block: Cursor::default() }) } else { bytes };
        Ok(Box::new(Cursor::new(before.clone()).chain(bytes).chain(Cursor::new(after.clone()))))
    };
    Payload::streamed(media_type, size, Arc::new(open))
}

/// As browsers write a name in a form.
fn form_name(name: &str) -> String {
    name.replace('"', "%22").replace('\r', "%0D").replace('\n', "%0A").replace('\\', "%5C")
}

impl Outlet<'_> {
    pub fn upload(&self, upload: &Upload, files: &Location, row: &str, values: &Values) -> Result<Payload> {
        let filled = |text: &Option<String>| -> Result<Option<String>> {
            Ok(text.as_ref().map(|text| fill_text(text, values)).transpose()?.filter(|text| !text.is_empty()))
        };
        let path = fill_text(&upload.file, values)?;
        let file = (!path.is_empty()).then(|| open(files, &path)).transpose()?;
        let media_type =
            filled(&upload.media_type)?.filter(|text| text.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
        let media_type = media_type.as_deref().unwrap_or(ANY_BYTES);
        // No content can foresee it, and it is the same for each sending of the request.
        let mark = id::digest(&format!("{row} {path}")) + &id::digest(&format!("{path} {row}"));
        match (&upload.field, file) {
            (Some(field), file) => {
                let (body, mut form) = (self.record_body(row, values)?, String::new());
                let part =
                    |name: &str| format!("--{mark}\r\nContent-Disposition: form-data; name=\"{}\"", form_name(name));
                if let Json::Object(_, members) = parse(&body)? {
                    let others = members.iter().filter(|(name, value)| *name != field && value.get() != "null");
                    form.extend(
                        others.map(|(name, value)| format!("{}\r\n\r\n{}\r\n", part(name), plain(value.get()))),
                    );
                }
                let (whole_type, end) = (format!("multipart/form-data; boundary={mark}"), format!("--{mark}--\r\n"));
                let Some(file) = file else { return Ok(Payload::of(&whole_type, form + &end)) };
                let name = filled(&upload.name)?.unwrap_or_else(|| files.join(&path).name());
                form += &format!(
                    "{}; filename=\"{}\"\r\nContent-Type: {media_type}\r\n\r\n",
                    part(field),
                    form_name(&name)
                );
                Ok(between([form, format!("\r\n{end}")], file, &whole_type, false))
            }
            (None, None) if upload.base64 => Ok(Payload::json(self.record_body(row, values)?)),
            (None, Some(file)) if upload.base64 => {
                let mut values = values.clone();
                values.insert(FILE.to_owned(), quoted(&mark));
                let body = self.record_body(row, &values)?;
                let (before, after) = body
                    .split_once(&mark)
                    .filter(|(_, after)| !after.contains(&mark))
                    .ok_or_else(|| Error::usage("the `body` must have {file} once"))?;
                Ok(between([before.to_owned(), after.to_owned()], file, "application/json", true))
            }
            (None, Some(file)) => Ok(between(Default::default(), file, media_type, false)),
            (None, None) => Err(Error::data("it has no file to upload")),
        }
    }
}
