//! `docs/options.md` is made from the option structs. `TRANSSHIP_TEST_FILL=1` writes it again.

use serde_json::Value;

use crate::support::Sandbox;

const PAGE: &str = "../../docs/options.md";

fn rows(prefix: &str, object: &Value, is_wanted: &dyn Fn(&str) -> bool) -> String {
    let row = |(key, option): (&String, &Value)| {
        let group = &option["anyOf"][0];
        if group["properties"].is_object() {
            return rows(&format!("{prefix}{key}."), group, &|_| true);
        }
        let meaning =
            option["description"].as_str().filter(|text| !text.is_empty()).expect("every option has a comment");
        let default = match &option["default"] {
            Value::Bool(default) => format!("`{default}`"),
            Value::String(default) => format!("`{default}`"),
            _ => String::new(),
        };
        format!("| `{prefix}{key}` | {} | {default} |\n", meaning.replace('\n', " "))
    };
    object["properties"].as_object().unwrap().iter().filter(|(key, _)| is_wanted(key)).map(row).collect()
}

#[test]
fn the_options_page_is_current() {
    let definitions = Sandbox::new().run("transship schema").succeeds().report()["definitions"].take();
    let of_stream = |key: &str| definitions["stream"]["properties"].get(key).is_some();
    let table = |name: &str, is_wanted: &dyn Fn(&str) -> bool| {
        format!("| Option | Meaning | Default |\n|---|---|---|\n{}", rows("", &definitions[name], is_wanted))
    };
    let page = format!(
        "# Options\n\nThis page is made from the comments on the option structs. With `copy`, set an option like \
         `--set mode=merge`,\nor a connection's like `--set from.csv.header=false`. `use` and `when` are for project files.\n\n\
         ## Of a step\n\n{}\n## Of a step or a stream\n\n{}\n## Of a connection\n\n{}\n\
         ## Of `vars_from`\n\nIt takes a connection's options too.\n\n{}\n## Of a pipeline's `notify`\n\n{}\n\
         ## Of `mappings`\n\n{}\n## Of a list in `mappings`\n\n{}\n## Of `allowed_from`\n\n{}\n\
         ## Of a pipeline's `schedule`\n\n{}\n## Of `server`\n\n{}\n## Of `cluster`\n\n{}\n\
         ## Of `master_key`\n\n{}\n## Of `secrets`\n\n{}\n## Of `vault`\n\n{}",
        table("step", &|key| !of_stream(key)),
        table("stream", &|_| true),
        table("connection", &|key| key == "use" || !of_stream(key)),
        table("vars_from", &|key| definitions["connection"]["properties"].get(key).is_none()),
        table("notify", &|_| true),
        table("mappings", &|_| true),
        table("list", &|_| true),
        table("allowed_from", &|key| definitions["connection"]["properties"].get(key).is_none()),
        table("schedule", &|_| true),
        table("server", &|_| true),
        table("cluster", &|_| true),
        table("master_key", &|_| true),
        table("secrets", &|_| true),
        table("vault", &|_| true),
    );
    if std::env::var_os("TRANSSHIP_TEST_FILL").is_some() {
        std::fs::write(PAGE, &page).unwrap();
    }
    assert_eq!(std::fs::read_to_string(PAGE).unwrap(), page);
}
