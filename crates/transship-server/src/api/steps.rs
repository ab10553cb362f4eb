//! What surrounds a load: its sample, its approval, its verification and its undoing.

use axum::response::Response;
use transship_engine::sample::{SampleFamily, SamplePage};
use transship_engine::{Approval, ApprovalState, Approved, Approver, Job, Project, Undoing, Verification, Work};

use super::environments::require_typed;
use super::mappings::FileBytes;
use crate::download::{XLSX, attachment};
use crate::prelude::*;

const USUAL_ROOTS: u32 = 50;
const MOST_ROOTS: u32 = 200;

pub fn routes(api: Api) -> Api {
    api.shows_data(Role::Viewer, routes!(sample))
        .operator(routes!(draw))
        .shows_data(Role::Viewer, routes!(family))
        .viewer(routes!(approval))
        .operator(routes!(approve))
        .operator(routes!(examine))
        .shows_data(Role::Viewer, routes!(verification))
        .operator(routes!(verify))
        .shows_data(Role::Viewer, routes!(report))
        .viewer(routes!(undoing))
        .operator(routes!(undo))
}

type Started = Reply<(StatusCode, Json<Job>)>;

async fn start(environment: &Environment, work: Work, caller: &Caller) -> Started {
    Ok((StatusCode::ACCEPTED, Json(environment.app().jobs.start(environment, work, caller).await?)))
}

/// Its result may have rows, and is left to the operations that show those.
fn latest_job(project: &Project, kinds: &[&str], step: &str) -> transship_core::Result<Option<Job>> {
    let step = project.full_step_name(step)?;
    let jobs = kinds.iter().map(|kind| project.latest_job(kind, &step)).collect::<transship_core::Result<Vec<_>>>()?;
    Ok(jobs.into_iter().flatten().max_by_key(|job| job.id).map(|job| Job { result: None, ..job }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RootPaging {
    /// The `next` of the page before.
    after: Option<u32>,
    /// 50 unless it is given, and 200 at most.
    limit: Option<u32>,
}

#[derive(Serialize, ToSchema)]
struct StepSample {
    /// Null until it is drawn.
    sample: Option<SamplePage>,
    /// The latest that was to draw it.
    job: Option<Job>,
}

/// Shows a step's sample.
#[utoipa::path(get, path = "/api/environments/{env}/steps/{step}/sample", params(RootPaging),
    responses((status = 200, description = "Its roots, with their scores", body = StepSample)))]
async fn sample(
    environment: Environment,
    Path((_env, step)): Path<(String, String)>,
    Query(RootPaging { after, limit }): Query<RootPaging>,
) -> Reply<Json<StepSample>> {
    let (after, most) = (after.unwrap_or(0) as usize, limit.unwrap_or(USUAL_ROOTS).clamp(1, MOST_ROOTS) as usize);
    let read = move |project: &Project| {
        Ok(StepSample { job: latest_job(project, &["sample"], &step)?, sample: project.sample(&step, after, most)? })
    };
    environment.with(read).await.map(Json)
}

/// Draws a step's sample.
///
/// It is only kept to be looked through, and nothing is written to the step's destination.
#[utoipa::path(post, path = "/api/environments/{env}/steps/{step}/sample", responses((status = 202, description = "Its job", body = Job)))]
async fn draw(environment: Environment, caller: Caller, Path((_env, step)): Path<(String, String)>) -> Started {
    start(&environment, Work::Sample { step }, &caller).await
}

/// Shows a sample's root with its related rows.
#[utoipa::path(get, path = "/api/environments/{env}/steps/{step}/sample/{rank}", params(("rank" = u32, Path, description = "From 1")),
    responses((status = 200, description = "Its descendants, and the ancestors of those", body = SampleFamily)))]
async fn family(
    environment: Environment,
    Path((_env, step, rank)): Path<(String, String, u32)>,
) -> Reply<Json<SampleFamily>> {
    environment.with(move |project| project.sample_family(&step, rank as usize)).await.map(Json)
}

#[derive(Serialize, ToSchema)]
struct StepApproval {
    state: ApprovalState,
    /// What the step would write, when that was last counted.
    covers: Option<Approved>,
    /// The latest approval, which may be for other rows.
    approved: Option<Approver>,
    /// The latest that was to count or to approve.
    job: Option<Job>,
}

/// Shows what a step's approval covers.
#[utoipa::path(get, path = "/api/environments/{env}/steps/{step}/approval",
    responses((status = 200, description = "As of the last run or count", body = StepApproval)))]
async fn approval(environment: Environment, Path((_env, step)): Path<(String, String)>) -> Reply<Json<StepApproval>> {
    let read = move |project: &Project| {
        let (job, kept) = (latest_job(project, &["examine", "approve"], &step)?, project.approval(&step)?);
        let (state, Approval { covers, approved }) = (kept.state(), kept);
        Ok(StepApproval { state, covers, approved, job })
    };
    environment.with(read).await.map(Json)
}

/// Counts what a step would write.
#[utoipa::path(post, path = "/api/environments/{env}/steps/{step}/approval/examine",
    responses((status = 202, description = "Its job", body = Job)))]
