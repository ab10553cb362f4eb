//! The executors that have joined, each for as long as its connection lasts.

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use ballista_core::serde::protobuf::ExecutorStoppedParams;
use ballista_core::serde::protobuf::scheduler_grpc_server::SchedulerGrpc;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use transship_core::{Error, Notice, Result};

use super::Hub;
use crate::address::Address;
use crate::calls::{Hello, Join, Probe, Welcome, Word};
use crate::wire::{Parcel, Replies, once};

#[derive(Default)]
pub struct Members {
    joined: Mutex<HashMap<String, Member>>,
    refused_version: Mutex<Option<String>>,
}

struct Member {
    slots: usize,
    words: UnboundedSender<Word>,
}

impl Members {
    pub fn slots(&self) -> usize {
        self.joined.lock().values().map(|member| member.slots).sum()
    }

    pub fn tell_all(&self, word: &Word) {
        for member in self.joined.lock().values() {
            let _ = member.words.send(word.clone());
        }
    }
}

pub(super) async fn hello(hub: Arc<Hub>, call: Parcel<Hello>, _: Option<SocketAddr>) -> Result<Replies<Welcome>> {
    let (Hello { version: theirs, is_executor }, version) = (call.head, crate::version());
    let is_refused = is_executor && theirs != version;
    if is_refused && hub.members.refused_version.lock().replace(theirs.clone()).as_ref() != Some(&theirs) {
        (hub.log)(Notice::warning(format!("an executor of version {theirs:?} was turned away")));
    }
    let refused_version = hub.members.refused_version.lock().clone();
    Ok(once(Parcel::bare(Welcome { version, slots: hub.members.slots(), refused_version })))
}

pub(super) async fn join(hub: Arc<Hub>, call: Parcel<Join>, caller: Option<SocketAddr>) -> Result<Replies<Word>> {
    let Join { executor, host, port, slots } = call.head;
    let caller = caller.ok_or_else(|| Error::system("the executor's address is not known"))?.ip().to_canonical();
    let address = Address::new(&host.unwrap_or_else(|| caller.to_string()), port);
    check_reach(&hub, &executor, &address, caller.is_loopback()).await?;
    let (words, mut receiver) = unbounded_channel();
    let _ = words.send(Word::Joined { host: address.host.clone() });
    hub.members.joined.lock().insert(executor.clone(), Member { slots, words: words.clone() });
    (hub.log)(Notice::note(format!("the executor at {address} has joined (tasks at once: {slots})")));
    tokio::spawn(async move {
        words.closed().await;
        hub.members.joined.lock().remove(&executor);
        (hub.log)(Notice::warning(format!("the executor at {address} has left")));
        let stopped = ExecutorStoppedParams { executor_id: executor, reason: String::new() };
        let _ = SchedulerGrpc::executor_stopped(&hub.ballista, tonic::Request::new(stopped)).await;
    });
    Ok(stream::poll_fn(move |context| receiver.poll_recv(context)).map(|word| Ok(Parcel::bare(word))).boxed())
}

/// Other executors will fetch rows from this address.
async fn check_reach(hub: &Hub, executor: &str, address: &Address, is_near: bool) -> Result<()> {
    let cause = if address.is_loopback() && !is_near {
        "it listens only on its own machine's loopback".to_owned()
    } else {
        let peer = hub.network.executor(address)?;
        match peer.try_ask(Parcel::bare(Probe)).await? {
            Ok(reply) if reply.head == executor => return Ok(()),
            Ok(_) => "another executor answers there".to_owned(),
            Err(status) => crate::wire::cause_of(&status),
        }
    };
    Err(Error::system(format!("the scheduler cannot reach this executor at {address}: {cause}"))
        .hint("give it an address that the other machines reach, as in `--listen 0.0.0.0:50051`, or `--advertise HOST`")
        .hint("its certificate must serve for both a server and a client"))
}
