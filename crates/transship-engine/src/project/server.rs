//! The project's `server`: where `transship serve` listens, and how people sign in.

use std::num::NonZeroU16;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::{Error, Result, Secret};
use transship_store::Role;

use super::Project;
use super::file::ProjectFile;
use super::values::{Fetching, Values};
use crate::settings::{Scope, from_node, variables_in, without_references};

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ServerOptions {
    /// The address and port to listen on, if not `127.0.0.1:8080`. Any but loopback needs `tls` or `behind_proxy`.
    pub listen: Option<String>,
    /// The address under which people reach it, such as `https://transship.example.com`.
    pub url: Option<String>,
    /// The certificate for HTTPS.
    pub tls: TlsOptions,
    /// Whether a proxy in front does the TLS. It allows plain HTTP on any address, and needs `url`.
    pub behind_proxy: bool,
    /// How many hours a person stays signed in, if not 12.
    pub session_hours: Option<u16>,
    /// How many jobs this server runs at once, if not 4. Endless ones do not count.
    pub max_runs: Option<NonZeroU16>,
    /// An OpenID Connect provider to sign in with.
    pub oidc: Option<OidcOptions>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TlsOptions {
    /// A PEM file with the server's certificate, and then those of the authorities between it and the root.
    #[serde(alias = "cert")]
    pub certificate: Option<PathBuf>,
    /// A PEM file with the certificate's private key.
    pub key: Option<PathBuf>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct OidcOptions {
    /// The provider's address, below which `/.well-known/openid-configuration` lies.
    pub issuer: String,
    /// The id under which the provider knows this server.
    pub client_id: String,
    /// The secret that goes with it, unless the client is a public one.
    #[schemars(with = "Option<String>")]
    pub client_secret: Option<Secret>,
    /// The scopes to ask for beside `openid`, `email` and `profile`.
    pub scopes: Vec<String>,
    /// The claim that lists a person's groups, if not `groups`. Dots lead into objects, as in `realm_access.roles`.
    pub groups_claim: Option<String>,
    /// Who gets which role: each has `group` or `email`, `role` and `environments`. Nobody else gets in.
    pub roles: Vec<RoleRule>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RoleRule {
    /// A group that the person must be in.
    pub group: Option<String>,
    /// The person's verified address, or `*@DOMAIN`.
    pub email: Option<String>,
    /// `viewer`, `operator` or `administrator`.
    pub role: Option<Role>,
    /// The environments that the role holds in, or `all`.
    pub environments: Vec<String>,
}

impl ProjectFile {
    /// Looks no reference up.
    pub(super) fn check_server(&self) -> Result<()> {
        let Some(node) = &self.server else { return Ok(()) };
        if variables_in(node).into_iter().next().is_some() {
            return Err(node
                .error("`server` takes no variables, since operators can change them")
                .hint("use ${env:NAME}"));
        }
        from_node::<ServerOptions>(&without_references(node), "server", &[]).map(drop)
    }
}

impl Project {
    pub fn server_options(&self) -> Result<ServerOptions> {
        self.file.check_server()?;
        let Some(node) = &self.file.server else { return Ok(ServerOptions::default()) };
        let values = Values::new(&self.file, Some(self.state()), Fetching::Never);
        let mut scope = Scope::of_project(values);
        let options =
            scope.fill_option("server", node).and_then(|filled| from_node::<ServerOptions>(&filled, "server", &[]));
        let mut options = options.map_err(|error: Error| error.rewritten(|text| scope.mask(text)))?;
        for path in [&mut options.tls.certificate, &mut options.tls.key].into_iter().flatten() {
            *path = self.file.folder.join(&*path);
        }
        Ok(options)
    }
}
