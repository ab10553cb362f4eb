//! `check` and `test`. Each gives its exit code, since a failure is part of its answer.

use serde_json::json;
use transship_core::{Kind, Result};
use transship_engine::{Checked, Engine, Project, Tested, Tried};

use crate::arguments::{Global, Variables};
use crate::log;
use crate::print::counted;
use crate::project::{answer, confirm};
use crate::watch::watched;

fn status(code: i32) -> &'static str {
    if code == 0 { "done" } else { "failed" }
}

pub fn check(global: &Global, project: &Project, explain: bool, connect: Option<&Engine>) -> Result<i32> {
    let Checked { mut options, connections, notices } = project.check(connect)?;
    notices.iter().for_each(|notice| log::notice(global, notice));
    if !explain && connect.is_none() {
        return confirm(global, &format!("The project is valid in the environment {}.", global.environment()))
            .map(|()| 0);
    }
    options.retain(|_| explain);
    let describe = |Tried { name, streams, error }: &Tried| match (streams, error) {
        (_, Some(error)) => format!("{name}: failed: {error}"),
        (Some(count), _) => format!("{name}: ok, {}", counted(*count as u64, "stream")),
        (None, _) => format!("{name}: nothing to read yet"),
    };
    let lines = options.iter().map(|option| format!("{} = {}    ({})", option.option, option.value, option.origin));
    let errors = connections.iter().filter_map(|tried| tried.error.as_ref());
    let code = errors.map(|error| if error.kind() == Kind::Usage { 2 } else { 1 }).max().unwrap_or(0);
    let json = json!({"status": status(code), "options": options, "connections": connections});
    answer(global, &json, lines.chain(connections.iter().map(describe))).map(|()| code)
}

pub fn test(global: &Global, variables: &Variables, engine: &Engine, only: &[String], update: bool) -> Result<i32> {
    let variables = variables.pairs()?;
    let cases =
        watched(global, |progress| Project::test(&global.surroundings(&variables), engine, only, update, progress))?;
    let describe = |case: &Tested| {
        let updated = case
            .updated
            .iter()
            .map(|path| format!("{} {}", if path.exists() { "wrote" } else { "removed" }, path.display()));
        let details =
            updated.chain(case.differences.clone()).chain(case.error.iter().map(|error| format!("error: {error}")));
        let title = format!("{}: {}", case.name, if case.has_passed() { "ok" } else { "FAILED" });
        details.fold(title, |text, detail| format!("{text}\n  {}", detail.replace('\n', "\n  ")))
    };
    let passed = cases.iter().filter(|case| case.has_passed()).count();
    let (code, summary) = (
        if passed == cases.len() { 0 } else { 1 },
        format!("{passed} of {} passed.", counted(cases.len() as u64, "test")),
    );
    answer(global, &json!({"status": status(code), "tests": cases}), cases.iter().map(describe).chain([summary]))
        .map(|()| code)
}
