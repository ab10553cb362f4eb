//! Inputs of a few megabytes, which are cut into splits and whose types are guessed from samples.

use serde_json::{Value, json};

use crate::support::place::{Place, System};
use crate::support::{Sandbox, assert_same, check_each, read, sorted};

const ROWS: usize = 24_000;
/// One row that no sample is likely to see, and the last.
const SURPRISES: [usize; 2] = [ROWS * 5 / 11, ROWS - 1];

/// Makes each row about 200 bytes.
fn filler(id: usize) -> String {
    "lorem ".repeat(28 + id % 7) + "ipsum"
}

fn lines(line: impl Fn(usize) -> String) -> Vec<String> {
    (0..ROWS).map(line).collect()
}

/// Copies to Parquet with one thread and with three. Both must give `wanted`, in order.
#[track_caller]
fn assert_read(name: &str, content: &str, wanted: &[String]) {
    assert!(content.len() > 4 << 20, "the input is too small to be split");
    let sandbox = Sandbox::new();
    sandbox.write(name, content);
    for threads in [1, 3] {
        sandbox.copy(&format!("{name} {threads}.parquet --threads {threads}"));
        assert_same(&read::parquet(sandbox.path(format!("{threads}.parquet"))), wanted);
    }
}

#[test]
fn quoted_line_ends_span_splits() {
    type Note = fn(usize) -> String;
    let notes: [(&str, Note); 4] = [
        ("prose", |id| format!("{}\n\"quoted\", and\r\n{id}", filler(id))),
        ("like rows", |id| format!("\n{}", format!("{id},plain text,7\n").repeat(12))),
        ("like quoted rows", |id| format!(",1\n{id},\"\",1\n{id},").repeat(10)),
        ("one longer than a split", |id| if id == 9 { "1,text,7\n".repeat(500_000) } else { "short".to_owned() }),
    ];
    check_each(notes, |_, note| {
        let rows = lines(|id| format!("{id},\"{}\",{}\n", note(id).replace('"', "\"\""), id % 9));
        assert_read(
            "in.csv",
            &format!("id,note,n\n{}", rows.concat()),
            &lines(|id| format!("{id}|{}|{}", note(id), id % 9)),
        );
    });
}

#[test]
fn a_late_csv_value_decides_the_type() {
    for at in SURPRISES {
        let either = |id, rare: &str, usual: String| if id == at { rare.to_owned() } else { usual };
        let row = |id: usize, zeros: &str, null: &str| {
            let price = either(id, "0.25", format!("{id}{zeros}"));
            [either(id, "0042", id.to_string()), price, either(id, "7", null.to_owned()), filler(id)]
        };
        let content = format!("code,price,rare,note\n{}\n", lines(|id| row(id, "", "").join(",")).join("\n"));
        assert_read("in.csv", &content, &lines(|id| row(id, ".00", read::NULL).join("|")));
    }
}

#[test]
fn a_late_json_key_or_type_counts() {
    for at in SURPRISES {
        let row = |id: usize| match id == at {
            true => json!({"id": id, "code": "x", "inner": {"a": 1, "b": [2]}, "note": "", "late": true}),
            false => json!({"id": id, "code": id, "inner": {"a": id}, "note": filler(id)}),
        };
        let sandbox = Sandbox::new();
        sandbox.write("in.jsonl", lines(|id| row(id).to_string()).join("\n")).copy("in.jsonl out.parquet --threads 3");
        let rows = sandbox.copy("out.parquet - --select '!note'").rows();
        assert_eq!(rows[at], json!({"id": at, "code": "x", "inner": {"a": 1, "b": [2]}, "late": true}));
        let column = |name: &str| Vec::from_iter(rows.iter().map(|row| row[name].clone()));
        assert_same(
            &column("code"),
            &(0..ROWS).map(|id| if id == at { json!("x") } else { json!(id) }).collect::<Vec<Value>>(),
        );
    }
}

#[test]
fn a_json_array_is_read_however_it_is_laid_out() {
    // The text and the inner list both look like the boundary between two rows.
    let note = |id| format!("}},{{\"id\":0}},\n{}", filler(id));
    let rows =
        Value::from_iter((0..ROWS).map(|id| json!({"id": id, "note": note(id), "parts": [{"id": 1}, {"id": 2}]})));
    let wanted = lines(|id| format!("{id}|{}|[{{id: 1}}, {{id: 2}}]", note(id)));
    assert_read("in.json", &rows.to_string(), &wanted);
    assert_read("in.json", &format!("{rows:#}"), &wanted);
}

