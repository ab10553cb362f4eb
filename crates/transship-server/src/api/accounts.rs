//! Accounts. An administrator sees and manages only those that have no environment beyond their own.

use std::collections::BTreeSet;

use transship_core::{Error, Kind, Secret, names};
use transship_store::{Account, AccountChange, Grant};

use crate::prelude::*;

const NAME_CHARACTERS: usize = 200;

pub fn routes(api: Api) -> Api {
    api.administrator(routes!(list, add)).administrator(routes!(change, remove))
}

pub fn checked_name(name: &str) -> Reply<String> {
    let name = name.trim();
    if !name.contains(char::is_alphanumeric)
        || name.chars().count() > NAME_CHARACTERS
        || name.contains(char::is_control)
    {
        return Err(Problem::invalid(format!(
            "a name needs a letter or a digit, and has at most {NAME_CHARACTERS} characters on one line"
        )));
    }
    Ok(name.to_owned())
}

/// The names of environments, or `all`.
#[derive(Deserialize, ToSchema)]
#[serde(untagged, expecting = "a list of environments' names, or \"all\"")]
pub enum Reach {
    Several(Vec<String>),
    One(String),
}

impl Reach {
    /// Never more than the caller has.
    pub async fn resolve(self, app: &App, caller: &Caller) -> Reply<Option<BTreeSet<String>>> {
        let wanted = match self {
            Self::One(name) if name == "all" => vec!["*".to_owned()],
            Self::One(name) => vec![name],
            Self::Several(several) => several,
        };
        if wanted == ["*"] {
            return caller.require_all_environments().map(|()| None);
        }
        if wanted.is_empty() {
            return Err(Problem::invalid("no environment is named").hint("name at least one, or give \"all\""));
        }
        if let Some(name) = wanted.iter().find(|name| !caller.sees(name)) {
            return Err(Problem::forbidden(format!("you have no access to an environment {name:?}")));
        }
        let known = app.environments_of(caller).await?;
        if let Some(name) = wanted.iter().find(|name| !known.contains(name)) {
            return Err(
                Problem::invalid(format!("there is no environment {name:?}")).hint(names::suggest(name, &known))
            );
        }
        Ok(Some(wanted.into_iter().collect()))
    }
}

/// For the audit log.
pub fn described(name: &str, Grant { role, environments }: &Grant) -> String {
    let places = environments.as_ref().map(|own| own.iter().cloned().collect::<Vec<_>>().join(", "));
    format!("{name}: {} in {}", role.name(), places.as_deref().unwrap_or("all environments"))
}

#[derive(Serialize, ToSchema)]
struct ListedAccount {
    id: i64,
    name: String,
    #[serde(flatten)]
    grant: Grant,
    /// Whether it signs in through OIDC, which then decides its role.
    oidc: bool,
    created: String,
}

impl From<Account> for ListedAccount {
    fn from(Account { id, name, grant, password, created }: Account) -> Self {
        Self { id, name, grant, oidc: password.is_none(), created }
    }
}

#[derive(Serialize, ToSchema)]
struct Accounts {
    accounts: Vec<ListedAccount>,
}

/// Lists the accounts.
#[utoipa::path(get, path = "/api/accounts", responses((status = 200, description = "By name", body = Accounts)))]
async fn list(State(app): State<App>, caller: Caller) -> Reply<Json<Accounts>> {
    let mut accounts = app.with_state(|state| state.accounts()).await?;
    accounts.retain(|account| caller.grant().covers(&account.grant));
    Ok(Json(Accounts { accounts: accounts.into_iter().map(ListedAccount::from).collect() }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewAccount {
    #[serde(alias = "username")]
    name: String,
    #[schema(value_type = String, format = Password, min_length = 12)]
    password: Secret,
    role: Role,
    environments: Reach,
}

/// Adds an account.
#[utoipa::path(post, path = "/api/accounts", request_body = NewAccount, responses(
    (status = 201, description = "The account", body = ListedAccount),
))]
async fn add(
    State(app): State<App>,
    caller: Caller,
    Json(form): Json<NewAccount>,
) -> Reply<(StatusCode, Json<ListedAccount>)> {
    let name = checked_name(&form.name)?;
    let grant = Grant { role: form.role, environments: form.environments.resolve(&app, &caller).await? };
    caller.note(described(&name, &grant));
    let hash = app.passwords.hash(form.password).await?;
    let account = app.with_state(move |state| state.add_account(&name, &grant, &hash)).await?;
    Ok((StatusCode::CREATED, Json(account.into())))
}

/// What is left out stays as it is.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct ChangedAccount {
    role: Option<Role>,
    environments: Option<Reach>,
    /// A new one ends the account's sessions.
    #[schema(value_type = Option<String>, format = Password, min_length = 12)]
    password: Option<Secret>,
}

/// Changes an account.
#[utoipa::path(patch, path = "/api/accounts/{name}", request_body = ChangedAccount, responses(
    (status = 200, description = "The account", body = ListedAccount),
))]
async fn change(
    State(app): State<App>,
    caller: Caller,
    Path(name): Path<String>,
    Json(form): Json<ChangedAccount>,
) -> Reply<Json<ListedAccount>> {
    let ChangedAccount { role, environments, password } = form;
    let environments = match environments {
        Some(reach) => Some(reach.resolve(&app, &caller).await?),
        None => None,
    };
    let password = match password {
        Some(password) => Some(app.passwords.hash(password).await?),
        None => None,
    };
    if password.is_some() {
        caller.note("a new password");
    }
    let decide = move |old: &Account| {
        if old.password.is_none() {
            return Err(Error::new(Kind::Superseded, "this account gets its role from the identity provider")
                .hint("change the person's groups there"));
        }
        let environments = environments.unwrap_or_else(|| old.grant.environments.clone());
        Ok(AccountChange { grant: Grant { role: role.unwrap_or(old.grant.role), environments }, password })
    };
    let manager = caller.grant().clone();
    let account = app.with_state(move |state| state.change_account(&manager, &name, decide)).await?;
    caller.note(described(&account.name, &account.grant));
    Ok(Json(account.into()))
}

/// Removes an account, with its sessions and tokens.
#[utoipa::path(delete, path = "/api/accounts/{name}", responses((status = 204, description = "It is gone")))]
async fn remove(State(app): State<App>, caller: Caller, Path(name): Path<String>) -> Reply<StatusCode> {
    app.with_state(move |state| state.remove_account(caller.grant(), &name)).await?;
    Ok(StatusCode::NO_CONTENT)
}
