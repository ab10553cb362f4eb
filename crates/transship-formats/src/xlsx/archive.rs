//! A workbook's zip archive: its bytes, and its parts checked before the library loads them without limits.

use std::collections::HashMap;
use std::fmt::Display;
use std::io::BufReader;

use calamine::Dimensions;
use quick_xml::XmlVersion;
use quick_xml::events::Event;
use transship_core::{Error, Place, Result};
use zip::ZipArchive;

use super::scan::{self, Budget, Findings};
use crate::archive::is_bomb;
use crate::blocks::Blocks;

/// The ends of the names of the parts that are loaded whole.
const LOADED: [&str; 4] = ["sharedstrings.xml", "styles.xml", "theme1.xml", ".rels"];

impl Blocks {
    pub(super) fn damaged(&self, cause: impl Display) -> Error {
        self.failure().unwrap_or_else(|| {
            Error::data(format!("the file is cut short, damaged or not an xlsx workbook: {cause}"))
                .at(Place::source(&self.name))
                .hint("fetch it again, or open it and save it as an Excel workbook (.xlsx)")
        })
    }
}

type Attributes = HashMap<String, String>;

pub struct Archive {
    zip: ZipArchive<Blocks>,
    blocks: Blocks,
    /// Each part's place, by its [`plain`] name.
    parts: HashMap<String, usize>,
    budget: Budget,
}

fn plain(path: &str) -> String {
    path.replace('\\', "/").trim_start_matches('/').to_ascii_lowercase()
}

/// A part's folder, with its slash, and the path of the part that has its links.
fn links_of(path: &str) -> (&str, String) {
    let (folder, name) = path.split_at(path.rfind('/').map_or(0, |at| at + 1));
    (folder, format!("{folder}_rels/{name}.rels"))
}

/// The path that a link leads to from `folder`.
fn follow(folder: &str, target: &str) -> String {
    match target.strip_prefix("../").filter(|_| !folder.is_empty()) {
        Some(rest) => follow(links_of(folder.trim_end_matches('/')).0, rest),
        None if target.starts_with('/') => target.to_owned(),
        None => format!("{folder}{target}"),
    }
}

impl Archive {
    pub fn open(blocks: &Blocks) -> Result<Self> {
        let zip = ZipArchive::new(blocks.clone()).map_err(|cause| blocks.damaged(cause))?;
        let names = zip.file_names_raw().map(|name| plain(&String::from_utf8_lossy(name)));
        let parts: HashMap<String, usize> = names.zip(0..).collect();
        if parts.len() < zip.len() {
            return Err(blocks.damaged("two of its parts have one name"));
        }
        Ok(Self { zip, blocks: blocks.clone(), parts, budget: Budget::default() })
    }

    fn place(&self, path: &str) -> Result<usize> {
        self.parts.get(&plain(path)).copied().ok_or_else(|| self.blocks.damaged(format!("it has no {path:?}")))
    }

    /// Reads a part to its end, where its checksum is.
    fn check(&mut self, place: usize, is_sheet: bool) -> Result<Findings> {
        let part = self.zip.by_index(place).map_err(|cause| self.blocks.damaged(cause))?;
        let (size, packed) = (part.size(), part.compressed_size().min(self.blocks.bytes.size()));
        let scanned = match is_bomb(size, packed) {
            true => Err(scan::too_large(format!("{packed} bytes of it unpack to {} MiB", size >> 20))),
            false => scan::part(part, size, is_sheet, &mut self.budget, |cause| self.blocks.damaged(cause)),
        };
        scanned.map_err(|error| error.at(Place::source(&self.blocks.name)))
    }

    /// The attributes of each element of a name.
    fn elements(&mut self, path: &str, name: &str) -> Result<Vec<Attributes>> {
        let place = self.place(path)?;
        self.check(place, false)?;
        let mut read = || -> Result<_, Box<dyn std::error::Error>> {
            let mut xml = quick_xml::Reader::from_reader(BufReader::new(self.zip.by_index(place)?));
            let (mut buffer, mut elements) = (Vec::new(), Vec::new());
            loop {
                buffer.clear();
                match xml.read_event_into(&mut buffer)? {
                    Event::Start(element) | Event::Empty(element) if element.local_name().as_ref() == name => {
                        let mut attributes = Attributes::new();
                        for attribute in element.attributes() {
                            let attribute = attribute?;
                            let value = attribute.normalized_value(XmlVersion::Implicit1_0)?.into_owned();
                            attributes.insert(attribute.key.local_name().as_ref().to_owned(), value);
                        }
                        elements.push(attributes);
                    }
                    Event::Eof => return Ok(elements),
                    _ => {}
                }
            }
        };
        read().map_err(|cause| self.blocks.damaged(cause))
    }

    /// See [`Findings::table`].
    fn table(&mut self, sheet: &str) -> Result<Option<Dimensions>> {
        let (folder, links) = links_of(sheet);
        let mut links =
            if self.parts.contains_key(&plain(&links)) { self.elements(&links, "Relationship")? } else { Vec::new() };
        links.retain(|link| link.get("Type").is_some_and(|kind| kind.ends_with("/relationships/table")));
        let path = links.first().filter(|_| links.len() == 1).and_then(|link| link.get("Target"));
        let Some(path) = path.map(|path| follow(folder, path)).filter(|path| self.parts.contains_key(&plain(path)))
        else {
            return Ok(None);
        };
        let table = self.elements(&path, "table")?.pop().unwrap_or_default();
        let has_header = table.get("headerRowCount").is_none_or(|count| count != "0");
        Ok(table.get("ref").filter(|_| has_header).and_then(|range| scan::range(range)))
    }

    /// Checks every part that is read, and gives what was found in each sheet, in the workbook's order.
    pub fn sheets(&mut self) -> Result<Vec<Findings>> {
        let is_loaded = |name: &String| LOADED.iter().any(|end| name.ends_with(end));
        let loaded: Vec<usize> = self.parts.iter().filter(|(name, _)| is_loaded(name)).map(|(_, at)| *at).collect();
        loaded.into_iter().try_for_each(|place| self.check(place, false).map(drop))?;
        let target = |links: &[Attributes], key: &str, fits: &dyn Fn(&String) -> bool| {
            let link = links.iter().rfind(|link| link.get(key).is_some_and(fits));
            link.and_then(|link| link.get("Target").cloned()).unwrap_or_default()
        };
        let links = self.elements("_rels/.rels", "Relationship")?;
        let book = target(&links, "Type", &|kind| kind.ends_with("/relationships/officeDocument"));
        let (folder, links) = links_of(&book);
        let links = self.elements(&links, "Relationship")?;
        let sheets = self.elements(&book, "sheet")?;
        let check = |sheet: Attributes| {
            let path = follow(folder, &target(&links, "Id", &|id| Some(id) == sheet.get("id")));
            let place = self.place(&path)?;
            Ok(Findings { part: place, table: self.table(&path)?, ..self.check(place, true)? })
        };
        sheets.into_iter().map(check).collect()
    }
}
