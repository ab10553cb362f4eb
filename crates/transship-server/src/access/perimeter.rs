//! What holds for every request and every answer, pages too.

use std::panic::AssertUnwindSafe;

use axum::extract::{Request, State};
use axum::http::header::{HOST, ORIGIN};
use axum::http::uri::Authority;
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use futures_util::FutureExt;

use crate::app::App;
use crate::problem::{Problem, Reply};

/// An answer keeps those that it has set itself.
const HEADERS: [(&str, &str); 8] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; font-src 'self'; \
         connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("x-frame-options", "DENY"),
    ("referrer-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
    ("cross-origin-resource-policy", "same-origin"),
    ("permissions-policy", "camera=(), microphone=(), geolocation=()"),
    ("cache-control", "no-store"),
];

fn check(app: &App, request: &Request) -> Reply<()> {
    let of_header = || request.headers().get(HOST)?.to_str().ok()?.parse::<Authority>().ok();
    let asked = request.uri().authority().cloned().or_else(of_header);
    // A load balancer asks under a name of its own.
    if request.uri().path() != "/health" && !asked.as_ref().is_some_and(|asked| app.address.answers_to(asked.host())) {
        return Err(Problem::new(StatusCode::MISDIRECTED_REQUEST, "the server does not answer to this name")
            .hint("use its own address, or start it with `--url` and this name"));
    }
    let is_own = |origin: &str| {
        let authority = origin.split_once("://").map(|(_, authority)| authority);
        origin == app.address.origin || authority.is_some() && authority == asked.as_ref().map(Authority::as_str)
    };
    match request.headers().get(ORIGIN) {
        Some(origin) if !request.method().is_safe() && !origin.to_str().is_ok_and(is_own) => {
            Err(Problem::forbidden("the request comes from another site's page"))
        }
        _ => Ok(()),
    }
}

pub async fn perimeter(State(app): State<App>, request: Request, next: Next) -> Response {
    let checked = check(&app, &request);
    let outcome = match checked {
        Ok(()) => AssertUnwindSafe(next.run(request)).catch_unwind().await.map_err(|_| Problem::fault()),
        Err(problem) => Err(problem),
    };
    let mut response = outcome.into_response();
    let strict = app.address.is_https().then_some(("strict-transport-security", "max-age=31536000"));
    for (name, value) in HEADERS.into_iter().chain(strict) {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
