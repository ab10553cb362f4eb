//! Avro files. Their values are also in the round trips, the conformance suite and the public data sets.

use crate::support::{Sandbox, assert_same};

#[test]
fn names_and_values_that_avro_has_no_form_for_come_back() {
    let rows = concat!(
        r#"{"first name":"é","1st":{"a-b":1,"a b":[{"x":null}]},"any":1,"long":1e999,"none":null,"first_name":2}"#,
        "\n",
        r#"{"first name":"","1st":null,"any":{"k":[]},"long":5,"none":null,"first_name":3}"#,
        "\n"
    );
    let sandbox = Sandbox::new();
    sandbox.write("t.jsonl", rows).copy("t.jsonl t.avro");
    assert_eq!(sandbox.copy("t.avro -").stdout, rows);
}

#[test]
fn a_file_of_many_blocks_is_read_in_splits() {
    let (sandbox, mut noise) = (Sandbox::new(), 1u128);
    let row = |id| {
        let word = |_| {
            noise = noise.wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645).wrapping_add(1);
            format!("{:x}", noise >> 64)
        };
        format!("{id},x{}", (0..60).map(word).collect::<String>())
    };
    let rows: Vec<String> = ["id,text".to_owned()].into_iter().chain((0..10_000).map(row)).collect();
    sandbox.write("t.csv", rows.join("\n")).copy("t.csv t.avro");
    assert!(sandbox.path("t.avro").metadata().unwrap().len() > 4 << 20);
    assert_same(&sandbox.copy("t.avro - --format csv").stdout.lines().map(str::to_owned).collect::<Vec<_>>(), &rows);
    sandbox.refuses("t.avro u.csv --set 'checks=id <> 9990'", 1, &["t.avro, row 9991"]);
}

#[test]
fn a_folder_is_merged_and_widened() {
    let sandbox = Sandbox::new();
    sandbox.write("1.csv", "id,n\n1,1\n2,2\n").write("2.csv", "id,n,new\n2,2.5,x\n");
    for file in ["1.csv", "2.csv"] {
        sandbox.copy(&format!("{file} lake/ --as t --format avro --mode merge --key id"));
    }
    assert_eq!(
        sandbox.copy("lake/ - --format csv --sql 'select * from t order by id'").stdout,
        "id,n,new\n1,1.0,\n2,2.5,x\n"
    );
}

#[test]
fn a_damaged_file_stops_the_copy() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "id,name\n1,a\n2,b\n").copy("t.csv t.avro");
    let whole = std::fs::read(sandbox.path("t.avro")).unwrap();
    let marker = &whole[whole.len() - 16..];
    let count_at = whole.windows(16).position(|bytes| bytes == marker).unwrap() + 16;
    let changed = |at: usize, byte: u8| [&whole[..at], &[byte], &whole[at + 1..]].concat();
    let cut = |length: usize| whole[..length].to_vec();
    let damaged = [
        cut(20),
        cut(count_at + 3),
        cut(whole.len() - 1),
        changed(count_at, 2),
        changed(count_at, 6),
        changed(whole.len() - 1, !marker[15]),
    ];
    for bytes in damaged {
        sandbox.write("bad.avro", bytes).refuses("bad.avro out.csv", 1, &["cut short or damaged", "bad.avro"]);
    }
}
