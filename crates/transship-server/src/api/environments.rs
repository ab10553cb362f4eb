//! Environments, with their variables and write-only secrets.

use indexmap::IndexMap;
use transship_core::{Kind, Secret};
use transship_engine::{Entering, Inventory, ListedEnvironment, ListedSecret, Project};

use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api.viewer(routes!(list))
        .administrator(routes!(add))
        .viewer(routes!(show))
        .administrator(routes!(erase))
        .viewer(routes!(variables))
        .operator(routes!(enter))
        .operator(routes!(set_variable, remove_variable))
        .viewer(routes!(secrets))
        .operator(routes!(set_secret, remove_secret))
}

#[derive(Serialize, ToSchema)]
struct Environments {
    environments: Vec<ListedEnvironment>,
}

async fn visible(app: &App, caller: &Caller) -> Reply<Vec<ListedEnvironment>> {
    let folder = app.folder.clone();
    let all = blocking(move || Project::listed_environments(&folder)).await?;
    // The name of the one that it is like may be another customer's.
    let seen = |own: ListedEnvironment| ListedEnvironment { like: own.like.filter(|like| caller.sees(like)), ..own };
    Ok(all.into_iter().filter(|own| caller.sees(&own.name)).map(seen).collect())
}

/// Lists the environments.
#[utoipa::path(get, path = "/api/environments", responses((status = 200, description = "The caller's", body = Environments)))]
async fn list(State(app): State<App>, caller: Caller) -> Reply<Json<Environments>> {
    Ok(Json(Environments { environments: visible(&app, &caller).await? }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewEnvironment {
    #[schema(pattern = "^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$")]
    name: String,
    /// The environment of the project file whose settings it has, if not `default`.
    like: Option<String>,
}

/// Adds an environment.
#[utoipa::path(post, path = "/api/environments", request_body = NewEnvironment,
    responses((status = 201, description = "It has no variables or secrets of its own yet", body = ListedEnvironment)))]
async fn add(
    State(app): State<App>,
    caller: Caller,
    Json(NewEnvironment { name, like }): Json<NewEnvironment>,
) -> Reply<(StatusCode, Json<ListedEnvironment>)> {
    caller.require_all_environments()?;
    let added = blocking(move || Project::add_environment(&app.folder, &name, like.as_deref())).await?;
    caller.note(added.name.clone());
    Ok((StatusCode::CREATED, Json(added)))
}

/// Shows an environment.
#[utoipa::path(get, path = "/api/environments/{env}", responses((status = 200, description = "It", body = ListedEnvironment)))]
async fn show(environment: Environment, caller: Caller) -> Reply<Json<ListedEnvironment>> {
    let own = visible(environment.app(), &caller).await?.into_iter().find(|own| own.name == environment.name());
    own.map(Json).ok_or_else(|| Problem::not_found("the environment has been erased"))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Erasing {
    /// The environment's name once more.
    confirm: String,
}

/// What a person types to show that they mean it.
pub(super) fn require_typed(typed: &str, names: &[&str]) -> Reply<()> {
    match names.contains(&typed.trim()) {
        true => Ok(()),
        false => Err(Problem::invalid("the confirmation is not right, so nothing was removed")
            .hint(format!("type {}", names.first().unwrap_or(&"")))),
    }
}

/// Erases an environment.
///
/// Its key, secrets, variables, store, history and attachments go. Its workbook, reports and destinations stay.
#[utoipa::path(delete, path = "/api/environments/{env}", params(Erasing), responses((status = 204, description = "It is erased")))]
async fn erase(environment: Environment, Query(Erasing { confirm }): Query<Erasing>) -> Reply<StatusCode> {
    if [environment.app().home.as_str(), transship_engine::DEFAULT_ENVIRONMENT].contains(&environment.name()) {
        return Err(Problem::conflict("this environment holds the server's own records, so it cannot be erased here"));
    }
    require_typed(&confirm, &[environment.name()])?;
    let app = environment.app().clone();
    let erased = environment.around(move |around| {
        Project::erase(around)?;
        let is_left = app.environments()?.iter().any(|name| name == around.environment);
        if is_left { Ok(()) } else { app.state.withdraw(around.environment) }
    });
    erased.await.map(|()| StatusCode::NO_CONTENT).map_err(|problem| {
        let is_in_use = problem.message().starts_with("a command is running");
        if is_in_use { problem.with_status(StatusCode::CONFLICT) } else { problem }
    })
}

/// Lists the variables and secrets that the project uses, and which are missing.
#[utoipa::path(get, path = "/api/environments/{env}/variables",
    responses((status = 200, description = "No secret's value is in it", body = Inventory)))]
