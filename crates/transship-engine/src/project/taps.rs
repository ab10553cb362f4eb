//! What a project knows of its taps besides their runs: first bookmarks, and the log of their catalogs.

use serde_json::value::RawValue;
use transship_core::{Error, Result};
use transship_store::StreamRecord;

use super::Project;
use crate::singer::seed_id;

impl Project {
    /// Gives a step's tap a state to start from. It counts for the streams that have no bookmark, until a run finishes.
    pub fn seed_bookmark(&self, pipeline: &str, step: &str, state: &str) -> Result<()> {
        let state: &RawValue =
            serde_json::from_str(state).map_err(|cause| Error::usage(format!("the state is not JSON: {cause}")))?;
        let mut compact = Vec::new();
        transship_formats::json::minify(state.get().as_bytes(), &mut compact);
        let position = Some(String::from_utf8_lossy(&compact).into_owned());
        let record = StreamRecord { position, is_sealed: true, ..StreamRecord::default() };
        self.state.record_streams(&[(seed_id(pipeline, step), record, Vec::new())])
    }

    pub fn is_tap(&self, connection: &str) -> bool {
        self.file.has_connection(connection)
            && self.file.named(connection).is_ok_and(|own| own.get("tap").is_some_and(|tap| !tap.is_null()))
    }
}
