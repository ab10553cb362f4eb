//! Refuses a cluster that protects blocks less than the settings ask. The client itself takes whatever is offered.
//!
//! The numbers of fields are those of Hadoop's `ClientNamenodeProtocol.proto`, `hdfs.proto` and `datatransfer.proto`.

use std::io::{self, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use hadoop_native::config::Configuration;
use hadoop_native::rpc::{RpcConnection, RpcConnectionSettings};
use hadoop_native::security::{ClientAuth, KerberosCredentials, KerberosServerPrincipal};
use prost::Message;
use transship_core::{Error, Result};

use super::request::{self, Reply};
use crate::files::disk::OnPath;
use crate::hadoop::cluster::{BLOCK_PROTECTION, Cluster, ENCRYPTS_BLOCKS};
use crate::hadoop::{Level, Login, Properties, user_name};

const PATIENCE: Duration = Duration::from_secs(20);
/// SASL's mark and an empty message. A DataNode answers with what it offers.
const GREETING: &[u8] = b"\xde\xad\xbe\xef\x02\x08\x00";
/// A DataNode below this port relies on the port alone, and speaks no SASL.
const FIRST_OPEN_PORT: u16 = 1024;

#[derive(Message)]
struct FileRange {
    #[prost(string, required, tag = 1)]
    path: String,
    #[prost(uint64, optional, tag = 2)]
    offset: Option<u64>,
    #[prost(uint64, optional, tag = 3)]
    length: Option<u64>,
}

/// A message of which only the first field is wanted.
#[derive(Message)]
struct First<T: Message + Default + std::fmt::Debug> {
    #[prost(message, optional, tag = 1)]
    field: Option<T>,
}

#[derive(Message)]
struct Blocks {
    #[prost(message, optional, tag = 4)]
    last: Option<Block>,
}

#[derive(Message)]
struct Block {
    #[prost(message, repeated, tag = 3)]
    places: Vec<First<DataNode>>,
}

#[derive(Message)]
struct DataNode {
    #[prost(string, tag = 1)]
    ip: String,
    #[prost(string, tag = 2)]
    host: String,
    #[prost(uint32, tag = 4)]
    port: u32,
}

#[derive(Message)]
struct Challenge {
    #[prost(string, tag = 2)]
    text: String,
}

pub struct Protection {
    properties: Properties,
    settings: Configuration,
    namenodes: Vec<String>,
    login: Option<Login>,
    is_assured: AtomicBool,
}

/// The best that a DataNode offers.
fn offer(host: &str, port: u16) -> io::Result<Level> {
    if port < FIRST_OPEN_PORT {
        return Ok(Level::Authentication);
    }
    let address = (host, port).to_socket_addrs()?.next().ok_or(io::ErrorKind::NotFound)?;
    let mut socket = TcpStream::connect_timeout(&address, PATIENCE)?;
    socket.set_read_timeout(Some(PATIENCE)).and_then(|()| socket.write_all(GREETING))?;
    let (mut reply, mut count) = ([0; 4096], 0);
    let Challenge { text } = loop {
        match socket.read(&mut reply[count..])? {
            0 => return Err(io::ErrorKind::UnexpectedEof.into()),
            more => count += more,
        }
        if let Ok(challenge) = Challenge::decode_length_delimited(&reply[..count]) {
            break challenge;
        }
    };
    let levels = [("auth-conf", Level::Privacy), ("auth-int", Level::Integrity)];
    Ok(levels.into_iter().find(|(word, _)| text.contains(word)).map_or(Level::Authentication, |(_, level)| level))
}

impl Protection {
    pub fn new(cluster: &Cluster, properties: Properties, login: Option<Login>) -> Result<Self> {
        let settings = Configuration::new(Some(super::NO_FOLDER.to_owned()), Some(cluster.settings.clone()));
        let is_wanted =
            properties.is_true(ENCRYPTS_BLOCKS) || properties.least(BLOCK_PROTECTION) > Level::Authentication;
        let protection = Self {
            properties,
            settings: settings.map_err(Error::usage)?,
            namenodes: cluster.namenodes.clone(),
            login,
            is_assured: AtomicBool::new(!is_wanted),
        };
        if !is_wanted {
            return Ok(protection);
        }
        // A NameNode gives a key only if every block is encrypted on the wire.
        let key = protection.ask::<First<u32>>("getDataEncryptionKey", &()).on("open", &cluster.root)?;
        match key.field {
            // The client would spell its number without the sign, and the DataNodes would hang up.
            Some(number) if number.cast_signed() < 0 => Err(Error::system(format!(
                "{ENCRYPTS_BLOCKS} cannot be honoured while this NameNode of {} is the active one",
                cluster.root
            ))
            .hint(format!("fail over to the other, or have the cluster use {BLOCK_PROTECTION} = privacy instead"))),
            Some(_) => Ok(Self { is_assured: true.into(), ..protection }),
            None if protection.properties.is_true(ENCRYPTS_BLOCKS) => {
                Err(protection.properties.refusal(ENCRYPTS_BLOCKS, "the cluster sends blocks in clear"))
            }
            None => Ok(protection),
        }
    }

    async fn call(&self, namenode: &str, method: &str, message: &[u8]) -> Reply<bytes::Bytes> {
        let principal = |name| self.properties.get(name).map(str::to_owned);
        let pattern = principal("dfs.namenode.kerberos.principal.pattern").unwrap_or_else(|| "*".to_owned());
        let server = principal("dfs.namenode.kerberos.principal")
            .map_or(KerberosServerPrincipal::Pattern(pattern), KerberosServerPrincipal::Configured);
        let auth = |Login { principal, keytab, cache }: Login| {
            ClientAuth::new(KerberosCredentials { principal: Some(principal), keytab, cache })
        };
        let options = RpcConnectionSettings {
            protocol: "org.apache.hadoop.hdfs.protocol.ClientProtocol",
            token_kind: "HDFS_DELEGATION_TOKEN",
            token_service: namenode,
            effective_user: self.login.is_none().then(user_name),
            auth: self.login.clone().map(auth),
            token_service_aliases: &[],
            token: None,
            server_principal: Some(server),
        };
        let runtime = crate::background::runtime()?;
        let connection = RpcConnection::<()>::connect(namenode, options, None, &self.settings, runtime).await?;
        // A NameNode that stands by refuses this, though it would give a key.
        let root = FileRange { path: "/".to_owned(), offset: None, length: None };
        connection.call("getFileInfo", &root.encode_length_delimited_to_vec()).await.map_err(|own| own.into_error())?;
        Ok(connection.call(method, message).await.map_err(|own| own.into_error())?)
    }

    /// Of the active NameNode.
    fn ask<T: Message + Default>(&self, method: &str, message: &impl Message) -> io::Result<T> {
        let (message, mut reply) = (message.encode_length_delimited_to_vec(), Err(io::ErrorKind::NotFound.into()));
        for namenode in &self.namenodes {
            let call = async { tokio::time::timeout(PATIENCE, self.call(namenode, method, &message)).await };
            reply = reply.or_else(|_| request::run(async { call.await.map_err(io::Error::from)? }));
        }
        T::decode_length_delimited(reply?).map_err(io::Error::other)
    }

    pub fn is_assured(&self) -> bool {
        self.is_assured.load(Relaxed)
    }

    /// Asks the DataNodes that have a file's last block. Once some have answered, they stand for the cluster.
    pub fn check(&self, path: &str) -> io::Result<()> {
        if self.is_assured() {
            return Ok(());
        }
        let range = FileRange { path: path.to_owned(), offset: Some(0), length: Some(1) };
        let found: First<Blocks> = self.ask("getBlockLocations", &range)?;
        let places = found.field.into_iter().filter_map(|own| own.last).flat_map(|block| block.places);
        let offer_of = |DataNode { ip, host, port }: DataNode| {
            let host = if self.properties.is_true("dfs.client.use.datanode.hostname") { host } else { ip };
            // The client cannot reach one that does not answer either.
            Some((offer(&host, port.try_into().ok()?).ok()?, host))
        };
        match places.filter_map(|place| offer_of(place.field?)).min() {
            Some((level, host)) if level < self.properties.least(BLOCK_PROTECTION) => {
                let why = format!("the DataNode {host} offers less");
                return Err(io::Error::other(self.properties.refusal(BLOCK_PROTECTION, &why)));
            }
            Some(_) => self.is_assured.store(true, Relaxed),
            None => {}
        }
        Ok(())
    }
}
