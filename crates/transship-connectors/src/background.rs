//! Runs the requests of asynchronous clients for threads that block.

use std::io;
use std::sync::{LazyLock, mpsc};

use tokio::runtime::{Builder, Handle, Runtime};

static RUNTIME: LazyLock<io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(2).enable_all().build());

/// For a client that starts tasks of its own.
pub fn runtime() -> io::Result<&'static Handle> {
    RUNTIME.as_ref().map(Runtime::handle).map_err(|cause| io::Error::other(cause.to_string()))
}

/// Work under way. It goes on even if nobody waits for it.
pub struct Task<T>(mpsc::Receiver<T>);

pub fn start<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> Task<T> {
    let (sender, receiver) = mpsc::channel();
    if let Ok(runtime) = &*RUNTIME {
        runtime.spawn(async move { sender.send(work.await).is_ok() });
    }
    Task(receiver)
}

pub fn run<T: Send + 'static>(work: impl Future<Output = T> + Send + 'static) -> io::Result<T> {
    start(work).wait()
}

impl<T> Task<T> {
    pub fn wait(self) -> io::Result<T> {
        self.0.recv().map_err(|_| match &*RUNTIME {
            Ok(_) => io::Error::other("the request could not be made"),
            Err(cause) => io::Error::other(cause.to_string()),
        })
    }
}
