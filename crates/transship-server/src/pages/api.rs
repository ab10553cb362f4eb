//! How a template asks the API: through the same router, with the credentials of the page's own request.

use std::net::SocketAddr;
use std::sync::{Arc, OnceLock};

use axum::Router;
use axum::body::Body;
use axum::extract::{ConnectInfo, Request};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use minijinja::value::{Rest, ValueOrKwargs};
use minijinja::{Error, ErrorKind, Value, context};
use tokio::runtime::Handle;
use tower::ServiceExt;

use super::templates::link;

#[derive(Clone)]
pub struct Refusal {
    pub status: StatusCode,
    /// The API's `error`, with its message, place and hints.
    pub error: Value,
}

impl Refusal {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, error: context! { message => message.to_string() } }
    }
}

pub struct Api {
    router: Router,
    headers: HeaderMap,
    peer: Option<ConnectInfo<SocketAddr>>,
    /// What stopped the page.
    refusal: OnceLock<Refusal>,
}

impl Api {
    pub fn new(router: Router, page: &Parts) -> Self {
        Self { router, headers: page.headers.clone(), peer: page.extensions.get().cloned(), refusal: OnceLock::new() }
    }

    /// Blocks until the API has answered.
    pub fn get(&self, path: &str) -> Result<Value, Refusal> {
        let request = Request::get(format!("/api{path}")).body(Body::empty());
        let mut request = request.map_err(|cause| Refusal::new(StatusCode::BAD_REQUEST, cause))?;
        *request.headers_mut() = self.headers.clone();
        if let Some(peer) = self.peer {
            request.extensions_mut().insert(peer);
        }
        let (status, body) = Handle::current().block_on(async {
            let Ok(response) = self.router.clone().oneshot(request).await;
            (response.status(), axum::body::to_bytes(response.into_body(), usize::MAX).await)
        });
        let body = body.map_err(|cause| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, cause))?;
        let reply: Value = serde_json::from_slice(&body).map_err(|_| Refusal::new(status, status))?;
        if status.is_success() {
            return Ok(reply);
        }
        Err(Refusal { status, error: reply.get_attr("error").unwrap_or_default() })
    }

    pub fn refusal(&self) -> Option<Refusal> {
        self.refusal.get().cloned()
    }

    /// Both take what `link` takes. A refusal of `api` becomes the page, and `attempt` gives `data` or `error`.
    pub fn functions(self: &Arc<Self>) -> Value {
        let (strict, lenient) = (Arc::clone(self), Arc::clone(self));
        let api = move |parts: Rest<ValueOrKwargs>| -> Result<Value, Error> {
            strict.get(&link(parts)?).map_err(|refusal| {
                let _ = strict.refusal.set(refusal);
                Error::from(ErrorKind::InvalidOperation)
            })
        };
        let attempt = move |parts: Rest<ValueOrKwargs>| -> Result<Value, Error> {
            Ok(match lenient.get(&link(parts)?) {
                Ok(data) => context! { data => data },
                Err(refusal) => context! { status => refusal.status.as_u16(), error => refusal.error },
            })
        };
        context! { api => Value::from_function(api), attempt => Value::from_function(attempt) }
    }
}
