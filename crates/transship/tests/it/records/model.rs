//! Scrapes, commands, redeliveries and crashes in any order end as a plain model of them does. The seed is fixed.

use std::collections::{BTreeMap, BTreeSet};

use proptest::collection::{btree_set, vec};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

use super::{project, records, table};
use crate::support::Sandbox;

#[derive(Debug, Clone)]
enum Event {
    Scrape {
        key: u8,
        version: u8,
        value: u8,
    },
    Merge {
        keys: BTreeSet<u8>,
        field: u8,
        value: Option<u8>,
    },
    /// Applies only where the field has the value 0.
    Patch {
        key: u8,
        field: u8,
    },
    /// Names the command with this number, which may be yet to come.
    Retract(usize),
    Reprocess(u8),
    Forget(u8),
    /// Sends an earlier message again.
    Redeliver(usize),
    /// Is killed at each of these points, and then runs to its end.
    Run(Vec<u8>),
}

fn event() -> impl Strategy<Value = Event> {
    let key = || 0..4u8;
    prop_oneof![
        5 => (key(), 0..4u8, 0..3u8).prop_map(|(key, version, value)| Event::Scrape { key, version, value }),
        4 => (btree_set(key(), 1..3), 0..2u8, prop::option::of(0..3u8)).prop_map(|(keys, field, value)| Event::Merge { keys, field, value }),
        2 => (key(), 0..2u8).prop_map(|(key, field)| Event::Patch { key, field }),
        2 => (0..15usize).prop_map(Event::Retract),
        1 => key().prop_map(Event::Reprocess),
        1 => key().prop_map(Event::Forget),
        3 => (0..99usize).prop_map(Event::Redeliver),
        2 => vec(1..30u8, 0..3).prop_map(Event::Run),
    ]
}

#[derive(Default)]
struct Model {
    scrapes: BTreeMap<String, Value>,
    fixes: BTreeMap<String, Vec<Value>>,
    /// The last version of each forgotten record.
    forgotten: BTreeMap<String, Value>,
    /// The scrapes that each record has had, and those that forgotten records had.
    seen: BTreeMap<String, Vec<Value>>,
    banned: Vec<Value>,
    taken: BTreeSet<String>,
    retracted: BTreeSet<String>,
}

fn text(value: &Value) -> String {
    value.as_str().unwrap().to_owned()
}

impl Model {
    fn take(&mut self, message: &Value) {
        let id = text(&message["id"]);
        let keys = message["keys"].as_array().into_iter().flatten().map(text);
        match message["op"].as_str() {
            None if self.scrapes.get(&id).is_some_and(|kept| kept["v"].as_u64() > message["v"].as_u64()) => {}
            None if self.forgotten.get(&id).is_some_and(|last| last.as_u64() > message["v"].as_u64()) => {}
            None if self.banned.contains(message) => {}
            None => {
                self.seen.entry(id.clone()).or_default().push(message.clone());
                self.scrapes.insert(id, message.clone());
            }
            Some(_) if !self.taken.insert(id) => {}
            Some("fix") => keys.for_each(|key| self.fixes.entry(key).or_default().push(message.clone())),
            Some("retract") => drop(self.retracted.insert(text(&message["command"]))),
            Some("forget") => keys.for_each(|key| {
                self.fixes.remove(&key);
                self.banned.extend(self.seen.remove(&key).unwrap_or_default());
                self.forgotten.extend(self.scrapes.remove(&key).map(|last| (key, last["v"].clone())));
            }),
            Some(_) => {}
        }
    }

    fn result(&self, key: &String) -> Value {
        let mut result = self.scrapes[key].as_object().unwrap().clone();
        for fix in self.fixes.get(key).into_iter().flatten().filter(|fix| !self.retracted.contains(&text(&fix["id"]))) {
            result.extend(fix["merge"].as_object().cloned().unwrap_or_default());
            result.retain(|_, value| !value.is_null());
            if fix["patch"][0]["path"].as_str().is_some_and(|path| result.get(&path[1..]) == Some(&json!(0))) {
                result.insert("patched".to_owned(), fix["id"].clone());
            }
        }
        result.into()
    }
}

