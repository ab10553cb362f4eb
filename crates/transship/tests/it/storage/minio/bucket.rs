//! A bucket of a test's own, on the server that `scripts/test minio` starts. It is looked into with curl.

use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use regex::Regex;
use transship_connectors::Connection;

use crate::support::Sandbox;

pub struct Bucket {
    pub user: String,
    pub password: String,
    pub endpoint: String,
    pub name: String,
}

fn curl(arguments: &[&str]) -> String {
    let output =
        Command::new("curl").args(["-gsS", "--fail-with-body", "--noproxy", "*"]).args(arguments).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
    String::from_utf8(output.stdout).unwrap()
}

impl Bucket {
    pub fn new() -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let server = std::env::var("TRANSSHIP_TEST_MINIO").unwrap_or_default();
        let parts = server.split_once("@127.0.0.1:").and_then(|(login, port)| Some((login.split_once(':')?, port)));
        let ((user, password), port) =
            parts.expect("run `scripts/test minio`, or set TRANSSHIP_TEST_MINIO to USER:PASSWORD@127.0.0.1:PORT");
        let name = format!("test-{}-{}", std::process::id(), MADE.fetch_add(1, Relaxed));
        let bucket =
            Self { user: user.into(), password: password.into(), endpoint: format!("http://127.0.0.1:{port}"), name };
        bucket.put("", "");
        // Anyone may read, since curl cannot sign every key that a partition makes.
        let statement = serde_json::json!({
            "Effect": "Allow",
            "Principal": {"AWS": ["*"]},
            "Action": ["s3:GetObject", "s3:ListBucket", "s3:ListBucketMultipartUploads"],
            "Resource": [format!("arn:aws:s3:::{}", bucket.name), format!("arn:aws:s3:::{}/*", bucket.name)],
        });
        bucket.put("?policy=", &serde_json::json!({"Version": "2012-10-17", "Statement": [statement]}).to_string());
        bucket
    }

    pub fn url(&self) -> String {
        format!("s3://{}", self.name)
    }

    fn address(&self, rest: &str) -> String {
        format!("{}/{}/{rest}", self.endpoint, self.name)
    }

    /// Sets the usual variables, and `$S3` to the bucket's URL.
    pub fn admit(&self, sandbox: Sandbox) -> Sandbox {
        let sandbox = sandbox.with("AWS_ACCESS_KEY_ID", &self.user).with("AWS_SECRET_ACCESS_KEY", &self.password);
        sandbox
            .with("AWS_ENDPOINT_URL", &self.endpoint)
            .with("AWS_EC2_METADATA_DISABLED", "true")
            .with("S3", self.url())
    }

    pub fn connection(&self, url: &str) -> Connection {
        Connection {
            endpoint: Some(self.endpoint.clone()),
            access_key_id: Some(self.user.clone().into()),
            secret_access_key: Some(self.password.clone().into()),
            ..Connection::new(url)
        }
    }

    pub fn put(&self, key: &str, content: &str) {
        let (login, unsigned) = (format!("{}:{}", self.user, self.password), "x-amz-content-sha256:UNSIGNED-PAYLOAD");
        let signed = ["--aws-sigv4", "aws:amz:us-east-1:s3", "-u", &login, "-H", unsigned];
        curl(&[&signed[..], &["-XPUT", "--data-raw", content, &self.address(key)]].concat());
    }

    fn listed(&self, query: &str) -> Vec<String> {
        let listing = curl(&[&self.address(query)]);
        assert!(listing.contains("<IsTruncated>false"), "{listing}");
        Regex::new("<Key>([^<]*)").unwrap().captures_iter(&listing).map(|found| found[1].to_owned()).collect()
    }

    pub fn keys(&self) -> Vec<String> {
        self.listed("?list-type=2")
    }

    pub fn unfinished_uploads(&self) -> Vec<String> {
        self.listed("?uploads")
    }

    /// Leaves in `folder` the bucket's objects and nothing else.
    pub fn download(&self, folder: &Path) {
        std::fs::remove_dir_all(folder).and_then(|()| std::fs::create_dir(folder)).unwrap();
        let fetch = |key: &String| {
            let address = self.address(&key.replace('%', "%25").replace(' ', "%20"));
            ["--create-dirs".to_owned(), "-o".to_owned(), folder.join(key).display().to_string(), address]
        };
        let arguments: Vec<String> = self.keys().iter().flat_map(fetch).collect();
        if !arguments.is_empty() {
            curl(&arguments.iter().map(String::as_str).collect::<Vec<_>>());
        }
    }
}
