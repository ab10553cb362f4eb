//! One sheet that is being changed. No cell ever moves, so comments, colours and formulas stay with theirs.

use std::collections::BTreeMap;
use std::ops::Range;

use quick_xml::escape::escape;
use rust_xlsxwriter::utility::{cell_range, row_col_to_cell};

use super::xml::{Element, Node};
use crate::xlsx::scan::position;

/// What a sheet may have before its drop-downs, from its cells on.
const BEFORE_VALIDATIONS: [&str; 12] = [
    "sheetData",
    "sheetCalcPr",
    "sheetProtection",
    "protectedRanges",
    "scenarios",
    "autoFilter",
    "sortState",
    "dataConsolidate",
    "customSheetViews",
    "mergeCells",
    "phoneticPr",
    "conditionalFormatting",
];

/// A cell's row and column, counted from 0.
pub type At = (u32, u32);

/// Such as `D7`.
pub fn cell_name((row, column): At) -> String {
    row_col_to_cell(row, column as u16)
}

#[derive(Clone, Copy)]
pub enum Content<'a> {
    /// It must have no control character but tabs and line feeds.
    Text(&'a str),
    Count(u64),
    Nothing,
}

pub struct Page {
    root: Element,
    rows: BTreeMap<u32, (Element, BTreeMap<u32, Element>)>,
    /// The style that keeps what is typed into a cell as text.
    text_style: Option<usize>,
    pub(super) is_changed: bool,
}

/// The rows of each of a validation's ranges that lies within `column`, or else the range as it is written.
fn ranges(validation: &Element, column: u32) -> Vec<Result<Range<u32>, String>> {
    let extended = validation.child("sqref").map(Element::text);
    let within = |range: &str| {
        let (first, last) = range.split_once(':').unwrap_or((range, range));
        let corners = position(first).zip(position(last)).filter(|(first, last)| [first.1, last.1] == [column; 2]);
        corners.map(|(first, last)| first.0..last.0.saturating_add(1)).ok_or_else(|| range.to_owned())
    };
    validation.get("sqref").or(extended.as_deref()).unwrap_or_default().split_whitespace().map(within).collect()
}

/// Excel keeps the drop-downs that read another sheet in an extension.
fn validations(parent: &Element) -> Vec<&Element> {
    let inner = |own| match own {
        own if Element::is(own, "dataValidation") => vec![own],
        own => validations(own),
    };
    parent.elements().flat_map(inner).collect()
}

/// Takes `column` out of every validation below `element`. Says whether anything is left of `element`.
fn clear_validations(element: &mut Element, column: u32) -> bool {
    if element.is("dataValidation") {
        let others: Vec<String> = ranges(element, column).into_iter().filter_map(Result::err).collect();
        match element.child_mut("sqref") {
            Some(extended) => extended.children = vec![Node::Raw(escape(others.join(" ")).into_owned())],
            None => element.set("sqref", others.join(" ")),
        }
        return !others.is_empty();
    }
    if validations(element).is_empty() {
        return true;
    }
    element.retain(|own| clear_validations(own, column));
    element.recount() > 0
}

impl Page {
    pub(super) fn new(mut root: Element, text_style: Option<usize>) -> Self {
        // A row or a cell that does not say where it is follows the one before.
        let (mut rows, mut next_row) = (BTreeMap::new(), 0);
        for mut row in root.child_mut("sheetData").into_iter().flat_map(Element::take_elements) {
            let number = row.get("r").and_then(|number| number.parse::<u32>().ok()?.checked_sub(1)).unwrap_or(next_row);
            let (mut cells, mut next_column) = (BTreeMap::new(), 0);
            for cell in row.take_elements().filter(|cell| cell.is("c")) {
                let column = cell.get("r").and_then(position).map_or(next_column, |(_, column)| column);
                cells.insert(column, cell);
                next_column = column + 1;
            }
            rows.insert(number, (row, cells));
            next_row = number + 1;
        }
        Self { root, rows, text_style, is_changed: false }
    }

    /// The first column beyond a row's cells.
    pub fn width(&self, row: u32) -> u32 {
        self.rows.get(&row).and_then(|(_, cells)| cells.keys().next_back()).map_or(0, |last| last + 1)
    }

    /// False for a cell with a formula, which is left as it is.
    pub fn set(&mut self, at: At, content: Content) -> bool {
        self.set_in_style(at, content, self.text_style.filter(|_| matches!(content, Content::Text(_))))
    }

