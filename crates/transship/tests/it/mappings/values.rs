//! Odd values, typed values and lists, on both sides of a mapping.

use serde_json::{Value, json};

use super::{STAGES, fill, project, rows, texts, with_stages, written};

#[test]
fn values_that_look_alike_stay_apart() {
    let values = ["", " ", "01", "1", "=1+1", "Won ", "a\r\nb", "(empty)", "<&>"];
    let labels = ["(empty)", "\" \"", "01", "1", "=1+1", "Won ", r#""a\r\nb""#, "\"(empty)\"", "<&>"];
    let sandbox = with_stages("lists: {stages: {}}", &texts(&values));
    sandbox.run("transship run").fails(4, &["9 values"]);
    let answers = ["a", "b", "c", "d", "e", "f", "g", "(empty)", "=i"];
    fill(&sandbox, "stages", &labels.into_iter().zip(answers).collect::<Vec<_>>());
    sandbox.run("transship run").succeeds();
    assert_eq!(written(&sandbox, "a", "stage"), ["a", "b", "c", "d", "e", "f", "g", "", "=i"]);
}

#[test]
fn numbers_in_a_text_file_are_mapped_as_written_whatever_the_destination_has() {
    let sandbox = project("lists: {stages: {allowed: {Low: 10, High: 20}}}", "map: {stage: stages}");
    sandbox
        .write("transship.yaml", sandbox.read("transship.yaml").replace("to: out/, format: jsonl", "to: out.sqlite"));
    sandbox.write("in/a.csv", "stage\n1.10\n1.1\n2\n").run("transship run").fails(4, &["3 values"]);
    fill(&sandbox, "stages", &[("1.10", "High"), ("1.1", "Low"), ("2", "low")]);
    sandbox.run("transship run && transship run && transship verify shape").succeeds();
    assert_eq!(sandbox.copy("out.sqlite -").rows(), [20, 10, 10].map(|id| json!({"stage": id})));
}

#[test]
fn each_item_of_a_list_is_mapped() {
    let typed = [json!([7, 8, 9]), json!([]), Value::Null, json!([null, 7])];
    let mixed = [json!(["7", 8, 9]), json!(8), Value::Null, json!([null, 7.0])];
    for (stages, second) in [(typed, json!([])), (mixed, json!("Hired"))] {
        let sandbox = with_stages(STAGES, &stages);
        sandbox.run("transship run").fails(4, &["3 values"]);
        fill(&sandbox, "stages", &[("7", "New"), ("8", "Hired"), ("9", "(no value)")]);
        sandbox.run("transship run && transship run").succeeds();
        assert_eq!(
            written(&sandbox, "a", "stage"),
            [json!(["New", "Hired"]), second, Value::Null, json!([null, "New"])]
        );
    }
}

#[test]
fn allowed_values_come_from_a_connection() {
    let lists = "lists: {stages: {allowed_from: {use: theirs/, stream: stages, label: name, id: id}}}";
    let sandbox = with_stages(lists, &texts(&["Hired", "Call"]));
    sandbox.write("theirs/stages.csv", "id,name\n5,Hired\n6,Call\n7,Call\n");
    sandbox.run("transship run").fails(4, &["1 value"]);
    assert_eq!(rows(&sandbox, "stages")[2], "Hired|1|Hired|Hired");
    fill(&sandbox, "stages", &[("Call", "Call (7)")]);
    sandbox.run("transship run").succeeds();
    assert_eq!(written(&sandbox, "a", "stage"), [5, 7]);
}

#[test]
fn a_long_list_has_its_drop_down_in_a_hidden_sheet() {
    let allowed: Vec<String> = (0..100).map(|at| format!("Office {at}")).collect();
    let sandbox = with_stages(&format!("lists: {{stages: {{allowed: {allowed:?}}}}}"), &texts(&["Office 7"]));
    sandbox.run("transship run").succeeds();
    let shelved = rows(&sandbox, "allowed values");
    assert_eq!([&shelved[1], &shelved[100], &shelved[101]], ["|Office 0", "|Office 99", "|(no value)"]);
    sandbox.write("transship.yaml", sandbox.read("transship.yaml").replace("\"Office 0\", ", ""));
    sandbox.run("transship run").succeeds();
    assert_eq!(rows(&sandbox, "allowed values")[99..], ["|Office 99", "|(no value)"]);
}

#[test]
fn what_cannot_be_mapped_is_refused_before_anything_is_written() {
    let many: Vec<Value> = (0..20_001).map(Value::from).collect();
    for (stages, code, words) in [
        (many, 2, "more than 20000 different values"),
        (vec![json!({"name": "New"})], 2, "holds objects"),
        (vec![json!("x".repeat(4001))], 1, "too long to map"),
    ] {
        let sandbox = with_stages(STAGES, &stages);
        sandbox.run("transship run").fails(code, &[words]);
        assert!(!sandbox.path("out").exists() && !sandbox.path("mappings").exists());
    }
    let sandbox = project(STAGES, "streams: {a: {map: {stage: stages}}, b: {map: {stage: stages}}}");
    sandbox.write("in/a.csv", "stage\nNew\n").write("in/b.csv", "stages\nNew\n");
    sandbox.run("transship run").fails(2, &["\"stage\", which does not exist", "did you mean \"stages\""]);
    sandbox.refuses("in/a.csv a.jsonl --set map.stage=stages", 2, &["needs a project"]);
}
