//! The project's master keys, and the state as a whole.

use std::path::Path;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use transship_connectors::fault::{self, Point};
use transship_core::{Error, Result, Secret};
use transship_store::{KeyOptions, Keys, State, StatePlace, VaultOptions};

use super::file::ProjectFile;
use super::values::{Fetching, Values};
use super::{DEFAULT_ENVIRONMENT, Project, Surroundings};
use crate::attachments;
use crate::settings::node::Node;
use crate::settings::{Scope, cascade, from_node};

impl ProjectFile {
    pub(super) fn section<T: DeserializeOwned + Default>(&self, key: &str, node: Option<&Node>) -> Result<T> {
        let mut scope = Scope::of_project(Values::new(self, None, Fetching::Never));
        let options = node.map(|node| from_node(&scope.fill(node)?, key, &[])).transpose();
        options.map(Option::unwrap_or_default).map_err(|error: Error| error.rewritten(|text| scope.mask(text)))
    }

    pub(super) fn state_place(&self) -> Result<StatePlace> {
        let Some(node) = &self.state else { return Ok(StatePlace::Project) };
        let mut scope = Scope::of_project(Values::new(self, None, Fetching::Never));
        let filled = self.connection(node, 0).and_then(|node| scope.fill(&node));
        let place = filled.and_then(|node| StatePlace::of(cascade::connection(&node, "state")?, &self.folder));
        place.map_err(|error| error.at(node.origin.clone()).rewritten(|text| scope.mask(text)))
    }

    pub(super) fn keys(&self) -> Result<Keys> {
        let mut options = KeyOptions {
            master_key: self.section("master_key", self.master_key.as_ref())?,
            secrets: self.section("secrets", self.secrets.as_ref())?,
            vault: VaultOptions::default(),
        };
        let sections = [
            (
                &self.master_key,
                options.master_key.vault.is_some() != options.master_key.kms.is_some(),
                "master_key takes either `vault` or `kms`",
            ),
            (&self.secrets, options.secrets.vault.is_some(), "secrets takes `vault`, the path of an entry there"),
        ];
        if let Some((Some(node), _, rule)) = sections.iter().find(|(node, is_clear, _)| node.is_some() && !is_clear) {
            return Err(node.error(rule));
        }
        // An environment that does without Vault need not have its token.
        let vault = self.section("vault", self.vault.as_ref());
        let uses_vault = options.master_key.vault.is_some() || options.secrets.vault.is_some();
        options.vault = if uses_vault { vault? } else { vault.unwrap_or_default() };
        options.vault.ca_file = options.vault.ca_file.map(|path| self.folder.join(path));
        Keys::new(options)
    }
}

impl Project {
    /// Gives every environment's data key a new master key, and says where the new keys are.
    pub fn rotate_key(around: &Surroundings) -> Result<Vec<String>> {
        let file = ProjectFile::read(around)?;
        let keys_of = |environment: &str| file.in_environment(environment, around.variables)?.keys();
        let state = State::open_sealed(
            &file.state_place()?,
            &file.working_folder(),
            &file.environment,
            Arc::new(file.keys()?),
        )?;
        let homes = state.rotate(keys_of, || fault::pass(Point::BeforeDecision))?;
        fault::pass(Point::AfterDecision);
        Ok(homes)
    }

    /// In a project, the key that opens it. With `all`, every key on this machine.
    pub fn export_key(around: &Surroundings, all: bool) -> Result<Secret> {
        if all || !Self::exists(around.folder) {
            return Keys::from_environment()?.export(all);
        }
        Self::open(around)?.state.export_key()
    }

    /// Forgets all that is kept for an environment, also for one that has been taken out of the file. Gives the number
    /// of its attachments.
    pub fn erase(around: &Surroundings) -> Result<u64> {
        let common = ProjectFile::read(&Surroundings { environment: DEFAULT_ENVIRONMENT, ..*around })?;
        let files = Self::erase_with(common.clone(), around)?;
        common.forget_environment(around.environment).map(|()| files)
    }

    fn erase_with(common: ProjectFile, around: &Surroundings) -> Result<u64> {
        if ProjectFile::read(around).is_err_and(|error| error.is_absent()) {
            // Its master key may be in a service that the file no longer names.
            let keys = Arc::new(Keys::from_environment()?);
            let state = Arc::new(State::open_sealed(
                &common.state_place()?,
                &common.working_folder(),
                around.environment,
                keys.clone(),
            )?);
            if state.is_used()? || common.added_environments()?.iter().any(|(name, _)| name == around.environment) {
                return Self { file: common, keys, state, fetched: Default::default() }.erase_all();
            }
        }
        Self::open(around)?.erase_all()
    }

    /// The attachments go first, since only the state knows them.
    fn erase_all(&self) -> Result<u64> {
        let named = |name: &str| self.named_connection(name, &mut self.scope()).ok();
        let erase = || attachments::erase(&self.state, &self.home().context(1), named);
        let lock = self.state.keep_others_out()?;
        let files = attachments::sign(&self.state).exists().then(erase).transpose().map_err(|error| {
            let sign = attachments::sign(&self.state);
            error
                .hint("the state is kept, since only it knows the environment's attachments")
                .hint(format!("to erase it and leave those, first remove {}", sign.display()))
        })?;
        drop(lock);
        self.state.erase().map(|()| files.unwrap_or(0))
    }

    /// Works also when the present state cannot be opened.
    pub fn restore(around: &Surroundings, backup: &Path, may_replace: bool) -> Result<()> {
        let file = ProjectFile::read(around)?;
        State::restore(
            (&file.state_place()?, &file.working_folder()),
            &file.environment,
            &Arc::new(file.keys()?),
            backup,
            may_replace,
        )
    }
}
