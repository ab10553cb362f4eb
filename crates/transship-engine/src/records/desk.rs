//! A stream's records for a person or a program, whether or not a step is running on them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use transship_core::{Envelope, Error, Kind, Message, Result};
use transship_store::State;
use transship_store::records::{Digest, Reached};

use super::command::{Command, Operation, usual_key};
use super::keeper::{Keeper, Receipt};
use super::kept::Kept;
use super::record::{Flag, Shown};
use super::sweep::Swept;

const PAGE: usize = 4096;
const MEMORY: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
enum Request {
    Show(String),
    /// Those after this one.
    Flagged(Option<Digest>),
    Commands(Vec<Command>),
    /// Rejects, after the name that they are set aside under.
    Retry(String, Vec<(Envelope, String)>),
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Shown(Option<Box<Shown>>),
    Flagged(Vec<Flagged>, Option<Digest>),
    Receipts(Vec<Receipt>),
    /// So many are set aside again.
    Retried(u64),
    Refused(String),
}

/// A record that a person should look at.
#[derive(Debug, Serialize, Deserialize)]
pub struct Flagged {
    pub key: String,
    pub flags: Vec<Flag>,
}

/// Takes a stream's rejects in again, and gives how many it has set aside anew.
type Retry<'a> = &'a dyn Fn(&str, &[Message]) -> Result<u64>;

impl Keeper {
    fn answer(&self, request: Request, retry: Retry) -> Result<Answer> {
        Ok(match request {
            Request::Show(key) => {
                Answer::Shown(self.show(&self.records.digest(&usual_key(&key, self.rules.key.len())?))?.map(Box::new))
            }
            Request::Flagged(after) => {
                let (digests, mut flagged) = (self.records.digests(true, after, PAGE)?, Vec::new());
                for digest in &digests {
                    let record = self.current(digest)?.filter(|record| !record.flags.is_empty());
                    flagged.extend(record.map(|record| Flagged { key: record.key, flags: record.flags }));
                }
                Answer::Flagged(flagged, digests.last().copied())
            }
            Request::Commands(commands) => {
                let commands = commands.into_iter().map(|command| self.checked(command)).collect::<Result<Vec<_>>>()?;
                Answer::Receipts(self.transact(true, |batch| commands.iter().map(|own| batch.command(own)).collect())?)
            }
            Request::Retry(stream, rejects) => {
                let messages = rejects.into_iter().map(|(envelope, body)| Message::new(envelope, body.into_bytes()));
                Answer::Retried(retry(&stream, &Vec::from_iter(messages))?)
            }
        })
    }

    /// Answers the requests of other processes, and of other handles in this one.
    pub fn serve(&self, is_over: impl Fn() -> bool, retry: Retry) -> Result<()> {
        self.records.serve(is_over, |request| {
            let mut answer = match self.answer(serde_json::from_slice(request).map_err(Error::system)?, retry) {
                Err(error) if error.kind() == Kind::Data => Answer::Refused(error.message().to_owned()),
                answer => answer?,
            };
            if let Answer::Receipts(receipts) = &mut answer {
                receipts.iter_mut().for_each(|receipt| receipt.is_running = true);
            }
            serde_json::to_vec(&answer).map_err(Error::system)
        })
    }

    /// With no step to do it by pages. Gives how many records are to leave.
    fn finish_sweeps(&self) -> Result<u64> {
        let mut leaving = 0;
        while let Some(swept) = self.sweep(PAGE)? {
            match swept {
                Swept::Leaving(count) => leaving += count,
                Swept::Failed(_, error) => return Err(error),
            }
        }
        Ok(leaving)
    }
}

/// The records of one stream. Each call goes to the running step if there is one, and else to the state itself.
pub struct Records {
    pub(crate) state: Arc<State>,
    pub(crate) kept: Kept,
}

fn misunderstood() -> Error {
    Error::system("the running step gave another answer than was asked for")
}

impl Records {
    fn ask(&self, request: Request) -> Result<Answer> {
        let answer = match self
            .state
            .records_of(&self.kept.name)?
            .reach(&serde_json::to_vec(&request).map_err(Error::system)?, MEMORY)?
        {
            Reached::Answered(answer) => serde_json::from_slice(&answer).map_err(Error::system),
            Reached::Opened(records) => {
                let is_sweep = |command: &Command| matches!(command.operation, Operation::ReprocessAll(_));
                let sweep =
                    if let Request::Commands(commands) = &request { commands.iter().rposition(is_sweep) } else { None };
                let keeper = Keeper::new(*records, &self.state, &self.kept)?;
                let is_elsewhere = || Error::system("the pipeline is running another step").hint("wait until it ends");
                keeper.answer(request, &|_, _| Err(is_elsewhere())).and_then(|mut answer| {
                    if let (Answer::Receipts(receipts), Some(at)) = (&mut answer, sweep) {
                        receipts[at].leaving = keeper.finish_sweeps()?;
                    }
                    Ok(answer)
                })
            }
        };
        match answer {
            Ok(Answer::Refused(why)) => Err(Error::usage(why)),
            Err(error) if error.kind() == Kind::Data => Err(error.with_kind(Kind::Usage)),
            answer => answer,
        }
    }

    /// `None` if there is neither a record with this key nor a fix that waits for one.
    pub fn show(&self, key: &str) -> Result<Option<Shown>> {
        let Answer::Shown(shown) = self.ask(Request::Show(key.to_owned()))? else { return Err(misunderstood()) };
        Ok(shown.map(|shown| *shown))
    }

    /// Visits the records that are flagged for review, in no useful order.
    pub fn each_flagged(&self, mut visit: impl FnMut(Flagged) -> Result<()>) -> Result<()> {
        let mut after = None;
        loop {
            let Answer::Flagged(flagged, last) = self.ask(Request::Flagged(after))? else {
                return Err(misunderstood());
            };
            flagged.into_iter().try_for_each(&mut visit)?;
            after = last;
            if after.is_none() {
                return Ok(());
            }
        }
    }

    /// Hands rejects to the running step. Gives how many of them it has set aside anew.
    pub(crate) fn retry(&self, stream: &str, messages: Vec<Message>) -> Result<u64> {
        let text = |own: Message| (own.envelope, String::from_utf8_lossy(&own.body).into_owned());
        let request = Request::Retry(stream.to_owned(), messages.into_iter().map(text).collect());
        let Answer::Retried(rejected) = self.ask(request)? else { return Err(misunderstood()) };
        Ok(rejected)
    }

    /// Commits all the commands, or none if one is wrong.
    pub fn submit(&self, commands: &[Command]) -> Result<Vec<Receipt>> {
        let Answer::Receipts(receipts) = self.ask(Request::Commands(commands.to_vec()))? else {
            return Err(misunderstood());
        };
        Ok(receipts)
    }
}
