//! Rows that refer to their own stream, or streams to each other.

use serde_json::json;

use super::target::Target;
use super::{configure, counts, lines};
use crate::support::Sandbox;

const PEOPLE: &str = r#"people: {post: people, undo: {delete: "people/{new_id}"}"#;
const BOSS: &str = "key: external_id, refs: {boss_id: people}";

#[test]
fn a_chain_is_sent_from_its_top_and_undone_from_its_end() {
    let (target, sandbox) = (Target::calm(), Sandbox::new());
    configure(&sandbox, &target, &format!("new_id: id, streams: {{{PEOPLE}}}}}"), BOSS);
    let person = |id: u64| json!({"external_id": id, "boss_id": (id < 300).then_some(id + 1)});
    sandbox.write("in/people.jsonl", lines((0..=300).map(person))).run("transship run").succeeds();
    assert_eq!(target.record("people", 0)["boss_id"], target.record("people", 1)["id"]);
    assert_eq!(target.mock.asked("/").len(), 301);
    sandbox.run("transship undo load --yes").succeeds();
    assert!(target.is_empty());
}

#[test]
fn a_ring_is_closed_with_an_update_or_else_set_aside() {
    let (target, sandbox) = (Target::calm(), Sandbox::new());
    configure(&sandbox, &target, &format!("new_id: id, streams: {{{PEOPLE}}}}}"), BOSS);
    sandbox
        .write("in/people.csv", "external_id,boss_id\n1,2\n2,1\n3,3\n4,1\n5,\n6,9\n")
        .run("transship run")
        .fails(3, &["5 rows"]);
    assert_eq!(sandbox.run("transship rejects list").stdout.matches("`update`").count(), 3);
    configure(
        &sandbox,
        &target,
        &format!(r#"new_id: id, streams: {{{PEOPLE}, update: {{patch: "people/{{new_id}}"}}}}}}"#),
        BOSS,
    );
    assert_eq!(counts(&sandbox.run("transship run --json").fails(3, &[]).report(), "people"), [6, 4, 1, 1]);
    for (person, boss) in [(1, 2), (2, 1), (3, 3), (4, 1)] {
        assert_eq!(target.record("people", person)["boss_id"], target.record("people", boss)["id"]);
    }
    assert_eq!(counts(&sandbox.run("transship run --json").report(), "people"), [6, 0, 5, 1]);
    sandbox.run("transship undo load --yes").succeeds();
    assert!(target.is_empty());
}

#[test]
fn streams_that_refer_to_each_other_defer_the_ref_that_can_be_updated() {
    let (target, sandbox) = (Target::calm(), Sandbox::new());
    let streams =
        r#"new_id: id, streams: {people: {post: people}, teams: {post: teams, update: {put: "teams/{new_id}"}}}"#;
    let step = r#"key: external_id, streams: {people: {refs: {team_id: "teams(code)"}}, teams: {refs: {lead_id: people, members: people}}}"#;
    configure(&sandbox, &target, streams, step);
    sandbox.write("in/people.csv", "external_id,team_id\n1,red\n2,red\n");
    sandbox
        .write("in/teams.jsonl", r#"{"external_id":7,"code":"red","lead_id":2,"members":[1,2]}"#)
        .run("transship run")
        .succeeds();
    let (team, id) = (target.record("teams", 7), |key| target.record("people", key)["id"].clone());
    assert_eq!([&team["lead_id"], &team["members"]], [&id(2), &json!([id(1), id(2)])]);
    assert_eq!(target.record("people", 1)["team_id"], team["id"]);
}
