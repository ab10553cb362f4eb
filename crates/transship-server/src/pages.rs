//! The console. A template in `console/pages/` answers at its own path, and learns all that it shows from the API.

mod api;
mod templates;

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::Router;
use axum::extract::{FromRequestParts, Path, Request};
use axum::http::request::Parts;
use axum::http::{StatusCode, Uri, header};
use axum::response::{Html, IntoResponse, Redirect, Response};
use axum::routing::get;
use minijinja::{Value, context};
use rust_embed::{EmbeddedFile, RustEmbed};
use tokio::sync::Semaphore;

use self::api::{Api, Refusal};
use self::templates::TEMPLATES;

/// The pages that need nobody to be signed in.
const OPEN: [&str; 2] = ["/sign-in", "/setup"];
const ERROR_PAGE: &str = "parts/error.html";

/// A page holds a blocking thread while the API needs another, so pages must never take them all.
static RENDERING: Semaphore = Semaphore::const_new(32);

#[derive(RustEmbed)]
#[folder = "console/"]
struct Files;

/// The pages and their assets, for the API that `api` serves.
pub fn routes(api: Router) -> Router {
    let mut router = Router::new();
    for file in Files::iter().map(String::from) {
        if let Some(path) = file.strip_prefix("pages").and_then(|path| path.strip_suffix(".html")) {
            let path = if path == "/home" { "/" } else { path }.to_owned();
            let api = api.clone();
            router = router.route(&path, get(move |request: Request| page(api, Some(file), request)));
        } else if file.starts_with("assets/") {
            router = router.route(&format!("/{file}"), get(move |uri: Uri| async move { asset(&file, &uri) }));
        }
    }
    router.fallback(move |request: Request| page(api, None, request))
}

fn version(file: &EmbeddedFile) -> String {
    hex::encode(&file.metadata.sha256_hash()[..8])
}

fn asset(name: &str, uri: &Uri) -> Response {
    let Some(file) = Files::get(name) else { return StatusCode::NOT_FOUND.into_response() };
    let caching = if uri.query() == Some(version(&file).as_str()) { "max-age=31536000, immutable" } else { "no-cache" };
    let kind = format!("{}; charset=utf-8", file.metadata.mimetype());
    ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, caching.to_owned())], file.data).into_response()
}

async fn page(router: Router, template: Option<String>, request: Request) -> Response {
    let (mut parts, _) = request.into_parts();
    let names = Path::<BTreeMap<String, String>>::from_request_parts(&mut parts, &()).await;
    let names = names.map(|Path(names)| names).unwrap_or_default();
    let turn = RENDERING.acquire().await;
    let rendering = tokio::task::spawn_blocking(move || {
        let _turn = turn;
        respond(Arc::new(Api::new(router, &parts)), template.as_deref(), names, &parts)
    });
    let response = rendering.await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response());
    ([(header::CACHE_CONTROL, "no-store")], response).into_response()
}

fn respond(api: Arc<Api>, template: Option<&str>, names: BTreeMap<String, String>, parts: &Parts) -> Response {
    let session = api.get("/session");
    let query = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
    let query = query.filter(|(_, value)| !value.is_empty()).map(|(name, value)| (name.into(), value.into()));
    let known = context! {
        me => session.as_ref().ok().cloned(),
        path => parts.uri.path(),
        params => Value::from(names),
        query => Value::from(query.collect::<BTreeMap<String, String>>()),
        ..api.functions()
    };
    let refusal = match (template, session) {
        (None, _) => Refusal::new(StatusCode::NOT_FOUND, "there is no page at this address"),
        (_, Err(refusal)) if !OPEN.contains(&parts.uri.path()) => refusal,
        (Some(template), _) => match render(template, known.clone()) {
            Ok(page) => return page.into_response(),
            Err(fault) => api.refusal().unwrap_or_else(|| Refusal::new(StatusCode::INTERNAL_SERVER_ERROR, fault)),
        },
    };
    if refusal.status == StatusCode::UNAUTHORIZED {
        let here = parts.uri.path_and_query().map_or("/", |here| here.as_str());
        let here: String = url::form_urlencoded::byte_serialize(here.as_bytes()).collect();
        return Redirect::to(&format!("/sign-in?next={here}")).into_response();
    }
    let known = context! { status => refusal.status.as_u16(), error => refusal.error, ..known };
    (refusal.status, render(ERROR_PAGE, known)).into_response()
}

fn render(template: &str, known: Value) -> Result<Html<String>, String> {
    let page = TEMPLATES.get_template(template).and_then(|template| template.render(known));
    page.map(Html).map_err(|fault| {
        let causes = std::iter::successors(Some(&fault as &dyn std::error::Error), |fault| (*fault).source());
        causes.map(|cause| cause.to_string()).collect::<Vec<_>>().join(": ")
    })
}