async fn variables(environment: Environment) -> Reply<Json<Inventory>> {
    environment.with(Project::inventory).await.map(Json)
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewValues {
    /// By name. Null removes what was entered.
    #[serde(default)]
    variables: IndexMap<String, Option<String>>,
    /// By name. Null removes one.
    #[serde(default)]
    #[schema(value_type = std::collections::HashMap<String, Option<String>>, write_only)]
    secrets: IndexMap<String, Option<Secret>>,
}

impl NewValues {
    async fn enter(self, environment: &Environment, caller: &Caller) -> Reply<Inventory> {
        let Self { variables, secrets } = self;
        let names = [("variable", Vec::from_iter(variables.keys())), ("secret", Vec::from_iter(secrets.keys()))];
        let names: Vec<String> =
            names.iter().flat_map(|(kind, names)| names.iter().map(move |name| format!("{kind} {name}"))).collect();
        let is_administrator = caller.role() == Role::Administrator && caller.has_all_environments();
        let entering = Entering { variables, secrets, by: caller.name.clone(), is_administrator };
        let entered = environment.with(move |project| Ok(project.enter(&entering).and_then(|()| project.inventory())));
        let inventory = entered.await?.map_err(|error| match error.kind() {
            Kind::Waiting => Problem::from(error).with_status(StatusCode::FORBIDDEN),
            _ => Problem::from(error),
        })?;
        names.into_iter().for_each(|name| caller.note(name));
        Ok(inventory)
    }
}

/// Enters variables and secrets.
///
/// All are entered or none, and those that are left out stay. A new address needs the secrets that go there with it.
#[utoipa::path(patch, path = "/api/environments/{env}/variables", request_body = NewValues,
    responses((status = 200, description = "As they are now", body = Inventory)))]
async fn enter(environment: Environment, caller: Caller, Json(values): Json<NewValues>) -> Reply<Json<Inventory>> {
    values.enter(&environment, &caller).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewValue {
    value: String,
}

async fn put_variable(
    environment: Environment,
    caller: Caller,
    name: String,
    value: Option<String>,
) -> Reply<StatusCode> {
    let values = NewValues { variables: [(name, value)].into(), ..NewValues::default() };
    values.enter(&environment, &caller).await.map(|_| StatusCode::NO_CONTENT)
}

/// Enters a variable.
#[utoipa::path(put, path = "/api/environments/{env}/variables/{name}", request_body = NewValue,
    responses((status = 204, description = "It is set")))]
async fn set_variable(
    environment: Environment,
    caller: Caller,
    Path((_env, name)): Path<(String, String)>,
    Json(NewValue { value }): Json<NewValue>,
) -> Reply<StatusCode> {
    put_variable(environment, caller, name, Some(value)).await
}

/// Removes an entered variable.
#[utoipa::path(delete, path = "/api/environments/{env}/variables/{name}",
    responses((status = 204, description = "The project file's value holds again")))]
async fn remove_variable(
    environment: Environment,
    caller: Caller,
    Path((_env, name)): Path<(String, String)>,
) -> Reply<StatusCode> {
    put_variable(environment, caller, name, None).await
}

#[derive(Serialize, ToSchema)]
struct Secrets {
    secrets: Vec<ListedSecret>,
}

/// Lists the secrets by name.
#[utoipa::path(get, path = "/api/environments/{env}/secrets",
    responses((status = 200, description = "No operation gives a value", body = Secrets)))]
async fn secrets(environment: Environment) -> Reply<Json<Secrets>> {
    Ok(Json(Secrets { secrets: environment.with(Project::inventory).await?.secrets }))
}

async fn put_secret(
    environment: Environment,
    caller: Caller,
    name: String,
    value: Option<Secret>,
) -> Reply<StatusCode> {
    let values = NewValues { secrets: [(name, value)].into(), ..NewValues::default() };
    values.enter(&environment, &caller).await.map(|_| StatusCode::NO_CONTENT)
}

/// Enters a secret.
#[utoipa::path(put, path = "/api/environments/{env}/secrets/{name}", request_body = NewValue,
    responses((status = 204, description = "It is set")))]
async fn set_secret(
    environment: Environment,
    caller: Caller,
    Path((_env, name)): Path<(String, String)>,
    Json(NewValue { value }): Json<NewValue>,
) -> Reply<StatusCode> {
    put_secret(environment, caller, name, Some(value.into())).await
}

/// Removes a secret.
#[utoipa::path(delete, path = "/api/environments/{env}/secrets/{name}", responses((status = 204, description = "It is not set")))]
async fn remove_secret(
    environment: Environment,
    caller: Caller,
    Path((_env, name)): Path<(String, String)>,
) -> Reply<StatusCode> {
    put_secret(environment, caller, name, None).await
}
