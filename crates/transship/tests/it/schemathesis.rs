//! Requests that Schemathesis makes up from the OpenAPI file.
//!
//! For a longer search, put other flags than [`BRIEF`] in `TRANSSHIP_TEST_FUZZING`.

use serde_json::json;

use crate::server::Server;
use crate::server::every_route::{NAMES, under_way};

const BRIEF: &str = "--phases fuzzing --max-examples 8 --seed 1";
/// It must not do away with its own token, account or environment.
const SPARED: &str = r#"
[[operations]]
include-name = "DELETE /api/tokens/{id}"
parameters = {"path.id" = 0}
[[operations]]
include-path = "/api/accounts/{name}"
parameters = {"path.name" = "spare"}
[[operations]]
include-name = "DELETE /api/environments/{env}"
parameters = {"path.env" = "globex"}
"#;

#[test]
#[ignore = "needs Schemathesis"]
fn no_request_gets_a_500_or_an_answer_that_is_not_described() {
    let program = std::env::var("TRANSSHIP_TEST_SCHEMATHESIS").expect("run this with `scripts/test schemathesis`");
    let flags = std::env::var("TRANSSHIP_TEST_FUZZING").unwrap_or_else(|_| BRIEF.to_owned());
    let sandbox = under_way();
    let server = Server::start(&sandbox);
    server.account("spare", "viewer", &[]);
    let token = server.token(json!({"name": "fuzzing"}));
    // Names that exist get the requests past the first 404.
    let known = NAMES.iter().filter(|(parameter, _)| !["id", "name"].contains(parameter));
    let known: String = known.map(|(parameter, name)| format!("\"path.{parameter}\" = \"{name}\"\n")).collect();
    sandbox.write("schemathesis.toml", format!("[parameters]\n{known}{SPARED}"));
    let sandbox = sandbox.with("AUTHORIZATION", token.credentials["authorization"].to_str().unwrap());
    let outcome = sandbox.run(&format!(
        "{program} run {}/api/openapi.json --header \"Authorization: $AUTHORIZATION\" {flags} \
         --no-shrink --no-color --generation-database none --suppress-health-check all \
         --checks not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance",
        server.url
    ));
    println!("{}", outcome.succeeds().stdout);
    token.get("/api/environments/acme").ok();
}