struct World {
    sandbox: Sandbox,
    model: Model,
    /// All messages so far, and how many of them a run has read.
    messages: Vec<Value>,
    read: usize,
}

impl World {
    /// A run takes its scrapes before its commands.
    fn run(&mut self, crashes: &[u8]) {
        let is_command = |message: &&Value| message.get("op").is_some();
        let (commands, scrapes): (Vec<_>, Vec<_>) = self.messages[self.read..].iter().partition(is_command);
        let lines = |messages: &[&Value]| messages.iter().map(|message| format!("{message}\n")).collect::<String>();
        // Files with the same content would count as one.
        self.sandbox
            .write(&format!("in/scraped/{:03}.jsonl", self.read), lines(&scrapes) + &"\n".repeat(self.read + 1));
        self.sandbox.write("in/fixes.jsonl", lines(&Vec::from_iter(self.messages.iter().filter(is_command))));
        scrapes.into_iter().chain(commands).for_each(|message| self.model.take(message));
        self.read = self.messages.len();
        for point in crashes {
            let outcome = self.sandbox.run(&format!("TRANSSHIP_FAULT={point} transship run"));
            assert!(outcome.code == 0 || outcome.stderr.contains("aborted at"), "{outcome}");
        }
        self.sandbox.run("transship run").succeeds();
        let want = self.model.scrapes.keys().map(|key| (key.clone(), self.model.result(key)));
        assert_eq!(table(&self.sandbox), want.collect());
    }

    fn play(&mut self, event: Event) {
        let id = format!("c-{}", self.messages.iter().filter(|message| message.get("op").is_some()).count());
        let (name, field_of) = (|key: u8| format!("k{key}"), |field: u8| format!("f{field}"));
        let message = match event {
            Event::Scrape { key, version, value } => json!({"id": name(key), "v": version, "f0": value, "f1": 0}),
            Event::Merge { keys, field, value } => {
                json!({"id": id, "op": "fix", "keys": Vec::from_iter(keys.into_iter().map(name)), "merge": {field_of(field): value}})
            }
            Event::Patch { key, field } => json!({"id": id, "op": "fix", "keys": [name(key)], "patch": [
                {"op": "test", "path": format!("/{}", field_of(field)), "value": 0},
                {"op": "add", "path": "/patched", "value": id},
            ]}),
            Event::Retract(number) => json!({"id": id, "op": "retract", "command": format!("c-{number}")}),
            Event::Reprocess(key) => json!({"id": id, "op": "reprocess", "keys": [name(key)]}),
            Event::Forget(key) if self.model.scrapes.contains_key(&name(key)) => {
                let command = json!({"id": id, "op": "forget", "keys": [name(key)]});
                // The command line gives it first, and then the stream gives it again.
                records(&self.sandbox, &format!("forget bills {} --id {id}", name(key)));
                self.model.take(&command);
                command
            }
            Event::Redeliver(at) if !self.messages.is_empty() => self.messages[at % self.messages.len()].clone(),
            Event::Run(crashes) if self.read < self.messages.len() => return self.run(&crashes),
            _ => return,
        };
        self.messages.push(message);
    }
}

#[test]
fn any_history_ends_in_the_models_state() {
    let config = Config {
        cases: 10,
        rng_seed: RngSeed::Fixed(6902),
        failure_persistence: None,
        max_shrink_iters: 20,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&vec(event(), 40..60), |events| {
        let sandbox = project("out.jsonl", "key: id, new_files: true, records: {commands: fixes, version: v}");
        let mut world = World { sandbox, model: Model::default(), messages: Vec::new(), read: 0 };
        events.into_iter().chain([Event::Run(Vec::new())]).for_each(|event| world.play(event));
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}
