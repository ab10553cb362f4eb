//! A broker's certificate is always checked.

use std::path::Path;
use std::sync::Arc;

use rustls::crypto::aws_lc_rs;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use transship_core::{Error, Result};

use crate::http::Tls;
use crate::postgres::tls::{certificates, unreadable};

pub fn client_config(tls: &Tls) -> Result<Arc<ClientConfig>> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    roots.add_parsable_certificates(tls.ca_file.as_deref().map(certificates).transpose()?.unwrap_or_default());
    let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
    let builder = builder.with_safe_default_protocol_versions().map_err(Error::system)?.with_root_certificates(roots);
    let Some(chain) = &tls.cert_file else { return Ok(Arc::new(builder.with_no_client_auth())) };
    let key: &Path = tls.key_file.as_ref().unwrap_or(chain);
    let secret = PrivateKeyDer::from_pem_file(key).map_err(|cause| unreadable(key, cause))?;
    builder.with_client_auth_cert(certificates(chain)?, secret).map(Arc::new).map_err(|cause| unreadable(key, cause))
}
