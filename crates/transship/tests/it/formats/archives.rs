use std::io::{Cursor, Write};

use serde_json::json;
use zip::write::SimpleFileOptions;

use crate::support::{Sandbox, check_each, names_in};

fn zipped(members: &[(&str, &[u8])]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        writer.start_file(*name, SimpleFileOptions::default()).unwrap();
        writer.write_all(bytes).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

/// Overwrites a field of the last entry in the archive's directory.
fn patched(mut archive: Vec<u8>, offset: usize, bytes: &[u8]) -> Vec<u8> {
    let at = archive.windows(4).rposition(|window| window == b"PK\x01\x02").unwrap() + offset;
    archive[at..at + bytes.len()].copy_from_slice(bytes);
    archive
}

#[test]
fn an_archive_is_read_as_a_folder() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "n.csv",
        (0..40_000).fold("id,hex\n".to_owned(), |all, id: u64| all + &format!("{id},x{:x}\n", id.pow(4))),
    );
    let typed = ["parquet", "avro", "xlsx"].map(|format| {
        sandbox.copy(&format!("n.csv n.{format}"));
        std::fs::read(sandbox.path(format!("n.{format}"))).unwrap()
    });
    let members: [(&str, &[u8]); 9] = [
        ("export/people.csv", b"\xef\xbb\xbfid\n1\n"),
        ("export/visits/2.xml", b"<a><r id='3'/></a>"),
        ("export\\visits\\1.jsonl", b"{\"id\": 2}"),
        ("export/n/a.parquet", &typed[0]),
        ("export/n/b.avro", &typed[1]),
        ("export/n/c.xlsx", &typed[2]),
        ("export/notes.pdf", b"%PDF"),
        ("export/.DS_Store", b""),
        ("__MACOSX/export/._people.csv", b"\0\x05"),
    ];
    sandbox.write("e.ZIP", zipped(&members)).copy("e.ZIP out/").says(&["e.ZIP/export/notes.pdf"]);
    assert_eq!(names_in(sandbox.path("out")), ["n", "people", "visits"]);
    assert_eq!(
        sandbox.copy("out/n/ - --sql 'select count(*) c, sum(id) s from n'").rows(),
        [json!({"c": 120_000, "s": 2_399_940_000_u64})]
    );
    for from in ["e.ZIP --stream visits", "e.ZIP/visits/", "'*.ZIP/export/visits/*'", "- --stream visits"] {
        assert_eq!(sandbox.copy(&format!("{from} - <e.ZIP")).rows(), [json!({"id": 2}), json!({"id": 3})], "{from}");
    }
    assert_eq!(sandbox.copy("e.ZIP/people.csv - --sql 'select id from people'").rows(), [json!({"id": 1})]);
}

#[test]
fn the_members_of_new_archives_are_taken_once() {
    let sandbox = Sandbox::new();
    let day = |id: u8| zipped(&[("a.csv", format!("id\n{id}\n").as_bytes()), ("b.csv", b"x\ny\n")]);
    let copy = "in/ out/ --set new_files=true";
    sandbox.write("in/1.zip", day(1)).copy(copy);
    sandbox
        .write("in/2.zip", day(2))
        .write("in/3.zip", &day(3)[..50])
        .copy(&format!("{copy} --stream a"))
        .says(&["in/3.zip"]);
    sandbox.write("in/3.zip", day(3)).copy(&format!("{copy} --stream a"));
    sandbox.run("touch in/*").succeeds();
    sandbox.copy(&format!("{copy} --stream a"));
    assert_eq!(sandbox.copy("out/a/ - --format csv").stdout, "id\n1\n2\n3\n");
    assert_eq!(sandbox.copy("'in/*.zip/a.csv' - --format csv").stdout, "id\n1\n2\n3\n");
}

#[test]
fn bad_archives_are_refused() {
    let (flags, method, checksum, size, start, name) = (8, 10, 16, 24, 42, 46);
    let sound = || zipped(&[("a.csv", b"id\n1\n"), ("b.csv", b"id\n2\n")]);
    let cases = [
        ("leaves it", zipped(&[("../a.csv", b"id\n1\n")])),
        ("leaves it", zipped(&[("/tmp/a.csv", b"id\n1\n")])),
        ("leaves it", zipped(&[("x\\..\\..\\a.csv", b"id\n1\n")])),
        ("zip bomb", patched(sound(), size, &(1_u32 << 30).to_le_bytes())),
        ("zip bomb", zipped(&[("a.csv.gz", &vec![0; 1 << 20])])),
        ("overlap", patched(sound(), start, &[0; 4])),
        ("within an archive", zipped(&[("inner.zip", &sound())])),
        ("encrypted", patched(sound(), flags, &[1])),
        ("another method", patched(sound(), method, &[12])),
        ("checksum", patched(sound(), checksum, &[0; 4])),
        ("size that it states", patched(sound(), size, &[9])),
        ("one name", patched(sound(), name, b"a")),
        ("cut short", sound()[..100].to_vec()),
    ];
    check_each(cases, |words, bytes| {
        Sandbox::new().write("t.zip", bytes).refuses("t.zip out/", 1, &[words, "t.zip"]);
    });
}