/// A CSV file whose last row turns a column to text, and its rows.
pub fn surprising_csv() -> (String, Vec<String>) {
    let rows = lines(|id| format!("{id}|{}|{}", if id == ROWS - 1 { "007" } else { "7" }, filler(id)));
    (format!("id,code,note\n{}\n", rows.join("\n").replace('|', ",")), rows)
}

pub fn check_late_surprise(system: System) {
    let (place, (content, rows)) = (Place::new(system), surprising_csv());
    place.sandbox.write("t.csv", content).copy("t.csv $TO --threads 3");
    assert_same(&place.rows("t"), &sorted(rows));
    assert_eq!(place.leftovers(&["t"]), [""; 0]);
}

#[test]
fn a_second_attempt_doubles_no_row() {
    [System::Folder, System::Sqlite].into_iter().for_each(check_late_surprise);
}

#[test]
fn rows_keep_their_order_through_compression_and_pipes() {
    let (sandbox, (content, _)) = (Sandbox::new(), surprising_csv());
    sandbox.write("in.csv", &content).copy("in.csv out.csv.gz --threads 3");
    let lines = |text: &str| Vec::from_iter(text.lines().map(String::from));
    assert_same(&lines(&sandbox.run("gzip -dc out.csv.gz").succeeds().stdout), &lines(&content));
    assert_same(&lines(&sandbox.copy("out.csv.gz - --format csv --threads 3").stdout), &lines(&content));
    let piped =
        sandbox.run("cat in.csv | transship copy - - --set from.format=csv --format csv --threads 3").succeeds();
    assert_same(&lines(&piped.stdout), &lines(&content));
}

#[test]
fn an_error_in_a_late_split_names_its_line() {
    let sandbox = Sandbox::new();
    let rows = lines(|id| format!("{id},\"two\n{}\"{}\n", filler(id), if id == 20_000 { ",extra" } else { "" }));
    sandbox.write("in.csv", format!("id,note\n{}", rows.concat()));
    sandbox.refuses("in.csv out.parquet --threads 3", 1, &["in.csv, line 40002"]);
}

#[test]
fn a_reader_that_stops_early_is_no_cause_for_a_message() {
    let sandbox = Sandbox::new();
    let outcome = sandbox.write("in.csv", surprising_csv().0).run("transship copy in.csv - --format csv | head -1");
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("id,code,note\n", ""));
}

#[test]
fn a_full_disk_leaves_the_destination_as_it_was() {
    let systems = [System::File("csv"), System::File("parquet"), System::Folder, System::Sqlite];
    // Hashes, so that compression cannot bring the file under the limit.
    let noise =
        lines(|id| format!("{id},x{:x}\n", (id as u128).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835)));
    check_each(systems.map(|system| (format!("{system:?}"), system)), |_, system| {
        let place = Place::new(system);
        place.sandbox.write("t.csv", "id,noise\n1,old\n").copy("t.csv $TO");
        place.sandbox.write("t.csv", format!("id,noise\n{}", noise.concat()));
        let full = place.sandbox.run("ulimit -f 64; transship copy t.csv $TO --mode replace");
        full.fails(1, &["error: ", "hint: "]);
        assert_eq!(place.leftovers(&["t"]), [""; 0]);
        assert_eq!(place.rows("t"), ["1|old"]);
    });
}

#[test]
fn two_appends_at_once_lose_no_rows_that_they_report() {
    for _ in 0..10 {
        let sandbox = Sandbox::new();
        sandbox.write("a.csv", "id\n1\n").write("b.csv", "id\n2\n");
        let append = |name: &str| format!("transship copy {name} out.csv --mode append -q && echo done");
        let done = sandbox.run(&format!("{} & {}; wait", append("a.csv"), append("b.csv"))).stdout.lines().count();
        assert_eq!(sandbox.read("out.csv").lines().count(), 1 + done);
    }
}

#[test]
fn wide_sparse_rows_share_one_row_group() {
    let sandbox = Sandbox::new();
    sandbox.write("in.jsonl", (0..8000).map(|row| format!("{{\"k{}\":{row}}}\n", row % 1000)).collect::<String>());
    sandbox.copy("in.jsonl out.parquet");
    let file = std::fs::File::open(sandbox.path("out.parquet")).unwrap();
    assert_eq!(
        parquet::file::metadata::ParquetMetaDataReader::new().parse_and_finish(&file).unwrap().num_row_groups(),
        1
    );
    let column = sandbox.copy("out.parquet - --select k7").rows();
    let found: Vec<_> =
        column.iter().enumerate().filter_map(|(row, value)| Some((row as i64, value["k7"].as_i64()?))).collect();
    assert_eq!(found, (7..8000).step_by(1000).map(|row| (row, row)).collect::<Vec<_>>());
}
