//! S3, against MinIO.

mod bucket;

use transship_core::Wishes;

pub use self::bucket::Bucket;
use crate::conformance;
use crate::support::place::{Place, System};
use crate::support::{Sandbox, check_each, sorted};

fn prepared() -> (Bucket, Sandbox) {
    let bucket = Bucket::new();
    let sandbox = bucket.admit(Sandbox::new());
    sandbox.write("t.csv", "id,name\n1,a\n2,b\n");
    (bucket, sandbox)
}

/// About 20 MB that do not compress well.
fn large_csv() -> String {
    let row = |id: u64| {
        format!("{id},g{},x{:032x}\n", id % 5, u128::from(id).wrapping_mul(0x9e37_79b9_7f4a_7c15_f39c_c060_5ced_c835))
    };
    std::iter::once("id,group,text\n".to_owned()).chain((0..450_000).map(row)).collect()
}

#[test]
#[ignore = "needs MinIO"]
fn conforms() {
    let systems =
        [("prefix", System::Prefix), ("csv.gz", System::Object("csv.gz")), ("parquet", System::Object("parquet"))];
    check_each(systems, |_, system| conformance::check(system));
    let hive =
        |place: &Place| transship_connectors::Connection { hive: Some(Default::default()), ..place.connection() };
    conformance::check_through(System::Prefix, hive);
}

#[test]
#[ignore = "needs MinIO"]
fn a_hive_table_takes_its_server_and_keys_from_hadoops_files() {
    use crate::lake::{properties, xml};
    let (bucket, sandbox) = (Bucket::new(), Sandbox::new().with("AWS_EC2_METADATA_DISABLED", "true"));
    let (Bucket { name, user, password, .. }, host) = (&bucket, bucket.endpoint.trim_start_matches("http://"));
    let settings = format!(
        "fs.s3a.endpoint={host}\nfs.s3a.connection.ssl.enabled=false\nfs.s3a.access.key={user}\n\
         fs.s3a.secret.key=other\nfs.s3a.bucket.{name}.secret.key={password}"
    );
    sandbox.write("conf/core-site.xml", xml(&properties(&settings))).write("t.csv", "id,day\n1,a/b\n");
    let copy =
        format!("t.csv s3a://{name}/w/ --set to.hadoop_conf=conf --set to.hive.database=erp --set partition_by=day");
    let encrypting = format!("{copy} --set to.hadoop.fs.s3a.encryption.algorithm=SSE-KMS");
    sandbox.try_copy(&encrypting).fails(2, &["fs.s3a.encryption.algorithm = SSE-KMS cannot be honoured"]);
    sandbox.copy(&copy);
    bucket.download(&sandbox.path("conf"));
    assert_eq!(crate::support::read::folder(sandbox.path("conf/w/t")), ["1|a%2Fb"]);
    assert!(sandbox.read("conf/w/t/_transship/table.sql").contains(&format!("LOCATION 's3a://{name}/w/t'")));
}

#[cfg(debug_assertions)]
mod killed {
    use super::System;
    use crate::kill::{self, Input};

    #[test]
    #[ignore = "needs MinIO"]
    fn writing_an_object() {
        kill::check(System::Object("csv"), Input::File);
        kill::check_changed_input(System::Object("csv"));
    }

    #[test]
    #[ignore = "needs MinIO"]
    fn writing_partitions() {
        kill::check(System::Prefix, Input::Partitioned);
    }

    #[test]
    #[ignore = "needs MinIO"]
    fn writing_streams() {
        kill::check(System::Prefix, Input::Streams);
        kill::check_changed_input(System::Prefix);
    }
}

#[test]
#[ignore = "needs MinIO"]
fn partition_values_come_back_as_they_were() {
    let place = Place::new(System::Prefix);
    let sandbox = place.sandbox.write("t.csv", "id,line\n1,\n2,NULL\n3,red/blue\n4,50% é+x\n");
    sandbox.copy("t.csv $TO --set partition_by=line");
    assert_eq!(place.rows("t"), ["1|__HIVE_DEFAULT_PARTITION__", "2|NULL", "3|red%2Fblue", "4|50%25 é+x"]);
    for source in ["$TO", "${TO}t", "\"${TO}t/*/*.parquet\""] {
        let read = sandbox.copy(&format!("{source} - --format csv")).stdout;
        assert_eq!(sorted(read.lines().collect()), sorted(sandbox.read("t.csv").lines().collect()));
    }
    let keys = place.bucket.as_ref().unwrap().keys();
    sandbox
        .write("t.csv", "id,line\n5,x\n6,\"\"\n")
        .try_copy("t.csv $TO --mode append")
        .fails(1, &["read back as null"]);
    assert_eq!(place.bucket.as_ref().unwrap().keys(), keys);
}

#[test]
#[ignore = "needs MinIO"]
fn every_file_of_a_prefix_is_read_or_the_run_stops() {
    let (bucket, sandbox) = prepared();
    for file in 0..60 {
        let rows: Vec<_> = (0..25).map(|row| serde_json::json!({"id": file * 25 + row})).collect();
        bucket.put(&format!("in/events/{file:02}.json"), &serde_json::to_string(&rows).unwrap());
    }
    bucket.put("in/events/", "");
    bucket.put("in/events/_hidden.json", "[{}]");
    bucket.put("in/events-old/00.json", "[{}]");
    for arguments in ["$S3/in/ --stream events - --threads 1", "\"$S3/in/events/*.json\" - --threads 8"] {
        let copied = sandbox.copy(arguments);
        assert!(!copied.stderr.contains("warning"), "{copied}");
        assert_eq!(Vec::from_iter(copied.rows().iter().map(|row| row["id"].clone())), Vec::from_iter(0..1500));
    }
    bucket.put("in/events/30.json", "[{\"id\": 1}, {");
    sandbox.refuses("\"$S3/in/events/*.json\" out.csv", 1, &["in/events/30.json"]);
}

