//! Following and stopping long work.

use transship_engine::JobLine;

use super::runs::HistoryPage;
use crate::access::Deed;
use crate::jobs::Job;
use crate::prelude::*;

const USUAL_LINES: u32 = 200;
const MOST_LINES: u32 = 2000;

pub fn routes(api: Api) -> Api {
    api.viewer(routes!(current))
        .viewer(routes!(list))
        .viewer(routes!(show))
        .viewer(routes!(log))
        .operator(routes!(stop))
}

#[derive(Serialize, ToSchema)]
struct JobList {
    /// The latest first.
    jobs: Vec<Job>,
    next: Option<i64>,
}

#[derive(Serialize, ToSchema)]
struct CurrentJobs {
    /// Those that run or are queued.
    open: Vec<Job>,
    /// The last job of each pipeline, if it has ended. The latest first, and 20 at most.
    recent: Vec<Job>,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct LogPage {
    /// The lines that follow the one with this number. Without it, the last lines.
    after: Option<i64>,
    /// 200 by default, and 2000 at most.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct JobLog {
    lines: Vec<JobLine>,
    /// The `after` that gives the lines that follow.
    next: i64,
}

/// A job's log, error and result may quote values.
async fn audit_look(environment: &Environment, caller: &Caller, id: i64) -> Reply<()> {
    let (app, name) = (environment.app(), environment.name());
    if !app.jobs.is_first_look(caller, name, id) {
        return Ok(());
    }
    let deed = Deed::new(&caller.name, "Reads a job's log or result", vec![format!("job {id}")], StatusCode::OK);
    app.audit(Some(name.to_owned()), deed).await
}

/// Lists the jobs that are going, and the latest, in all the caller's environments
#[utoipa::path(get, path = "/api/jobs", responses((status = 200, description = "The jobs", body = CurrentJobs)))]
async fn current(State(app): State<App>, caller: Caller) -> Reply<Json<CurrentJobs>> {
    let (open, recent) = blocking(move || app.timetable()?.jobs(|environment| caller.sees(environment))).await?;
    Ok(Json(CurrentJobs { open, recent }))
}

/// Lists the jobs
#[utoipa::path(get, path = "/api/environments/{env}/jobs", params(HistoryPage),
    responses((status = 200, description = "A page of jobs", body = JobList)))]
async fn list(environment: Environment, Query(page): Query<HistoryPage>) -> Reply<Json<JobList>> {
    let (jobs, next) = environment
        .with(move |project| {
            page.read(|pipeline, before, most| project.jobs_before(pipeline, before, most), |job| job.id)
        })
        .await?;
    Ok(Json(JobList { jobs, next }))
}

/// Shows a job's progress or result
#[utoipa::path(get, path = "/api/environments/{env}/jobs/{id}", 
    responses((status = 200, description = "The job", body = Job)))]
async fn show(environment: Environment, caller: Caller, Path((_env, id)): Path<(String, i64)>) -> Reply<Json<Job>> {
    let job = environment.with(move |project| project.job(id)).await?;
    if job.error.is_some() || job.result.is_some() {
        audit_look(&environment, &caller, id).await?;
    }
    Ok(Json(job))
}

/// Reads a job's log
#[utoipa::path(get, path = "/api/environments/{env}/jobs/{id}/log", params(LogPage),
    responses((status = 200, description = "Lines, the oldest first", body = JobLog)))]
async fn log(
    environment: Environment,
    caller: Caller,
    Path((_env, id)): Path<(String, i64)>,
    Query(page): Query<LogPage>,
) -> Reply<Json<JobLog>> {
    let (after, most) = (page.after, page.limit.unwrap_or(USUAL_LINES).clamp(1, MOST_LINES));
    let lines = environment.with(move |project| project.job_log(id, after, most)).await?;
    audit_look(&environment, &caller, id).await?;
    Ok(Json(JobLog { next: lines.last().map(|line| line.number).or(after).unwrap_or(0), lines }))
}

/// Stops a job
#[utoipa::path(post, path = "/api/environments/{env}/jobs/{id}/stop", 
    responses((status = 202, description = "The job, which ends within seconds if it is running", body = Job)))]
async fn stop(
    environment: Environment,
    caller: Caller,
    Path((_env, id)): Path<(String, i64)>,
) -> Reply<(StatusCode, Json<Job>)> {
    let job = environment.with(move |project| project.stop_job(id, &caller.name)).await?;
    Ok((StatusCode::ACCEPTED, Json(job)))
}
