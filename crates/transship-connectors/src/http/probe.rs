//! Asks an API one harmless thing, to see whether it can be reached and takes the credentials.

use std::sync::Arc;

use reqwest::StatusCode;
use transship_core::{Memory, Result};

use super::client::{Client, Failure, Request, header};
use crate::Connection;

/// It sends one GET: that of the first stream that needs no other's rows, or else of where the first is written to.
pub fn probe(connection: &Connection, memory: Option<Arc<dyn Memory>>) -> Result<()> {
    let client = Client::new(connection, memory)?.with_retries(0);
    client.prepare()?;
    let mut streams = connection.streams.values();
    let read = streams.find_map(|own| Some((own.get.as_deref().filter(|path| !path.contains('{'))?, own)));
    let written = connection.streams.values().find_map(|own| own.post.as_deref().filter(|path| !path.contains('{')));
    let mut url = client.resolve(read.map(|(path, _)| path).or(written).unwrap_or_default())?;
    for (name, value) in read.iter().flat_map(|(_, own)| &own.params) {
        super::template::set_param(&mut url, name, Some(value.as_str()));
    }
    let mut request = Request::get(client.with_params(url));
    for (name, value) in read.iter().flat_map(|(_, own)| &own.headers) {
        request.headers.extend([header(name, value)?]);
    }
    // A place that is only written to need not have anything to read.
    let is_answered = |status: StatusCode| {
        read.is_none() && [400, 404, 405, 422].contains(&status.as_u16()) && !connection.streams.is_empty()
    };
    match client.call(&request, |_| Ok(())) {
        Err(Failure::Refused(status, _)) if is_answered(status) => Ok(()),
        outcome => Ok(outcome?),
    }
}
