//! Figures for Prometheus. They come from the state, so they count runs from a shell too, and outlast a restart.

use std::sync::atomic::AtomicU64;

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::registry::{Metric, Registry};
use transship_core::{Error, Result};
use transship_engine::{Job, StepState, Timetable, Waiting};

use crate::prelude::*;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Labels = Vec<(&'static str, String)>;
type Counters = Family<Labels, Counter<f64, AtomicU64>>;
type Gauges = Family<Labels, Gauge<f64, AtomicU64>>;

pub fn routes(api: Api) -> Api {
    api.viewer(routes!(metrics))
}

fn family<T: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> T {
    let family = T::default();
    registry.register(name, help, family.clone());
    family
}

fn labels(environment: &str, pipeline: &str, more: &[(&'static str, &str)]) -> Labels {
    let own = [("environment", environment), ("pipeline", pipeline)];
    own.iter().chain(more).map(|(name, value)| (*name, (*value).to_owned())).collect()
}

/// As JSON spells it.
fn word(value: impl Serialize) -> String {
    serde_json::json!(value).as_str().unwrap_or_default().to_owned()
}

fn of_runs(registry: &mut Registry, timetable: &Timetable, caller: &Caller) -> Result<()> {
    let runs: Counters = family(registry, "runs", "Runs that have ended");
    let seconds: Counters = family(registry, "run_seconds", "The time that they took");
    let rows: Counters = family(registry, "rows", "The rows that they read, wrote and rejected");
    let latest: Gauges = family(registry, "last_run_timestamp_seconds", "When the last one ended");
    for (roster, board) in timetable.boards(|environment| caller.sees(environment))? {
        let totals = board.run_totals()?;
        for own in totals.iter().filter(|own| caller.sees(&own.environment) && roster.has_environment(&own.environment))
        {
            let with = |name, value: &str| labels(&own.environment, &own.pipeline, &[(name, value)]);
            let by_status = with("status", &own.status);
            runs.get_or_create(&by_status).inc_by(own.runs as f64);
            seconds.get_or_create(&by_status).inc_by(own.millis as f64 / 1000.0);
            latest.get_or_create(&by_status).set(own.latest as f64 / 1000.0);
            for (fate, count) in [("read", own.read), ("written", own.written), ("rejected", own.rejected)] {
                rows.get_or_create(&with("fate", fate)).inc_by(count as f64);
            }
        }
    }
    Ok(())
}

fn of_jobs(registry: &mut Registry, open: &[Job]) {
    let jobs: Gauges = family(registry, "jobs", "Jobs that run or are queued");
    let rows: Gauges = family(registry, "step_rows", "The rows so far of each running step");
    for job in open {
        let status = word(job.status);
        jobs.get_or_create(&labels(&job.environment, &job.pipeline, &[("kind", &job.kind), ("status", &status)])).inc();
        for step in job.steps.iter().filter(|step| step.state == StepState::Running) {
            rows.get_or_create(&labels(&job.environment, &job.pipeline, &[("step", &step.name)])).set(step.rows as f64);
        }
    }
}

fn of_waiting(registry: &mut Registry, all: &[Waiting]) {
    let waiting: Gauges = family(registry, "waiting", "What waits for a person");
    let rejects: Gauges = family(registry, "rejects", "Rows that are set aside");
    for Waiting { environment, pipeline, step, kind, count, .. } in all {
        waiting.get_or_create(&labels(environment, pipeline, &[("kind", &word(kind))])).inc();
        if let Some((step, count)) = step.as_ref().zip(*count) {
            rejects.get_or_create(&labels(environment, pipeline, &[("step", step)])).set(count as f64);
        }
    }
}

fn gather(app: &App, caller: &Caller) -> Result<String> {
    let (timetable, mut registry, mut text) = (app.timetable()?, Registry::with_prefix("transship"), String::new());
    let version = vec![("version", env!("CARGO_PKG_VERSION").to_owned())];
    family::<Gauges>(&mut registry, "build_info", "The server's version").get_or_create(&version).set(1.0);
    of_runs(&mut registry, &timetable, caller)?;
    of_jobs(&mut registry, &timetable.jobs(|environment| caller.sees(environment))?.0);
    of_waiting(&mut registry, &timetable.waiting(|environment| caller.sees(environment))?);
    encode(&mut text, &registry).map_err(Error::system).map(|()| text)
}

/// Gives metrics for Prometheus
#[utoipa::path(get, path = "/metrics", responses((status = 200, description = "Those of the caller's environments",
    body = String, content_type = "application/openmetrics-text")))]
async fn metrics(State(app): State<App>, caller: Caller) -> Reply<impl IntoResponse> {
    Ok(([(CONTENT_TYPE, OPEN_METRICS)], blocking(move || gather(&app, &caller)).await?))
}
