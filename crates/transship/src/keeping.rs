//! The commands for secrets, keys and the state as a whole.

use std::io::{IsTerminal, Read};
use std::path::Path;

use serde_json::json;
use transship_core::{Error, Result, Secret, names};
use transship_engine::{Keys, Project};

use crate::arguments::{Global, KeyCommand, SecretCommand, Variables};
use crate::project::{answer, confirm, open};
use crate::{log, print};

/// Standard input, without the line end that typing or `echo` adds.
fn read_value() -> Result<Secret> {
    let (mut text, mut stdin) = (String::new(), std::io::stdin());
    let read = if stdin.is_terminal() {
        eprint!("Paste the value and press Enter: ");
        stdin.read_line(&mut text)
    } else {
        stdin.read_to_string(&mut text)
    };
    read.map_err(|cause| Error::io("read", "stdin", cause))?;
    match text.strip_suffix('\n').map_or(&*text, |line| line.strip_suffix('\r').unwrap_or(line)) {
        "" => Err(Error::usage("the value is empty").hint("give it on stdin")),
        value => Ok(value.to_owned().into()),
    }
}

pub fn secret(global: &Global, command: SecretCommand) -> Result<()> {
    let project = open(global, &Variables::default())?;
    let (state, place) = (project.state(), project.state().secrets_place());
    match command {
        SecretCommand::List => {
            state.secret_names().and_then(|names| answer(global, &json!({"status": "done", "secrets": names}), names))
        }
        SecretCommand::Set { name, value } => {
            // Neither is quoted, since either may be the value.
            if !value.is_empty() || name.is_empty() || !name.chars().all(|c| c.is_alphanumeric() || "_-./".contains(c))
            {
                return Err(Error::usage("`secret set` takes only a name, of letters, digits, `_`, `-`, `.` and `/`")
                    .hint("give the value on stdin, so that it stays out of the shell's history"));
            }
            state.set_secret(&name, &read_value()?)?;
            project.key_notice().iter().for_each(|notice| log::notice(global, notice));
            confirm(global, &format!("The secret {name} is set in {place}."))
        }
        SecretCommand::Remove { name } if state.remove_secret(&name)? => {
            confirm(global, &format!("The secret {name} is removed."))
        }
        SecretCommand::Remove { name } => Err(Error::usage(format!("there is no secret {name:?} in {place}"))
            .hint(names::suggest(&name, &state.secret_names()?))),
    }
}

pub fn key(global: &Global, command: KeyCommand) -> Result<()> {
    match command {
        KeyCommand::Import { add } => {
            confirm(global, &format!("The master key is in {}.", Keys::import(&read_value()?, add)?.display()))
        }
        KeyCommand::Export { all } => {
            let key = Project::export_key(&global.surroundings(&[]), all)?;
            answer(global, &json!({"status": "done", "key": key.expose()}), [key.expose().to_owned()])
        }
        KeyCommand::Rotate { variables } => {
            match &Project::rotate_key(&global.surroundings(&variables.pairs()?))?[..] {
                [] => confirm(global, "The project has nothing sealed yet, so no key was changed."),
                homes => confirm(global, &format!("The master key is now {}.", homes.join(", and "))),
            }
        }
    }
}

pub fn erase(global: &Global) -> Result<()> {
    const LEDGERS: &str = "So is its record of loads into APIs: a later load would send every row again.";
    let unnamed = || Error::usage("name the environment to erase").hint("add `--env NAME`, which may be `default`");
    let environment = global.env.as_ref().ok_or_else(unnamed)?;
    let files = match Project::erase(&global.surroundings(&[]))? {
        0 => String::new(),
        count => format!(", with {}", print::counted(count, "attachment")),
    };
    confirm(
        global,
        &format!("All that the project kept for the environment {environment} is erased{files}.\n{LEDGERS}"),
    )
}

pub fn backup(global: &Global, file: &Path, with_store: bool, may_replace: bool) -> Result<()> {
    open(global, &Variables::default())?.state().back_up(file, with_store, may_replace)?;
    let (what, file) = (if with_store { "state and store" } else { "state, but not its store," }, file.display());
    confirm(global, &format!("Wrote every environment's {what} to {file}. The master key is not in it."))
}

pub fn restore(global: &Global, file: &Path, may_replace: bool) -> Result<()> {
    Project::restore(&global.surroundings(&[]), file, may_replace)?;
    confirm(global, &format!("The state is restored from {}. Destinations are as they were.", file.display()))
}
