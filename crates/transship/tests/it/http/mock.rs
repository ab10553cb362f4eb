//! An API on loopback that answers by a closure, and keeps what it is asked.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Instant;

#[derive(Debug, Clone)]
pub struct Asked {
    pub method: String,
    /// The path and the query, as they were sent.
    pub target: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// The body, even if it is not text.
    pub bytes: Vec<u8>,
    pub at: Instant,
    /// How many earlier requests had the same target.
    pub repeat: usize,
}

/// The decoded value of a field in a query or a form.
pub fn field(form: &str, name: &str) -> Option<String> {
    let value = form.split('&').find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))?.replace('+', " ");
    let mut parts = value.split('%');
    let mut bytes = parts.next()?.as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).unwrap());
        bytes.extend(part[2..].bytes());
    }
    String::from_utf8(bytes).ok()
}

impl Asked {
    pub fn path(&self) -> &str {
        self.target.split('?').next().unwrap()
    }

    pub fn param(&self, name: &str) -> Option<String> {
        field(self.target.split_once('?')?.1, name)
    }

    pub fn number(&self, name: &str, absent: usize) -> usize {
        self.param(name).map_or(absent, |number| number.parse().unwrap())
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.iter().find(|(own, _)| own == name).map_or("", |(_, value)| value)
    }
}

#[derive(Default)]
pub struct Answer {
    pub status: u16,
    pub headers: String,
    pub body: Vec<u8>,
    /// Whether the body stops short of its announced length.
    pub is_cut: bool,
    /// Whether the body is sent over and over.
    pub is_endless: bool,
    /// Whether the connection is closed with no answer.
    pub is_lost: bool,
}

pub fn ok(body: impl ToString) -> Answer {
    status(200, body)
}

pub fn status(status: u16, body: impl ToString) -> Answer {
    Answer { status, body: body.to_string().into(), ..Answer::default() }
}

impl Answer {
    pub fn with(self, name: &str, value: impl std::fmt::Display) -> Self {
        Self { headers: format!("{}{name}: {value}\r\n", self.headers), ..self }
    }

    pub fn next(self, link: Option<String>) -> Self {
        link.into_iter().fold(self, |answer, link| answer.with("link", format!("<{link}>; rel=\"next\"")))
    }
}

pub struct Mock {
    pub url: String,
    asked: Arc<Mutex<Vec<Asked>>>,
}

fn serve(mut stream: &TcpStream, log: &Mutex<Vec<Asked>>, answer: &dyn Fn(&Asked) -> Answer) -> Option<()> {
    let mut reader = BufReader::new(stream);
    loop {
        let head: Vec<String> =
            (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
        let mut words = head.first()?.split(' ').map(str::to_owned);
        let headers =
            head.iter().filter_map(|line| line.split_once(": ")).map(|(name, value)| (name.into(), value.into()));
        let (method, target, (body, bytes)) = (words.next()?, words.next()?, Default::default());
        let mut asked =
            Asked { method, target, headers: headers.collect(), body, bytes, at: Instant::now(), repeat: 0 };
        (&mut reader).take(asked.header("content-length").parse().unwrap_or(0)).read_to_end(&mut asked.bytes).ok()?;
        asked.body = String::from_utf8_lossy(&asked.bytes).into_owned();
        let mut log = log.lock().unwrap();
        asked.repeat = log.iter().filter(|earlier| earlier.target == asked.target).count();
        log.push(asked.clone());
        drop(log);
        let Answer { status, headers, body, is_cut, is_endless, is_lost } = answer(&asked);
        if is_lost {
            return None;
        }
        let length = if is_endless { String::new() } else { format!("content-length: {}\r\n", body.len()) };
        let sent = &body[..if is_cut { body.len() / 2 } else { body.len() }];
        stream.write_all(&[format!("HTTP/1.1 {status} X\r\n{headers}{length}\r\n").as_bytes(), sent].concat()).ok()?;
        if is_endless {
            while stream.write_all(&body).is_ok() {
                std::thread::sleep(std::time::Duration::from_millis(2));
            }
        }
        if is_cut || is_endless {
            return None;
        }
    }
}

impl Mock {
    pub fn new(answer: impl Fn(&Asked) -> Answer + Send + Sync + 'static) -> Self {
        let (socket, asked, answer) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::default(), Arc::new(answer));
        let mock = Self { url: format!("http://{}", socket.local_addr().unwrap()), asked: Arc::clone(&asked) };
        std::thread::spawn(move || {
            for stream in socket.incoming().flatten() {
                let (asked, answer) = (asked.clone(), answer.clone());
                std::thread::spawn(move || serve(&stream, &asked, &*answer));
            }
        });
        mock
    }

    /// The requests whose target starts so.
    pub fn asked(&self, start: &str) -> Vec<Asked> {
        self.asked.lock().unwrap().iter().filter(|asked| asked.target.starts_with(start)).cloned().collect()
    }

    pub fn targets(&self, start: &str) -> Vec<String> {
        self.asked(start).into_iter().map(|asked| asked.target).collect()
    }
}
