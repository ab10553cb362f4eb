//! Files that are sent with rows.

use super::configure;
use super::target::Target;
use crate::http::mock::{Asked, ok};
use crate::support::Sandbox;

fn upload(options: &str) -> Asked {
    let (target, sandbox) = (Target::new(|_, _| ok("{}")), Sandbox::new());
    configure(&sandbox, &target, &format!("streams: {{t: {{post: t, {options}}}}}"), "key: id");
    let rows = "id,path,name\n1,a/cv.txt,\"my \"\"cv\"\"\"\n2,../transship.yaml,x\n3,/etc/hostname,x\n4,gone.txt,x\n";
    sandbox.write("files/a/cv.txt", "content").write("in/t.csv", rows).run("transship run").fails(3, &["3 rows"]);
    let listed = sandbox.run("transship rejects list").stdout;
    assert!(listed.matches("not a path within").count() == 2 && listed.contains("there is no file"), "{listed}");
    let [asked] = target.mock.asked("/").try_into().unwrap();
    asked
}

#[test]
fn a_file_is_the_body_or_a_part_of_a_form_or_base64_in_json() {
    let raw = upload(r#"upload: {from: files/, file: "{path}", type: text/plain}"#);
    assert_eq!([raw.header("content-type"), &raw.body], ["text/plain", "content"]);

    let encoded = upload(r#"body: {data: "{file}", id: "{id}"}, upload: {from: files/, file: "{path}", base64: true}"#);
    assert_eq!(encoded.body, r#"{"data":"Y29udGVudA==","id":1}"#);

    let form = upload(r#"body: {id: "{id}"}, upload: {from: files/, file: "{path}", name: "{name}", field: cv}"#);
    let (mark, part) =
        (form.header("content-type").split_once("boundary=").unwrap().1, "Content-Disposition: form-data; name=");
    let file =
        format!("{part}\"cv\"; filename=\"my %22cv%22\"\r\nContent-Type: application/octet-stream\r\n\r\ncontent");
    assert_eq!(form.body, format!("--{mark}\r\n{part}\"id\"\r\n\r\n1\r\n--{mark}\r\n{file}\r\n--{mark}--\r\n"));
}
