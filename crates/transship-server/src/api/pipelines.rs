//! Pipelines: how they stand, starting them, and their schedules.

use chrono::DateTime;
use transship_engine::{PipelineOverview, RunOptions, ScheduleOverview, ScheduledPipeline, Work};

use crate::jobs::Job;
use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api.viewer(routes!(list))
        .viewer(routes!(show))
        .operator(routes!(start))
        .viewer(routes!(schedules))
        .viewer(routes!(schedule))
        .operator(routes!(pause))
        .operator(routes!(resume))
}

#[derive(Serialize, ToSchema)]
struct PipelineList {
    pipelines: Vec<PipelineOverview>,
}

#[derive(Serialize, ToSchema)]
struct ScheduleList {
    pipelines: Vec<ScheduledPipeline>,
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct RunRequest {
    /// Only these steps. All of them if none is named.
    steps: Vec<String>,
    /// Start from the first step, even after an unfinished run.
    restart: bool,
    /// List the streams that each step would move, and write nothing.
    dry_run: bool,
    /// Take the messages or files that are there now, and end.
    drain: bool,
    /// Keep running, and take new files as they arrive.
    watch: bool,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Moment {
    /// List the due times that follow this one, such as 2027-03-27T00:00:00Z, and not those that follow now.
    after: Option<String>,
}

async fn overviews(environment: &Environment, only: Option<String>) -> Reply<Vec<PipelineOverview>> {
    let served = environment.app().home.clone();
    environment.with(move |project| project.overviews(only.as_deref(), &served)).await
}

/// Lists the pipelines
#[utoipa::path(get, path = "/api/environments/{env}/pipelines",
    responses((status = 200, description = "In the order of the project file", body = PipelineList)))]
async fn list(environment: Environment) -> Reply<Json<PipelineList>> {
    Ok(Json(PipelineList { pipelines: overviews(&environment, None).await? }))
}

/// Shows a pipeline's steps and their progress
#[utoipa::path(get, path = "/api/environments/{env}/pipelines/{pipeline}",
    responses((status = 200, description = "The pipeline", body = PipelineOverview)))]
async fn show(
    environment: Environment,
    Path((_env, pipeline)): Path<(String, String)>,
) -> Reply<Json<PipelineOverview>> {
    overviews(&environment, Some(pipeline)).await?.pop().map(Json).ok_or_else(Problem::fault)
}

/// Starts a pipeline, or resumes its unfinished run
#[utoipa::path(post, path = "/api/environments/{env}/pipelines/{pipeline}/runs", request_body = Option<RunRequest>,
    responses((status = 202, description = "The job that runs it", body = Job)))]
async fn start(
    environment: Environment,
    caller: Caller,
    Path((_env, pipeline)): Path<(String, String)>,
    Json(request): Json<RunRequest>,
) -> Reply<(StatusCode, Json<Job>)> {
    let RunRequest { steps, restart, dry_run, drain, watch } = request;
    if drain && watch {
        return Err(Problem::invalid("a run cannot both `drain` and `watch`"));
    }
    let options = RunOptions { pipeline: Some(pipeline), steps, restart, dry_run, drain, watch, is_unattended: true };
    let job = environment.app().jobs.start(&environment, Work::Run(options), &caller).await?;
    Ok((StatusCode::ACCEPTED, Json(job)))
}

/// Lists the pipelines that have a schedule, in all the caller's environments
#[utoipa::path(get, path = "/api/schedules",
    responses((status = 200, description = "Those that are paused come last", body = ScheduleList)))]
async fn schedules(State(app): State<App>, caller: Caller) -> Reply<Json<ScheduleList>> {
    let pipelines = blocking(move || app.timetable()?.schedules(|environment| caller.sees(environment))).await?;
    Ok(Json(ScheduleList { pipelines }))
}

/// Shows a pipeline's schedule
#[utoipa::path(get, path = "/api/environments/{env}/pipelines/{pipeline}/schedule", params(Moment),
    responses((status = 200, description = "The schedule, with its next due times", body = ScheduleOverview)))]
async fn schedule(
    environment: Environment,
    Path((_env, pipeline)): Path<(String, String)>,
    Query(moment): Query<Moment>,
) -> Reply<Json<ScheduleOverview>> {
    let unclear = |_| Problem::invalid("`after` is not a time").hint("write it like 2027-03-27T00:00:00Z");
    let after = moment.after.as_deref().map(DateTime::parse_from_rfc3339).transpose().map_err(unclear)?;
    let (served, after) = (environment.app().home.clone(), after.map(|time| time.timestamp_millis()));
    environment.with(move |project| project.schedule_overview(&pipeline, &served, after)).await.map(Json)
}

async fn switch(environment: &Environment, pipeline: String, is_paused: bool) -> Reply<Json<ScheduleOverview>> {
    let served = environment.app().home.clone();
    let schedule = environment.with(move |project| project.pause_schedule(&pipeline, &served, is_paused)).await?;
    environment.app().jobs.ring();
    Ok(Json(schedule))
}

/// Pauses a schedule
#[utoipa::path(post, path = "/api/environments/{env}/pipelines/{pipeline}/schedule/pause",
    responses((status = 200, description = "The schedule", body = ScheduleOverview)))]
async fn pause(
    environment: Environment,
    Path((_env, pipeline)): Path<(String, String)>,
) -> Reply<Json<ScheduleOverview>> {
    switch(&environment, pipeline, true).await
}

/// Turns a schedule on
#[utoipa::path(post, path = "/api/environments/{env}/pipelines/{pipeline}/schedule/resume",
    responses((status = 200, description = "The schedule", body = ScheduleOverview)))]
async fn resume(
    environment: Environment,
    Path((_env, pipeline)): Path<(String, String)>,
) -> Reply<Json<ScheduleOverview>> {
    switch(&environment, pipeline, false).await
}
