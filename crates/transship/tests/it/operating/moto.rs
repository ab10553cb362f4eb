//! Against moto's AWS KMS, which checks no signature.

use super::{NEEDS_SECRET, SPOOLED, assert_no_key_file, project};
use crate::support::Sandbox;

fn kms(sandbox: &Sandbox, action: &str, body: &str) -> String {
    let call = "curl -sf --aws-sigv4 aws:amz:eu-west-1:kms -u test:test -H 'content-type: application/x-amz-json-1.1'";
    sandbox
        .run(&format!("{call} -H 'x-amz-target: TrentService.{action}' -d '{body}' $AWS_ENDPOINT_URL/"))
        .succeeds()
        .stdout
}

fn new_key(sandbox: &Sandbox) -> String {
    let reply: serde_json::Value = serde_json::from_str(&kms(sandbox, "CreateKey", "{}")).unwrap();
    reply["KeyMetadata"]["Arn"].as_str().unwrap().to_owned()
}

#[test]
#[ignore = "needs moto"]
fn kms_keeps_the_master_key_and_a_rotation_moves_to_another() {
    let sandbox = project("")
        .with("AWS_ENDPOINT_URL", std::env::var("TRANSSHIP_TEST_MOTO").expect("run `scripts/test moto`"))
        .with("AWS_ACCESS_KEY_ID", "test")
        .with("AWS_SECRET_ACCESS_KEY", "test")
        .with("AWS_EC2_METADATA_DISABLED", "true");
    let with = |setting: &str| sandbox.write("transship.yaml", format!("master_key: {setting}{NEEDS_SECRET}"));
    let (first, second) = (new_key(&sandbox), new_key(&sandbox));
    kms(&sandbox, "CreateAlias", &format!(r#"{{"AliasName": "alias/shop", "TargetKeyId": "{first}"}}"#));
    with("{kms: alias/shop}").run("echo a | transship secret set s").fails(2, &["region"]);
    with("{kms: alias/none, region: eu-west-1}").run("echo a | transship secret set s").fails(2, &["NotFound"]);
    with("{kms: alias/shop, region: eu-west-1}")
        .run(&format!("echo a | transship secret set s && transship run && {SPOOLED}"))
        .succeeds();
    with(&format!("{{kms: \"{second}\"}}")).run("transship run").fails(2, &["alias/shop", "key rotate"]);
    sandbox.run("transship key rotate && transship run").succeeds().says(&[&second]);
    assert_no_key_file(&sandbox);
    with("null").run("transship key rotate && AWS_ENDPOINT_URL=http://127.0.0.1:1 transship run").succeeds();
}
