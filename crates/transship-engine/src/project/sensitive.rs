//! `discover --sensitive`: proposes `protect` for each stream, from its columns' names and first values.

use indexmap::IndexMap;
use serde::Serialize;
use transship_connectors::Context;
use transship_core::{Error, Nested, Reading, Result, Stream, Wishes, names, parallel};
use transship_transform::protect::{Rule, Sensor};

use super::Surroundings;
use crate::home::Home;
use crate::protect::{Censor, refuse_personal_name};
use crate::sources::Listed;
use crate::{Connection, Engine};

/// It has no value in it.
#[derive(Debug, Serialize)]
pub struct Proposal {
    pub name: String,
    pub protect: IndexMap<String, String>,
    /// For each column that is not to be kept, why.
    pub reasons: IndexMap<String, String>,
    /// Why this stream cannot be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

impl Proposal {
    fn new(name: String, sensor: Result<Sensor>) -> Self {
        let mut censor = Censor::default();
        censor.allow_name(&name);
        let (mut protect, mut reasons) =
            (IndexMap::from([("*".to_owned(), Rule::Drop.name().to_owned())]), IndexMap::new());
        let findings = sensor.iter().flat_map(Sensor::findings);
        // A rule cannot name the others, and `*` drops them.
        for finding in findings.filter(|own| !own.path.contains(['*', '[']) && !own.path.contains("${")) {
            protect.insert(finding.path.clone(), finding.rule.name().to_owned());
            reasons.extend(finding.reason.map(|reason| (finding.path, reason)));
        }
        Self { error: sensor.err().map(|error| error.rewritten(|text| censor.apply(text))), name, protect, reasons }
    }
}

fn sense(mut reading: Box<dyn Reading>) -> Result<Sensor> {
    reading.settle(0)?;
    let (schema, mut sensor) = (reading.schema(), Sensor::default());
    let columns = names::of(schema.fields());
    if columns.iter().any(|name| Sensor::is_like_value(name)) {
        return Err(Error::data("the names of its columns look like values, so they are not shown")
            .hint("if the file has no header, give its connection `csv: {header: false}`"));
    }
    columns.iter().for_each(|name| sensor.name(name));
    for split in reading.splits() {
        let read = reading.read(&split, &mut |chunk| {
            sensor.observe(&chunk.rows)?;
            if sensor.is_full() { Err(Error::cancelled()) } else { Ok(()) }
        });
        if sensor.is_full() {
            break;
        }
        read?;
    }
    Ok(sensor)
}

fn of_source(connection: &Connection, context: &Context) -> Result<Vec<Proposal>> {
    let (listed, wishes) =
        (Listed::connect(connection, context)?, Wishes { verbatim: true, nested: Nested::Json, ..Wishes::default() });
    listed.streams.iter().try_for_each(|stream| refuse_personal_name(&stream.name.to_string()))?;
    let propose = |stream: &Stream| {
        Ok(Proposal::new(stream.name.to_string(), listed.source.open(stream, &wishes).and_then(sense)))
    };
    parallel::map(&listed.streams, context.threads, propose)
}

impl Engine {
    /// For a connection that is given by its name, URL or path. A tap is judged by the names in its catalog.
    pub fn discover_sensitive(&self, name: &str, around: &Surroundings) -> Result<Vec<Proposal>> {
        let Some(project) = around.project()? else {
            return of_source(&Connection::new(name), &Home::outside_project()?.context(self.threads()));
        };
        let mut scope = project.scope();
        let proposals = project.named_connection(name, &mut scope).and_then(|connection| match connection.tap {
            None => of_source(&connection, &project.home().context(self.threads())),
            Some(_) => {
                let by_names = |stream: crate::Discovered| {
                    let mut sensor = Sensor::default();
                    stream.columns.keys().for_each(|name| sensor.name(name));
                    Proposal::new(stream.name, Ok(sensor))
                };
                Ok(self.discover_in(&connection, &project.home())?.into_iter().map(by_names).collect())
            }
        });
        let mask = |error: Error| error.rewritten(|text| scope.mask(text));
        Ok(proposals.map_err(mask)?.into_iter().map(|own| Proposal { error: own.error.map(mask), ..own }).collect())
    }
}
