//! The metastore's socket: plain, or in the frames of Thrift's SASL with Kerberos (RFC 4752).

use std::collections::VecDeque;
use std::io::{self, BufReader, Read, Write};
use std::net::{TcpStream, ToSocketAddrs};
use std::time::Duration;

use crate::hadoop::Level;
use crate::hadoop::gss::Session;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
const LARGEST_FRAME: usize = 100 << 20;

const START: u8 = 1;
const OK: u8 = 2;
const COMPLETE: u8 = 5;

/// The protections that a server may offer, as bits.
const PRIVACY: u8 = 4;
const INTEGRITY: u8 = 2;
const NONE: u8 = 1;

pub struct Transport {
    socket: BufReader<TcpStream>,
    /// With the protection that was agreed.
    sasl: Option<(Session, u8)>,
    unread: VecDeque<u8>,
}

impl Transport {
    pub fn connect(address: (&str, u16), timeout: Duration) -> io::Result<Self> {
        let mut socket = Err(io::Error::other("the host has no address"));
        for address in address.to_socket_addrs()? {
            socket = socket.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let (socket, timeout) = (socket?, Some(timeout).filter(|timeout| !timeout.is_zero()));
        socket.set_nodelay(true).and(socket.set_read_timeout(timeout)).and(socket.set_write_timeout(timeout))?;
        Ok(Self { socket: BufReader::new(socket), sasl: None, unread: VecDeque::new() })
    }

    fn write_frame(&mut self, status: &[u8], bytes: &[u8]) -> io::Result<()> {
        self.socket.get_mut().write_all(&[status, &(bytes.len() as u32).to_be_bytes(), bytes].concat())
    }

    fn read_frame(&mut self) -> io::Result<Vec<u8>> {
        let mut length = [0; 4];
        self.socket.read_exact(&mut length)?;
        let length = Some(u32::from_be_bytes(length) as usize).filter(|length| *length <= LARGEST_FRAME);
        let mut bytes = vec![0; length.ok_or_else(|| io::Error::other("the reply is not SASL"))?];
        self.socket.read_exact(&mut bytes).map(|()| bytes)
    }

    fn exchange(&mut self, status: u8, bytes: &[u8]) -> io::Result<Vec<u8>> {
        let mut answered = [0];
        self.write_frame(&[status], bytes).and_then(|()| self.socket.read_exact(&mut answered))?;
        match (answered, self.read_frame()?) {
            ([OK | COMPLETE], reply) => Ok(reply),
            (_, why) => Err(io::Error::other(format!("it refused the login: {}", String::from_utf8_lossy(&why)))),
        }
    }

    pub fn log_in(&mut self, mut session: Session, least: Level) -> io::Result<()> {
        self.write_frame(&[START], b"GSSAPI")?;
        let (mut token, mut is_known) = (Vec::new(), false);
        while !is_known {
            (token, is_known) = session.step(&token)?;
            token = self.exchange(OK, &token)?;
        }
        let offered = session.open(&token, false)?.first().copied().unwrap_or_default();
        let levels = [(PRIVACY, Level::Privacy), (INTEGRITY, Level::Integrity), (NONE, Level::Authentication)];
        let protection =
            levels.into_iter().find(|(bit, level)| offered & bit != 0 && *level >= least).map(|(bit, _)| bit);
        let protection =
            protection.ok_or_else(|| io::Error::other("it offers less protection than hadoop.rpc.protection asks"))?;
        let largest = if protection == NONE { 0 } else { 0xff };
        self.exchange(COMPLETE, &session.wrap(&[protection, largest, largest, largest], false)?)?;
        self.sasl = Some((session, protection));
        Ok(())
    }

    pub fn send(&mut self, message: &[u8]) -> io::Result<()> {
        match &mut self.sasl {
            None => self.socket.get_mut().write_all(message),
            Some((_, NONE)) => self.write_frame(&[], message),
            Some((session, protection)) => {
                let wrapped = session.wrap(message, *protection == PRIVACY)?;
                self.write_frame(&[], &wrapped)
            }
        }
    }
}

impl Read for Transport {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.sasl.is_none() {
            return self.socket.read(buffer);
        }
        if self.unread.is_empty() {
            let frame = self.read_frame()?;
            self.unread = match &mut self.sasl {
                Some((session, protection)) if *protection != NONE => session.open(&frame, *protection == PRIVACY)?,
                _ => frame,
            }
            .into();
        }
        self.unread.read(buffer)
    }
}
