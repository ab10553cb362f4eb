//! Other processes stage in the same folder. Each try at a part names its files anew, and only receipts count.

use transship_core::{Error, Fence, Guests, Kind, Load, Result, Stager, Target, id};

use super::Folder;

impl Guests for Folder {
    fn sees(&self, target: &Target, fence: &Fence) -> Result<bool> {
        match self.folder(&target.name).check(&fence.0) {
            Err(error) if error.kind() == Kind::Superseded => Ok(false),
            checked => checked.map(|()| true),
        }
    }

    fn invite(&self, load: &Load) -> Result<String> {
        serde_json::to_string(&self.output(load).csv.delimiter).map_err(Error::system)
    }

    fn stage_as_guest<'a>(&'a self, load: &'a Load, invitation: &str, part: usize) -> Result<Box<dyn Stager + 'a>> {
        let mut output = self.output(load);
        output.csv.delimiter = serde_json::from_str(invitation).map_err(Error::system)?;
        self.writer(load, (part, format!("-{}", id::random()?)), output)
    }
}
