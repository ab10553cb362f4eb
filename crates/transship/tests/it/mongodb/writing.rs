//! Keys, modes, the collection's own rules, and limits.

use mongodb::bson::doc;

use super::Database;

#[test]
#[ignore = "needs MongoDB"]
fn a_key_is_the_id_and_never_overwrites_unasked() {
    let database = Database::new();
    let sandbox = database.sandbox();
    sandbox.write("t.csv", "shop,till,n\na,1,1\na,2,2\n").copy("t.csv $DB --key shop --key till");
    assert_eq!(
        database.find("t")[0],
        doc! { "_id": { "shop": "a", "till": 1_i64 }, "shop": "a", "till": 1_i64, "n": 1_i64 }
    );
    sandbox.try_copy("t.csv $DB").fails(2, &["is not empty"]);
    sandbox.copy("t.csv $DB --key shop --key till --mode append");
    sandbox.write("t.csv", "shop,till,n\nb,1,3\na,2,9\na,2,4\n");
    sandbox.try_copy("t.csv $DB --key shop --key till --mode append").fails(1, &["same key", "line 4"]);
    assert_eq!(database.rows("t"), ["a|1|1", "a|2|2"]);
    sandbox.copy("t.csv $DB --key till --key shop --mode merge");
    assert_eq!(database.rows("t"), ["a|1|1", "a|2|4", "b|1|3"]);

    sandbox.write("u.csv", "No.,n\nA,1\n7,2\n").copy("u.csv $DB --key No.");
    sandbox.write("u.csv", "No.,n\n7,3\n");
    sandbox.try_copy("u.csv $DB --key No. --mode append").fails(1, &["already has another document", "--mode merge"]);
    sandbox.copy("u.csv $DB --key No. --mode merge");
    assert_eq!(database.rows("u"), ["7|3", "A|1"]);
    assert_eq!(database.collections(), ["t", "u"]);
}

#[test]
#[ignore = "needs MongoDB"]
fn a_collection_keeps_its_ids_fields_indexes_and_rules() {
    let database = Database::in_replica_set();
    database.run(doc! { "create": "t", "validator": { "n": { "$gte": 0 } } });
    let indexes =
        [doc! { "key": { "mail": 1 }, "name": "mail", "unique": true }, doc! { "key": { "n": -1 }, "name": "n" }];
    database.run(doc! { "createIndexes": "t", "indexes": indexes.to_vec() });
    database.insert("t", [doc! { "_id": "own", "id": 1, "mail": "a", "n": 1 }]);
    let sandbox = database.sandbox();
    sandbox.write("t.csv", "id,mail\n1,b\n").copy("t.csv $DB --mode merge --key id").says(&["transship_id"]);
    let merged = [doc! { "_id": "own", "id": 1_i64, "mail": "b", "n": 1 }];
    assert_eq!(database.find("t"), merged);

    sandbox.write("t.csv", "id,mail,n\n2,c,1\n3,b,1\n");
    sandbox.try_copy("t.csv $DB --mode append").fails(1, &["unique index \"mail\""]);
    sandbox.try_copy("t.csv $DB --mode merge --key id").fails(1, &["unique index \"mail\""]);
    sandbox.write("t.csv", "id,mail,n\n2,c,1\n3,d,-1\n4,c,1\n5,e,1\n");
    sandbox.try_copy("t.csv $DB --mode replace").fails(1, &["validator", "t.csv, line 3"]);
    assert_eq!(database.find("t"), merged);

    sandbox
        .write("transship.yaml", "pipelines: {}")
        .try_copy("t.csv $DB --mode replace --set on_error=reject")
        .fails(3, &[]);
    assert_eq!(database.rows("t"), ["2|c|1", "5|e|1"]);
    assert_eq!(database.indexes("t"), ["_id_", "mail", "n", "transship_id"]);
    sandbox.write("t.csv", "id,mail,n\n3,d,-1\n").try_copy("t.csv $DB --mode append").fails(1, &["validator"]);
    assert_eq!(database.collections(), ["t"]);
}

#[test]
#[ignore = "needs MongoDB"]
fn a_document_past_a_limit_is_named_and_not_shown() {
    let database = Database::new();
    let sandbox = database.sandbox();
    let deep = |levels: usize| format!("{}\"private\"{}", "[".repeat(levels - 1), "]".repeat(levels - 1));
    let large = format!("\"{}\"", "private ".repeat(2 << 20));
    for (value, limit) in [(large, "16 MiB"), (deep(101), "100 levels")] {
        sandbox.write("t.jsonl", format!("{{\"v\":1}}\n{{\"v\":{value}}}\n"));
        let failed = sandbox.try_copy("t.jsonl $DB").fails(1, &[limit, "t.jsonl, line 2"]);
        assert!(!failed.stderr.contains("private"), "{failed}");
        assert_eq!(database.collections(), [""; 0]);
    }
    sandbox.write("t.jsonl", format!("{{\"v\":{}}}\n", deep(100))).copy("t.jsonl $DB");
    assert_eq!(sandbox.copy("$DB - --select v").stdout, sandbox.read("t.jsonl"));
}

#[test]
#[ignore = "needs MongoDB"]
fn a_step_syncs_child_collections_and_verifies() {
    let database = Database::new();
    let sandbox = database.sandbox();
    let step = "{from: t.jsonl, to: '${env:DB}', key: id, cursor: n, nested: tables}";
    sandbox.write("transship.yaml", format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}"));
    sandbox.write("t.jsonl", "{\"id\":1,\"n\":2,\"tags\":[\"a\",\"b\"]}\n{\"id\":1,\"n\":1,\"tags\":[]}\n{\"id\":2,\"n\":1,\"tags\":[\"c\"]}\n");
    sandbox.run("transship run && transship verify s").succeeds();
    assert_eq!([database.rows("t"), database.rows("t__tags")].concat(), ["1|2", "2|1", "1|1|a", "1|2|b", "2|1|c"]);
    sandbox.write("t.jsonl", "{\"id\":1,\"n\":3,\"tags\":[\"z\"]}\n{\"id\":2,\"n\":4,\"tags\":[]}\n");
    sandbox.run("transship run && transship verify s").succeeds();
    assert_eq!([database.rows("t"), database.rows("t__tags")].concat(), ["1|3", "2|4", "1|1|z"]);
    database.run(doc! { "update": "t", "updates": [{ "q": { "_id": 2 }, "u": { "$set": { "n": 9 } } }] });
    sandbox.run("transship verify s").fails(3, &[]);
}

#[test]
#[ignore = "needs MongoDB"]
fn an_unconfirmed_write_fails_and_is_not_doubled() {
    let database = Database::in_replica_set();
    let sandbox = database.sandbox();
    sandbox.write("t.csv", "n\n1\n").copy("t.csv $DB");
    // The first update is the deciding one. It is carried out, and then reported as unconfirmed.
    let doubt = doc! { "code": 64, "errmsg": "waiting for replication timed out" };
    let data = doc! { "failCommands": ["update"], "appName": &database.name, "writeConcernError": doubt };
    database.run_in("admin", doc! { "configureFailPoint": "failCommand", "mode": { "times": 1 }, "data": data });
    let append = format!("t.csv \"$DB&appName={}\" --mode append", database.name);
    sandbox.try_copy(&append).fails(1, &["did not confirm a write"]);
    sandbox.copy(&append);
    assert_eq!((database.rows("t"), database.collections()), (vec!["1".to_owned(); 2], vec!["t".to_owned()]));
}
