//! Small commits, and the files that they leave.

use crate::support::{Sandbox, check_each, read, sorted};

fn parts(sandbox: &Sandbox) -> usize {
    sandbox.files("out").iter().filter(|file| file.contains("/part-")).count()
}

#[test]
fn small_appends_are_folded_in_order() {
    check_each([("parquet", 100), ("csv", 20), ("jsonl.gz", 20), ("json", 20)], |format, commits| {
        let sandbox = Sandbox::new();
        let row = |id: usize| match id % 3 {
            0 => format!("{id},\"a,\n\"\"b\",0042"),
            1 => format!("{id},\"\",x"),
            _ => format!("{id},,x"),
        };
        for id in 0..commits {
            sandbox.write("t.csv", format!("id,text,code\n{}\n", row(id)));
            sandbox.copy(&format!("t.csv out/ --mode append --format {format} --set columns.text=text"));
            assert!(parts(&sandbox) <= 10);
        }
        let rows: String = (0..commits).map(|id| row(id) + "\n").collect();
        assert_eq!(sandbox.copy("out/ - --format csv").stdout, format!("id,text,code\n{rows}"));
    });
}

#[test]
fn merges_are_folded_within_each_partition_and_foreign_files_stay() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "id,v\n-1,0\n").copy("t.csv out/t/side=a/hand-made.parquet");
    for step in 0..40 {
        let side = ["a", "b"][step % 2];
        sandbox.write("t.csv", format!("id,v,side\n{step},0,{side}\n{},1,{side}\n", 1000 + step % 6));
        sandbox.copy("t.csv out/ --mode merge --key id");
    }
    let row = |(id, v): (usize, usize)| format!("{id}|{v}|{}", ["a", "b"][id % 2]);
    let rows = (0..40).map(|id| (id, 0)).chain((1000..1006).map(|id| (id, 1))).map(row).chain(["-1|0|a".to_owned()]);
    assert_eq!(sorted(read::folder(sandbox.path("out/t"))), sorted(rows.collect()));
    assert!(parts(&sandbox) <= 20 && sandbox.path("out/t/side=a/hand-made.parquet").exists());
}

#[test]
#[cfg(debug_assertions)]
fn a_kill_while_folding_loses_and_doubles_nothing() {
    let (sandbox, append) = (Sandbox::new(), "transship copy t.csv out/ --mode append");
    sandbox.run(&format!("for id in 0 1 2 3 4 5 6 7; do printf 'id\\n%s\\n' $id > t.csv; {append}; done")).succeeds();
    sandbox.write("t.csv", "id\n8\n").run("mv out before").succeeds();
    for fault in 1.. {
        let killed = sandbox.run(&format!("rm -rf out; cp -a before out; TRANSSHIP_FAULT={fault} {append}"));
        assert!(matches!(sandbox.copy("out/ -").rows().len(), 8 | 9));
        if killed.code != 0 {
            sandbox.run(append).succeeds();
        }
        assert_eq!(read::folder(sandbox.path("out/t")), Vec::from_iter((0..9).map(|id| id.to_string())));
        assert_eq!(parts(&sandbox), 2);
        if killed.code == 0 {
            break;
        }
    }
}

#[test]
fn the_highest_cursor_among_new_rows_wins_a_merge() {
    let places = ["t.parquet", "t.jsonl", "out/", "out/ --format csv", "out/ --format json --set partition_by=name"];
    check_each(places.map(|to| (to, to)), |_, to| {
        let sandbox = Sandbox::new();
        sandbox.write("in/t.csv", "id,at,name\n1,2040-01-01T00:00:00+01:00,stored\n").copy(&format!("in/t.csv {to}"));
        let rows = [
            "1,2031-01-01T08:30:00+00:00,won",
            "1,2031-01-01T09:00:00+02:00,earlier",
            "1,,null",
            "2,2031-01-01T08:00:00+01:00,first",
            "2,2031-01-01T09:00:00+02:00,won",
            "3,,first",
            "3,,won",
        ];
        sandbox.write("in/t.csv", format!("id,at,name\n{}\n", rows.join("\n")));
        sandbox.copy(&format!("in/t.csv {to} --mode merge --key id --cursor at"));
        let merged = sandbox.copy(&format!("{} -", to.split(' ').next().unwrap())).rows();
        assert_eq!(Vec::from_iter(merged.iter().map(|row| &row["name"])), ["won"; 3]);
    });
}

#[test]
fn the_header_setting_concerns_only_csv() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "id,name\n1,a\n").copy("t.csv t.parquet");
    sandbox.write("t.csv", "name,id\nb,2\n").copy("t.csv t.parquet --mode append --set to.csv.header=false");
    assert_eq!(read::parquet(sandbox.path("t.parquet")), ["1|a", "2|b"]);
}
