//! `cluster` and `--cluster`: which cluster a step goes to, and where `check` says that its streams will run.

use std::path::Path;
use std::sync::Arc;

use transship_core::Result;

use super::check::Explained;
use super::recipe::{Ingredients, Recipe};
use super::{Project, Resolved};
use crate::Step;
use crate::cluster::{ClusterOptions, Placement, Remote};
use crate::settings::node::{Node, Value};
use crate::settings::{Scope, from_node};

/// As a URL, these turn a cluster off.
const NO_CLUSTER: [&str; 4] = ["", "none", "local", "off"];

/// Lays one `cluster` over another. A text is the URL, so that it leaves the certificates as they are.
pub(super) fn overlay(layers: impl IntoIterator<Item = Node>) -> Option<Node> {
    let as_map = |node: Node| if matches!(node.value, Value::Text(_)) { node.under("url") } else { node };
    layers.into_iter().map(as_map).reduce(Node::merge).filter(|node| !node.is_null())
}

fn options(cluster: Option<&Node>, folder: &Path, scope: &mut Scope) -> Result<Option<ClusterOptions>> {
    let Some(node) = cluster else { return Ok(None) };
    let mut options: ClusterOptions = from_node(&scope.fill(node)?, "cluster", &[])?;
    options.tls.resolve_paths(folder);
    Ok(Some(options).filter(|options| !NO_CLUSTER.contains(&options.url.to_lowercase().as_str())))
}

/// `folder` is where the paths of the certificates start.
pub(super) fn remote(
    (cluster, folder): (Option<&Node>, &Path),
    ingredients: Ingredients,
    step: &Step,
    scope: &mut Scope,
) -> Result<Option<Arc<Remote>>> {
    let Some(options) = options(cluster, folder, scope)? else { return Ok(None) };
    Recipe::new(ingredients, step, scope).map(|(keys, recipe)| Some(Remote::new(options, keys, recipe)))
}

impl Project {
    /// Sends its steps to this scheduler, whatever the file says.
    pub fn use_cluster(&mut self, url: &str) {
        self.file.cluster = overlay(self.file.cluster.take().into_iter().chain([url.into()]));
    }

    pub(super) fn remote(&self, resolved: &Resolved, scope: &mut Scope) -> Result<Option<Arc<Remote>>> {
        let ingredients = Ingredients { file: Some(&self.file), written: &resolved.composed, is_placed: [true; 2] };
        remote((self.file.cluster.as_ref(), &self.file.folder), ingredients, &resolved.step, scope)
    }

    /// Nothing if there is no cluster. `steps` come with their paths.
    pub(super) fn placements<'a>(
        &self,
        steps: impl Iterator<Item = (&'a Resolved, &'a String)>,
        scope: &mut Scope,
    ) -> Result<Vec<Explained>> {
        let mut explained = Vec::new();
        if options(self.file.cluster.as_ref(), &self.file.folder, scope)?.is_none() {
            return Ok(explained);
        }
        for (Resolved { step, .. }, path) in steps {
            step.refuse_pipes()?;
            for (name, own) in step.effective_options() {
                let (place, why) = Placement::of(step, own).explained();
                let option = format!("{path}.streams.{name}.runs_on");
                explained.push(Explained { option, value: place.to_owned(), origin: why.to_owned() });
            }
        }
        Ok(explained)
    }
}
