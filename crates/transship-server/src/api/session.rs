//! Signing in and out, and making the first administrator.

use std::time::Duration;

use axum::http::HeaderName;
use axum::response::{IntoResponse, Response};
use transship_core::Secret;
use transship_store::{Account, AccountChange, Credential, CredentialKind, Grant};

use super::accounts::checked_name;
use crate::access::{Deed, Peer, SESSION, csrf_token};
use crate::prelude::*;

const SESSION_HOURS: u16 = 12;

pub fn routes(api: Api) -> Api {
    api.public(routes!(sign_in))
        .signed_in(routes!(who, sign_out))
        .signed_in(routes!(change_password))
        .public(routes!(ways_in, set_up))
}

#[derive(Serialize, ToSchema)]
pub struct Session {
    name: String,
    #[serde(flatten)]
    grant: Grant,
    /// Goes in the header `X-CSRF-Token` of each request that changes something. Null for an API token.
    csrf_token: Option<String>,
    /// False for one who signs in through OIDC.
    has_password: bool,
    expires: String,
}

impl Session {
    fn of(Credential { owner, grant, expires, .. }: Credential, csrf_token: Option<String>) -> Self {
        Self { has_password: owner.password.is_some(), name: owner.name, grant, csrf_token, expires }
    }
}

/// Gives the header that sets the new session's cookie.
pub async fn begin(app: &App, account: Account, how: &str, Peer(peer): Peer) -> Reply<((HeaderName, String), Session)> {
    app.audit(None, Deed::new(&account.name, how, vec![format!("from {peer}")], StatusCode::OK)).await?;
    let life = Duration::from_secs(3600 * u64::from(app.options.session_hours.unwrap_or(SESSION_HOURS).max(1)));
    let (credential, secret) = app
        .with_state(move |state| state.issue(CredentialKind::Session, (&account, ""), &Grant::EVERYTHING, life))
        .await?;
    Ok((app.set_cookie(SESSION, secret.expose(), life), Session::of(credential, Some(csrf_token(secret.expose())))))
}

async fn signed_in(app: &App, account: Account, how: &str, peer: Peer) -> Reply<Response> {
    let (cookie, session) = begin(app, account, how, peer).await?;
    Ok(([cookie], Json(session)).into_response())
}

#[derive(Deserialize, ToSchema)]
struct SignIn {
    #[serde(alias = "username", alias = "email")]
    name: String,
    #[schema(value_type = String, format = Password)]
    password: Secret,
}

/// Signs in with a password.
#[utoipa::path(post, path = "/api/session", request_body = SignIn, responses(
    (status = 200, description = "Signed in, and the session's cookie is set", body = Session),
))]
async fn sign_in(State(app): State<App>, peer: Peer, Json(form): Json<SignIn>) -> Reply<Response> {
    let name = form.name.clone();
    let account = app.with_state(move |state| state.account(&name)).await?;
    let hash = account.as_ref().and_then(|account| account.password.clone());
    let is_right = app.passwords.verify(&form.name, hash, form.password, peer).await?;
    match account {
        Some(account) if is_right => signed_in(&app, account, "Signs in", peer).await,
        account => {
            // An unknown name may be a password that was typed in the wrong field.
            let user = account.map_or_else(|| "(unknown name)".to_owned(), |account| account.name);
            let status = StatusCode::UNAUTHORIZED;
            app.audit(None, Deed::new(&user, "Fails to sign in", vec![format!("from {}", peer.0)], status)).await?;
            Err(Problem::new(status, "the name or the password is wrong"))
        }
    }
}

/// Says who is asking, and what they may do.
#[utoipa::path(get, path = "/api/session", responses((status = 200, description = "The caller", body = Session)))]
async fn who(caller: Caller) -> Json<Session> {
    Json(Session::of(caller.credential, caller.csrf_token))
}

/// Signs out.
#[utoipa::path(delete, path = "/api/session", responses((status = 204, description = "The session has ended")))]
async fn sign_out(State(app): State<App>, caller: Caller) -> Reply<Response> {
    caller.require_session()?;
    let id = caller.credential.id;
    app.with_state(move |state| state.revoke(id)).await?;
    Ok((StatusCode::NO_CONTENT, [app.set_cookie(SESSION, "", Duration::ZERO)]).into_response())
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewPassword {
    #[schema(value_type = String, format = Password)]
    current_password: Secret,
    #[schema(value_type = String, format = Password, min_length = 12)]
    password: Secret,
}

/// Changes their own password.
///
/// All the account's sessions end, and a new one takes the place of the caller's.
#[utoipa::path(put, path = "/api/session/password", request_body = NewPassword, responses(
    (status = 200, description = "The new session, whose cookie is set", body = Session),
))]
async fn change_password(
    State(app): State<App>,
    caller: Caller,
    peer: Peer,
    Json(form): Json<NewPassword>,
) -> Reply<Response> {
    caller.require_session()?;
    let Account { name, password: current, .. } = caller.credential.owner;
    if current.is_none() {
        return Err(Problem::conflict("you sign in through your organisation, and have no password here"));
    }
    if !app.passwords.verify(&name, current, form.current_password, peer).await? {
        return Err(Problem::invalid("the current password is wrong"));
    }
    let password = Some(app.passwords.hash(form.password).await?);
    let account = app
        .with_state(move |state| {
            state.change_account(&Grant::EVERYTHING, &name, |old| {
                Ok(AccountChange { grant: old.grant.clone(), password })
            })
        })
        .await?;
    signed_in(&app, account, "Signs in", peer).await
}

#[derive(Serialize, ToSchema)]
struct WaysIn {
    /// Whether the first administrator is yet to be made, with the link that the server has printed.
    needed: bool,
    /// Whether people can sign in at `/api/oidc/start`.
    oidc: bool,
}

/// Says how one can sign in.
#[utoipa::path(get, path = "/api/setup", responses((status = 200, description = "The ways", body = WaysIn)))]
async fn ways_in(State(app): State<App>) -> Reply<Json<WaysIn>> {
    let needed = !app.with_state(|state| state.has_administrator()).await?;
    Ok(Json(WaysIn { needed, oidc: app.options.oidc.is_some() }))
}

#[derive(Deserialize, ToSchema)]
struct FirstAdministrator {
    /// From the link that the server has printed.
    token: String,
    #[serde(alias = "username", alias = "email")]
    name: String,
    #[schema(value_type = String, format = Password, min_length = 12)]
    password: Secret,
}

/// Makes an administrator with a one-time link, and signs in.
#[utoipa::path(post, path = "/api/setup", request_body = FirstAdministrator, responses(
    (status = 200, description = "Signed in, and the session's cookie is set", body = Session),
))]
async fn set_up(State(app): State<App>, peer: Peer, Json(form): Json<FirstAdministrator>) -> Reply<Response> {
    let spent = || {
        Problem::forbidden("this link is wrong, has been used, or has expired")
            .hint("sign in, or have `transship serve --recover` print a new one on the server")
    };
    let (token, tried) = (form.token.clone(), form.token);
    if !app.with_state(move |state| state.link_is_open(&tried)).await? {
        return Err(spent());
    }
    let name = checked_name(&form.name)?;
    let hash = app.passwords.hash(form.password).await?;
    let account = app.with_state(move |state| state.follow_link(&token, &name, &hash)).await?;
    signed_in(&app, account.ok_or_else(spent)?, "Becomes an administrator with a link", peer).await
}
