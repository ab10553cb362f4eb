//! The one check before every operation that is not public: who, CSRF, role and environment. Then the audit entry.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{FromRequestParts, RawPathParams, Request, State};
use axum::http::request::Parts;
use axum::http::{Method, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use subtle::ConstantTimeEq;
use transship_store::Role;

use super::{Caller, Deed};
use crate::app::App;
use crate::problem::{Problem, Reply};

/// An audit entry keeps so much of a request's address, or of a note.
const AUDITED_CHARACTERS: usize = 2000;

/// What holds for the operations of one path.
pub struct Rule {
    pub role: Role,
    /// Whether reads are audited too.
    pub shows_data: bool,
    /// Each operation's summary, by its method in lower case.
    pub actions: HashMap<String, String>,
}

impl Rule {
    fn action(&self, method: &Method) -> String {
        let method = if method == Method::HEAD { "get".to_owned() } else { method.as_str().to_lowercase() };
        self.actions.get(&method).cloned().unwrap_or(method)
    }

    fn check(&self, caller: &Caller, environment: Option<&str>) -> Reply<()> {
        // The answer is the same whether the environment exists or not.
        if let Some(name) = environment.filter(|name| !caller.sees(name)) {
            return Err(Problem::forbidden(format!("you have no access to an environment {name:?}")));
        }
        if caller.role() < self.role {
            let message = format!("this needs the role {}, and yours is {}", self.role.name(), caller.role().name());
            return Err(Problem::forbidden(message).hint("ask an administrator"));
        }
        Ok(())
    }
}

fn check_csrf(caller: &Caller, parts: &Parts) -> Reply<()> {
    let sent = parts.headers.get("x-csrf-token").map(|token| token.as_bytes()).unwrap_or_default();
    match &caller.csrf_token {
        Some(token) if !parts.method.is_safe() && !bool::from(token.as_bytes().ct_eq(sent)) => {
            Err(Problem::forbidden("the request lacks the session's CSRF token")
                .hint("load the page again, or send `csrf_token` of /api/session in the header `X-CSRF-Token`"))
        }
        _ => Ok(()),
    }
}

async fn environment_in(parts: &mut Parts) -> Reply<Option<String>> {
    let malformed = || Problem::new(StatusCode::BAD_REQUEST, "the address has a NUL, or bytes that are not UTF-8");
    let parameters = RawPathParams::from_request_parts(parts, &()).await.map_err(|_| malformed())?;
    if parameters.iter().any(|(_, value)| value.contains('\0')) {
        return Err(malformed());
    }
    let environment = parameters.iter().find(|(name, _)| *name == "env").map(|(_, value)| value.to_owned());
    Ok(environment)
}

/// Without a record's `key`, which may be a protected value. Its operation notes one that is not.
fn audited_target(parts: &Parts) -> String {
    let is_key = |pair: &str| url::form_urlencoded::parse(pair.as_bytes()).any(|(name, _)| name == "key");
    let query: Vec<&str> = parts.uri.query().unwrap_or_default().split('&').filter(|pair| !is_key(pair)).collect();
    format!("{} {}?{}", parts.method, parts.uri.path(), query.join("&")).trim_end_matches('?').to_owned()
}

pub async fn gate(State((app, rule)): State<(App, Arc<Rule>)>, request: Request, next: Next) -> Reply<Response> {
    let (mut parts, body) = request.into_parts();
    let caller = Caller::of(&app, &parts.headers).await?;
    check_csrf(&caller, &parts)?;
    let environment = environment_in(&mut parts).await?;

    let (action, by) = (rule.action(&parts.method), caller.clone());
    let target = audited_target(&parts);
    let deed = move |status: StatusCode| {
        let cut = |text: String| text.chars().take(AUDITED_CHARACTERS).collect::<String>();
        Deed::new(&by.name, &action, [target].into_iter().chain(by.notes()).map(cut).collect(), status)
    };
    if let Err(refusal) = rule.check(&caller, environment.as_deref()) {
        let _ = app.audit(None, deed(refusal.status())).await;
        return Err(refusal);
    }
    if let Some(name) = &environment {
        if !app.environments_of(&caller).await?.contains(name) {
            return Err(Problem::not_found(format!("there is no environment {name:?}")));
        }
        parts.extensions.insert(app.environment(name));
    }
    parts.extensions.insert(caller);

    let is_read = parts.method.is_safe();
    let work = next.run(Request::from_parts(parts, body));
    if is_read && !rule.shows_data {
        return Ok(work.await);
    }
    // In a task of its own, so that a caller who hangs up does not escape the log.
    let audited = tokio::spawn(async move {
        let response = tokio::spawn(work).await.unwrap_or_else(|_| Problem::fault().into_response());
        match app.audit(environment, deed(response.status())).await {
            // Nothing is shown without an entry. A change has happened by now, and the server's log tells of it.
            Err(problem) if is_read || rule.shows_data => problem.into_response(),
            _ => response,
        }
    });
    audited.await.map_err(|_| Problem::fault())
}
