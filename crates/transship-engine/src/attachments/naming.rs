//! What a file is called in its row and in its folder, whatever a server or a row says.

/// File systems allow 255, and SharePoint 400 characters for a whole path.
const NAME_BYTES: usize = 120;
const EXTENSION_BYTES: usize = 10;
const UNKNOWN: &str = "application/octet-stream";

fn extension(name: &str) -> Option<&str> {
    let is_one =
        |own: &&str| (1..=EXTENSION_BYTES).contains(&own.len()) && own.bytes().all(|own| own.is_ascii_alphanumeric());
    name.rsplit_once('.').map(|(_, own)| own).filter(is_one)
}

/// The last part of a path from any system. `None` if that names nothing.
pub fn base(path: &str) -> Option<String> {
    let name = path.rsplit(['/', '\\']).next()?.replace(char::is_control, " ");
    (!name.trim_matches(['.', ' ']).is_empty()).then(|| name.trim().to_owned())
}

pub fn with_extension(name: &str) -> Option<String> {
    base(name).filter(|name| extension(name).is_some())
}

/// What the server says, unless that says nothing.
pub fn media_type(stated: Option<&str>, name: &str) -> String {
    let stated = stated.and_then(|stated| stated.split(';').next()).map(|stated| stated.trim().to_lowercase());
    let stated = stated.filter(|stated| stated.contains('/') && !stated.ends_with("/octet-stream"));
    stated.unwrap_or_else(|| mime_guess::from_path(name).first_raw().unwrap_or(UNKNOWN).to_owned())
}

/// For a file that nothing names.
pub fn made_up(stem: Option<String>, media_type: &str) -> String {
    let known = mime_guess::get_mime_extensions_str(media_type).unwrap_or_default();
    let is_usual =
        |own: &&&str| known.len() == 1 || media_type.ends_with(&format!("/{own}")) || ["txt", "doc"].contains(own);
    let extension = known.iter().find(is_usual).map(|own| format!(".{own}")).unwrap_or_default();
    format!("{}{extension}", stem.as_deref().unwrap_or("file"))
}

/// One part of a path that Linux, Windows, object stores and SharePoint all take, and that no listing hides.
pub fn safe(name: &str) -> String {
    let is_bidi = |own: char| matches!(own, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let name = name.replace(|own: char| own.is_control() || is_bidi(own) || r#"<>:"/\|?*#%"#.contains(own), "_");
    let name = name.trim_start_matches(['.', ' ', '~']).trim_end_matches(['.', ' ']);
    let (stem, ending) = name.split_at(name.len() - extension(name).map_or(0, |own| own.len() + 1));
    let stem = stem[..stem.floor_char_boundary(NAME_BYTES - ending.len())].trim_end_matches(['.', ' ']);
    let first = stem.split('.').next().unwrap_or_default().trim_end().to_lowercase();
    let is_device = matches!(
        first.as_bytes(),
        b"con" | b"prn" | b"aux" | b"nul" | [b'c', b'o', b'm', b'0'..=b'9'] | [b'l', b'p', b't', b'0'..=b'9']
    );
    match stem {
        "" => format!("file{ending}"),
        _ if is_device => format!("file-{stem}{ending}"),
        _ => format!("{stem}{ending}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_name_becomes_one_plain_part_of_a_path() {
        let names = ["../../x", "..", "Nul.txt", "a\0b:c?.pdf ", ".profile", "Müller & Söhne.docx", "a\u{202e}fdp.exe"];
        let wanted = ["_.._x", "file", "file-Nul.txt", "a_b_c_.pdf", "profile", "Müller & Söhne.docx", "a_fdp.exe"];
        assert_eq!(names.map(safe), wanted);
        assert_eq!(safe(&format!("a{}.pdf", "é".repeat(200))), format!("a{}.pdf", "é".repeat(57)));
    }

    #[test]
    fn a_name_and_a_type_stand_in_for_each_other() {
        assert_eq!(media_type(Some("binary/octet-stream"), "a.PDF"), "application/pdf");
        assert_eq!(media_type(Some("Text/Plain; charset=utf-8"), "a.pdf"), "text/plain");
        let types = ["application/pdf", "text/plain", "image/png", UNKNOWN];
        assert_eq!(types.map(|own| made_up(None, own)), ["file.pdf", "file.txt", "file.png", "file"]);
    }
}
