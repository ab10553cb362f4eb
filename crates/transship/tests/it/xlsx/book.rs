//! Makes workbooks from their XML, so that a test can say exactly what a file has.

const LINKS: &str = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
/// Styles 1 to 4 are a date, a timestamp, a time and a duration.
const STYLES: &str = r#"<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="14"/><xf numFmtId="22"/><xf numFmtId="21"/><xf numFmtId="46"/></cellXfs></styleSheet>"#;

pub type Parts = Vec<(String, String)>;

/// Cells are parted by `|`. `'x` is text, `1@2` a number with a style, `<...` the cell's own XML, and a bare word text.
pub fn sheet(rows: &[&str]) -> String {
    let cell = |cell: &str| match cell.split_once('@') {
        _ if cell.is_empty() => "<c/>".to_owned(),
        _ if cell.starts_with('<') => cell.to_owned(),
        Some((number, style)) => format!(r#"<c s="{style}"><v>{number}</v></c>"#),
        _ if cell.parse::<f64>().is_ok() => format!("<c><v>{cell}</v></c>"),
        _ => format!(r#"<c t="inlineStr"><is><t xml:space="preserve">{}</t></is></c>"#, cell.trim_start_matches('\'')),
    };
    let rows = rows.iter().map(|row| format!("<row>{}</row>", row.split('|').map(cell).collect::<String>()));
    format!("<sheetData>{}</sheetData>", rows.collect::<String>())
}

/// A sheet whose name starts with a dot is hidden.
pub fn parts(sheets: &[(&str, String)]) -> Parts {
    let link = |id: usize, kind: &str, target: &str| {
        format!(r#"<Relationship Id="r{id}" Type="{LINKS}/{kind}" Target="{target}"/>"#)
    };
    let (mut listed, mut links, mut parts) = (String::new(), String::new(), Parts::new());
    for (id, (name, xml)) in sheets.iter().enumerate() {
        let state = if name.starts_with('.') { "hidden" } else { "visible" };
        listed += &format!(r#"<sheet name="{name}" state="{state}" r:id="r{id}"/>"#);
        links += &link(id, "worksheet", &format!("worksheets/{id}.xml"));
        parts.push((format!("xl/worksheets/{id}.xml"), format!("<worksheet>{xml}</worksheet>")));
    }
    let others = [
        ("_rels/.rels", format!("<Relationships>{}</Relationships>", link(0, "officeDocument", "xl/workbook.xml"))),
        ("xl/_rels/workbook.xml.rels", format!("<Relationships>{links}</Relationships>")),
        ("xl/workbook.xml", format!(r#"<workbook xmlns:r="{LINKS}"><sheets>{listed}</sheets></workbook>"#)),
        ("xl/styles.xml", STYLES.to_owned()),
    ];
    parts.extend(others.map(|(name, xml)| (name.to_owned(), xml)));
    parts
}

fn checksum(bytes: &[u8]) -> u32 {
    let step = |sum: u32, _| if sum & 1 == 1 { sum >> 1 ^ 0xedb8_8320 } else { sum >> 1 };
    !bytes.iter().fold(!0, |sum, byte| (0..8).fold(sum ^ u32::from(*byte), step))
}

/// An archive of stored parts. `claimed` gives the size that each says it unpacks to.
pub fn zipped(parts: &Parts, claimed: impl Fn(&str, usize) -> usize) -> Vec<u8> {
    let (mut file, mut directory) = (Vec::new(), Vec::new());
    let long = |number: usize| (number as u32).to_le_bytes();
    for (name, xml) in parts {
        let sizes = [checksum(xml.as_bytes()) as usize, xml.len(), claimed(name, xml.len()), name.len()].map(long);
        let header = [&[20, 0, 0, 0, 0, 0, 0, 0, 33, 0], sizes.as_flattened()].concat();
        directory.extend([b"PK\x01\x02\x14\0", &header[..], &[0; 10], &long(file.len()), name.as_bytes()].concat());
        file.extend([b"PK\x03\x04", &header[..], name.as_bytes(), xml.as_bytes()].concat());
    }
    let end = [0, parts.len() * 0x1_0001, directory.len(), file.len()].map(long);
    [&file[..], &directory, b"PK\x05\x06", end.as_flattened(), &[0; 2]].concat()
}

pub fn of(sheets: &[(&str, String)]) -> Vec<u8> {
    zipped(&parts(sheets), |_, size| size)
}
