//! Signing in through an OpenID Connect provider. A browser follows these operations, so a failure leads to a page.

use std::time::Duration;

use axum::http::{HeaderMap, HeaderName};
use axum::response::{AppendHeaders, IntoResponse, Redirect, Response};
use transship_core::{Notice, id};
use url::Url;

use super::accounts::checked_name;
use super::session;
use crate::access::{Attempt, Deed, Identity, Peer, Provider};
use crate::prelude::*;

/// Holds the attempt's seed, a dot, and the page to go on to in hexadecimal.
const COOKIE: &str = "transship_oidc";
const ATTEMPT_LIFE: Duration = Duration::from_secs(600);
const NEXT_BYTES: usize = 1000;

pub fn routes(api: Api) -> Api {
    api.public(routes!(start)).public(routes!(callback))
}

fn provider(app: &App) -> Reply<&Provider> {
    app.oidc.as_ref().ok_or_else(|| Problem::not_found("this server has no OIDC provider"))
}

/// The word by which the sign-in page knows what to say.
struct Failure(&'static str);

impl Failure {
    fn logged(app: &App, cause: &str) -> Self {
        app.tell(&Notice::warning(cause.replace(char::is_control, " ")));
        Self("provider")
    }

    fn page(self) -> Redirect {
        Redirect::to(&format!("/sign-in?failed={}", self.0))
    }
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Onward {
    /// The page of this server to open afterwards.
    next: Option<String>,
}

/// Sends the browser to the identity provider.
#[utoipa::path(get, path = "/api/oidc/start", params(Onward), responses(
    (status = 303, description = "To the provider, or to the sign-in page if it cannot be reached"),
))]
async fn start(State(app): State<App>, Query(onward): Query<Onward>) -> Reply<Response> {
    let seed = hex::encode(id::random_bytes::<32>()?);
    let next = hex::encode(onward.next.filter(|next| next.len() <= NEXT_BYTES).unwrap_or_default());
    let cookie = app.set_cookie(COOKIE, &format!("{seed}.{next}"), ATTEMPT_LIFE);
    let entrance = provider(&app)?.entrance(&Attempt(&seed)).await;
    Ok(match entrance {
        Ok(url) => ([cookie], Redirect::to(url.as_str())).into_response(),
        Err(error) => Failure::logged(&app, error.message()).page().into_response(),
    })
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Verdict {
    code: Option<String>,
    state: Option<String>,
}

/// Takes the identity provider's answer, and signs in.
#[utoipa::path(get, path = "/api/oidc/callback", params(Verdict), responses(
    (status = 303, description = "To the console, or to the sign-in page with the reason of the failure"),
))]
async fn callback(
    State(app): State<App>,
    peer: Peer,
    headers: HeaderMap,
    Query(verdict): Query<Verdict>,
) -> Reply<Response> {
    let kept = app.cookie(&headers, COOKIE).unwrap_or_default();
    let (seed, next) = kept.split_once('.').unwrap_or_default();
    let spent = app.set_cookie(COOKIE, "", Duration::ZERO);
    Ok(match sign_in(&app, provider(&app)?, Attempt(seed), verdict, peer).await {
        Ok(session) => {
            let page = own_page(&app, next).map_or_else(|| "/".to_owned(), String::from);
            (AppendHeaders([session, spent]), Redirect::to(&page)).into_response()
        }
        Err(failure) => ([spent], failure.page()).into_response(),
    })
}

/// Never another site's.
fn own_page(app: &App, next: &str) -> Option<Url> {
    let home = Url::parse(&app.address.origin).ok()?;
    let page = home.join(&String::from_utf8(hex::decode(next).ok()?).ok()?).ok()?;
    page.as_str().starts_with(home.as_str()).then_some(page)
}

async fn sign_in(
    app: &App,
    provider: &Provider,
    attempt: Attempt<'_>,
    verdict: Verdict,
    peer: Peer,
) -> Result<(HeaderName, String), Failure> {
    if attempt.0.is_empty() || verdict.state != Some(attempt.state()) {
        return Err(Failure("expired"));
    }
    let identity = provider.identify(&attempt, verdict.code.ok_or(Failure("refused"))?).await;
    let Identity { subject, name, grant } = identity.map_err(|error| Failure::logged(app, error.message()))?;
    let broken = |problem: Problem| match problem.status() {
        StatusCode::CONFLICT => Failure("taken"),
        _ => Failure::logged(app, problem.message()),
    };
    let name = checked_name(&name).map_err(broken)?;
    let refusal = Deed::new(&name, "Has no role to sign in with", vec![subject.clone()], StatusCode::FORBIDDEN);
    let Some(account) = app.with_state(move |state| state.admit(&subject, &name, grant)).await.map_err(broken)? else {
        let _ = app.audit(None, refusal).await;
        return Err(Failure("unknown"));
    };
    session::begin(app, account, "Signs in through OIDC", peer).await.map(|(cookie, _)| cookie).map_err(broken)
}
