//! Browsing, mending and retrying the rows that were set aside.

use std::io::Read;

use axum::body::Body;
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use indexmap::IndexMap;
use serde_json::value::RawValue;
use transship_core::{Result, names};
use transship_engine::{RejectFilter, RejectPage, RejectSummary, Rejects, RejectsFormat, ShownReject, TakenBack, Work};

use super::viewing::{cleared, given, limited};
use crate::jobs::Job;
use crate::prelude::*;

const SENT_AT_ONCE: u64 = 1 << 20;

pub fn routes(api: Api) -> Api {
    api.shows_data(Role::Viewer, routes!(list))
        .shows_data(Role::Viewer, routes!(summary))
        .shows_data(Role::Viewer, routes!(show))
        .shows_data(Role::Viewer, routes!(download))
        .operator(routes!(upload))
        .operator(routes!(mend))
        .operator(routes!(retry))
        .operator(routes!(settle))
        .operator(routes!(discard))
        .shows_data(Role::Administrator, routes!(reveal))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Which {
    pipeline: Option<String>,
    step: Option<String>,
    stream: Option<String>,
    /// As the summary has it.
    cause: Option<String>,
}

impl From<Which> for RejectFilter {
    fn from(Which { pipeline, step, stream, cause }: Which) -> Self {
        let [pipeline, step, stream, cause] = [pipeline, step, stream, cause].map(given);
        Self { pipeline, step, stream, cause, ids: None }
    }
}

async fn with_rejects<T: Send + 'static>(
    environment: &Environment,
    asker: (&Caller, Option<String>),
    filter: RejectFilter,
    work: impl FnOnce(Rejects) -> Result<T> + Send + 'static,
) -> Reply<T> {
    cleared(environment, asker, move |project, clearance| work(Rejects::filtered(project, &filter, clearance)?)).await
}

/// For the audit log.
fn note(caller: &Caller, RejectFilter { pipeline, step, stream, cause, ids }: &RejectFilter) {
    for (kind, name) in [("pipeline", pipeline), ("step", step), ("stream", stream), ("cause", cause)] {
        name.iter().for_each(|name| caller.note(format!("{kind} {name}")));
    }
    ids.iter().for_each(|ids| {
        caller.note(format!("rejects {}", names::listed(&Vec::from_iter(ids.iter().map(i64::to_string)))))
    });
}

#[derive(Serialize, ToSchema)]
struct RejectsSummary {
    count: i64,
    streams: Vec<RejectSummary>,
}

/// Counts the rejects by stream and cause.
#[utoipa::path(get, path = "/api/environments/{env}/rejects/summary", params(Which), responses(
    (status = 200, description = "The streams that have any", body = RejectsSummary),
))]
async fn summary(environment: Environment, caller: Caller, Query(which): Query<Which>) -> Reply<Json<RejectsSummary>> {
    let work = |rejects: Rejects| Ok(RejectsSummary { count: rejects.count(), streams: rejects.summary()? });
    with_rejects(&environment, (&caller, None), which.into(), work).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Paging {
    /// The `next` of the page before.
    after: Option<i64>,
    /// 50 if absent, and at most 1,000.
    limit: Option<u32>,
}

/// Lists rejects with their values.
///
/// Those of a step with `protect` have no values here, and `***` for them in their errors.
#[utoipa::path(get, path = "/api/environments/{env}/rejects", params(Which, Paging), responses(
    (status = 200, description = "Oldest first", body = RejectPage),
))]
async fn list(
    environment: Environment,
    caller: Caller,
    Query(which): Query<Which>,
    Query(Paging { after, limit }): Query<Paging>,
) -> Reply<Json<RejectPage>> {
    let work = move |rejects: Rejects| rejects.page(after.unwrap_or(0), limited(limit));
    with_rejects(&environment, (&caller, None), which.into(), work).await.map(Json)
}

/// Shows a reject.
#[utoipa::path(get, path = "/api/environments/{env}/rejects/{id}", params(("id" = i64, Path)), responses(
    (status = 200, description = "With up to 1 MiB of each value", body = ShownReject),
))]
async fn show(
    environment: Environment,
    caller: Caller,
    Path((_env, id)): Path<(String, i64)>,
) -> Reply<Json<ShownReject>> {
    let work = move |rejects: Rejects| rejects.show(id);
    with_rejects(&environment, (&caller, None), RejectFilter::default(), work).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Why {
    /// For the audit log.
    reason: Option<String>,
}

/// Reveals the values of a protected reject.
#[utoipa::path(get, path = "/api/environments/{env}/rejects/{id}/reveal", params(("id" = i64, Path), Why), responses(
    (status = 200, description = "With its values", body = ShownReject),
))]
async fn reveal(
    environment: Environment,
    caller: Caller,
    Path((_env, id)): Path<(String, i64)>,
    Query(Why { reason }): Query<Why>,
) -> Reply<Json<ShownReject>> {
    let work = move |rejects: Rejects| rejects.reveal(id);
    with_rejects(&environment, (&caller, reason), RejectFilter::default(), work).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Mending {
    /// That of the reject as you have seen it. If somebody has mended it since, the answer is 409.
    #[serde(default)]
    version: u32,
    /// New values by column. A text counts as it would in a CSV file, and other columns stay as they are.
    #[serde(default)]
    #[schema(value_type = Object)]
    values: IndexMap<String, Box<RawValue>>,
}

/// Mends a reject.
///
/// Its new values are kept until it is retried.
#[utoipa::path(patch, path = "/api/environments/{env}/rejects/{id}", params(("id" = i64, Path)),
    request_body = Mending, responses((status = 200, description = "As it is now", body = ShownReject)))]
