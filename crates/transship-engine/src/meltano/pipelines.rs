//! Jobs and schedules as pipelines.

use super::files::Meltano;
use super::plugin::{EXTRACTORS, LOADERS};
use super::state::States;
use super::{Gaps, items, list, named, string, text};
use crate::settings::node::{Map, Node};

const UNTIL_MAPPED: &str = "Its step has `when: false` until you give it options that do the same";
const INTERVALS: [(&str, &str); 7] = [
    ("@hourly", "0 * * * *"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@weekly", "0 0 * * 0"),
    ("@monthly", "0 0 1 * *"),
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
];

/// A step: an extractor and its loader.
#[derive(Clone)]
pub struct Route {
    pub pipeline: String,
    pub extractor: String,
    pub loader: Option<String>,
    /// Whether a mapper stands between them, which may be what keeps private values out.
    pub is_mapped: bool,
    /// A schedule without a job keeps its state under its own name.
    pub state_id: Option<String>,
}

impl Route {
    fn new(pipeline: Option<&str>, extractor: &str, loader: Option<&str>) -> Self {
        let (extractor, loader) = (extractor.to_owned(), loader.map(str::to_owned));
        let route = Self { pipeline: String::new(), extractor, loader, is_mapped: false, state_id: None };
        Self { pipeline: pipeline.map_or_else(|| route.step(), str::to_owned), ..route }
    }

    /// As in Meltano's state ids.
    pub fn step(&self) -> String {
        format!("{}-to-{}", self.extractor, self.loader.as_deref().unwrap_or("files"))
    }
}

fn of_job(meltano: &Meltano, name: &str, job: &Node, gaps: &mut Gaps) -> Vec<Route> {
    let is = |kind: &str, word: &str| named(meltano.plugins(kind), word).is_some();
    let tasks = list(job, "tasks").iter().flat_map(items).filter_map(|task| task.text("a task").ok());
    let (mut routes, mut open) = (Vec::<Route>::new(), None::<Route>);
    for word in tasks.flat_map(str::split_whitespace) {
        match open.take() {
            _ if is(EXTRACTORS, word) => open = Some(Route::new(Some(name), word, None)),
            Some(route) if is(LOADERS, word) => routes.push(Route { loader: Some(word.to_owned()), ..route }),
            Some(route) => {
                gaps.insert(format!("the mapping {word} in the job {name}. {UNTIL_MAPPED}"));
                open = Some(Route { is_mapped: true, ..route });
            }
            None => _ = gaps.insert(format!("the task {word} of the job {name}")),
        }
    }
    routes
}

/// Also gives each scheduled pipeline's `schedule`.
pub fn routes(meltano: &Meltano, states: &States, gaps: &mut Gaps) -> (Vec<Route>, Map) {
    let with_name = |key| list(&meltano.manifest, key).iter().filter_map(|own| Some((text(own, "name")?, own)));
    let mut routes: Vec<Route> = with_name("jobs").flat_map(|(name, job)| of_job(meltano, name, job, gaps)).collect();
    let mut schedules = Map::new();
    for (name, schedule) in with_name("schedules") {
        if let Some(extractor) = text(schedule, "extractor") {
            routes.push(Route {
                state_id: Some(name.to_owned()),
                ..Route::new(Some(name), extractor, text(schedule, "loader"))
            });
        }
        let unsupported = [
            ("env", !super::entries(schedule, "env").is_empty()),
            ("transform", text(schedule, "transform").is_some_and(|own| own != "skip")),
        ];
        gaps.extend(unsupported.iter().filter(|(_, is)| *is).map(|(key, _)| format!("`{key}` of the schedule {name}")));
        let (pipeline, interval) =
            (text(schedule, "job").unwrap_or(name), text(schedule, "interval").unwrap_or("@none"));
        let cron = INTERVALS.iter().find(|(own, _)| *own == interval).map_or(interval, |(_, cron)| cron);
        if schedules.contains_key(pipeline) || !routes.iter().any(|route| route.pipeline == pipeline) {
            gaps.insert(format!("the schedule {name}, whose job has another schedule or no step"));
        } else if !cron.starts_with('@') {
            let own = string(cron).under("cron").merge(string("UTC").under("zone"));
            schedules.insert(pipeline.to_owned(), own.under("schedule"));
        }
    }
    let names = |kind| meltano.plugins(kind).iter().filter_map(|own| text(own, "name")).collect::<Vec<_>>();
    let loaders: Vec<Option<&str>> = Some(names(LOADERS))
        .filter(|all| !all.is_empty())
        .map_or(vec![None], |all| all.into_iter().map(Some).collect());
    // What was run by hand shows in the states. Any other extractor is offered to every loader.
    for extractor in names(EXTRACTORS) {
        let pairs = loaders.iter().map(|loader| Route::new(None, extractor, *loader));
        let has_run = |route: &Route| states.ids().any(|id| id.split(':').any(|part| part == route.step()));
        let is_placed =
            routes.iter().any(|route| route.extractor == extractor) || pairs.clone().any(|route| has_run(&route));
        let is_new = |route: &Route| routes.iter().all(|known| known.step() != route.step());
        let new: Vec<Route> = pairs.filter(|route| is_new(route) && (!is_placed || has_run(route))).collect();
        let is_mapped = !meltano.plugins("mappers").is_empty();
        let doubt = |route: &Route| format!("any mapping that {} was run with. {UNTIL_MAPPED}", route.step());
        gaps.extend(new.iter().filter(|_| is_mapped).map(doubt));
        routes.extend(new.into_iter().map(|route| Route { is_mapped, ..route }));
    }
    for (at, route) in routes.iter().enumerate().filter(|(_, route)| route.state_id.is_none()) {
        if routes[..at].iter().any(|other| other.step() == route.step() && other.pipeline != route.pipeline) {
            gaps.insert(format!("the one state that several jobs share for {}; each step has its own", route.step()));
        }
    }
    (routes, schedules)
}
