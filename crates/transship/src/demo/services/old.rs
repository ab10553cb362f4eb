//! The system that is left. Each of its rows is worked out from its number, so it can have any size.

use std::collections::HashMap;
use std::ops::Range;

use chrono::{DateTime, SecondsFormat};
use oxhttp::model::header::{CONTENT_TYPE, LINK};
use oxhttp::model::{Body, Request, Response, StatusCode};
use serde_json::{Value, json};

use super::{Reply, Settings, Totals, query, reply, with_header};

const PAGE: u64 = 100;
const FILE_BYTES: usize = 50_000;
/// When candidate 0 would have been changed, in seconds from 1970. Each next one is a minute later.
const FIRST_CHANGE: u64 = 1_700_000_000;
const ROLES: [&str; 6] = ["Accountant", "Designer", "Driver", "Engineer", "Nurse", "Teacher"];
const STAGES: [&str; 7] = ["New", "Phone screen", "New", "Interview", "On-site interview", "Offer sent", "Hired"];

pub struct OldSystem {
    url: String,
    jobs: u64,
    candidates: u64,
    applications: u64,
    files: u64,
}

impl OldSystem {
    pub fn new(settings: Settings) -> Self {
        let candidates = u64::from(settings.candidates).max(1);
        Self {
            url: settings.url() + "/old",
            jobs: (candidates / 100).max(12),
            candidates,
            applications: candidates + candidates / 4,
            files: u64::from(settings.files).min(candidates),
        }
    }

    pub fn totals(&self) -> Totals {
        let counts = [self.jobs, self.candidates, self.applications, self.candidates, self.files];
        Totals::new(counts, self.files * FILE_BYTES as u64)
    }

    /// Some jobs have many, and some few.
    fn applications_of(&self, job: u64) -> Range<u64> {
        let before =
            |job: u64| (u128::from(self.applications) * u128::from(job).pow(2) / u128::from(self.jobs).pow(2)) as u64;
        before(job - 1) + 1..before(job) + 1
    }

    fn candidate(&self, id: u64) -> Value {
        let changed = DateTime::from_timestamp((FIRST_CHANGE + id * 60) as i64, 0).unwrap_or_default();
        json!({
            "id": id,
            "name": format!("Candidate {id}"),
            "email": format!("candidate{id}@example.com"),
            "resume_url": (id <= self.files).then(|| format!("{}/resumes/{id}/resume-{id}.txt", self.url)),
            "updated_at": changed.to_rfc3339_opts(SecondsFormat::Secs, true),
        })
    }

    /// The first candidate that was changed at this moment or later.
    fn changed_since(moment: &str) -> Option<u64> {
        let seconds = u64::try_from(DateTime::parse_from_rfc3339(moment).ok()?.timestamp()).ok()?;
        Some(seconds.saturating_sub(FIRST_CHANGE).div_ceil(60).max(1))
    }

    pub fn answer(&self, request: &Request<Body>, path: &[&str]) -> Option<Reply> {
        let (asked, id) =
            (query(request), |text: &str, most: u64| text.parse().ok().filter(|id| (1..=most).contains(id)));
        let list = |rows: Vec<Value>| Value::from(rows);
        match path {
            ["jobs"] => {
                let job = |id: u64| json!({"id": id, "name": format!("{} {id}", ROLES[id as usize % ROLES.len()])});
                self.page((path, &asked), 1..self.jobs + 1, job, list)
            }
            ["jobs", job, "applications"] => {
                let job = id(job, self.jobs)?;
                let application = |id: u64| {
                    let (candidate, stage) = (id * 7919 % self.candidates + 1, STAGES[id as usize % STAGES.len()]);
                    json!({"id": id, "job_id": job, "candidate_id": candidate, "stage": stage})
                };
                self.page((path, &asked), self.applications_of(job), application, |rows| json!({"data": rows}))
            }
            ["candidates"] => {
                let first = asked.get("updated_after").map_or(Some(1), |moment| Self::changed_since(moment))?;
                self.page((path, &asked), first..self.candidates + 1, |id| self.candidate(id), list)
            }
            ["notes"] => {
                let note = |id: u64| {
                    let application = (id * id + id / 7) % self.applications + 1;
                    json!({"id": id, "application_id": application, "body": format!("Note {id}: called, and left a message.")})
                };
                self.page((path, &asked), 1..self.candidates + 1, note, list)
            }
            ["resumes", candidate, _] => {
                let line = format!("This is the resume of Candidate {}.\n", id(candidate, self.files)?);
                let mut text = line.repeat(FILE_BYTES.div_ceil(line.len()));
                text.truncate(FILE_BYTES);
                Some(with_header(Response::new(Body::from(text)), CONTENT_TYPE, "text/plain"))
            }
            _ => None,
        }
    }

    /// The page of `ids` that is asked for, with a link to the next.
    fn page(
        &self,
        (path, asked): (&[&str], &HashMap<String, String>),
        ids: Range<u64>,
        row: impl Fn(u64) -> Value,
        envelope: impl Fn(Vec<Value>) -> Value,
    ) -> Option<Reply> {
        let first = asked.get("from").map_or(Some(0), |from| from.parse().ok())?.max(ids.start);
        let next = first.saturating_add(PAGE).min(ids.end);
        let page = reply(StatusCode::OK, envelope((first..next).map(row).collect()));
        let link = format!("<{}/{}?from={next}>; rel=\"next\"", self.url, path.join("/"));
        Some(if next < ids.end { with_header(page, LINK, &link) } else { page })
    }
}
