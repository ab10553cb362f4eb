//! Changes some cells of a workbook that people work in, and leaves every other part of it byte for byte.

mod page;
mod xml;

use std::collections::BTreeMap;
use std::io::{self, Cursor, Write};
use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use transship_core::{Error, Place, Result};
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

pub use self::page::{At, Content, Page, cell_name};
use self::xml::Element;
use super::{Kind, Sheet, Shelf, rows, scan};
use crate::{Input, Syntax};

/// The most XML in a sheet that is read or changed here.
const SHEET_BYTES: u64 = 32 << 20;

const SPREADSHEET: &str = "http://schemas.openxmlformats.org/spreadsheetml/2006/main";
const PACKAGE: &str = "http://schemas.openxmlformats.org/package/2006";
const LINKS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
const MEDIA: &str = "application/vnd.openxmlformats-officedocument.spreadsheetml";

const TYPES: &str = "[Content_Types].xml";
const BOOK: &str = "xl/workbook.xml";
const BOOK_LINKS: &str = "xl/_rels/workbook.xml.rels";
const STYLES: &str = "xl/styles.xml";
/// The number format `@`.
const AS_TEXT: &str = "49";

/// What a cell shows.
#[derive(Debug, Clone)]
pub struct Typed {
    pub kind: Kind,
    pub text: String,
}

/// A sheet's cells that have values, row by row.
pub type Grid = BTreeMap<At, Typed>;

pub struct Editor {
    name: String,
    zip: Option<ZipArchive<Cursor<Bytes>>>,
    sheets: Vec<Sheet>,
    /// The parts other than sheets that are written anew, by their paths.
    parts: IndexMap<String, Element>,
    /// By the sheet's name in lower case, each with its path.
    pages: IndexMap<String, (String, Page)>,
}