async fn examine(environment: Environment, caller: Caller, Path((_env, step)): Path<(String, String)>) -> Started {
    start(&environment, Work::Examine { step }, &caller).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct Approving {
    /// The `covers.digest` that the person has seen.
    digest: String,
}

/// Approves a step.
///
/// The job counts its rows once more, and fails if they or their destination are not what the digest stands for.
#[utoipa::path(post, path = "/api/environments/{env}/steps/{step}/approval", request_body = Approving,
    responses((status = 202, description = "Its job", body = Job)))]
async fn approve(
    environment: Environment,
    caller: Caller,
    Path((_env, step)): Path<(String, String)>,
    Json(Approving { digest }): Json<Approving>,
) -> Started {
    let name = step.clone();
    let covers = environment.with(move |project| project.approval(&name)).await?.covers;
    covers.ok_or_else(|| Problem::conflict("the step's rows have not been counted yet"))?.require(&digest)?;
    caller.note(format!("digest {digest}"));
    start(&environment, Work::Approve { step, digest, by: caller.name.clone() }, &caller).await
}

#[derive(Serialize, ToSchema)]
struct StepVerification {
    /// Null until it is verified.
    verification: Option<Verification>,
    /// The latest that was to verify it.
    job: Option<Job>,
}

/// Shows a step's reconciliation report.
#[utoipa::path(get, path = "/api/environments/{env}/steps/{step}/verification",
    responses((status = 200, description = "The latest", body = StepVerification)))]
async fn verification(
    environment: Environment,
    Path((_env, step)): Path<(String, String)>,
) -> Reply<Json<StepVerification>> {
    let read = move |project: &Project| {
        Ok(StepVerification {
            job: latest_job(project, &["verify"], &step)?,
            verification: project.verification(&step)?,
        })
    };
    environment.with(read).await.map(Json)
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
struct Verifying {
    /// Whether records that an API has lost are to be sent again by the next run.
    forget_missing: bool,
}

/// Verifies a step.
#[utoipa::path(post, path = "/api/environments/{env}/steps/{step}/verification", request_body = Verifying,
    responses((status = 202, description = "Its job", body = Job)))]
async fn verify(
    environment: Environment,
    caller: Caller,
    Path((_env, step)): Path<(String, String)>,
    Json(Verifying { forget_missing }): Json<Verifying>,
) -> Started {
    start(&environment, Work::Verify { step, forget_missing }, &caller).await
}

#[derive(Clone, Copy, Default, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
enum ReportFormat {
    #[default]
    Html,
    Xlsx,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct ReportChoice {
    /// `html` unless it is given.
    #[param(inline)]
    format: Option<ReportFormat>,
}

/// Downloads a step's reconciliation report.
#[utoipa::path(get, path = "/api/environments/{env}/steps/{step}/report", params(ReportChoice),
    responses((status = 200, description = "That of the latest verification", content(
        (FileBytes = "text/html"),
        (FileBytes = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
    ))))]
async fn report(
    environment: Environment,
    Path((_env, step)): Path<(String, String)>,
    Query(ReportChoice { format }): Query<ReportChoice>,
) -> Reply<Response> {
    let (extension, media_type) = match format.unwrap_or_default() {
        ReportFormat::Html => ("html", "text/html; charset=utf-8"),
        ReportFormat::Xlsx => ("xlsx", XLSX),
    };
    let name = format!("{}-{step}.{extension}", environment.name());
    Ok(attachment(&name, media_type, environment.with(move |project| project.report(&step, extension)).await?))
}

#[derive(Serialize, ToSchema)]
struct StepUndo {
    #[serde(flatten)]
    undoing: Undoing,
    /// The latest that was to undo it. What it removed is in its own `result`.
    job: Option<Job>,
}

/// Shows whether a step can be undone.
#[utoipa::path(get, path = "/api/environments/{env}/steps/{step}/undo",
    responses((status = 200, description = "With what must be typed", body = StepUndo)))]
async fn undoing(environment: Environment, Path((_env, step)): Path<(String, String)>) -> Reply<Json<StepUndo>> {
    let read = move |project: &Project| {
        Ok(StepUndo { job: latest_job(project, &["undo"], &step)?, undoing: project.undoing(&step)? })
    };
    environment.with(read).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct UndoRequest {
    /// The step's name, as the person has typed it.
    confirm: String,
    /// Whether every 404 means that the record is gone, and not that the path is wrong.
    #[serde(default)]
    gone: bool,
}

/// Undoes a step.
///
/// It removes the records that the step has made in an API, and no others.
#[utoipa::path(post, path = "/api/environments/{env}/steps/{step}/undo", request_body = UndoRequest,
    responses((status = 202, description = "Its job", body = Job)))]
async fn undo(
    environment: Environment,
    caller: Caller,
    Path((_env, step)): Path<(String, String)>,
    Json(UndoRequest { confirm, gone }): Json<UndoRequest>,
) -> Started {
    let (step, own) =
        environment.with(move |project| Ok((project.full_step_name(&step)?, project.undoing(&step)?))).await?;
    if !own.is_possible {
        return Err(Problem::invalid(format!("{} is no API, and only what was sent to an API can be undone", own.to)));
    }
    require_typed(&confirm, &[own.confirm.as_str(), step.as_str()])?;
    start(&environment, Work::Undo { step, gone }, &caller).await
}
