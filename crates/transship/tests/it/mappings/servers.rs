//! Mapping what an API or a database holds, and a workbook in a bucket.

use serde_json::json;

use super::{STAGES, fill};
use crate::http::mock::{Mock, ok};
use crate::support::Sandbox;

#[test]
fn an_api_is_asked_once_for_counting_and_moving() {
    let mock = Mock::new(|_| ok(json!([{"id": 1, "stage": "Won"}])));
    let (sandbox, api) = (Sandbox::new(), json!({"url": mock.url, "streams": {"a": {"get": "a"}}}));
    let step = format!("{{from: {api}, to: a.csv, map: {{stage: stages}}}}");
    sandbox.write("transship.yaml", format!("mappings: {{{STAGES}}}\npipelines: {{p: {{steps: {{s: {step}}}}}}}"));
    sandbox.run("transship run").fails(4, &[]);
    fill(&sandbox, "stages", &[("Won", "Hired")]);
    let before = mock.asked("/a").len();
    sandbox.run("transship run --restart").succeeds();
    assert_eq!((sandbox.read("a.csv").as_str(), mock.asked("/a").len() - before), ("id,stage\n1,Hired\n", 1));
}

mod postgres {
    use super::super::{fill, rows};
    use crate::support::Database;

    #[test]
    #[ignore = "needs PostgreSQL"]
    fn enums_arrays_and_numbers_are_mapped_from_table_to_table() {
        let (database, sandbox) = Database::prepared(
            "create type size as enum ('s', 'm');
             create table t (size size, tags text[], grade numeric, day date, is_open boolean, extra jsonb);
             insert into t values ('s', '{m,\"a b\"}', 1.50, '2031-01-02', true, '[\"s\"]');
             create table codes (id int, name text); insert into codes values (7, 'Seven')",
        );
        let map = "{size: c, tags: c, grade: c, day: c, is_open: c, extra: c}";
        sandbox.write(
            "transship.yaml",
            format!(
                "connections: {{db: \"${{env:DB}}\"}}
mappings: {{lists: {{c: {{allowed_from: {{use: db, query: select * from codes, label: name, id: id}}}}}}}}
pipelines: {{p: {{steps: {{s: {{from: db, to: db, streams: {{t: {{as: u, map: {map}}}}}}}}}}}}}"
            ),
        );
        sandbox.run("transship run").fails(4, &[]);
        let listed = rows(&sandbox, "c");
        let values: Vec<&str> = listed[1..].iter().filter_map(|row| row.split('|').next()).collect();
        assert_eq!(values, ["s", "1.5", "2031-01-02", "a b", "m", "true"]);
        fill(&sandbox, "c", &values.iter().map(|value| (*value, "Seven")).collect::<Vec<_>>());
        sandbox.run("transship run && transship run && transship verify s").succeeds();
        assert_eq!(database.query("select size + 1, tags, grade, day, is_open, extra from u"), ["8|{7,7}|7|7|7|[7]"]);
    }
}

mod minio {
    use transship_connectors::{Context, files};

    use crate::storage::minio::Bucket;

    #[test]
    #[ignore = "needs MinIO"]
    fn an_object_is_not_replaced_once_someone_else_has_written_it() {
        let (bucket, context) = (Bucket::new(), Context::new(std::sync::Arc::new(|| unreachable!()), 1));
        let file = files::locate(&bucket.connection(&format!("{}/book.xlsx", bucket.url())), &context).unwrap();
        assert!(file.replace(b"first", None).unwrap() && !file.replace(b"again", None).unwrap());
        let (stat, _) = file.read_revision(100).unwrap().unwrap();
        assert!(file.replace(b"second", Some(&stat)).unwrap() && !file.replace(b"third", Some(&stat)).unwrap());
        assert_eq!(file.read().unwrap().unwrap(), b"second");
    }
}