/// The parts of a workbook that has no sheet yet.
fn blank() -> [(&'static str, String); 5] {
    let links = |kind: &str, target: &str| {
        let link = format!(r#"<Relationship Id="rId1" Type="{LINKS}/{kind}" Target="{target}"/>"#);
        format!(r#"<Relationships xmlns="{PACKAGE}/relationships">{link}</Relationships>"#)
    };
    let types = format!(
        r#"<Types xmlns="{PACKAGE}/content-types"><Default Extension="xml" ContentType="application/xml"/>
<Default Extension="rels" ContentType="application/vnd.openxmlformats-package.relationships+xml"/>
<Override PartName="/{BOOK}" ContentType="{MEDIA}.sheet.main+xml"/>
<Override PartName="/{STYLES}" ContentType="{MEDIA}.styles+xml"/></Types>"#
    );
    let plain = r#"<xf numFmtId="0" fontId="0" fillId="0" borderId="0""#;
    let styles = format!(
        r#"<styleSheet xmlns="{SPREADSHEET}"><fonts count="1"><font><sz val="11"/><name val="Calibri"/></font></fonts>
<fills count="2"><fill><patternFill patternType="none"/></fill><fill><patternFill patternType="gray125"/></fill></fills>
<borders count="1"><border><left/><right/><top/><bottom/><diagonal/></border></borders>
<cellStyleXfs count="1">{plain}/></cellStyleXfs><cellXfs count="1">{plain} xfId="0"/></cellXfs>
<cellStyles count="1"><cellStyle name="Normal" xfId="0" builtinId="0"/></cellStyles></styleSheet>"#
    );
    let book = format!(r#"<workbook xmlns="{SPREADSHEET}"><bookViews><workbookView/></bookViews><sheets/></workbook>"#);
    let root = links("officeDocument", BOOK);
    [(TYPES, types), ("_rels/.rels", root), (BOOK, book), (BOOK_LINKS, links("styles", "styles.xml")), (STYLES, styles)]
}

/// The place of an element in one of the lists of styles. It is added unless one there is written the same.
fn intern(styles: &mut Element, list: &str, wanted: Element) -> Option<usize> {
    let (list, written) = (styles.child_mut(list)?, wanted.to_string());
    let found = list.elements().position(|own| own.to_string() == written);
    Some(found.unwrap_or_else(|| list.push(wanted)))
}

fn text_style(styles: &mut Element, font: usize) -> Option<usize> {
    let mut style = Element::new("xf", &[("numFmtId", AS_TEXT), ("fontId", &font.to_string())]);
    [("fillId", 0), ("borderId", 0), ("xfId", 0), ("applyNumberFormat", 1), ("applyFont", 1)]
        .into_iter()
        .for_each(|(key, value)| style.set(key, value));
    intern(styles, "cellXfs", style)
}

impl Editor {
    /// `name` is for messages. Without `bytes`, it is a new workbook.
    pub fn open(name: &str, bytes: Option<Vec<u8>>) -> Result<Self> {
        let (parts, pages) = (IndexMap::new(), IndexMap::new());
        let mut editor = Self { name: name.to_owned(), zip: None, sheets: Vec::new(), parts, pages };
        let Some(bytes) = bytes.map(Bytes::from) else {
            let parsed = blank().into_iter().map(|(path, xml)| Ok((path.to_owned(), editor.parse(&xml)?)));
            editor.parts = parsed.collect::<Result<_>>()?;
            return Ok(editor);
        };
        let input = Input { name: name.to_owned(), format: Syntax::Xlsx.into(), bytes: Arc::new(bytes.clone()) };
        editor.sheets = Shelf::default().sheets(&input)?;
        editor.zip = Some(ZipArchive::new(Cursor::new(bytes)).map_err(|cause| editor.unfit(cause))?);
        Ok(editor)
    }

    fn unfit(&self, cause: impl std::fmt::Display) -> Error {
        Error::data(format!("the workbook cannot be changed: {cause}"))
            .at(Place::source(&self.name))
            .hint("open it, and save it as an Excel workbook (.xlsx)")
    }

    fn parse(&self, xml: &str) -> Result<Element> {
        let mut root = Element::parse(xml).map_err(|cause| self.unfit(cause))?;
        match root.get("xmlns") {
            Some(strict) if strict.contains("purl.oclc.org") => return Err(self.unfit("it is in Strict Open XML")),
            Some(_) => {}
            // Its own elements have a prefix, and those that are added have none.
            None => root.set("xmlns", SPREADSHEET),
        }
        Ok(root)
    }

    /// Gives the path and the tree of one of the archive's parts.
    fn load(&self, place: Option<usize>) -> Result<(String, Element)> {
        let read = || -> io::Result<_> {
            let (mut zip, place) = self.zip.clone().zip(place).ok_or(io::Error::other("a part of it is missing"))?;
            let part = zip.by_index(place)?;
            let path = String::from_utf8_lossy(part.name_raw()).into_owned();
            Ok((path, io::read_to_string(io::Read::take(part, SHEET_BYTES))?))
        };
        let (path, xml) = read().map_err(|cause| self.unfit(cause))?;
        Ok((path, self.parse(&xml)?))
    }

    fn place_of(&self, path: &str) -> Option<usize> {
        self.zip.as_ref()?.file_names_raw().position(|own| own.eq_ignore_ascii_case(path.as_bytes()))
    }

    fn part(&mut self, path: &str) -> Result<&mut Element> {
        if !self.parts.contains_key(path) {
            let (_, root) = self.load(self.place_of(path))?;
            self.parts.insert(path.to_owned(), root);
        }
        Ok(&mut self.parts[path])
    }

    fn sheet(&self, name: &str) -> Result<Option<&Sheet>> {
        match self.sheets.iter().find(|sheet| sheet.name.to_lowercase() == name.to_lowercase()) {
            Some(sheet) if sheet.findings.bytes > SHEET_BYTES => {
                let why = format!("the sheet {name:?} takes more than {} MiB", SHEET_BYTES >> 20);
                Err(scan::too_large(why).at(Place::source(&self.name)))
            }
            found => Ok(found),
        }
    }

    /// In any letter case.
    pub fn has(&self, name: &str) -> bool {
        self.pages.contains_key(&name.to_lowercase()) || !matches!(self.sheet(name), Ok(None))
    }

    /// As they were when the workbook was opened. A sheet that it lacked has none.
    pub fn cells(&self, name: &str) -> Result<Grid> {
        let (mut grid, mut bytes) = (Grid::new(), 0);
        let Some(sheet) = self.sheet(name)? else { return Ok(grid) };
        rows::walk(sheet, |row, _| {
            bytes += row.bytes() as u64;
            if bytes > SHEET_BYTES {
                return Err(scan::too_large(format!("the texts of the sheet {name:?} are too long")));
            }
            grid.extend(row.cells.iter().map(|cell| {
                let text = String::from_utf8_lossy(row.text(cell)).into_owned();
                ((row.number - 1, cell.column as u32), Typed { kind: cell.kind, text })
            }));
            Ok(true)
        })?;
        Ok(grid)
    }

    /// Adds a sheet after the others, unless there is one of that name, and writes its first row.
    ///
    /// Each column has a heading, a width, and whether what is typed into it stays text.
    pub fn head(&mut self, name: &str, columns: &[(&str, u32, bool)], is_hidden: bool) -> Result<()> {
        let styles = self.part(STYLES)?;
        let bold = Element::new("font", &[]).holding(r#"<b/><sz val="11"/><name val="Calibri"/>"#.to_owned());
        let heading = intern(styles, "fonts", bold).and_then(|font| text_style(styles, font));
        let text = text_style(styles, 0);
        if !self.has(name) {
            let column = |((_, width, is_text), at): (&(&str, u32, bool), u32)| {
                let style = text.filter(|_| *is_text).unwrap_or(0);
                format!(r#"<col min="{at}" max="{at}" width="{width}" style="{style}" customWidth="1"/>"#)
            };
            let root = self.parse(&format!(
                r#"<worksheet xmlns="{SPREADSHEET}"><dimension ref="A1"/><sheetViews><sheetView workbookViewId="0">
<pane ySplit="1" topLeftCell="A2" activePane="bottomLeft" state="frozen"/></sheetView></sheetViews>
<cols>{}</cols><sheetData/></worksheet>"#,
                columns.iter().zip(1..).map(column).collect::<String>()
            ))?;
            let path = self.enlist(name, is_hidden)?;
            self.pages.insert(name.to_lowercase(), (path, Page::new(root, text)));
        }
        let page = self.page(name)?;
        for ((title, ..), column) in columns.iter().zip(0..) {
            page.set_in_style((0, column), Content::Text(title), heading);
        }
        Ok(())
    }

    /// Tells the workbook of a new sheet, and gives the path of its part.
    fn enlist(&mut self, name: &str, is_hidden: bool) -> Result<String> {
        let ids = self.part(BOOK)?.child("sheets").into_iter().flat_map(Element::elements);
        let mut id = ids
            .filter_map(|sheet| sheet.get("sheetId")?.parse::<u32>().ok())
            .max()
            .map_or(1, |last| u64::from(last) + 1);
        let links = self.part(BOOK_LINKS)?.to_string();
        while links.contains(&format!("sheet{id}")) || self.place_of(&format!("xl/worksheets/sheet{id}.xml")).is_some()
        {
            id += 1;
        }
        let (link, target) = (format!("sheet{id}"), format!("worksheets/sheet{id}.xml"));
        let mut sheet = Element::new("sheet", &[("name", name), ("sheetId", &id.to_string())]);
        [("state", if is_hidden { "hidden" } else { "visible" }), ("xmlns:r", LINKS), ("r:id", &link)]
            .into_iter()
            .for_each(|(key, value)| sheet.set(key, value));
        self.part(BOOK)?.child_mut("sheets").map(|sheets| sheets.push(sheet));
        let (kind, media) = (format!("{LINKS}/worksheet"), format!("{MEDIA}.worksheet+xml"));
        self.part(BOOK_LINKS)?
            .push(Element::new("Relationship", &[("Id", &link), ("Type", &kind), ("Target", &target)]));
        self.part(TYPES)?
            .push(Element::new("Override", &[("PartName", &format!("/xl/{target}")), ("ContentType", &media)]));
        Ok(format!("xl/{target}"))
    }

    /// A sheet that is there or has been added, to change it.
    pub fn page(&mut self, name: &str) -> Result<&mut Page> {
        let key = name.to_lowercase();
        if !self.pages.contains_key(&key) {
            let (path, root) = self.load(self.sheet(name)?.map(|sheet| sheet.findings.part))?;
            let page = Page::new(root, text_style(self.part(STYLES)?, 0));
            self.pages.insert(key.clone(), (path, page));
        }
        Ok(&mut self.pages[&key].1)
    }

    /// The whole file. `None` if nothing was changed.
    pub fn finish(mut self) -> Result<Option<Vec<u8>>> {
        let changed: Vec<_> = self.pages.drain(..).map(|(_, page)| page).filter(|(_, page)| page.is_changed).collect();
        if changed.is_empty() {
            return Ok(None);
        }
        self.parts.extend(changed.into_iter().map(|(path, page)| (path, page.finish())));
        let pack = || -> io::Result<Vec<u8>> {
            let mut out = ZipWriter::new(Cursor::new(Vec::new()));
            let rewritten: Vec<usize> = self.parts.keys().filter_map(|path| self.place_of(path)).collect();
            for (path, root) in &self.parts {
                out.start_file(path, SimpleFileOptions::default())?;
                out.write_all(
                    format!("<?xml version=\"1.0\" encoding=\"UTF-8\" standalone=\"yes\"?>\n{root}").as_bytes(),
                )?;
            }
            if let Some(mut zip) = self.zip.clone() {
                for place in (0..zip.len()).filter(|place| !rewritten.contains(place)) {
                    out.raw_copy_file(zip.by_index_raw(place)?)?;
                }
            }
            Ok(out.finish()?.into_inner())
        };
        pack().map(Some).map_err(|cause| self.unfit(cause))
    }
}
