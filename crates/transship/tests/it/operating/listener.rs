//! A web server on loopback that gives set answers and keeps what it is sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::mpsc::{Receiver, channel};

pub struct Listener {
    pub url: String,
    requests: Receiver<(String, String)>,
}

impl Listener {
    /// Each answer is a status, and any headers after it. The last is repeated.
    pub fn answering(answers: &[&str]) -> Self {
        let (socket, (sender, requests)) = (TcpListener::bind("127.0.0.1:0").unwrap(), channel());
        let url = format!("http://{}", socket.local_addr().unwrap());
        let answers: Vec<String> = answers.iter().map(|answer| (*answer).to_owned()).collect();
        std::thread::spawn(move || {
            for (number, stream) in socket.incoming().flatten().enumerate() {
                let mut reader = BufReader::new(&stream);
                let head: Vec<String> =
                    (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
                let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
                let mut body = String::new();
                reader.take(length.unwrap_or(0)).read_to_string(&mut body).unwrap();
                let _ = sender.send((head.join("\n"), body));
                let answer = &answers[number.min(answers.len() - 1)];
                let _ = write!(&stream, "HTTP/1.1 {answer}\r\ncontent-length: 0\r\nconnection: close\r\n\r\n");
            }
        });
        Self { url, requests }
    }

    /// The head and the body of each request since the last call.
    pub fn requests(&self) -> Vec<(String, String)> {
        self.requests.try_iter().collect()
    }
}
