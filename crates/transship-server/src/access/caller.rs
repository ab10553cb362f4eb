//! Who is asking.

use std::sync::Arc;

use axum::extract::FromRequestParts;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use parking_lot::Mutex;
use transship_store::{Asker, Credential, CredentialKind, Grant, Role};

use super::cookies::{SESSION, csrf_token};
use crate::app::App;
use crate::problem::{Problem, Reply};

#[derive(Clone)]
pub struct Caller {
    /// The account's, also when one of its tokens is used.
    pub name: String,
    pub credential: Credential,
    /// Only a session has one.
    pub csrf_token: Option<String>,
    notes: Arc<Mutex<Vec<String>>>,
}

fn bearer(headers: &HeaderMap) -> Option<String> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token.trim().to_owned())
}

impl Caller {
    /// A token comes before a session.
    pub async fn of(app: &App, headers: &HeaderMap) -> Reply<Self> {
        let refused = |message: &str| {
            Problem::new(StatusCode::UNAUTHORIZED, message)
                .hint("sign in, or send an API token as `Authorization: Bearer TOKEN`")
        };
        let (kind, secret) = match (bearer(headers), app.cookie(headers, SESSION)) {
            (Some(token), _) => (CredentialKind::Token, token),
            (None, Some(session)) => (CredentialKind::Session, session),
            (None, None) => return Err(refused("you are not signed in")),
        };
        let csrf_token = (kind == CredentialKind::Session).then(|| csrf_token(&secret));
        let credential = app.with_state(move |state| state.credential(kind, &secret)).await?;
        let credential = credential.ok_or_else(|| refused("the session or token is unknown, or has ended"))?;
        let notes: Vec<String> =
            csrf_token.is_none().then(|| format!("with the token {:?}", credential.name)).into_iter().collect();
        Ok(Self { name: credential.owner.name.clone(), credential, csrf_token, notes: Arc::new(Mutex::new(notes)) })
    }

    pub fn grant(&self) -> &Grant {
        &self.credential.grant
    }

    pub fn role(&self) -> Role {
        self.grant().role
    }

    pub fn sees(&self, environment: &str) -> bool {
        self.grant().sees(environment)
    }

    pub fn has_all_environments(&self) -> bool {
        self.grant().environments.is_none()
    }

    pub fn require_all_environments(&self) -> Reply<()> {
        let refused = || Problem::forbidden("this is only for those who have all environments");
        self.has_all_environments().then_some(()).ok_or_else(refused)
    }

    /// Keeps a token from making another that outlives it.
    pub fn require_session(&self) -> Reply<()> {
        let refused = || Problem::forbidden("an API token cannot do this").hint("sign in instead");
        self.csrf_token.as_ref().map(|_| ()).ok_or_else(refused)
    }

    pub fn asker(&self, reason: Option<String>) -> Asker {
        Asker { user: Some(self.name.clone()), reason }
    }

    /// Adds a detail to this request's entry in the audit log.
    pub fn note(&self, detail: impl std::fmt::Display) {
        self.notes.lock().push(detail.to_string());
    }

    pub(super) fn notes(&self) -> Vec<String> {
        self.notes.lock().clone()
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Caller {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Reply<Self> {
        parts.extensions.get::<Self>().cloned().ok_or_else(Problem::fault)
    }
}
