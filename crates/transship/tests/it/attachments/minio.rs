//! Files to and from a bucket, against MinIO.

use super::{CANDIDATES, RESUME, candidates, file, project, resumes};
use crate::http::mock::{Answer, Mock, ok};
use crate::storage::minio::Bucket;

#[test]
#[ignore = "needs MinIO"]
fn a_bucket_takes_gives_and_loses_its_files() {
    let (bucket, large) = (Bucket::new(), || "0123456789".repeat(1_200_000));
    let mock = Mock::new(move |asked| match asked.path() {
        "/v1/candidates" => candidates(["f/a.pdf", "f/large", "f/cut", "f/empty"]),
        "/v1/f/large" => ok(large()),
        "/v1/f/cut" => Answer { is_cut: true, ..ok(large()) },
        "/v1/f/empty" => ok(""),
        _ => file(asked),
    });
    let sandbox = bucket.admit(project(&mock, CANDIDATES, RESUME));
    let back = "      back: {from: store.raw, to: back.jsonl, select: resume, attachments: {resume.path: {from: blobs, to: back/}}}\n";
    sandbox.write("transship.yaml", sandbox.read("transship.yaml").replace("blobs/", "${env:S3}/") + back);
    sandbox.run("mkdir blobs; transship run; transship run").fails(3, &["1 file is missing"]);
    assert_eq!(["a", "large", "empty"].map(|name| mock.targets(&format!("/v1/f/{name}")).len()), [1; 3]);
    assert_eq!((bucket.keys().len(), bucket.unfinished_uploads().len()), (3, 0));
    bucket.download(&sandbox.path("blobs"));
    assert!(resumes(&sandbox) == ["a.pdf", &large(), "-", ""]);
    assert_eq!(sandbox.run("cat back/*/*/* | wc -c").stdout.trim(), "12000005");

    bucket.put("candidates-resume/mine.txt", "mine");
    sandbox.run("transship erase --env default --yes").succeeds();
    assert_eq!((bucket.keys(), sandbox.files("back")), (vec!["candidates-resume/mine.txt".to_owned()], Vec::new()));
}
