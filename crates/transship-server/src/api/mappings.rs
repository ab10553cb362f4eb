//! The mapping workbook: its lists and flags, and the file itself.

use axum::response::Response;
use parking_lot::Mutex;
use transship_engine::mapping::Edit;
use transship_engine::{EntryFilter, ListedFlag, MappingOverview, MappingPage, Project};

use crate::download::{XLSX, attachment};
use crate::prelude::*;

/// A whole workbook may take much memory, so one is worked on at a time.
static TURN: Mutex<()> = Mutex::new(());

fn in_turn<T>(work: impl FnOnce() -> T) -> T {
    let _turn = TURN.lock();
    work()
}

pub fn routes(api: Api) -> Api {
    api.viewer(routes!(overview))
        .shows_data(Role::Viewer, routes!(page))
        .operator(routes!(edit))
        .shows_data(Role::Viewer, routes!(download))
        .operator(routes!(upload))
        .viewer(routes!(flags))
        .operator(routes!(set_flag))
}

/// Lists the mappings and flags.
#[utoipa::path(get, path = "/api/environments/{env}/mappings",
    responses((status = 200, description = "With what is left to map", body = MappingOverview)))]
async fn overview(environment: Environment) -> Reply<Json<MappingOverview>> {
    environment.with(Project::mapping_overview).await.map(Json)
}

/// Shows a mapping's values.
#[utoipa::path(get, path = "/api/environments/{env}/mappings/{list}", params(EntryFilter),
    responses((status = 200, description = "A page of them", body = MappingPage)))]
async fn page(
    environment: Environment,
    Path((_env, list)): Path<(String, String)>,
    Query(filter): Query<EntryFilter>,
) -> Reply<Json<MappingPage>> {
    environment.with(move |project| project.mapping_page(&list, &filter)).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct MappingEdits {
    changes: Vec<Edit>,
}

#[derive(Serialize, ToSchema)]
struct SavedChoices {
    /// How many choices and flags are now other than they were.
    changed: usize,
}

fn saved(changed: usize, caller: &Caller) -> Json<SavedChoices> {
    caller.note(format!("{changed} changed"));
    Json(SavedChoices { changed })
}

/// Changes a mapping.
///
/// If someone else has changed one of these values since it was read, nothing is saved, and the 409 names it.
#[utoipa::path(patch, path = "/api/environments/{env}/mappings/{list}", request_body = MappingEdits,
    responses((status = 200, description = "All are saved", body = SavedChoices)))]
async fn edit(
    environment: Environment,
    caller: Caller,
    Path((_env, list)): Path<(String, String)>,
    Json(MappingEdits { changes }): Json<MappingEdits>,
) -> Reply<Json<SavedChoices>> {
    Ok(saved(environment.with(move |project| project.edit_mapping(&list, changes)).await?, &caller))
}

#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
pub(super) struct FileBytes(#[expect(dead_code, reason = "it only describes a body")] Vec<u8>);

/// Downloads the mapping workbook.
#[utoipa::path(get, path = "/api/environments/{env}/workbook", responses((status = 200, description = "An xlsx file",
    body = FileBytes, content_type = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet")))]
async fn download(environment: Environment) -> Reply<Response> {
    let bytes = environment.with(|project| in_turn(|| project.download_workbook())).await?;
    Ok(attachment(&format!("{}.xlsx", environment.name()), XLSX, bytes))
}

/// Uploads the mapping workbook.
///
/// The choices and flags that were changed since its download are taken, and what others have changed meanwhile stays.
/// If both have changed one value, nothing is saved, and the 409 names it.
#[utoipa::path(put, path = "/api/environments/{env}/workbook",
    request_body(content = FileBytes, content_type = "application/octet-stream", description = "An xlsx file"),
    responses((status = 200, description = "All are saved", body = SavedChoices)))]
async fn upload(environment: Environment, caller: Caller, Upload(bytes): Upload) -> Reply<Json<SavedChoices>> {
    Ok(saved(environment.with(move |project| in_turn(|| project.upload_workbook(bytes.into()))).await?, &caller))
}

#[derive(Serialize, ToSchema)]
struct Flags {
    flags: Vec<ListedFlag>,
}

/// Lists the flags.
#[utoipa::path(get, path = "/api/environments/{env}/flags", responses((status = 200, description = "Each with its value", body = Flags)))]
async fn flags(environment: Environment) -> Reply<Json<Flags>> {
    Ok(Json(Flags { flags: environment.with(Project::flags).await? }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct NewFlag {
    value: bool,
}

/// Sets a flag.
#[utoipa::path(put, path = "/api/environments/{env}/flags/{name}", request_body = NewFlag,
    responses((status = 204, description = "It is saved")))]
async fn set_flag(
    environment: Environment,
    caller: Caller,
    Path((_env, name)): Path<(String, String)>,
    Json(NewFlag { value }): Json<NewFlag>,
) -> Reply<StatusCode> {
    caller.note(if value { "yes" } else { "no" });
    environment.with(move |project| project.set_flag(&name, value)).await.map(|()| StatusCode::NO_CONTENT)
}
