//! A stream's records for a person or a program, whether or not a step is running on them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use transship_core::{Envelope, Error, Kind, Message, Result};
use transship_store::State;
use transship_store::records::{Digest, Reached};

use super::command::{Command, Edit, Operation, usual_key};
use super::keeper::{Keeper, Receipt};
use super::kept::Kept;
use super::record::{Flag, Record, Shown, moment};
use super::rules::Rules;
use super::sweep::Swept;
use super::view::Wanted;
use crate::Clearance;

const PAGE: usize = 4096;
const MEMORY: u64 = 64 << 20;

#[derive(Serialize, Deserialize)]
enum Request {
    Show(String),
    List {
        only_flagged: bool,
        after: Option<Digest>,
        most: usize,
    },
    Commands(Vec<Command>),
    /// Rejects, after the name that they are set aside under.
    Retry(String, Vec<(Envelope, String)>),
}

#[derive(Serialize, Deserialize)]
enum Answer {
    Shown(Option<Box<Shown>>),
    Listed(RecordPage),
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

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct ListedRecord {
    pub key: String,
    /// When its scrape last changed, in UTC as ISO 8601. Null while its fixes wait for one.
    pub scraped_at: Option<String>,
    /// How many are in force.
    pub fixes: usize,
    pub flags: Vec<Flag>,
}

#[derive(Debug, Serialize, Deserialize, utoipa::ToSchema)]
pub struct RecordPage {
    /// In no useful order, but always the same.
    pub records: Vec<ListedRecord>,
    /// The `after` of the next page, if there is one.
    pub next: Option<String>,
}

fn listed(record: Record) -> ListedRecord {
    ListedRecord {
        scraped_at: record.is_scraped().then(|| moment(record.scraped_at)),
        fixes: record.fixes.iter().filter(|fix| record.retraction(&fix.signature.id).is_none()).count(),
        key: record.key,
        flags: record.flags,
    }
}

/// Takes a stream's rejects in again, and gives how many it has set aside anew.
type Retry<'a> = &'a dyn Fn(&str, &[Message]) -> Result<u64>;

impl Keeper {
    fn answer(&self, request: Request, retry: Retry) -> Result<Answer> {
        Ok(match request {
            Request::Show(key) => {
                Answer::Shown(self.show(&self.records.digest(&usual_key(&key, self.rules.key.len())?))?.map(Box::new))
            }
            Request::List { only_flagged, after, most } => {
                let (digests, mut records) = (self.records.digests(only_flagged, after, most + 1)?, Vec::new());
                let is_meant = |record: &Record| record.has_something() && !(only_flagged && record.flags.is_empty());
                for digest in digests.iter().take(most) {
                    records.extend(self.current(digest)?.filter(is_meant).map(listed));
                }
                let last = digests.iter().rev().nth(1).filter(|_| digests.len() > most);
                Answer::Listed(RecordPage { records, next: last.map(hex::encode) })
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
    /// Whether they hold the clear values of a step with `protect`.
    pub(crate) is_protected: bool,
    pub(crate) clearance: Clearance,
}

fn unknown(key: &str) -> Error {
    Error::absent(format!("there is no record {key:?}")).with_kind(Kind::Data)
}

fn misunderstood() -> Error {
    Error::system("the running step gave another answer than was asked for")
}

impl Records {
    /// For somebody other than the user that the process runs as.
    pub fn for_clearance(self, clearance: &Clearance) -> Self {
        Self { clearance: clearance.clone(), ..self }
    }

    /// How an audit log may name a record. The key of a protected one is a clear value.
    pub fn audited_as(&self, key: &str) -> Option<String> {
        (!self.is_protected).then(|| format!("record {key}"))
    }

    fn audit(&self, action: &str, count: usize) -> Result<()> {
        if !self.is_protected || count == 0 {
            return Ok(());
        }
        self.clearance.audit(&self.state, action, vec![self.kept.name.clone()], count as u64)
    }

    fn ask(&self, request: Request) -> Result<Answer> {
        if self.is_protected {
            self.clearance.require()?;
        }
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

    fn look_up(&self, key: &str) -> Result<Option<Shown>> {
        let Answer::Shown(shown) = self.ask(Request::Show(key.to_owned()))? else { return Err(misunderstood()) };
        Ok(shown.map(|shown| *shown))
    }

    /// `None` if there is neither a record with this key nor a fix that waits for one. It is audited if they are protected.
    pub fn show(&self, key: &str) -> Result<Option<Shown>> {
        let shown = self.look_up(key)?;
        self.audit("show a record", shown.iter().len()).map(|()| shown)
    }

    /// Like [`Self::show`], for a record that must be there.
    pub fn find(&self, key: &str) -> Result<Shown> {
        self.show(key)?.ok_or_else(|| unknown(key))
    }

    /// The keys of up to `most` records, or of those that are flagged for review.
    pub fn page(&self, only_flagged: bool, after: Option<&str>, most: usize) -> Result<RecordPage> {
        let digest = |text: &str| hex::decode(text).ok().and_then(|bytes| Digest::try_from(bytes).ok());
        let wrong = || Error::usage("`after` is not the `next` of an earlier page");
        let after = after.map(|after| digest(after).ok_or_else(wrong)).transpose()?;
        let request = Request::List { only_flagged, after, most: most.clamp(1, PAGE) };
        let Answer::Listed(page) = self.ask(request)? else { return Err(misunderstood()) };
        self.audit("list records", page.records.len()).map(|()| page)
    }

    /// Visits the records that are flagged for review, in no useful order.
    pub fn each_flagged(&self, mut visit: impl FnMut(Flagged) -> Result<()>) -> Result<()> {
        let mut after: Option<String> = None;
        loop {
            let RecordPage { records, next } = self.page(true, after.as_deref(), PAGE)?;
            records.into_iter().try_for_each(|ListedRecord { key, flags, .. }| visit(Flagged { key, flags }))?;
            after = next;
            if after.is_none() {
                return Ok(());
            }
        }
    }

    /// The fix that gives a record the wanted result. `version` is that of the result that the person has seen.
    pub fn edit_for(&self, key: &str, wanted: &Wanted, version: Option<&str>) -> Result<Edit> {
        let shown = self.look_up(key)?.ok_or_else(|| unknown(key))?;
        version.map_or(Ok(()), |version| shown.require_version(version))?;
        shown.edit_for(wanted, &Rules::new(&self.kept.key(), &self.kept.records)?)
    }

    /// The fix that a retraction means: that whose id follows the first key, and is taken from them, or else its latest.
    pub fn meant_fix(&self, keys: &mut Vec<String>) -> Result<String> {
        let first = keys.first().map_or("", String::as_str);
        let Shown { fixes, key, .. } = self.look_up(first)?.ok_or_else(|| unknown(first))?;
        let is_fix = |last: &mut String| fixes.iter().any(|fix| fix.id == *last);
        if let Some(id) = (keys.len() > 1).then(|| keys.pop_if(is_fix)).flatten() {
            return Ok(id);
        }
        if keys.len() > 1 {
            return Err(Error::usage("it is not clear which fix is meant").hint("name it with `--command ID`"));
        }
        let latest = fixes.into_iter().rfind(|fix| fix.retracted.is_none());
        latest.map(|fix| fix.id).ok_or_else(|| Error::usage(format!("the record {key:?} has no fix to retract")))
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
