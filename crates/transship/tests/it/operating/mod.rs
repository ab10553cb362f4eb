//! Keys, state, logs, notifications and the commands around a project.

mod checking;
mod copies;
mod fixtures;
mod keys;
mod listener;
mod moto;
mod postgres;
mod profiles;
mod state;
mod variables;
mod vault;
mod watching;
mod writing;

use crate::support::Sandbox;

const KEY_FILE: &str = "$XDG_CONFIG_HOME/transship/master.key";

/// A project that runs only if its secret `s` can be read and is `a`.
const NEEDS_SECRET: &str = "
pipelines: {p: {steps: {s: {from: \"${secret:s}.csv\", to: \"${run:env}.csv\"}}}}
";

pub fn project(yaml: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("transship.yaml", yaml).write("a.csv", "id,v\n1,a\n").write("b.csv", "id\n2\n");
    sandbox
}

/// A copy whose piped input is too large for memory, and so is spooled.
const SPOOLED: &str = "seq 100000 | transship copy - spooled.parquet --set from.format=csv";

#[track_caller]
fn assert_no_key_file(sandbox: &Sandbox) {
    assert_eq!([sandbox.files("../config"), sandbox.files("../home")].concat(), [""; 0]);
}
