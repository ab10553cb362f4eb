//! Which keys and region S3 and KMS take from `~/.aws`.

use super::listener::Listener;
use super::project;

const CREDENTIALS: &str = "\u{feff}[default]\r
aws_access_key_id = USUAL\r
aws_secret_access_key = planted\r
; A comment.
[Work]
aws_access_key_id=WORK
aws_secret_access_key=planted
aws_session_token = to#ken==
";

const CONFIG: &str = "[default]
region = eu-west-1
[profile Work]
region = eu-north-1
s3 =
  region = nested
[profile sso]
sso_session = company
";

#[test]
fn variables_come_first_and_then_the_profile() {
    let server = Listener::answering(&["403 Forbidden"]);
    let sandbox = project("master_key: {kms: alias/shop}")
        .with("AWS_ENDPOINT_URL", &server.url)
        .with("AWS_EC2_METADATA_DISABLED", "true");
    sandbox.write("../home/.aws/credentials", CREDENTIALS).write("../home/.aws/config", CONFIG);
    let own = "AWS_PROFILE=Work AWS_ACCESS_KEY_ID=OWN AWS_SECRET_ACCESS_KEY=planted";
    let cases = [
        ("", "USUAL", "eu-west-1"),
        ("AWS_PROFILE=Work", "WORK", "eu-north-1"),
        ("AWS_DEFAULT_REGION=us-west-2", "USUAL", "us-west-2"),
        (own, "OWN", "eu-north-1"),
    ];
    for (command, service) in [("copy s3://lake/a.csv o.csv", "s3"), ("secret set s <<< a", "kms")] {
        for (variables, key, region) in cases {
            let outcome = sandbox.run(&format!("{variables} transship {command}"));
            let head = &server.requests()[0].0;
            assert!(head.contains(&format!("Credential={key}/")), "{head}");
            assert!(head.contains(&format!("/{region}/{service}/")), "{head}");
            assert_eq!(head.contains("x-amz-security-token: to#ken=="), key == "WORK", "{head}");
            assert!(!outcome.stderr.contains("planted"), "{outcome}");
        }
        sandbox.run(&format!("AWS_PROFILE=sso transship {command}")).fails(2, &["sso_session", "export-credentials"]);
        sandbox.run(&format!("AWS_PROFILE=none transship {command}")).fails(2, &["\"none\" is missing"]);
        assert_eq!(server.requests(), []);
    }
}
