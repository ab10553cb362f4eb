//! Calls to a server's API.

use std::time::Duration;

use reqwest::Method;
use reqwest::blocking::{ClientBuilder, RequestBuilder};
use reqwest::header::{HeaderMap, HeaderName};
use serde_json::{Value, json};

#[derive(Clone)]
pub struct Client {
    pub url: String,
    /// Sent with every request.
    pub credentials: HeaderMap,
    http: reqwest::blocking::Client,
}

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub bytes: Vec<u8>,
    asked: String,
}

impl Client {
    /// It follows no redirect.
    pub fn new(url: &str, builder: ClientBuilder) -> Self {
        let builder = builder.no_proxy().tls_built_in_root_certs(false).redirect(reqwest::redirect::Policy::none());
        let http = builder.timeout(Duration::from_secs(120)).build().unwrap();
        Self { url: url.to_owned(), credentials: HeaderMap::new(), http }
    }

    pub fn nobody(&self) -> Self {
        Self { credentials: HeaderMap::new(), ..self.clone() }
    }

    pub fn with(&self, header: &'static str, value: &str) -> Self {
        let mut client = self.clone();
        client.credentials.insert(HeaderName::from_static(header), value.parse().unwrap());
        client
    }

    /// With the session that the answer has begun.
    #[track_caller]
    pub fn in_session(&self, answer: &Answer) -> Self {
        let token = answer.ok()["csrf_token"].take();
        self.nobody().with("cookie", &answer.cookies()).with("x-csrf-token", token.as_str().unwrap())
    }

    pub fn try_sign_in(&self, name: &str, password: &str) -> Answer {
        self.nobody().post("/api/session", json!({"name": name, "password": password}))
    }

    #[track_caller]
    pub fn sign_in(&self, name: &str) -> Self {
        self.in_session(&self.try_sign_in(name, super::PASSWORD))
    }

    /// Makes an API token, and gives a client that uses it.
    #[track_caller]
    pub fn token(&self, form: Value) -> Self {
        let token = self.post("/api/tokens", form).ok()["token"].take();
        self.nobody().with("authorization", &format!("Bearer {}", token.as_str().unwrap()))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url)).headers(self.credentials.clone())
    }

    pub fn send(&self, request: RequestBuilder) -> Answer {
        let request = request.build().unwrap();
        let asked = format!("{} {}", request.method(), request.url());
        let response = self.http.execute(request).unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        Answer { status, headers, bytes: response.bytes().unwrap().to_vec(), asked }
    }

    pub fn get(&self, path: &str) -> Answer {
        self.send(self.request(Method::GET, path))
    }

    pub fn delete(&self, path: &str) -> Answer {
        self.send(self.request(Method::DELETE, path))
    }

    pub fn post(&self, path: &str, body: Value) -> Answer {
        self.send(self.request(Method::POST, path).json(&body))
    }

    pub fn put(&self, path: &str, body: Value) -> Answer {
        self.send(self.request(Method::PUT, path).json(&body))
    }

    pub fn patch(&self, path: &str, body: Value) -> Answer {
        self.send(self.request(Method::PATCH, path).json(&body))
    }
}

impl Answer {
    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes).into_owned()
    }

    /// Null for an empty body.
    #[track_caller]
    pub fn json(&self) -> Value {
        let json = if self.bytes.is_empty() { Ok(Value::Null) } else { serde_json::from_slice(&self.bytes) };
        json.unwrap_or_else(|_| panic!("not JSON: {self}"))
    }

    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "{self}");
        self.json()
    }

    /// The words are looked for in the error's message and hints, and in the body as it is.
    #[track_caller]
    pub fn fails(&self, status: u16, words: &[&str]) -> &Self {
        assert_eq!(self.status, status, "{self}");
        assert!(self.json()["error"]["message"].is_string(), "{self}");
        let text = self.text() + &self.text().replace("\\\"", "\"");
        words.iter().for_each(|word| assert!(text.contains(word), "{word:?} is missing: {self}"));
        self
    }

    /// Empty if it is absent.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    /// Those that it sets, as a `Cookie` header.
    pub fn cookies(&self) -> String {
        let set = self.headers.get_all("set-cookie").iter();
        set.map(|cookie| cookie.to_str().unwrap().split(';').next().unwrap()).collect::<Vec<_>>().join("; ")
    }
}

impl std::fmt::Display for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} gave {}: {:.2000}", self.asked, self.status, self.text())
    }
}
