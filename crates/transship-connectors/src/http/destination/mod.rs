//! An API as a destination. Rows are staged in the spool, and then sent with a ledger.

mod account;
mod answer;
mod book;
mod change;
mod create;
mod deliver;
mod find;
mod graph;
mod link;
pub mod options;
mod outlet;
mod reconcile;
mod request;
mod route;
mod staging;
mod stream;
mod undo;
mod upload;

use std::collections::HashMap;
use std::sync::Arc;

use indexmap::IndexMap;
use parking_lot::Mutex;
use transship_core::{
    Abilities, Commit, Destination, Error, Existing, Fence, Ledger, Load, Mode, Notice, Observer, Opened, Position,
    Result, Stager, Target, names,
};

use self::account::Account;
use self::route::Route;
pub use self::route::routes;
use self::staging::Pages;
use super::client::Client;
use crate::{Connection, Context};

pub struct Api {
    connection: Connection,
    context: Context,
    client: Client,
    routes: IndexMap<String, Arc<Route>>,
    account: Mutex<Option<Arc<Account>>>,
    /// By stream.
    staged: Mutex<HashMap<String, Arc<Pages>>>,
}

impl Api {
    pub fn new(connection: &Connection, context: &Context) -> Result<Self> {
        Ok(Self {
            client: Client::new(connection, context.memory())?,
            routes: routes(connection)?,
            connection: connection.clone(),
            context: context.clone(),
            account: Mutex::default(),
            staged: Mutex::default(),
        })
    }

    /// Without `streams`, the URL itself takes any one stream.
    fn route(&self, stream: &str) -> Result<&Arc<Route>> {
        let known: Vec<&String> = self.routes.keys().collect();
        let found = if self.connection.streams.is_empty() { Some(0) } else { names::line_up(&[stream], &known)[0] };
        found.map(|at| &self.routes[at]).ok_or_else(|| {
            Error::usage(format!("the API's `streams` do not say how to write {stream:?}"))
                .hint(names::suggest(stream, &known))
                .hint(format!("add `{stream}: {{post: PATH}}` there, or leave the stream out of the step"))
        })
    }

    fn account(&self, owner: &str) -> Result<Arc<Account>> {
        let mut account = self.account.lock();
        match &*account {
            Some(account) => Ok(account.clone()),
            None => Ok(account.insert(Arc::new(self.identify(owner)?)).clone()),
        }
    }

    fn pages(&self, load: &Load) -> Result<Arc<Pages>> {
        self.staged.lock().get(&load.target.name.to_string()).cloned().ok_or_else(|| Error::system("nothing is staged"))
    }
}

impl Destination for Api {
    fn abilities(&self) -> Abilities {
        Abilities {
            many_streams: !self.connection.streams.is_empty(),
            keeps_ledger: true,
            parallel: true,
            part_weight: 64 << 20,
            ..Abilities::of_json("")
        }
    }

    fn open(&self, target: &Target) -> Result<Opened> {
        if target.mode == Some(Mode::Replace) {
            return Err(Error::usage("an API's records cannot be replaced").hint(
                "leave `mode` out, and new and changed rows are sent; `transship undo` removes a step's records",
            ));
        }
        let stream = &self.route(&target.name.to_string())?.name;
        self.client.prepare()?;
        let position = self.account(&target.owner)?.positions(&target.owner)?.remove(stream).map(Position);
        // Only an incremental read must know that its earlier rows are there.
        let existing = Existing { schema: None, has_rows: true, key: Vec::new(), partition_by: Vec::new() };
        let existing = (position.is_some() && target.mode.is_some()).then_some(existing);
        // The ledger's lock keeps other writers out.
        Ok(Opened { fence: Fence(String::new()), position, existing })
    }

    fn prepare(&self, load: &Load) -> Result<()> {
        self.staged.lock().insert(load.target.name.to_string(), Arc::new(Pages::new((self.context.spools)())));
        Ok(())
    }

    fn stage<'a>(&'a self, load: &'a Load, part: usize) -> Result<Box<dyn Stager + 'a>> {
        Ok(Box::new(self.pages(load)?.part(part)))
    }

    fn commit(&self, commits: &[Commit]) -> Result<Vec<Notice>> {
        for commits in commits.chunk_by(|a, b| a.load.target.owner == b.load.target.owner) {
            let owner = &commits[0].load.target.owner;
            let account = self.account(owner)?;
            let mut positions = account.positions(owner)?;
            for Commit { load, position, .. } in commits {
                let stream = &self.route(&load.target.name.to_string())?.name;
                positions.remove(stream);
                positions.extend(position.iter().map(|position| (stream.clone(), position.0.clone())));
            }
            account.keep_positions(owner, &positions)?;
        }
        Ok(Vec::new())
    }

    fn abandon(&self, target: &Target, _: &Fence) {
        self.staged.lock().remove(&target.name.to_string());
    }

    fn release(&self, owner: &str) -> Result<()> {
        self.account(owner)?.keep_positions(owner, &HashMap::new())
    }

    fn ledger(&self) -> Option<&dyn Ledger> {
        Some(self)
    }
}

impl Ledger for Api {
    fn account_name(&self, owner: &str) -> Result<String> {
        Ok(self.account(owner)?.name.clone())
    }

    fn deliver(&self, commits: &[Commit], mended: bool, observer: &dyn Observer) -> Result<Vec<Notice>> {
        deliver::all(self, commits, mended, observer)
    }

    fn reconcile(&self, commits: &[Commit], owner: &str, forgets: bool, observer: &dyn Observer) -> Result<Vec<bool>> {
        reconcile::all(self, commits, owner, forgets, observer)
    }

    fn undo(&self, owner: &str, may_be_gone: bool, observer: &dyn Observer) -> Result<()> {
        undo::all(self, owner, may_be_gone, observer)
    }

    fn settle(&self, owner: &str, (stream, key): (&str, &str), id: Option<&str>) -> Result<()> {
        self.outlet(&*self.account(owner)?, stream)?.settle(key, id)
    }
}
