//! Finding and correcting kept records. Keys are never in a path, since the audit log must not get protected ones.

use indexmap::IndexMap;
use serde_json::value::RawValue;
use transship_core::{Error, Result};
use transship_engine::RecordStream;
use transship_engine::records::{Command, Edit, Operation, Receipt, RecordPage, RecordView, Records, Wanted};

use super::viewing::{cleared, given, limited};
use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api.viewer(routes!(streams))
        .shows_data(Role::Viewer, routes!(list))
        .shows_data(Role::Viewer, routes!(show))
        .operator(routes!(fix))
        .operator(routes!(retract))
        .operator(routes!(reprocess))
        .administrator(routes!(forget))
}

type InStream = Path<(String, String)>;

async fn with_records<T: Send + 'static>(
    (environment, caller, Path((_, stream))): (&Environment, &Caller, InStream),
    work: impl FnOnce(Records) -> Result<T> + Send + 'static,
) -> Reply<T> {
    cleared(environment, (caller, None), move |project, clearance| {
        work(project.kept_records(&stream)?.for_clearance(clearance))
    })
    .await
}

#[derive(Serialize, ToSchema)]
struct RecordStreams {
    streams: Vec<RecordStream>,
    /// Why some steps cannot be looked into, which may keep more.
    faults: Vec<String>,
}

/// Lists the streams that keep records.
#[utoipa::path(get, path = "/api/environments/{env}/records", responses(
    (status = 200, description = "In the project's order", body = RecordStreams),
))]
async fn streams(environment: Environment) -> Reply<Json<RecordStreams>> {
    let (streams, faults) = environment.with(|project| Ok(project.record_streams())).await?;
    Ok(Json(RecordStreams { streams, faults: faults.iter().map(|fault| fault.message().to_owned()).collect() }))
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Browsing {
    /// Only those that are flagged for review.
    flagged: Option<bool>,
    /// The `next` of the page before.
    after: Option<String>,
    /// 50 if absent, and at most 1,000.
    limit: Option<u32>,
}

/// Lists a stream's records.
///
/// All operations on the records of a step with `protect` are for administrators.
#[utoipa::path(get, path = "/api/environments/{env}/records/{stream}", params(Browsing), responses(
    (status = 200, description = "Their keys", body = RecordPage),
))]
async fn list(
    environment: Environment,
    caller: Caller,
    stream: InStream,
    Query(Browsing { flagged, after, limit }): Query<Browsing>,
) -> Reply<Json<RecordPage>> {
    let (flagged, after, most) = (flagged == Some(true), given(after), limited(limit) as usize);
    let work = move |records: Records| records.page(flagged, after.as_deref(), most);
    with_records((&environment, &caller, stream), work).await.map(Json)
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct Finding {
    /// A key of several columns is a JSON list, or has commas between its values.
    key: String,
}

/// Shows a record.
#[utoipa::path(get, path = "/api/environments/{env}/records/{stream}/record", params(Finding), responses(
    (status = 200, description = "Its scrape, its fixes and its result", body = RecordView),
))]
async fn show(
    environment: Environment,
    caller: Caller,
    stream: InStream,
    Query(Finding { key }): Query<Finding>,
) -> Reply<Json<RecordView>> {
    let work = move |records: Records| Ok((records.find(&key)?.view(), records.audited_as(&key)));
    let (view, name) = with_records((&environment, &caller, stream), work).await?;
    name.iter().for_each(|name| caller.note(name));
    Ok(Json(view))
}

/// What all commands have.
struct Order {
    key: Option<String>,
    keys: Vec<String>,
    id: Option<String>,
    reason: Option<String>,
}

/// So many of a command's records are named in the audit log.
const NOTED: usize = 20;

/// Gives a command in the caller's name. `operation` works it out from the records and the keys.
async fn submit(
    (environment, caller, stream): (&Environment, &Caller, InStream),
    Order { key, mut keys, id, reason }: Order,
    operation: impl FnOnce(&Records, &mut Vec<String>) -> Result<Operation> + Send + 'static,
) -> Reply<Json<Receipt>> {
    keys.extend(key);
    let author = Some(caller.name.clone());
    let work = move |records: Records| {
        let new = Command::new(operation(&records, &mut keys)?, keys)?;
        let names: Vec<String> = new.keys.iter().take(NOTED).filter_map(|key| records.audited_as(key)).collect();
        let command = Command { id: given(id).unwrap_or(new.id), author, reason: given(reason), ..new };
        Ok((records.submit(&[command])?.pop().unwrap_or_default(), names))
    };
    let (receipt, names) = with_records((environment, caller, stream), work).await?;
    names.into_iter().chain([format!("command {}", receipt.id)]).for_each(|name| caller.note(name));
    Ok(Json(receipt))
}

