use crate::support::Sandbox;
use crate::sync::{counts, project, rows};

const ORDERS: &str = r#"{"id":1,"to":{"city":"Ulm","geo":{"lat":1.5}},"items":[{"sku":"a","tags":["x","y"]},{"sku":"b","tags":[]}]}
{"id":2,"to":null,"items":null}
"#;

#[test]
fn objects_become_columns_or_json() {
    let sandbox = Sandbox::new();
    sandbox.write("orders.jsonl", ORDERS);
    let flat = sandbox.copy("orders.jsonl - --format csv --select '!items' --set nested=flatten").stdout;
    assert_eq!(flat, "id,to__city,to__geo__lat\n1,Ulm,1.5\n2,,\n");
    let report = sandbox.copy("orders.jsonl out.parquet --set nested=json --json").report();
    assert_eq!(report["streams"][0]["columns"]["to"], "json");
    sandbox.write("clash.jsonl", r#"{"a":{"b":1},"a__b":2}"#);
    assert_eq!(sandbox.copy("clash.jsonl - --format csv --set nested=flatten").stdout, "a__b,a__b_2\n1,2\n");
}

#[test]
fn lists_become_tables_with_their_parents_key() {
    let sandbox = project("{from: orders.jsonl, to: out.sqlite, key: id, nested: tables}");
    counts(sandbox.write("orders.jsonl", ORDERS), "run");
    let table = |name: &str| sandbox.copy(&format!("out.sqlite - --format csv --stream {name}")).stdout;
    assert_eq!(table("orders"), "id,to__city,to__geo__lat\n1,Ulm,1.5\n2,,\n");
    assert_eq!(table("orders__items"), "orders_id,items_position,sku\n1,1,a\n1,2,b\n");
    assert_eq!(table("orders__items__tags"), "orders_id,items_position,tags_position,value\n1,1,1,x\n1,1,2,y\n");
    sandbox.run("transship verify load").succeeds();
    sandbox.try_copy("orders.jsonl out/ --set nested=tables").fails(2, &["parent's key"]);
}

#[test]
fn a_child_table_is_emptied_when_no_row_has_its_list_any_more() {
    let sandbox = project("{from: orders.jsonl, to: out.sqlite, key: id, nested: tables}");
    counts(sandbox.write("orders.jsonl", ORDERS), "run");
    counts(sandbox.write("orders.jsonl", "{\"id\":1}"), "run");
    assert_eq!(rows(&sandbox, "out.sqlite --stream orders__items__tags"), [""; 0]);
}

#[test]
fn a_merged_parent_replaces_all_its_children() {
    for to in ["out.sqlite", "out/"] {
        let sandbox = project(&format!("{{from: t.jsonl, to: {to}, key: id, cursor: v, nested: tables}}"));
        let line = |id: u8, v: u8, tags: &str| format!("{{\"id\":{id},\"v\":{v},\"tags\":[{tags}]}}\n");
        counts(
            sandbox.write("t.jsonl", line(1, 1, "1,2,3") + &line(2, 1, "4") + &line(3, 1, "5") + &line(4, 1, "6")),
            "run",
        );
        counts(sandbox.write("t.jsonl", line(1, 3, "7") + &line(1, 2, "8,9") + &line(2, 2, "")), "run");
        assert_eq!(rows(&sandbox, &format!("{to} --stream t__tags")), ["1,1,7", "3,1,5", "4,1,6"]);
        counts(sandbox.write("t.jsonl", "{\"id\":3,\"v\":4}"), "run");
        assert_eq!(rows(&sandbox, &format!("{to} --stream t__tags")), ["1,1,7", "4,1,6"]);
    }
}

#[test]
fn a_merge_empties_the_members_of_an_object_that_has_become_null() {
    for to in ["out.sqlite", "out/"] {
        let sandbox = Sandbox::new();
        for line in [r#"{"id":1,"a":{"z":1}}"#, r#"{"id":1,"a":null}"#] {
            sandbox.write("t.jsonl", line).copy(&format!("t.jsonl {to} --key id --mode merge --set nested=flatten"));
        }
        assert_eq!(rows(&sandbox, &format!("{to} --select id,a__z")), ["1,"]);
    }
}

#[test]
fn a_child_table_that_loses_its_last_item_is_still_a_stream() {
    let sandbox = project("{from: t.jsonl, to: out/, key: id, cursor: u, nested: tables}");
    counts(sandbox.write("t.jsonl", r#"{"id":1,"u":1,"items":[{"s":"a"}]}"#), "run");
    counts(sandbox.write("t.jsonl", r#"{"id":1,"u":2,"items":[]}"#), "run");
    assert_eq!(rows(&sandbox, "out/ --stream t__items"), [""; 0]);
}
