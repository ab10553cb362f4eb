//! Where a project's master key and secrets are kept.

use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;
use transship_core::Secret;

#[derive(Debug, Clone, Default)]
pub struct KeyOptions {
    pub master_key: MasterKeyOptions,
    pub secrets: SecretsOptions,
    pub vault: VaultOptions,
}

/// The service that keeps the master key, in place of `TRANSSHIP_KEY` and the key file.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MasterKeyOptions {
    /// The name of a key in Vault's Transit engine.
    pub vault: Option<String>,
    /// Where the Transit engine is mounted, if not at `transit`.
    pub mount: Option<String>,
    /// A symmetric key in AWS KMS: its id, its ARN or `alias/NAME`.
    pub kms: Option<String>,
    /// The KMS key's region, if its ARN, `AWS_REGION` or `AWS_DEFAULT_REGION` does not give it.
    pub region: Option<String>,
    /// The address of KMS, if it is not AWS's own, `AWS_ENDPOINT_URL_KMS` or `AWS_ENDPOINT_URL`.
    pub endpoint: Option<String>,
}

/// The service that keeps the values of `${secret:NAME}`, in place of the project's state.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SecretsOptions {
    /// The path of an entry in Vault's KV v2 engine, such as `shop/${run:env}`. Each of its fields is a secret.
    pub vault: Option<String>,
    /// Where the KV engine is mounted, if not at `secret`.
    pub mount: Option<String>,
}

/// How HashiCorp Vault is reached.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct VaultOptions {
    /// The server's address, if it is not `VAULT_ADDR`.
    pub url: Option<String>,
    /// The token, if it is not in `VAULT_TOKEN` or `~/.vault-token`.
    #[schemars(with = "Option<String>")]
    pub token: Option<Secret>,
    /// The namespace, if it is not `VAULT_NAMESPACE`.
    pub namespace: Option<String>,
    /// A PEM file of the authorities to trust instead of the system's, if it is not `VAULT_CACERT`.
    pub ca_file: Option<PathBuf>,
}

/// An environment variable. An empty one counts as not set.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var_os(name).filter(|value| !value.is_empty()).map(|value| value.to_string_lossy().into_owned())
}
