//! Connects, logs in, and starts SFTP.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use russh::client::{self, Config, Handle, KeyboardInteractiveAuthResponse as Challenge};
use russh::keys::{PrivateKey, PrivateKeyWithHashAlg};
use russh_sftp::client::RawSftpSession;
use russh_sftp::client::error::Error as SftpError;
use russh_sftp::extensions;
use russh_sftp::protocol::StatusCode;
use transship_core::{Error, Result, Secret};

use super::address::Address;
use super::trust::{Checker, Failure, Trust, is_same_kind};
use crate::{Connection, background};

const USUAL_KEYS: [&str; 3] = ["id_ed25519", "id_ecdsa", "id_rsa"];
const PATIENCE: Duration = Duration::from_secs(60);
/// What every server must take in one request, and the most that is sent to one that takes more.
const REQUEST_BYTES: std::ops::Range<u64> = 32 << 10..128 << 10;

pub struct Session {
    pub requests: RawSftpSession,
    pub request_bytes: u64,
    pub can_replace: bool,
    pub can_sync: bool,
    _connection: Handle<Checker>,
}

pub fn io_error(cause: SftpError) -> io::Error {
    match cause {
        SftpError::Status(status) => match status.status_code {
            StatusCode::NoSuchFile => io::ErrorKind::NotFound.into(),
            StatusCode::PermissionDenied => io::ErrorKind::PermissionDenied.into(),
            StatusCode::Eof => io::ErrorKind::UnexpectedEof.into(),
            // The protocol has no code for a full disk.
            _ => io::Error::other(format!("the server says {:?}; its disk may be full", status.error_message)),
        },
        SftpError::Timeout => io::Error::new(io::ErrorKind::TimedOut, "the server does not answer"),
        other => io::Error::other(format!("the connection was lost ({other})")),
    }
}

/// The stated key, or without a password the usual ones that can be read.
fn keys(connection: &Connection, address: &Address) -> Result<Vec<PrivateKey>> {
    let load = |path: &PathBuf| russh::keys::load_secret_key(path, connection.passphrase.as_ref().map(Secret::expose));
    if let Some(path) = &connection.key_file {
        return load(path).map(|key| vec![key]).map_err(|cause| {
            Error::usage(format!("cannot use the key {}: {cause}", path.display()))
                .hint("`key_file` is the private key, and `passphrase` opens one that is encrypted")
        });
    }
    let folder = dirs::home_dir().filter(|_| address.password.is_none()).map(|home| home.join(".ssh"));
    Ok(folder.iter().flat_map(|folder| USUAL_KEYS.map(|name| folder.join(name))).flat_map(|path| load(&path)).collect())
}

async fn connect(address: &Address, trust: Arc<Trust>) -> Result<Handle<Checker>> {
    let (mut kinds, mut first_refusal) = (trust.kinds(), None);
    loop {
        let mut config = Config::default();
        (config.preferred.key, config.keepalive_interval) = (kinds.clone().into(), Some(Duration::from_secs(30)));
        (config.window_size, config.nodelay) = (16 << 20, true);
        let key = match client::connect(config.into(), (address.host.as_str(), address.port), Checker(trust.clone()))
            .await
        {
            Ok(connection) => return Ok(connection),
            Err(Failure::Untrusted(key)) => key,
            Err(Failure::Protocol(cause)) => return Err(first_refusal.unwrap_or_else(|| unreachable(address, cause))),
        };
        let refusal = first_refusal.take().unwrap_or_else(|| trust.refusal(&key, address));
        let count = kinds.len();
        kinds.retain(|kind| !is_same_kind(kind, &key.algorithm()));
        if !trust.may_mean_another_key() || [0, count].contains(&kinds.len()) {
            return Err(refusal);
        }
        first_refusal = Some(refusal);
    }
}

fn unreachable(address: &Address, cause: impl std::fmt::Display) -> Error {
    Error::system(format!("cannot open {}: {cause}", address.root))
        .hint("check the host and port, and that it serves SFTP")
}

async fn log_in(
    connection: &mut Handle<Checker>,
    address: &Address,
    keys: Vec<PrivateKey>,
) -> Result<bool, russh::Error> {
    for key in keys {
        let hash = if key.algorithm().is_rsa() { connection.best_supported_rsa_hash().await?.flatten() } else { None };
        if connection
            .authenticate_publickey(&address.user, PrivateKeyWithHashAlg::new(key.into(), hash))
            .await?
            .success()
        {
            return Ok(true);
        }
    }
    let Some(password) = address.password.as_ref().map(Secret::expose) else { return Ok(false) };
    if connection.authenticate_password(&address.user, password).await?.success() {
        return Ok(true);
    }
    // Some servers take a password only as the answer to a question.
    let mut challenge = connection.authenticate_keyboard_interactive_start(&address.user, None).await?;
    for _ in 0..3 {
        let Challenge::InfoRequest { prompts, .. } = &challenge else { break };
        challenge =
            connection.authenticate_keyboard_interactive_respond(vec![password.to_owned(); prompts.len()]).await?;
    }
    Ok(matches!(challenge, Challenge::Success))
}

async fn start(address: &Address, trust: Trust, keys: Vec<PrivateKey>, patience: Duration) -> Result<Session> {
    let mut connection = connect(address, trust.into()).await?;
    if !log_in(&mut connection, address, keys).await.map_err(|cause| unreachable(address, cause))? {
        return Err(Error::system(format!("{} does not let {:?} log in", address.root, address.user))
            .hint("check the user, and the connection's `password`, or its `key_file` and `passphrase`"));
    }
    let channel = connection.channel_open_session().await.map_err(|cause| unreachable(address, cause))?;
    channel.request_subsystem(true, "sftp").await.map_err(|cause| unreachable(address, cause))?;
    let requests = RawSftpSession::new(channel.into_stream());
    requests.set_timeout(patience.as_secs().max(1));
    let offered = requests.init().await.map_err(|cause| unreachable(address, cause))?.extensions;
    let limits = if offered.contains_key(extensions::LIMITS) { requests.limits().await.ok() } else { None };
    let most = limits.map(|limits| limits.max_read_len.min(limits.max_write_len)).filter(|most| *most > 0);
    Ok(Session {
        requests,
        request_bytes: most.map_or(REQUEST_BYTES.start, |most| most.min(REQUEST_BYTES.end)),
        can_replace: offered.contains_key(extensions::POSIX_RENAME),
        can_sync: offered.contains_key(extensions::FSYNC),
        _connection: connection,
    })
}

impl Session {
    pub fn open(connection: &Connection, address: &Address) -> Result<Self> {
        let (trust, keys) = (Trust::new(connection, address)?, keys(connection, address)?);
        let (own, patience) = (address.clone(), connection.timeout.map_or(PATIENCE, |span| span.0));
        let started =
            background::run(async move { tokio::time::timeout(patience, start(&own, trust, keys, patience)).await });
        started.map_err(Error::system)?.map_err(|_| unreachable(address, "the server does not answer"))?
    }
}
