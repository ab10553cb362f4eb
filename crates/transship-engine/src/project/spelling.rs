//! Finds typos in the parts of the file that a command does not use: other steps, connections and environments.

use transship_core::Result;

use super::file::{ProjectFile, pipeline_parts};
use super::mappings::Section;
use crate::settings::node::{Node, Value};
use crate::settings::{check_spelling, without_references};

impl ProjectFile {
    /// Looks no reference up.
    pub(super) fn check_spelling(&self) -> Result<()> {
        self.refuse_stray_variables()?;
        let declared = self.written.get("vars").cloned().unwrap_or_default().entries("vars")?;
        if let Some((name, node)) = declared.iter().find(|(name, _)| self.mappings.flags.contains_key(*name)) {
            return Err(node.error(format!("{name} is both a variable and a flag of `mappings`")).hint("remove one"));
        }
        self.connections.iter().try_for_each(|(name, node)| self.check_connection(name, node))?;
        let environments = self.written.get("environments").cloned().unwrap_or_default().entries("environments")?;
        [&self.written].into_iter().chain(environments.values()).try_for_each(|layer| self.check_layer(layer))
    }

    /// What a layer names may be in an environment other than this one, so only its own options are looked at.
    fn check_layer(&self, layer: &Node) -> Result<()> {
        let section = |key: &str| layer.get(key).cloned().unwrap_or_default().entries(key);
        Section::of(&layer.get("mappings").cloned().unwrap_or_default())?.check_spelling()?;
        let mut connections: Vec<(String, Node)> = section("connections")?.into_iter().collect();
        for pipeline in section("pipelines")?.values() {
            let [steps, ..] = pipeline_parts(pipeline)?;
            for step in steps.entries("steps")?.values() {
                check_spelling(step, "")?;
                let side = |side: &str| Some((side.to_owned(), step.get(side)?.clone()));
                connections.extend(["from", "to"].into_iter().filter_map(side));
            }
        }
        connections.iter().filter(|(_, node)| matches!(node.value, Value::Map(_))).try_for_each(|(name, node)| {
            let mut own = without_references(node);
            own.take("use");
            self.check_connection(name, &own)
        })
    }
}
