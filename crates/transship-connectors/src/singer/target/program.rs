//! A target program as the receiver. It has taken the rows once it has printed our state back and exited with 0.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::sync::{Arc, OnceLock};
use std::thread::JoinHandle;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use transship_core::{Commit, Error, Memory, Mode, Notice, Position, Result, Secret, Target, id};
use transship_formats::singer::state_message;

use super::Receiver;
use crate::fault::{self, Point};
use crate::singer::program::{Call, Runner, Running};
use crate::{Connection, Context};

/// What the project remembers of one target.
#[derive(Default, Serialize, Deserialize)]
struct Kept {
    /// By owner and stream.
    positions: BTreeMap<String, BTreeMap<String, Position>>,
    /// Whether each stream's last loads have left rows there.
    has_rows: BTreeMap<String, bool>,
}

pub struct Program {
    connection: Connection,
    context: Context,
    memory: Arc<dyn Memory>,
    runner: OnceLock<Result<Runner>>,
    /// From the first message to the confirmation.
    session: Mutex<Option<Session>>,
}

struct Session {
    running: Running,
    input: Box<dyn Write + Send>,
    /// No other run has the same.
    state: Value,
    has_echoed: JoinHandle<bool>,
}

impl Session {
    fn start(runner: &Runner) -> Result<Self> {
        let running = runner.start(&Call { fed: true, ..Call::default() })?;
        let (input, output) = running.take_input().zip(running.take_output()).ok_or_else(Error::cancelled)?;
        let state = json!({"transship": id::random()?});
        let awaited = state.clone();
        let has_echoed = std::thread::spawn(move || has_echoed(output, &awaited));
        Ok(Self { running, input: Box::new(input), state, has_echoed })
    }
}

/// Reads to the end, so that the target is never held up.
fn has_echoed(output: impl Read, state: &Value) -> bool {
    let lines = BufReader::new(output).split(b'\n').map_while(std::io::Result::ok);
    let printed = lines.filter_map(|line| serde_json::from_slice::<Value>(&line).ok());
    printed.filter(|value| value == state || value["value"] == *state).count() > 0
}

impl Program {
    pub fn new(connection: &Connection, context: &Context) -> Result<Self> {
        let memory = context.memory().ok_or_else(|| {
            Error::usage("a Singer target needs a project").hint("make it a connection in transship.yaml")
        })?;
        let (connection, context) = (connection.clone(), context.clone());
        Ok(Self { connection, context, memory, runner: OnceLock::new(), session: Mutex::default() })
    }

    fn runner(&self) -> Result<&Runner> {
        self.runner.get_or_init(|| Runner::new(&self.connection, &self.context)).as_ref().map_err(Error::clone)
    }

    fn change<T>(&self, mut change: impl FnMut(&mut Kept) -> T) -> Result<T> {
        // Another config may well mean another database, which has none of the rows.
        let Connection { url, config, .. } = &self.connection;
        let (name, mut answer) = (format!("singer target 1 {} {}", url.expose(), config.digest(|_| true)), None);
        self.memory.change(&name, &mut |json| {
            let kept = json.map(|json| serde_json::from_str(json.expose())).transpose();
            let mut kept: Kept = kept.map_err(Error::system)?.unwrap_or_default();
            answer = Some(change(&mut kept));
            serde_json::to_string(&kept).map(|json| Some(Secret::from(json))).map_err(Error::system)
        })?;
        answer.ok_or_else(Error::cancelled)
    }

    fn unconfirmed(&self, running: &Running, why: &str) -> Error {
        let name = self.runner().map(Runner::name).unwrap_or_default();
        running.explain(Error::system(format!("{name} {why}")).hint("the next run sends the same rows again"))
    }
}

impl Receiver for Program {
    fn send(&self, lines: &[u8]) -> Result<()> {
        let mut guard = self.session.lock();
        let session = match &mut *guard {
            Some(session) => session,
            none => none.insert(Session::start(self.runner()?)?),
        };
        session.input.write_all(lines).or_else(|_| {
            session.running.wait()?;
            Err(self.unconfirmed(&session.running, "ended before it had read all the messages"))
        })
    }

    fn recall(&self, target: &Target) -> Result<(Option<Position>, bool)> {
        // So that a target which cannot be installed is found before the source is read.
        self.runner()?;
        let stream = target.name.to_string();
        self.change(|kept| {
            let position = kept.positions.get(&target.owner).and_then(|own| own.get(&stream)).cloned();
            let matters = position.is_some() || target.mode == Some(Mode::Replace);
            (position, matters && kept.has_rows.get(&stream) == Some(&true))
        })
    }

    fn confirm(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        let state = self.session.lock().as_ref().map(|session| state_message(&session.state));
        self.send(&state.ok_or_else(Error::cancelled)?)?;
        let Session { running, input, has_echoed, .. } = self.session.lock().take().ok_or_else(Error::cancelled)?;
        drop(input);
        running.wait()?;
        if !has_echoed.join().unwrap_or_default() {
            return Err(
                self.unconfirmed(&running, "did not print the last state back, so it may not have written the rows")
            );
        }
        fault::pass(Point::BeforeDecision);
        self.change(|kept| {
            for commit @ Commit { load, position, .. } in commits {
                let stream = load.target.name.to_string();
                let has_rows = kept.has_rows.entry(stream.clone()).or_default();
                *has_rows = commit.rows() > 0 || (*has_rows && !load.is(Mode::Replace));
                if let Some(position) = position {
                    kept.positions.entry(load.target.owner.clone()).or_default().insert(stream, position.clone());
                }
            }
        })?;
        fault::pass(Point::AfterDecision);
        Ok(Vec::new())
    }

    fn release(&self, owner: &str) -> Result<()> {
        self.change(|kept| drop(kept.positions.remove(owner)))
    }
}