    /// A cell that has a style keeps it.
    pub(super) fn set_in_style(&mut self, (row, column): At, content: Content, style: Option<usize>) -> bool {
        let (_, cells) = self.rows.entry(row).or_insert_with(|| (Element::new("row", &[]), BTreeMap::new()));
        let old = cells.get(&column);
        let inner = old.and_then(|old| Element::parse(&format!("<in>{}</in>", old.raw())).ok());
        if inner.is_some_and(|inner| inner.child("f").is_some()) {
            return false;
        }
        let mut cell = match content {
            Content::Text(text) => Element::new("c", &[("t", "inlineStr")])
                .holding(format!(r#"<is><t xml:space="preserve">{}</t></is>"#, escape(text))),
            Content::Count(count) => Element::new("c", &[]).holding(format!("<v>{count}</v>")),
            Content::Nothing => Element::new("c", &[]),
        };
        let style = old.and_then(|old| old.get("s")?.parse().ok()).or(style);
        style.into_iter().for_each(|style| cell.set("s", style));
        cells.insert(column, cell);
        self.is_changed = true;
        true
    }

    /// Gives some rows of a column a drop-down, unless they have it. `formula` is a range, or texts within quotes.
    pub fn offer(&mut self, column: u32, rows: Range<u32>, formula: &str) {
        let is_same = |own: &&Element| own.child("formula1").is_some_and(|own| own.text().trim() == formula);
        let same = validations(&self.root).into_iter().filter(is_same);
        let covered: Vec<Range<u32>> = same.flat_map(|own| ranges(own, column)).flatten().collect();
        if rows.clone().all(|row| covered.iter().any(|range| range.contains(&row))) {
            return;
        }
        clear_validations(&mut self.root, column);
        let range = cell_range(rows.start, column as u16, rows.end - 1, column as u16);
        let attributes = [("type", "list"), ("allowBlank", "1"), ("showErrorMessage", "1"), ("sqref", &range)];
        let validation =
            Element::new("dataValidation", &attributes).holding(format!("<formula1>{}</formula1>", escape(formula)));
        if self.root.child("dataValidations").is_none() {
            let is_before =
                |node: &Node| matches!(node, Node::Element(own) if BEFORE_VALIDATIONS.iter().any(|name| own.is(name)));
            let place = self.root.children.iter().rposition(is_before).map_or(0, |last| last + 1);
            self.root.children.insert(place, Node::Element(Element::new("dataValidations", &[("count", "0")])));
        }
        self.root.child_mut("dataValidations").map(|all| all.push(validation));
        self.is_changed = true;
    }

    pub(super) fn finish(mut self) -> Element {
        let (mut last, mut rows) = ((0, 0), Vec::new());
        for (number, (mut row, cells)) in self.rows {
            row.set("r", number + 1);
            row.unset("spans");
            for (column, mut cell) in cells {
                cell.set("r", cell_name((number, column)));
                row.children.push(Node::Element(cell));
                last = (number, last.1.max(column));
            }
            rows.push(Node::Element(row));
        }
        self.root.child_mut("dimension").into_iter().for_each(|own| own.set("ref", format!("A1:{}", cell_name(last))));
        if let Some(data) = self.root.child_mut("sheetData") {
            data.children = rows;
        }
        self.root
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EXTENDED: &str = "<extLst><ext><x14:dataValidations count=\"1\"><x14:dataValidation><x14:formula1>\
        <xm:f>Old!A1</xm:f></x14:formula1><xm:sqref>B2</xm:sqref></x14:dataValidation></x14:dataValidations></ext></extLst>";

    fn offered(after_cells: &str, formula: &str) -> String {
        let mut page = Page::new(Element::parse(&format!("<w><sheetData/>{after_cells}</w>")).unwrap(), None);
        page.offer(1, 1..2, formula);
        page.finish().to_string().replace("<w><sheetData/>", "").replace("</w>", "")
    }

    #[test]
    fn a_drop_down_replaces_only_what_its_column_had() {
        let ours = r#"<dataValidation type="list" allowBlank="1" showErrorMessage="1" sqref="B2"><formula1>A1</formula1></dataValidation>"#;
        assert_eq!(offered(EXTENDED, "Old!A1"), EXTENDED);
        assert_eq!(
            offered(&format!("<mergeCells/><pageMargins/>{EXTENDED}"), "A1"),
            format!(r#"<mergeCells/><dataValidations count="1">{ours}</dataValidations><pageMargins/>"#)
        );
        assert_eq!(
            offered(r#"<dataValidations count="1"><dataValidation sqref="B2:B5 C2"/></dataValidations>"#, "A1"),
            format!(r#"<dataValidations count="2"><dataValidation sqref="C2"/>{ours}</dataValidations>"#)
        );
    }
}
