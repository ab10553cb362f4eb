//! Runs the client's calls for threads that block, and says why one failed.

use std::io::{self, ErrorKind};

use hdfs_native::HdfsError;

use crate::background::runtime;
use crate::hadoop::LOGIN_HINT;

pub type Reply<T> = hdfs_native::Result<T>;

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
                _ if message.contains("could only be") => {
                    said(&message, "check that the DataNodes are up and have space")
                }
                _ => io::Error::other(first_line(&message)),
            }
        }
        HdfsError::GSSAPIError(_, _, message) => said(&format!("Kerberos failed: {message}"), LOGIN_HINT),
        HdfsError::NoSASLMechanism => needs_kerberos(),
        HdfsError::IOError(cause) => {
            said(&format!("the connection to HDFS failed: {cause}"), "check the cluster and the network, and run again")
        }
        other => said(&other.to_string(), "check the cluster and its settings, and run again"),
    }
}

fn needs_kerberos() -> io::Error {
    io::Error::other("the cluster asks for Kerberos; name the folder with its core-site.xml in `hadoop_conf`")
}