async fn mend(
    environment: Environment,
    caller: Caller,
    Path((_env, id)): Path<(String, i64)>,
    Json(Mending { version, values }): Json<Mending>,
) -> Reply<Json<ShownReject>> {
    let by = caller.name.clone();
    let work = move |rejects: Rejects| rejects.mend(id, version, values, &by);
    with_rejects(&environment, (&caller, None), RejectFilter::default(), work).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Downloading {
    /// `xlsx` if absent.
    #[param(inline)]
    format: Option<RejectsFormat>,
}

/// Downloads rejects to be mended.
///
/// Only an administrator gets those of a step with `protect`.
#[utoipa::path(get, path = "/api/environments/{env}/rejects/file", params(Which, Downloading), responses(
    (status = 200, description = "The rows with their causes", content_type = "application/octet-stream"),
))]
async fn download(
    environment: Environment,
    caller: Caller,
    Query(which): Query<Which>,
    Query(Downloading { format }): Query<Downloading>,
) -> Reply<Response> {
    let (filter, format) = (RejectFilter::from(which), format.unwrap_or_default());
    let file = with_rejects(&environment, (&caller, None), filter, move |rejects| rejects.download(format)).await?;
    let headers = [
        (CONTENT_TYPE, "application/octet-stream".to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename=\"rejects.{}\"", format.extension())),
        (CONTENT_LENGTH, file.size().to_string()),
    ];
    let starts = (0..file.size()).step_by(SENT_AT_ONCE as usize);
    let pieces = starts.map(move |start| {
        let mut piece = Vec::new();
        file.clone().reader(start).take(SENT_AT_ONCE).read_to_end(&mut piece).map(|_| piece)
    });
    Ok((headers, Body::from_stream(futures_util::stream::iter(pieces))).into_response())
}

/// Uploads a mended file of rejects.
///
/// It is a download as a workbook, CSV or JSON Lines, or some of its rows. Its values are kept until they are retried.
#[utoipa::path(put, path = "/api/environments/{env}/rejects/file",
    request_body(content_type = "application/octet-stream"),
    responses((status = 200, description = "All its rows were taken", body = TakenBack)))]
async fn upload(environment: Environment, caller: Caller, Upload(file): Upload) -> Reply<Json<TakenBack>> {
    let by = caller.name.clone();
    let work = move |rejects: Rejects| rejects.upload(file, &by);
    let taken = with_rejects(&environment, (&caller, None), RejectFilter::default(), work).await;
    let taken = taken.map_err(|problem| match problem.status() {
        StatusCode::NOT_FOUND => problem.with_status(StatusCode::CONFLICT),
        _ => problem,
    })?;
    caller.note(format!("{} mended", taken.mended));
    Ok(Json(taken))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Settling {
    /// The API has its record, with this id.
    id: Option<String>,
    /// The API has no record of it, so the row may be sent again.
    #[serde(default)]
    absent: bool,
}

/// Settles a reject that is in doubt.
///
/// Say what you found in the API that it was sent to, and then retry it.
#[utoipa::path(post, path = "/api/environments/{env}/rejects/{id}/settle", params(("id" = i64, Path)),
    request_body = Settling, responses((status = 200, description = "As it is now", body = ShownReject)))]
async fn settle(
    environment: Environment,
    caller: Caller,
    Path((_env, number)): Path<(String, i64)>,
    Json(Settling { id, absent }): Json<Settling>,
) -> Reply<Json<ShownReject>> {
    let (id, engine) = (given(id), environment.app().engine);
    if id.is_some() == absent {
        return Err(Problem::invalid("give either the `id` of its record, or `absent`"));
    }
    caller.note(if absent { "absent" } else { "present" });
    let work =
        move |rejects: Rejects| rejects.settle(&engine, &[number], id.as_deref()).and_then(|()| rejects.show(number));
    with_rejects(&environment, (&caller, None), RejectFilter::default(), work).await.map(Json)
}

/// Retries rejects.
///
/// They go through their step as it is now, and those that fail again stay under new numbers. They must be of one
/// pipeline, which must not be running unless it keeps them as records.
#[utoipa::path(post, path = "/api/environments/{env}/rejects/retry", request_body = RejectFilter, responses(
    (status = 202, description = "The job, whose result is a run's report", body = Job),
))]
async fn retry(
    environment: Environment,
    caller: Caller,
    Json(filter): Json<RejectFilter>,
) -> Reply<(StatusCode, Json<Job>)> {
    note(&caller, &filter);
    let job = environment.app().jobs.start(&environment, Work::Retry(filter), &caller).await?;
    Ok((StatusCode::ACCEPTED, Json(job)))
}

#[derive(Serialize, ToSchema)]
struct Discarded {
    discarded: i64,
}

/// Discards rejects for good.
///
/// It needs `ids`, or the name of a pipeline, step or stream.
#[utoipa::path(post, path = "/api/environments/{env}/rejects/discard", request_body = RejectFilter, responses(
    (status = 200, description = "How many they were", body = Discarded),
))]
async fn discard(environment: Environment, caller: Caller, Json(filter): Json<RejectFilter>) -> Reply<Json<Discarded>> {
    if filter.ids.is_none() && [&filter.pipeline, &filter.step, &filter.stream].iter().all(|name| name.is_none()) {
        return Err(Problem::invalid("it is not said which rejects are to be discarded")
            .hint("give their `ids`, or their `pipeline`, `step` or `stream`"));
    }
    note(&caller, &filter);
    let discarded = with_rejects(&environment, (&caller, None), filter, |rejects| rejects.discard()).await?;
    caller.note(format!("{discarded} discarded"));
    Ok(Json(Discarded { discarded }))
}
