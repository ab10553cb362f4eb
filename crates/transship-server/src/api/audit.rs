//! Reading the audit logs of the environments and of the server as one.

use std::cmp::Reverse;

use transship_store::AuditEntry;

use crate::prelude::*;

const USUAL_LIMIT: u32 = 100;
const HIGHEST_LIMIT: u32 = 1000;

pub fn routes(api: Api) -> Api {
    api.administrator(routes!(list))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct AuditQuery {
    /// Only this environment's entries.
    #[serde(alias = "env")]
    environment: Option<String>,
    /// The `next` of the page before.
    before: Option<i64>,
    /// 100 if absent, and at most 1,000.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct LoggedDeed {
    /// Null for what concerns the server itself: accounts, signing in, refusals.
    environment: Option<String>,
    #[serde(flatten)]
    entry: AuditEntry,
}

#[derive(Serialize, ToSchema)]
struct AuditPage {
    entries: Vec<LoggedDeed>,
    /// Null on the last page.
    next: Option<i64>,
    /// The environments whose logs cannot be opened just now.
    unread: Vec<String>,
}

/// Reads the audit log.
///
/// The server's own entries are only for administrators of all environments.
#[utoipa::path(get, path = "/api/audit", params(AuditQuery), responses(
    (status = 200, description = "Newest first", body = AuditPage),
))]
async fn list(State(app): State<App>, caller: Caller, Query(query): Query<AuditQuery>) -> Reply<Json<AuditPage>> {
    let mut logs: Vec<Option<String>> = app.environments_of(&caller).await?.into_iter().map(Some).collect();
    logs.extend(caller.has_all_environments().then_some(None));
    if let Some(name) = query.environment.filter(|name| !name.is_empty()) {
        logs.retain(|log| log.as_ref() == Some(&name));
        if logs.is_empty() {
            return Err(Problem::not_found(format!("there is no environment {name:?}")));
        }
    }
    let (before, limit) =
        (query.before.unwrap_or(i64::MAX), query.limit.unwrap_or(USUAL_LIMIT).clamp(1, HIGHEST_LIMIT));
    let page = move || {
        let (mut found, mut unread): (Vec<(i64, LoggedDeed)>, Vec<String>) = (Vec::new(), Vec::new());
        for log in &logs {
            let name = log.as_deref().unwrap_or(&app.home);
            match app.project(name).and_then(|project| project.state().audit_page(log.is_none(), before, limit + 1)) {
                Ok(entries) => {
                    found.extend(
                        entries.into_iter().map(|(at, entry)| (at, LoggedDeed { environment: log.clone(), entry })),
                    );
                }
                Err(error) if logs.len() == 1 => return Err(error),
                Err(_) => unread.push(name.to_owned()),
            }
            found.sort_by_key(|(at, _)| Reverse(*at));
            found.truncate(limit as usize + 1);
        }
        let has_more = found.len() > limit as usize;
        found.truncate(limit as usize);
        let next = found.last().filter(|_| has_more).map(|(at, _)| *at);
        Ok(AuditPage { entries: found.into_iter().map(|(_, deed)| deed).collect(), next, unread })
    };
    blocking(page).await.map(Json)
}
