//! Without transactions, each try at a part has a hidden collection of its own. The host gathers those that count.

use mongodb::bson::doc;
use transship_core::{Error, Fence, Guests, Kind, Load, Result, Staged, Stager, Target, id};

use super::Collections;
use super::ledger::Entry;

impl Guests for Collections {
    fn sees(&self, target: &Target, fence: &Fence) -> Result<bool> {
        match Entry::new(&self.server, target).check(fence) {
            Err(error) if error.kind() == Kind::Superseded => Ok(false),
            checked => checked.map(|()| true),
        }
    }

    fn invite(&self, load: &Load) -> Result<String> {
        self.first_id(load).map(|first_id| first_id.to_string())
    }

    fn stage_as_guest<'a>(&'a self, load: &'a Load, invitation: &str, part: usize) -> Result<Box<dyn Stager + 'a>> {
        let entry = Entry::new(&self.server, &load.target);
        entry.check(&load.fence)?;
        let own = format!("{}_{}", entry.staging(&load.fence), id::random()?);
        self.create_staging(load, &own)?;
        Ok(self.loader(load, part, own, invitation.parse().map_err(Error::system)?))
    }

    fn dismiss(&self, load: &Load, _: &str, parts: Option<&[Staged]>) -> Result<()> {
        let staging = Entry::new(&self.server, &load.target).staging(&load.fence);
        for own in parts.into_iter().flatten().flat_map(|part| &part.files) {
            let merge = doc! { "$merge": { "into": &staging, "whenMatched": "fail" } };
            self.server
                .run(doc! { "aggregate": own, "pipeline": [merge], "cursor": {}, "writeConcern": { "w": 1 } })?;
            self.server.drop_collection(own)?;
        }
        Ok(())
    }
}
