//! The history of runs, and what waits for a person.

use transship_engine::{PastRun, Waiting};

use crate::prelude::*;

const USUAL_PAGE: u32 = 50;
const LARGEST_PAGE: u32 = 500;

pub fn routes(api: Api) -> Api {
    api.viewer(routes!(list)).viewer(routes!(show)).viewer(routes!(waiting))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct HistoryPage {
    /// Only those of this pipeline.
    pub pipeline: Option<String>,
    /// The `next` of the page before.
    pub before: Option<i64>,
    /// 50 by default, and 500 at most.
    limit: Option<u32>,
}

impl HistoryPage {
    /// Reads a page with the pipeline, the key and the most to read, and gives it with the key of the next.
    pub fn read<T>(
        &self,
        read: impl FnOnce(Option<&str>, Option<i64>, u32) -> transship_core::Result<Vec<T>>,
        key: impl Fn(&T) -> i64,
    ) -> transship_core::Result<(Vec<T>, Option<i64>)> {
        let limit = self.limit.unwrap_or(USUAL_PAGE).clamp(1, LARGEST_PAGE);
        let mut items = read(self.pipeline.as_deref().filter(|name| !name.is_empty()), self.before, limit + 1)?;
        let has_more = items.len() > limit as usize;
        items.truncate(limit as usize);
        let next = items.last().filter(|_| has_more).map(key);
        Ok((items, next))
    }
}

#[derive(Serialize, ToSchema)]
struct RunList {
    /// The latest first, without their streams.
    runs: Vec<PastRun>,
    next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
struct WaitingList {
    waiting: Vec<Waiting>,
}

/// Lists the runs, also those made from a shell
#[utoipa::path(get, path = "/api/environments/{env}/runs", params(HistoryPage),
    responses((status = 200, description = "A page of runs", body = RunList)))]
async fn list(environment: Environment, Query(page): Query<HistoryPage>) -> Reply<Json<RunList>> {
    let (runs, next) = environment
        .with(move |project| {
            page.read(|pipeline, before, most| project.runs_before(pipeline, before, most), |run| run.id)
        })
        .await?;
    Ok(Json(RunList { runs: runs.into_iter().map(|run| PastRun { streams: Vec::new(), ..run }).collect(), next }))
}

/// Shows a run
#[utoipa::path(get, path = "/api/environments/{env}/runs/{id}", 
    responses((status = 200, description = "The run, with its streams", body = PastRun)))]
async fn show(environment: Environment, Path((_env, id)): Path<(String, i64)>) -> Reply<Json<PastRun>> {
    environment.with(move |project| project.runs(Some(id))).await?.pop().map(Json).ok_or_else(Problem::fault)
}

/// Lists what waits for a person
#[utoipa::path(get, path = "/api/waiting",
    responses((status = 200, description = "In all the caller's environments", body = WaitingList)))]
async fn waiting(State(app): State<App>, caller: Caller) -> Reply<Json<WaitingList>> {
    let waiting = blocking(move || app.timetable()?.waiting(|environment| caller.sees(environment))).await?;
    Ok(Json(WaitingList { waiting }))
}
