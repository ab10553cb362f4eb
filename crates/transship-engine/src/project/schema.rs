//! The project file's JSON Schema, for editors. Options come from their structs, comments and all.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::{Value, json};
use transship_connectors::Connection;
use transship_formats::Format;
use transship_store::{MasterKeyOptions, SecretsOptions, VaultOptions};

use super::notify::NotifyOptions;
use super::values::VariableRows;
use crate::StreamOptions;
use crate::arrivals::ArrivalOptions;
use crate::mapping::{AllowedRows, ListOptions};
use crate::settings::cascade::{WHEN_READ, WHEN_WRITTEN};

/// Any option may be written as a reference, or be cleared with a null.
fn allow_references(schema: &mut Schema) {
    for property in schema
        .get_mut("properties")
        .and_then(Value::as_object_mut)
        .into_iter()
        .flat_map(|properties| properties.values_mut())
    {
        let (description, default) = (property["description"].clone(), property["default"].clone());
        // A text stands for a list of one.
        let text = if property["type"] == "array" {
            json!({"type": "string"})
        } else {
            json!({"type": "string", "pattern": r"\$\{"})
        };
        *property = json!({
            "description": description.as_str().unwrap_or_default(),
            "default": default,
            "anyOf": [property.take(), {"type": "null"}, text],
        });
    }
}

fn of<T: JsonSchema>() -> Value {
    let settings =
        SchemaSettings::draft07().with(|settings| (settings.inline_subschemas, settings.meta_schema) = (true, None));
    settings
        .with_transform(RecursiveTransform(allow_references))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

fn object(properties: Value) -> Value {
    json!({"type": ["object", "null"], "properties": properties, "additionalProperties": false})
}

fn named(each: &Value) -> Value {
    json!({"type": ["object", "null"], "additionalProperties": each})
}

fn defined(name: &str) -> Value {
    json!({"$ref": format!("#/definitions/{name}")})
}

/// An option struct's keys, and `more`.
fn with_keys<T: JsonSchema>(more: Value) -> Value {
    let keys =
        [of::<T>()["properties"].take(), more].into_iter().filter_map(|keys| keys.as_object().cloned()).flatten();
    object(keys.collect())
}

/// Adds the options of streams that a connection may have.
fn handing_down(mut connection: Value) -> Value {
    let options = of::<StreamOptions>();
    for key in WHEN_READ.iter().chain(&WHEN_WRITTEN) {
        connection["properties"][key] = options["properties"][key].clone();
    }
    let endpoints = connection["properties"]["streams"].take();
    let description = "For each stream that is read, its options; or an API's requests.";
    let forms: Vec<Value> = [endpoints, named(&defined("stream"))].into_iter().filter(|form| !form.is_null()).collect();
    connection["properties"]["streams"] = json!({"description": description, "anyOf": forms});
    connection
}

pub fn schema() -> Value {
    let file = json!({"description": "A `.yaml` file of options to start from.", "type": "string"});
    let when = json!({"description": "Whether to run it: `true` or `false`, usually from a variable.", "type": ["boolean", "string"]});
    let base = json!({"description": "Another connection, a pack such as `greenhouse`, or a `.yaml` file, to start from.", "type": "string"});
    let names = json!({"type": "array", "items": {"type": "string"}});
    let place =
        |description: &str| json!({"description": description, "anyOf": [{"type": "string"}, defined("connection")]});
    let own_keys = with_keys::<ArrivalOptions>(json!({
        "from": place("What is read: a connection's name, a URL, a path, or a connection's options."),
        "to": place("What is written, given in the same ways."),
        "format": {"description": "The format that is written, where no extension names it.", "allOf": [of::<Format>()]},
        "streams": {
            "description": "The streams to move, by name or pattern: a list, or a map to each one's options. All of them if absent.",
            "anyOf": [names, named(&defined("stream"))],
        },
        "sample": {"description": "Moves only the best roots, and the rows that belong to them. See [migrations.md](migrations.md).", "allOf": [of::<crate::sample::Sample>()]},
        "drain": {"description": "Whether it ends once it has taken the messages that its queues had. See [queues.md](queues.md).", "type": ["boolean", "string"]},
        "approve": {"description": "Whether it waits until a person has approved its rows. See [loading.md](loading.md).", "type": ["boolean", "string"]},
        "use": file,
        "when": when,
    }));
    let step = with_keys::<StreamOptions>(own_keys["properties"].clone());
    let sections = json!({
        "vars": named(&json!({"type": ["string", "number", "boolean", "null"]})),
        "connections": named(&place("A place to read or write.")),
        "pipelines": named(&object(json!({"steps": named(&defined("step")), "notify": defined("notify"), "schedule": {"anyOf": [{"type": "string"}, defined("schedule")]}}))),
        "vars_from": {"anyOf": [{"type": "string"}, defined("vars_from")]},
        "mappings": defined("mappings"),
        "state": place("Where the state is kept, if not in `.transship/`: a PostgreSQL URL, or the path of a SQLite file."),
        "master_key": defined("master_key"),
        "secrets": defined("secrets"),
        "vault": defined("vault"),
        "cluster": {"anyOf": [{"type": "string"}, defined("cluster")]},
        "server": defined("server"),
    });
    let mut project = object(sections.clone());
    project["properties"]["environments"] = named(&object(sections));
    project["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    let connection = with_keys::<Connection>(json!({"use": base}));
    project["definitions"] = json!({
        "connection": handing_down(connection.clone()),
        "vars_from": with_keys::<VariableRows>(connection["properties"].clone()),
        "mappings": object(json!({
            "file": {
                "description": "The workbook, or a folder with one for each environment, if not `mappings/`. It is a path, a URL, a connection's name, or a connection's options with a `path` below it.",
                "anyOf": [{"type": "string"}, with_keys::<Connection>(json!({"use": base, "path": {"type": "string"}}))],
            },
            "lists": {"description": "The lists that `map` can name, each with its options.", "allOf": [named(&defined("list"))]},
            "flags": {
                "description": "Each yes-or-no decision with its default. It is read as `${var:NAME}`.",
                "allOf": [named(&json!({"type": ["boolean", "string", "null"]}))],
            },
        })),
        "list": with_keys::<ListOptions>(json!({"allowed_from": {
            "description": "The rows that are the allowed values: a connection, with the options below.",
            "anyOf": [{"type": "string"}, defined("allowed_from")],
        }})),
        "allowed_from": with_keys::<AllowedRows>(connection["properties"].clone()),
        "notify": with_keys::<NotifyOptions>(Value::Null),
        "schedule": with_keys::<super::schedule::ScheduleOptions>(Value::Null),
        "master_key": with_keys::<MasterKeyOptions>(Value::Null),
        "secrets": with_keys::<SecretsOptions>(Value::Null),
        "vault": with_keys::<VaultOptions>(Value::Null),
        "server": with_keys::<super::ServerOptions>(Value::Null),
        "cluster": with_keys::<crate::cluster::ClusterOptions>(Value::Null),
        "step": step,
        "stream": with_keys::<StreamOptions>(json!({"use": file, "when": when})),
    });
    project
}
