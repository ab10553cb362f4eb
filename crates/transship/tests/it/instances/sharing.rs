//! What instances must do on every kind of destination.

use super::{KEY, WAITING, ids};
use crate::support::{Database, Sandbox, assert_same};

pub const FILES: u32 = 200;
const ROWS: u32 = 50;

/// Three project folders on one state, with files to take in `in/t/`.
pub fn three_instances(sandbox: Sandbox, state: &Database, options: &str) -> Sandbox {
    let sandbox = sandbox.with("STATE", state.url()).with("TRANSSHIP_KEY", KEY);
    let step = format!("{{from: ../in/, to: '${{env:TO}}', new_files: true, lease: 1s, {options}}}");
    for name in ["a", "b", "c"] {
        let project = format!("state: ${{env:STATE}}\npipelines: {{p: {{steps: {{s: {step}}}}}}}");
        sandbox.write(&format!("{name}/transship.yaml"), project);
    }
    for file in 0..FILES {
        let rows: String = (file * ROWS..(file + 1) * ROWS).map(|id| format!("{id},{},{file}\n", id % 7)).collect();
        sandbox.write(&format!("in/t/{file:03}.csv"), format!("id,kind,file\n{rows}"));
    }
    sandbox
}

/// One is killed and one is paused, each while it has files. The third must finish alone, and the paused one add nothing.
///
/// A paused process keeps its lock on a SQLite file, so there it is paused only while it has no turn.
/// Gives false, having checked nothing, if an instance finished before it could be caught with files.
pub fn check_killed_and_paused(sandbox: Sandbox) -> bool {
    let state = Database::new();
    let sandbox = three_instances(sandbox, &state, "");
    let script = format!(
        r#"{WAITING} set -e
        leases() {{ psql -XAtq $STATE -c "select count(*) from _transship_state_leases where kin like '$1%' and expires > extract(epoch from now()) * 1000" 2>/dev/null; }}
        await() {{ for _ in $(seq 3000); do "$@" && return; sleep 0.015; done; exit 9; }}
        catch() {{
            kill -STOP $1 || {{ echo missed; exit; }}
            test "$(leases files)" = 1 && {{ [[ $TO != *.sqlite ]] || test "$(leases turn)" = 0; }} && return
            kill -CONT $1 || true; return 1
        }}
        transship --project a run & paused=$!
        await catch $paused
        sleep 1.1
        transship --project b run & killed=$!
        await catch $killed
        transship --project c run & survivor=$!
        kill -9 $killed; wait $survivor
        transship copy $TO - --select id -q | wc -l
        kill -CONT $paused; wait $paused"#
    );
    let outcome = sandbox.run(&script);
    if outcome.stdout.trim() == "missed" {
        return false;
    }
    assert_eq!(outcome.succeeds().stdout.trim(), (FILES * ROWS).to_string());
    assert_each_row_once(&sandbox);
    true
}

#[track_caller]
pub fn assert_each_row_once(sandbox: &Sandbox) {
    assert_same(&ids(sandbox, "$TO --select id"), &(0..FILES * ROWS).collect::<Vec<_>>());
}
