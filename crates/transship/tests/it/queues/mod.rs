//! What every broker must pass, and an independent client for its other end.

pub mod commits;
pub mod messages;
pub mod protection;

use std::ops::{Deref, Range};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use serde_json::{Value, json};

use crate::support::Sandbox;

pub fn setting(name: &str) -> String {
    std::env::var(format!("TRANSSHIP_TEST_{name}")).expect("run `scripts/test rabbitmq` or `scripts/test kafka`")
}

/// A sandbox in which `$BUS` is the broker, and `$A`, `$B` and `$C` are queues of its own.
pub struct Bus(Sandbox);

impl Deref for Bus {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Bus {
    pub fn new(url: &str) -> Self {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let prefix = format!("t{}_{}", std::process::id(), MADE.fetch_add(1, Relaxed));
        let sandbox = Sandbox::new().with("BUS", url).with("PYTHON", setting("QUEUES_PYTHON"));
        let sandbox = ["A", "B", "C"]
            .into_iter()
            .fold(sandbox, |sandbox, name| sandbox.with(name, format!("{prefix}_{}", name.to_lowercase())));
        sandbox.write("../peer.py", include_str!("peer.py"));
        Self(sandbox)
    }

    pub fn put(&self, queue: &str, messages: impl IntoIterator<Item = Value>) {
        self.write("../sent", messages.into_iter().map(|message| format!("{message}\n")).collect::<String>());
        self.run(&format!("$PYTHON ../peer.py put {queue} <../sent")).succeeds();
    }

    /// All that are there, once there are `count`.
    pub fn take(&self, queue: &str, count: usize) -> Vec<Value> {
        self.run(&format!("$PYTHON ../peer.py take {queue} {count}")).succeeds().rows()
    }

    /// Writes a project whose one step is `step`, in which `$A`, `$B` and `$C` stand for the queues.
    pub fn project(&self, step: &str) {
        self.write(
            "../step",
            format!("connections: {{bus: '${{env:BUS}}'}}\npipelines:\n  p:\n    steps:\n      s: {step}\n"),
        );
        self.run(r#"sed "s/\$A/$A/g; s/\$B/$B/g; s/\$C/$C/g" ../step >transship.yaml"#).succeeds();
    }
}

/// Messages with no ids of their own.
pub fn numbered(numbers: Range<usize>) -> impl Iterator<Item = Value> {
    numbers.map(|id| json!({"body": format!("{{\"id\":{id}}}")}))
}

pub fn each<'a>(messages: &'a [Value], part: &str) -> Vec<&'a str> {
    messages.iter().map(|message| message[part].as_str().unwrap_or_default()).collect()
}

/// Declares each shared test for a broker.
#[macro_export]
macro_rules! broker_tests {
    ($with:ident) => {
        $crate::broker_tests!($with, messages: bodies_and_headers_are_relayed_unchanged, headers_pass_every_transform,
            bad_messages_are_set_aside_whole_and_come_back, rows_of_a_file_become_messages, avro_bodies,
            json_that_is_no_row_is_exported_as_it_came, a_value_waits_for_its_mapping, an_api_refuses_one_message, wrong_settings_are_refused);
        $crate::broker_tests!($with, commits: types_are_declared_or_json, a_merge_keeps_the_latest_message,
            a_stop_is_clean_and_the_next_run_carries_on);
        $crate::broker_tests!($with, protection: no_protected_value_rides_along);
        // Release builds have no fault points.
        #[cfg(debug_assertions)]
        $crate::broker_tests!($with, commits: a_kill_at_any_point_leaves_each_row_once);
    };
    ($with:ident, $module:ident: $($name:ident),*) => {$(
        #[test]
        #[ignore = "needs a broker"]
        fn $name() {
            $with($crate::queues::$module::$name);
        }
    )*};
}
