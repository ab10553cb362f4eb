//! Turning protected values back.

use transship_engine::Site;

use super::viewing::cleared;
use crate::prelude::*;

const MOST_TOKENS: usize = 10_000;

pub fn routes(api: Api) -> Api {
    api.administrator(routes!(reveal)).administrator(routes!(reveal_error))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Revealing {
    /// Tokens and encrypted values, up to 10,000.
    #[serde(default, alias = "values")]
    tokens: Vec<String>,
    /// One, or several on a line each.
    token: Option<String>,
    /// Why, for the audit log.
    reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct RevealedValue {
    token: String,
    /// Null if the token is not of this environment.
    value: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct RevealedValues {
    values: Vec<RevealedValue>,
}

/// Reveals tokens.
#[utoipa::path(post, path = "/api/environments/{env}/reveal", request_body = Revealing, responses(
    (status = 200, description = "In the order in which they were given", body = RevealedValues),
))]
async fn reveal(environment: Environment, caller: Caller, Json(given): Json<Revealing>) -> Reply<Json<RevealedValues>> {
    let lines = given.tokens.iter().map(String::as_str).chain(given.token.iter().flat_map(|text| text.lines()));
    let tokens = lines.map(Site::trimmed).filter(|text| !text.is_empty()).map(str::to_owned);
    let tokens: Vec<String> = tokens.take(MOST_TOKENS + 1).collect();
    if !(1..=MOST_TOKENS).contains(&tokens.len()) {
        return Err(Problem::invalid("give at least one token, and at most 10,000"));
    }
    let values = cleared(&environment, (&caller, given.reason), move |project, clearance| {
        let values = Site::of(project).reveal(&Vec::from_iter(tokens.iter().map(String::as_str)), &clearance.asker)?;
        Ok(tokens.into_iter().zip(values).map(|(token, value)| RevealedValue { token, value }).collect())
    });
    values.await.map(|values| Json(RevealedValues { values }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RevealReason {
    /// Why, for the audit log.
    reason: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct RevealedError {
    message: String,
}

/// Reveals the latest error from which values were withheld.
#[utoipa::path(post, path = "/api/environments/{env}/reveal/error", request_body = RevealReason, responses(
    (status = 200, description = "With its values", body = RevealedError),
))]
async fn reveal_error(
    environment: Environment,
    caller: Caller,
    Json(RevealReason { reason }): Json<RevealReason>,
) -> Reply<Json<RevealedError>> {
    let message = cleared(&environment, (&caller, reason), |project, own| Site::of(project).withheld_error(&own.asker));
    message.await.map(|message| Json(RevealedError { message }))
}
