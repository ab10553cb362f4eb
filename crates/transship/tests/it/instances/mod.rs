//! Files as they arrive, and instances that share a state.

mod archives;
mod failures;
mod hospital;
mod servers;
mod sharing;
mod watching;

use crate::support::{Sandbox, sorted};

const KEY: &str = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";

/// Shell functions: `await` repeats a command until it succeeds, and `has` asks whether a place has so many rows.
const WAITING: &str = r#"
    trap 'jobs -p | xargs -r kill -9' EXIT
    await() { for _ in $(seq 1200); do "$@" && return; sleep 0.05; done; echo "in vain: $*" >&2; exit 9; }
    has() { test "$(transship copy "$1" - 2>/dev/null | wc -l)" -ge "$2"; }
"#;

fn project(step: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("transship.yaml", format!("pipelines: {{p: {{steps: {{s: {{new_files: true, {step}}}}}}}}}"));
    sandbox
}

/// The first column of every row, sorted.
#[track_caller]
fn ids(sandbox: &Sandbox, place: &str) -> Vec<u32> {
    let csv = sandbox.copy(&format!("{place} - --format csv")).stdout;
    sorted(csv.lines().skip(1).map(|row| row.split(',').next().unwrap().parse().unwrap()).collect())
}
