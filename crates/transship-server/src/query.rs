//! Runs a person's SQL in a process of its own. A function can take any time and memory, and only a process can be ended.

use std::fmt::Display;
use std::io::Write;
use std::process::Stdio;
use std::time::{Duration, Instant};

use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use transship_core::{Error, Result};
use transship_engine::{Engine, Project, ShownRows, Surroundings};

use crate::api::viewing::limited;
use crate::prelude::*;

/// The hidden command that calls [`answer_query`].
const COMMAND: &str = "answer-query";
const USUAL_SECONDS: u64 = 20;
const MOST_SECONDS: u64 = 60;
const MOST_BYTES: u64 = 512 << 20;
const WATCHED_EVERY: Duration = Duration::from_millis(2);
/// How long a query waits for its turn, and how long the server waits for a process that should have ended itself.
const PATIENCE: Duration = Duration::from_secs(20);
/// The exit code that comes with a [`Problem`].
const REFUSED: i32 = 3;

static TURNS: Semaphore = Semaphore::const_new(2);

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct QueryRequest {
    #[serde(alias = "query")]
    #[schema(example = "select stage, count(*) from store.raw.applications group by 1")]
    pub sql: String,
    /// How many rows to give. 50 if absent, and at most 1,000.
    limit: Option<u32>,
    /// How long it may take. 20 if absent, and at most 60.
    seconds: Option<u64>,
}

#[derive(Serialize, ToSchema)]
pub struct QueryResult {
    #[serde(flatten)]
    rows: ShownRows,
    /// Whether the result has more rows than these.
    more: bool,
}

impl QueryRequest {
    fn time(&self) -> Duration {
        Duration::from_secs(self.seconds.unwrap_or(USUAL_SECONDS).clamp(1, MOST_SECONDS))
    }
}

fn past_limit(what: impl Display) -> Problem {
    Problem::invalid(format!("the SQL {what}")).hint("ask for fewer rows or columns")
}

pub(crate) async fn run(environment: &Environment, request: QueryRequest) -> Reply<Response> {
    let busy = |_| Problem::too_often("other queries are running", 5);
    let _turn = timeout(PATIENCE, TURNS.acquire()).await.map_err(busy)?;
    let ask = async {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg("--project").arg(&environment.app().folder).arg(format!("--env={}", environment.name()));
        command.arg(COMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        let mut child = command.kill_on_drop(true).spawn()?;
        if let Some(mut stdin) = child.stdin.take() {
            stdin.write_all(&serde_json::to_vec(&request)?).await?;
        }
        child.wait_with_output().await
    };
    let output = timeout(request.time() + PATIENCE, ask).await.map_err(|_| past_limit("takes too long"))?;
    let output = output.map_err(|cause| Error::io("start", "the query", cause))?;
    let status = match output.status.code() {
        Some(0) => StatusCode::OK,
        Some(REFUSED) => StatusCode::UNPROCESSABLE_ENTITY,
        _ => return Err(past_limit("was ended, most likely for want of memory")),
    };
    Ok((status, [(CONTENT_TYPE, "application/json")], output.stdout).into_response())
}

/// Whichever thread comes first has the last word.
fn end_with(code: i32, answer: &impl Serialize) -> ! {
    let mut stdout = std::io::stdout().lock();
    let is_written = serde_json::to_writer(&mut stdout, answer).is_ok() && stdout.flush().is_ok();
    signal_hook::low_level::exit(if is_written { code } else { 1 })
}

/// Answers the request on stdin, and ends the process.
pub fn answer_query(around: &Surroundings, resident_bytes: fn() -> Option<u64>) -> Result<()> {
    let request: QueryRequest = serde_json::from_reader(std::io::stdin().lock()).map_err(Error::usage)?;
    let (started, time) = (Instant::now(), request.time());
    std::thread::spawn(move || {
        while started.elapsed() < time {
            if resident_bytes().is_some_and(|bytes| bytes > MOST_BYTES) {
                end_with(REFUSED, &past_limit(format!("needs more than {} MiB of memory", MOST_BYTES >> 20)));
            }
            std::thread::sleep(WATCHED_EVERY);
        }
        end_with(REFUSED, &past_limit(format!("takes more than {} s", time.as_secs())))
    });
    let query =
        |project: Project| project.query_store(&Engine::default(), &request.sql, limited(request.limit) as usize);
    match Project::open(around).and_then(query) {
        Ok((rows, more)) => end_with(0, &QueryResult { rows, more }),
        Err(error) => end_with(REFUSED, &Problem::from(error)),
    }
}
