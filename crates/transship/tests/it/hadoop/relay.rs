//! Stands between a client and the plain cluster's NameNode, and hangs up at chosen calls.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::NAMENODE;

#[derive(Clone, Copy, PartialEq)]
pub enum Loss {
    /// The NameNode does not get the call.
    Call,
    /// It carries the call out.
    Answer,
    /// It cannot be reached again.
    Server,
}

/// A method, and a part of its arguments.
type Cut = (&'static str, &'static str);

pub struct Relay {
    pub address: String,
    cuts: Arc<Mutex<Vec<Cut>>>,
}

fn pass_on(client: &TcpStream, loss: Loss, cuts: &Mutex<Vec<Cut>>) {
    let server = &TcpStream::connect(NAMENODE).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| std::io::copy(&mut &*server, &mut &*client));
        let mut call = [0; 4096];
        while let Ok(count @ 1..) = (&*client).read(&mut call) {
            let text = String::from_utf8_lossy(&call[..count]);
            let is_met = |(method, part): &mut Cut| text.contains(*method) && text.contains(*part);
            let is_cut = cuts.lock().unwrap().extract_if(.., is_met).next().is_some();
            if is_cut {
                let _ = client.shutdown(Shutdown::Both);
            }
            if !is_cut || loss == Loss::Answer {
                (&*server).write_all(&call[..count]).unwrap();
            }
            if is_cut {
                std::thread::sleep(Duration::from_millis(300));
                break;
            }
        }
        let _ = server.shutdown(Shutdown::Both);
    });
}

impl Relay {
    /// Each cut is made once.
    pub fn start(loss: Loss, cuts: &[Cut]) -> Self {
        let (listener, cuts) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new(cuts.to_vec())));
        let relay = Self { address: listener.local_addr().unwrap().to_string(), cuts: cuts.clone() };
        std::thread::spawn(move || {
            for client in listener.incoming().take(if loss == Loss::Server { 1 } else { usize::MAX }) {
                let (client, cuts) = (client.unwrap(), cuts.clone());
                std::thread::spawn(move || {
                    pass_on(&client, loss, &cuts);
                });
            }
        });
        relay
    }

    pub fn unmet(&self) -> Vec<Cut> {
        self.cuts.lock().unwrap().clone()
    }
}
