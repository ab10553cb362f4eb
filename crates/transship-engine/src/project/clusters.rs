//! Checks the Hadoop settings of a project's connections, and says where each property comes from.

use transship_connectors::hadoop::{self, Property};
use transship_core::{Result, without_passwords};

use super::check::{Checked, Explained};
use super::{Project, Resolved};
use crate::Connection;
use crate::settings::Scope;

impl Project {
    /// `steps` come with their paths. Properties that several connections share are listed under the first.
    pub(super) fn check_clusters<'a>(
        &self,
        steps: impl Iterator<Item = (&'a Resolved, &'a String)>,
        scope: &mut Scope,
        checked: &mut Checked,
    ) -> Result<()> {
        let mut connections: Vec<(String, Connection)> = Vec::new();
        for (Resolved { step, .. }, path) in steps {
            connections.extend([(format!("{path}.from"), step.from.clone()), (format!("{path}.to"), step.to.clone())]);
        }
        let has_files = |name: &&String| self.file.named(name).is_ok_and(|node| node.get("hadoop_conf").is_some());
        // One that no step uses may need a variable that this environment lacks.
        let named = |name: &String| Some((name.clone(), self.named_connection(name, scope).ok()?));
        connections.extend(self.file.connections.keys().filter(has_files).filter_map(named));
        let mut listed = Vec::new();
        for (path, connection) in &connections {
            let (properties, notice) = hadoop::check(connection)?;
            checked.notices.extend(notice.filter(|notice| !checked.notices.contains(notice)));
            let settings = (&connection.hadoop_conf, &connection.hadoop);
            if properties.all.is_empty() || listed.contains(&settings) {
                continue;
            }
            listed.push(settings);
            let prefix = format!("{path}.hadoop.");
            checked
                .options
                .retain(|own| own.option.strip_prefix(&prefix).is_none_or(|name| properties.get(name).is_none()));
            for (name, Property { value, origin, is_secret }) in properties.all {
                let value = if is_secret { "***".to_owned() } else { without_passwords(&scope.mask(&value)) };
                checked.options.push(Explained {
                    option: format!("{path}.hadoop.{name}"),
                    value,
                    origin: origin.to_string(),
                });
            }
        }
        Ok(())
    }
}