#[test]
#[ignore = "needs MinIO"]
fn large_files_go_up_in_parts_and_come_down_in_ranges() {
    let (bucket, sandbox) = prepared();
    sandbox.write("large.csv", large_csv());
    for to in ["large.csv", "large.parquet"] {
        sandbox.copy(&format!("large.csv $S3/{to}"));
        sandbox.run(&format!("transship copy $S3/{to} - --format csv | cmp - large.csv")).succeeds();
    }
    sandbox.write("bad.csv", large_csv() + "x,g0,x\n");
    sandbox.try_copy("bad.csv $S3/bad.csv --set columns.id=integer").fails(1, &["line 450002"]);
    assert_eq!(bucket.keys(), ["large.csv", "large.parquet"]);
    assert_eq!(bucket.unfinished_uploads(), [""; 0]);
}

#[test]
#[ignore = "needs MinIO"]
fn an_object_that_changes_while_it_is_read_stops_the_run() {
    let (bucket, sandbox) = prepared();
    let write = |value: &str| {
        sandbox.write("t.csv", format!("name\n{}", format!("{}\n", value.repeat(999)).repeat(3000)));
        sandbox.copy("t.csv $S3/t.csv --mode replace");
    };
    write("a");
    let reading = super::reading(&bucket.connection(&format!("{}/t.csv", bucket.url())), &Wishes::default());
    write("b");
    let error = reading.read(&reading.splits()[0], &mut |_| Ok(())).unwrap_err();
    assert!(error.message().contains("changed while it was being read"), "{error}");
}

#[test]
#[ignore = "needs MinIO"]
fn refusals_are_clear_and_show_no_secret() {
    let (bucket, sandbox) = prepared();
    sandbox.copy("t.csv $S3/t.csv");
    let refusals = [
        ("AWS_SECRET_ACCESS_KEY=hunter2 AWS_SESSION_TOKEN=hunter2", "$S3", 1, "refused"),
        ("AWS_SECRET_ACCESS_KEY=hunter2", "$S3", 1, "refused"),
        ("AWS_ACCESS_KEY_ID=hunter2", "$S3", 1, "refused"),
        ("", "s3://no-such-bucket", 1, "the bucket does not exist"),
    ];
    for (variables, root, code, words) in refusals {
        for places in ["$R/t.csv out.csv", "$R/ out/", "t.csv $R/new.csv", "t.csv $R/new/"] {
            let outcome = sandbox.run(&format!("R={root}; {variables} transship copy {places}"));
            let outcome = outcome.fails(code, &[words, "check "]);
            assert!(!outcome.stderr.contains("hunter2") && !outcome.stderr.contains(&bucket.password), "{outcome}");
        }
    }
    sandbox.refuses("$S3/t.cvs out.csv", 2, &["does not exist", "did you mean \"t.csv\""]);
    assert_eq!(bucket.keys(), ["t.csv"]);
}

#[test]
#[ignore = "needs MinIO"]
fn options_win_over_variables() {
    let (bucket, sandbox) = prepared();
    let options = "--set to.endpoint=$E --set to.access_key_id=$U --set 'to.secret_access_key=${env:P}' --set to.region=us-east-1";
    let moved = "export E=$AWS_ENDPOINT_URL U=$AWS_ACCESS_KEY_ID P=$AWS_SECRET_ACCESS_KEY";
    let wrong = "AWS_ENDPOINT_URL=$E/wrong AWS_ACCESS_KEY_ID=x AWS_SECRET_ACCESS_KEY=x AWS_SESSION_TOKEN=x";
    sandbox.run(&format!("{moved}; {wrong} transship copy t.csv $S3/a.csv {options}")).succeeds();
    sandbox.run(&format!("{moved}; AWS_ENDPOINT_URL= AWS_ENDPOINT=$E transship copy t.csv $S3/b.csv")).succeeds();
    assert_eq!(bucket.keys(), ["a.csv", "b.csv"]);
}

#[test]
#[ignore = "needs MinIO"]
fn each_object_is_taken_once() {
    let (bucket, sandbox) = prepared();
    let step = format!("{{from: '{0}/in/*.csv', to: '{0}/out/', format: csv, new_files: true}}", bucket.url());
    sandbox.write("transship.yaml", format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}"));
    let mut content = "id\n".to_owned();
    for id in 0..12 {
        content += &format!("{id}\n");
        bucket.put("in/same.csv", "id\n-1\n");
        bucket.put("in/grows.csv", &content);
        sandbox.run("transship run").succeeds();
    }
    let ids = sandbox.copy("$S3/out/ -").rows().into_iter().map(|row| row["id"].as_i64().unwrap());
    assert_eq!(sorted(ids.collect()), Vec::from_iter(-1..12));
    assert!(bucket.keys().iter().filter(|key| key.contains("part-")).count() < 9);
}
