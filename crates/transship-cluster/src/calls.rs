//! What the processes of a cluster ask each other, beside Ballista's own calls.

use std::io::ErrorKind::{BrokenPipe, ConnectionReset, InvalidData, UnexpectedEof};

use serde::{Deserialize, Serialize};
use tonic::{Code, Status};
use transship_core::{Error, Result, Stage, Task};

use crate::network::PATIENCE;
use crate::wire::{Call, Parcel, Peer, cause_of};

macro_rules! calls {
    ($($call:ident -> $reply:ty),* $(,)?) => {$(
        impl Call for $call {
            const PATH: &'static str = concat!("/transship.Cluster/", stringify!($call));
            type Reply = $reply;
        }
    )*};
}

calls! {
    Hello -> Welcome,
    Join -> Word,
    Submit -> Event,
    Describe -> (),
    Begin -> Turn,
    Tell -> bool,
    Probe -> String,
    Fetch -> bool,
}

/// Every version must understand this call and its reply.
#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub version: String,
    pub is_executor: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Welcome {
    pub version: String,
    /// Of all executors.
    pub slots: usize,
    /// That of the last executor that was turned away for its version.
    pub refused_version: Option<String>,
}

/// An executor is a member for as long as it listens to the replies.
#[derive(Serialize, Deserialize)]
pub struct Join {
    pub executor: String,
    /// Without it, the address that the call comes from.
    pub host: Option<String>,
    pub port: u16,
    pub slots: usize,
}

#[derive(Clone, Serialize, Deserialize)]
pub enum Word {
    Joined {
        host: String,
    },
    /// There may be tasks to take.
    Wake,
    /// The job has ended, in whatever way.
    Forget {
        job: String,
    },
}

/// Its body is the job's description. The job runs for as long as the caller listens to the replies.
#[derive(Serialize, Deserialize)]
pub struct Submit {
    pub stages: Vec<Stage>,
}

#[derive(Serialize, Deserialize)]
pub enum Event {
    /// Its bodies are what the task says.
    Said(Task),
    Restarted(Task),
    Ended(Task),
    Done,
}

/// The reply's body is the job's description.
#[derive(Serialize, Deserialize)]
pub struct Describe {
    pub job: String,
}

#[derive(Serialize, Deserialize)]
pub struct Begin {
    pub job: String,
    pub task: Task,
}

#[derive(Serialize, Deserialize)]
pub enum Turn {
    Attempt(u64),
    /// The coordinator has its outcome.
    Needless,
    JobIsOver,
}

/// Its bodies are for the coordinator. The reply is whether the attempt is still wanted.
#[derive(Serialize, Deserialize)]
pub struct Tell {
    pub job: String,
    pub task: Task,
    pub attempt: u64,
    pub has_ended: bool,
}

/// Asks an executor for its name.
#[derive(Serialize, Deserialize)]
pub struct Probe;

/// The reply's bodies are the next blocks of an output, and its head is whether there are more.
#[derive(Serialize, Deserialize)]
pub struct Fetch {
    pub executor: String,
    pub job: String,
    pub task: Task,
    pub attempt: u64,
    pub output: usize,
    pub first_block: usize,
}

/// Fails as [`transship_core::Kind::Usage`] if another try would not help.
pub async fn greet(scheduler: &Peer, is_executor: bool) -> Result<Welcome> {
    let (name, version) = (&scheduler.name, crate::version());
    let hello = scheduler.try_ask(Parcel::bare(Hello { version: version.clone(), is_executor }));
    let welcome = match tokio::time::timeout(PATIENCE, hello).await {
        Ok(reply) => reply?.map_err(|status| ungreeted(name, &status))?.head,
        Err(_) => return Err(unreachable(name, &format!("no answer in {} seconds", PATIENCE.as_secs()))),
    };
    if welcome.version != version {
        return Err(Error::usage(format!("{name} has version {}, and this is version {version}", welcome.version))
            .hint("run the same version of transship on every machine"));
    }
    Ok(welcome)
}

fn unreachable(name: &str, cause: &str) -> Error {
    Error::system(format!("cannot reach {name}: {cause}"))
        .hint("check the address, and that `transship cluster scheduler` runs there")
}

fn ungreeted(name: &str, status: &Status) -> Error {
    let first: &(dyn std::error::Error + 'static) = status;
    let causes = std::iter::successors(Some(first), |&cause| cause.source());
    let kind = causes.filter_map(|cause| cause.downcast_ref::<std::io::Error>()).map(std::io::Error::kind).last();
    let cause = cause_of(status);
    match kind {
        _ if status.code() == Code::Unimplemented => {
            Error::usage(format!("{name} is not one of this version of transship"))
                .hint("start it with `transship cluster scheduler`")
        }
        // Something answered, and then broke off.
        None | Some(InvalidData | BrokenPipe | ConnectionReset | UnexpectedEof) => {
            Error::usage(format!("cannot connect to {name}: {cause}"))
                .hint("if either side has TLS, both need a certificate from the same authority")
                .hint("the scheduler's certificate must name the host in its URL")
        }
        _ => unreachable(name, &cause),
    }
}
