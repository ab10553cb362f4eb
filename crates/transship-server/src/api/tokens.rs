//! API tokens. Everybody has their own, and an administrator also sees those of the accounts that they manage.

use std::ops::RangeInclusive;
use std::time::Duration;

use transship_store::{Credential, CredentialKind, Grant};

use super::accounts::{Reach, checked_name, described};
use crate::prelude::*;

const DAYS: RangeInclusive<u32> = 1..=3650;
const USUAL_DAYS: u32 = 90;
const MOST_FOR_AN_ACCOUNT: usize = 100;

pub fn routes(api: Api) -> Api {
    api.signed_in(routes!(list, add)).signed_in(routes!(revoke))
}

#[derive(Serialize, ToSchema)]
struct ListedToken {
    id: i64,
    name: String,
    owner: String,
    #[serde(flatten)]
    grant: Grant,
    created: String,
    expires: String,
    /// Shown once, when it is made.
    #[serde(skip_serializing_if = "Option::is_none")]
    token: Option<String>,
}

impl From<Credential> for ListedToken {
    fn from(Credential { id, name, owner, grant, created, expires }: Credential) -> Self {
        Self { id, name, owner: owner.name, grant, created, expires, token: None }
    }
}

#[derive(Serialize, ToSchema)]
struct ApiTokens {
    tokens: Vec<ListedToken>,
}

async fn visible(app: &App, caller: &Caller) -> Reply<Vec<Credential>> {
    let mut tokens = app.with_state(|state| state.api_tokens()).await?;
    tokens.retain(|token| match token.owner.id == caller.credential.owner.id {
        true => caller.csrf_token.is_some() || caller.grant().covers(&token.grant),
        false => caller.role() == Role::Administrator && caller.grant().covers(&token.owner.grant),
    });
    Ok(tokens)
}

/// Lists the API tokens.
#[utoipa::path(get, path = "/api/tokens", responses((status = 200, description = "Oldest first", body = ApiTokens)))]
async fn list(State(app): State<App>, caller: Caller) -> Reply<Json<ApiTokens>> {
    Ok(Json(ApiTokens { tokens: visible(&app, &caller).await?.into_iter().map(ListedToken::from).collect() }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewToken {
    /// What it is for.
    name: String,
    /// The caller's, if absent.
    role: Option<Role>,
    environments: Option<Reach>,
    /// How long it holds, if not 90 days.
    #[schema(minimum = 1, maximum = 3650)]
    days: Option<u32>,
}

/// Makes an API token.
///
/// It needs a session. The token can never do more than its owner can at that moment.
#[utoipa::path(post, path = "/api/tokens", request_body = NewToken, responses(
    (status = 201, description = "The token", body = ListedToken),
))]
async fn add(
    State(app): State<App>,
    caller: Caller,
    Json(form): Json<NewToken>,
) -> Reply<(StatusCode, Json<ListedToken>)> {
    caller.require_session()?;
    let (name, days) = (checked_name(&form.name)?, form.days.unwrap_or(USUAL_DAYS));
    if !DAYS.contains(&days) {
        return Err(Problem::invalid(format!("a token holds for {} to {} days", DAYS.start(), DAYS.end())));
    }
    let environments = match form.environments {
        Some(reach) => reach.resolve(&app, &caller).await?,
        None => caller.grant().environments.clone(),
    };
    let grant = Grant { role: form.role.unwrap_or(caller.role()), environments };
    if !caller.grant().covers(&grant) {
        return Err(Problem::forbidden("a token cannot have a higher role than you"));
    }
    let owner = caller.credential.owner.clone();
    let held = visible(&app, &caller).await?.iter().filter(|token| token.owner.id == owner.id).count();
    if held >= MOST_FOR_AN_ACCOUNT {
        return Err(Problem::conflict(format!("you have {held} tokens already")).hint("revoke one first"));
    }
    caller.note(described(&name, &grant));
    let life = Duration::from_secs(u64::from(days) * 24 * 3600);
    let (token, secret) =
        app.with_state(move |state| state.issue(CredentialKind::Token, (&owner, name.as_str()), &grant, life)).await?;
    Ok((StatusCode::CREATED, Json(ListedToken { token: Some(secret.expose().to_owned()), ..ListedToken::from(token) })))
}

/// Revokes an API token.
#[utoipa::path(delete, path = "/api/tokens/{id}", responses((status = 204, description = "It no longer works")))]
async fn revoke(State(app): State<App>, caller: Caller, Path(id): Path<i64>) -> Reply<StatusCode> {
    let token = visible(&app, &caller).await?.into_iter().find(|token| token.id == id);
    let token = token.ok_or_else(|| Problem::not_found(format!("there is no token {id}")))?;
    caller.note(format!("{} of {}", token.name, token.owner.name));
    app.with_state(move |state| state.revoke(id)).await?;
    Ok(StatusCode::NO_CONTENT)
}
