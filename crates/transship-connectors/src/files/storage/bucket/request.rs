//! Runs requests for threads that block, and says why one failed without quoting it: it may hold a secret.

use std::error::Error as _;
use std::io;

use object_store::client::HttpError;

use crate::background::{self, Task};

pub type Reply<T> = object_store::Result<T>;

/// A request under way. It goes on even if nobody waits for it.
pub struct Pending<T>(Task<Reply<T>>);

pub fn start<T: Send + 'static>(request: impl Future<Output = Reply<T>> + Send + 'static) -> Pending<T> {
    Pending(background::start(request))
}

pub fn run<T: Send + 'static>(request: impl Future<Output = Reply<T>> + Send + 'static) -> Reply<T> {
    start(request).wait()
}

impl<T> Pending<T> {
    pub fn wait(self) -> Reply<T> {
        self.0.wait().map_err(failure)?
    }
}

pub fn failure(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> object_store::Error {
    object_store::Error::Generic { store: "", source: cause.into() }
}

/// Makes "it is not there" no error.
pub fn optional<T>(reply: Reply<T>) -> Reply<Option<T>> {
    match reply {
        Err(cause @ object_store::Error::NotFound { .. }) if !lacks_bucket(&cause) => Ok(None),
        reply => reply.map(Some),
    }
}

/// The text of an element in the XML with which all three services explain a refusal.
fn element(cause: &object_store::Error, name: &str) -> Option<String> {
    let text = cause.to_string();
    let (_, rest) = text.split_once(&format!("<{name}>"))?;
    Some(rest.split(['<', '\n']).next()?.trim_end_matches('.').to_owned())
}

fn lacks_bucket(cause: &object_store::Error) -> bool {
    element(cause, "Code").is_some_and(|code| code == "NoSuchBucket" || code == "ContainerNotFound")
}

fn causes(cause: &object_store::Error) -> impl Iterator<Item = &(dyn std::error::Error + 'static)> {
    std::iter::successors(cause.source(), |cause| (*cause).source())
}

pub fn is_unanswered(cause: &object_store::Error) -> bool {
    causes(cause).any(|cause| cause.is::<HttpError>() || cause.is::<tokio::time::error::Elapsed>())
}

/// What went wrong, and what to do about it.
pub fn explain(cause: &object_store::Error) -> (String, &'static str) {
    const ENDPOINT: &str = "check the endpoint, the region and the network";
    let root = causes(cause).last().map_or_else(|| cause.to_string(), ToString::to_string);
    let said = element(cause, "Code").map(|code| format!("{} ({code})", element(cause, "Message").unwrap_or_default()));
    // What follows a status is the body of the reply.
    let status = root.split_once("status code: ").and_then(|(_, rest)| rest.split(':').next());
    match (cause, said.or(status.map(|status| format!("the server answered {status}")))) {
        _ if lacks_bucket(cause) => ("the bucket does not exist".to_owned(), "check its name, or create it"),
        (object_store::Error::Precondition { .. }, _) => {
            (crate::files::storage::CHANGED.to_owned(), "run again once nothing is writing to it")
        }
        (_, Some(said)) if status.is_some_and(|status| status.starts_with("401") || status.starts_with("403")) => {
            (format!("access was refused: {said}"), "check the keys, their rights to this bucket, and the region")
        }
        (_, Some(said)) => (said, "check the path, the keys, the region and the endpoint"),
        _ if is_unanswered(cause) => (format!("the server cannot be reached: {root}"), ENDPOINT),
        _ => (root, ENDPOINT),
    }
}

pub fn io_error(cause: object_store::Error) -> io::Error {
    let (message, hint) = explain(&cause);
    io::Error::other(format!("{message}; {hint}"))
}