/// Takes one of `merge`, `patch`, `values` and `result`. JSON may also be given within a text.
#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RecordFix {
    key: Option<String>,
    /// For a merge or a patch of several records.
    #[serde(default)]
    keys: Vec<String>,
    /// RFC 7396.
    #[schema(value_type = Option<serde_json::Value>)]
    merge: Option<Box<RawValue>>,
    /// RFC 6902.
    #[schema(value_type = Option<serde_json::Value>)]
    patch: Option<Box<RawValue>>,
    /// New texts for some of the record's `fields`, by their paths. A number stays a number.
    #[schema(value_type = Option<Object>)]
    values: Option<IndexMap<String, Option<String>>>,
    /// The whole result as you want it. The fix is what differs.
    #[schema(value_type = Option<serde_json::Value>)]
    result: Option<Box<RawValue>>,
    /// For `values` and `result`, that of the record as you have seen it. If it has changed since, the answer is 409.
    version: Option<String>,
    /// A command with the id of an earlier one does nothing.
    id: Option<String>,
    reason: Option<String>,
}

fn json_text(json: Option<Box<RawValue>>) -> Option<String> {
    given(json.map(|json| serde_json::from_str(json.get()).unwrap_or_else(|_| json.get().to_owned())))
}

/// Fixes records.
///
/// The fix holds after every later scrape too, and its author is the caller.
#[utoipa::path(post, path = "/api/environments/{env}/records/{stream}/fix", request_body = RecordFix, responses(
    (status = 200, description = "What became of it", body = Receipt),
))]
async fn fix(
    environment: Environment,
    caller: Caller,
    stream: InStream,
    Json(fix): Json<RecordFix>,
) -> Reply<Json<Receipt>> {
    let RecordFix { key, keys, merge, patch, values, result, version, id, reason } = fix;
    let [merge, patch, result] = [merge, patch, result].map(json_text);
    match [merge.is_some(), patch.is_some(), values.is_some(), result.is_some()].into_iter().filter(|is| *is).count() {
        0 => {
            return Err(Problem::invalid("the fix changes nothing").hint("give `merge`, `patch`, `values` or `result`"));
        }
        1 => {}
        _ => return Err(Problem::invalid("a fix takes only one of `merge`, `patch`, `values` and `result`")),
    }
    let wanted = values.map(Wanted::Values).or(result.map(Wanted::Result));
    let operation = move |records: &Records, keys: &mut Vec<String>| {
        let edit = match (wanted, &keys[..]) {
            (None, _) => Edit::parse(merge.as_deref(), patch.as_deref()),
            (Some(wanted), [key]) => records.edit_for(key, &wanted, given(version).as_deref()),
            (Some(_), _) => Err(Error::usage("`values` and `result` are for one record").hint("give its `key`")),
        };
        edit.map(Operation::Fix)
    };
    submit((&environment, &caller, stream), Order { key, keys, id, reason }, operation).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RecordRetraction {
    /// Without any key, the fix is taken back from all its records.
    key: Option<String>,
    #[serde(default)]
    keys: Vec<String>,
    /// The id of the fix. If absent, the record's latest.
    #[serde(alias = "command")]
    fix: Option<String>,
    reason: Option<String>,
}

/// Retracts a fix.
#[utoipa::path(post, path = "/api/environments/{env}/records/{stream}/retract", request_body = RecordRetraction,
    responses((status = 200, description = "What became of it", body = Receipt)))]
async fn retract(
    environment: Environment,
    caller: Caller,
    stream: InStream,
    Json(RecordRetraction { key, keys, fix: named, reason }): Json<RecordRetraction>,
) -> Reply<Json<Receipt>> {
    let operation = move |records: &Records, keys: &mut Vec<String>| match given(named) {
        Some(id) => Ok(Operation::Retract(id)),
        None if keys.len() == 1 => records.meant_fix(keys).map(Operation::Retract),
        None => Err(Error::usage("it is not clear which fix is meant").hint("give its id as `fix`, or one `key`")),
    };
    submit((&environment, &caller, stream), Order { key, keys, id: None, reason }, operation).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RecordReprocessing {
    key: Option<String>,
    #[serde(default)]
    keys: Vec<String>,
    /// Every record, in the place of keys.
    #[serde(default)]
    all: bool,
    reason: Option<String>,
}

/// Reprocesses records.
///
/// They are sent again, with today's upgrades and transforms.
#[utoipa::path(post, path = "/api/environments/{env}/records/{stream}/reprocess", request_body = RecordReprocessing,
    responses((status = 200, description = "What became of it", body = Receipt)))]
async fn reprocess(
    environment: Environment,
    caller: Caller,
    stream: InStream,
    Json(RecordReprocessing { key, keys, all, reason }): Json<RecordReprocessing>,
) -> Reply<Json<Receipt>> {
    let operation = if all { Operation::ReprocessAll(None) } else { Operation::Reprocess };
    submit((&environment, &caller, stream), Order { key, keys, id: None, reason }, |_, _| Ok(operation)).await
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct RecordForgetting {
    key: Option<String>,
    #[serde(default)]
    keys: Vec<String>,
    reason: Option<String>,
}

/// Forgets records for good.
///
/// Their scrapes and fixes are destroyed, and a tombstone is sent for each.
#[utoipa::path(post, path = "/api/environments/{env}/records/{stream}/forget", request_body = RecordForgetting,
    responses((status = 200, description = "What became of it", body = Receipt)))]
async fn forget(
    environment: Environment,
    caller: Caller,
    stream: InStream,
    Json(RecordForgetting { key, keys, reason }): Json<RecordForgetting>,
) -> Reply<Json<Receipt>> {
    submit((&environment, &caller, stream), Order { key, keys, id: None, reason }, |_, _| Ok(Operation::Forget)).await
}
