//! Runs the client's calls for threads that block, repeats those that a failover cut short, and says why one failed.

use std::io::{self, ErrorKind};
use std::time::Duration;

use hdfs_native::{Client, HdfsError};

use crate::background::runtime;
use crate::hadoop::LOGIN_HINT;

pub type Reply<T> = hdfs_native::Result<T>;

const MOST_TRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(500);

/// The client repeats a call that reads, but not one that writes, since the NameNode may have carried it out.
#[derive(Default)]
pub struct Tries(u32);

impl Tries {
    pub fn is_repeat(&self) -> bool {
        self.0 > 0
    }

    /// Waits until a NameNode is ready for another try, or gives `cause` back.
    pub async fn after(&mut self, client: &Client, cause: HdfsError) -> Reply<()> {
        let is_passing = match &cause {
            HdfsError::IOError(cause) => cause.kind() == ErrorKind::ConnectionAborted,
            HdfsError::RPCError(class, _) => class.ends_with("RetriableException") || class.ends_with("YetException"),
            _ => false,
        };
        if !is_passing || self.0 == MOST_TRIES {
            return Err(cause);
        }
        tokio::time::sleep(FIRST_PAUSE * (2u32.pow(self.0) - 1)).await;
        self.0 += 1;
        client.get_file_info("/").await.map(drop).map_err(|_| cause)
    }
}

/// For a call that does no harm if it is carried out twice.
pub async fn repeated<T, F: Future<Output = Reply<T>>>(client: &Client, call: impl Fn() -> F) -> Reply<T> {
    let mut tries = Tries::default();
    loop {
        match call().await {
            Err(cause) => tries.after(client, cause).await?,
            done => return done,
        }
    }
}

pub fn run<T>(request: impl Future<Output = Reply<T>>) -> io::Result<T> {
    runtime()?.block_on(request).map_err(explain)
}

/// Makes "it is not there" no error.
pub fn optional<T>(reply: Reply<T>) -> Reply<Option<T>> {
    match reply {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        reply => reply.map(Some),
    }
}

/// What follows is Java's stack.
fn first_line(message: &str) -> &str {
    message.lines().next().unwrap_or_default().trim_end_matches('.')
}

pub fn explain(cause: HdfsError) -> io::Error {
    let said = |message: &str, fix: &str| io::Error::other(format!("{}; {fix}", first_line(message)));
    match cause {
        HdfsError::PermissionDenied(message) if message.contains("authentication is not enabled") => needs_kerberos(),
        HdfsError::PermissionDenied(message) => io::Error::new(ErrorKind::PermissionDenied, first_line(&message)),
        HdfsError::FileNotFound(message) => {
            io::Error::new(ErrorKind::NotFound, format!("{} is missing", first_line(&message)))
        }
        HdfsError::RPCError(class, message) | HdfsError::FatalRPCError(class, message) => {
            match class.rsplit('.').next().unwrap_or_default() {
                _ if message.contains("authentication is not enabled") => needs_kerberos(),
                class if class.contains("Quota") => io::Error::new(ErrorKind::QuotaExceeded, first_line(&message)),
                "StandbyException" => {
                    said("no NameNode is active", "check the cluster, and name its name service in the URL")
                }
                "SaslException" | "GSSException" => said(&format!("Kerberos failed: {message}"), LOGIN_HINT),
                _ if message.contains("must both be directories") => {
                    io::Error::other("it is a folder; end the URL in a slash to write into it")
                }
                _ if message.contains("could only be") => {
                    said(&message, "check that the DataNodes are up and have space")
                }
                _ => io::Error::other(first_line(&message)),
            }
        }
        HdfsError::GSSAPIError(_, _, message) => said(&format!("Kerberos failed: {message}"), LOGIN_HINT),
        HdfsError::NoSASLMechanism => needs_kerberos(),
        HdfsError::SASLError(message) => said(
            &format!("the cluster's protection is not the one that is set: {message}"),
            "check hadoop.security.authentication and hadoop.rpc.protection against the cluster's",
        ),
        HdfsError::IOError(cause) if matches!(cause.kind(), ErrorKind::ConnectionReset | ErrorKind::UnexpectedEof) => {
            said(
                &format!("the connection to HDFS failed: {cause}"),
                "run again, and if a DataNode hangs up each time, check dfs.data.transfer.protection against the cluster's",
            )
        }
        HdfsError::IOError(cause) => {
            said(&format!("the connection to HDFS failed: {cause}"), "check the cluster and the network, and run again")
        }
        other => said(&other.to_string(), "check the cluster and its settings, and run again"),
    }
}

fn needs_kerberos() -> io::Error {
    io::Error::other("the cluster asks for Kerberos; name the folder with its core-site.xml in `hadoop_conf`")
}
