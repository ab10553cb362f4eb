//! The public JSON Patch cases, and three snapshots of the members of Congress.

use serde_json::{Value, json};
use transship_transform::patch::{Correction, Json};

use super::{configure, project, records, run, show};
use crate::support::{check_each, data, read};

#[test]
#[ignore = "needs the public data sets"]
fn the_json_patch_cases_give_their_answers() {
    let cases = ["tests.json", "spec_tests.json"].map(|name| read::json(data("json/json-patch").join(name)));
    let cases = cases.iter().flat_map(|cases| cases.as_array().unwrap()).filter(|case| case["disabled"] != true);
    check_each(cases.map(|case| (case.to_string(), case)), |_, case| {
        let record = Json::parse(case["doc"].to_string().as_bytes()).unwrap();
        let result = Correction::patch(&case["patch"].to_string()).and_then(|patch| patch.applied(&record));
        let result = result.ok().map(|json| serde_json::from_str::<Value>(&json.to_string()).unwrap());
        assert_eq!(result.as_ref(), case.get("expected"));
    });
}

#[test]
#[ignore = "needs the public data sets"]
fn ten_years_of_legislators_keep_their_fixes_through_upgrades() {
    let sandbox = project("-", "key: id.bioguide, records: true");
    let expected = read::json(data("legislation/EXPECTED.json"));
    for (at, day) in ["2016-05-17", "2024-04-26", "2026-06-15"].into_iter().enumerate() {
        let name = format!("congress-legislators/legislators-{day}.jsonl");
        sandbox.write("in/scraped.jsonl", std::fs::read(data("legislation").join(&name)).unwrap());
        let unchanged = expected[&name]["against_previous"]["unchanged"].as_u64().unwrap_or(0);
        assert_eq!(run(&sandbox).len() as u64, expected[&name]["records"].as_u64().unwrap() - unchanged);
        if at == 0 {
            records(&sandbox, r#"fix bills B000944 --merge '{"bio":{"religion":"ELCA"},"id":{"wikipedia":"W"}}'"#);
            records(&sandbox, r#"fix bills B000944 --patch '[{"op":"replace","path":"/terms/0/party","value":"D"}]'"#);
            assert_eq!(run(&sandbox).len(), 2);
        }
    }
    let upgrades = "[{rename: {terms.*.party: group}, move: {id.wikipedia: links.wikipedia}}, \
                    {default: {terms.*.how: election}, retype: {id.govtrack: text}}]";
    configure(&sandbox, "-", &format!("key: id.bioguide, records: {{upgrades: {upgrades}}}"));
    sandbox.write("in/scraped.jsonl", "");
    records(&sandbox, "reprocess bills --all");
    let rows = read::json_lines(&run(&sandbox).join("\n"));
    let terms = Vec::from_iter(rows.iter().flat_map(|row| row["terms"].as_array().unwrap()));
    assert!(rows.len() >= 540 + 276 && rows.iter().all(|row| row["id"]["govtrack"].is_string()));
    assert!(terms.iter().all(|term| term["how"].is_string() && term.get("party").is_none()));
    let shown = show(&sandbox, "B000944");
    let fixed =
        ["/bio/religion", "/links/wikipedia", "/terms/0/group"].map(|path| shown["result"].pointer(path).unwrap());
    assert_eq!(fixed, ["ELCA", "W", "D"]);
    assert_eq!(shown["flags"][0]["why"], json!("the source has since changed /bio/religion"));
}
