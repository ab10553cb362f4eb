//! `sslmode`, with the meanings that libpq gives it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::client::{verify_server_cert_signed_by_trust_anchor, verify_server_name};
use rustls::crypto::{WebPkiSupportedAlgorithms, aws_lc_rs, verify_tls12_signature, verify_tls13_signature};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;
use transship_core::{Error, Result, names};

const MODES: [&str; 6] = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];

pub struct Tls {
    mode: String,
    root: Option<PathBuf>,
    identity: Option<(PathBuf, PathBuf)>,
}

pub fn unreadable(path: &Path, cause: impl std::fmt::Display) -> Error {
    Error::usage(format!("cannot use {} for TLS: {cause}", path.display()))
        .hint("it must be a PEM file, and a key must have no passphrase")
}

pub fn certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    CertificateDer::pem_file_iter(path).and_then(Iterator::collect).map_err(|cause| unreadable(path, cause))
}

impl Tls {
    pub fn new(mode: &str, root: Option<String>, certificate: Option<String>, key: Option<String>) -> Result<Self> {
        if !MODES.contains(&mode) {
            return Err(Error::usage("sslmode has a value that is not known").hint(names::suggest(mode, &MODES)));
        }
        let or_default = |given: Option<String>, name: &str| {
            given.map(PathBuf::from).or_else(|| {
                dirs::home_dir().map(|home| home.join(".postgresql").join(name)).filter(|path| path.exists())
            })
        };
        let uses_system = root.as_deref() == Some("system");
        Ok(Self {
            mode: if uses_system && mode != "disable" { "verify-full" } else { mode }.to_owned(),
            root: or_default(root, "root.crt").filter(|_| !uses_system),
            identity: or_default(certificate, "postgresql.crt").zip(or_default(key, "postgresql.key")),
        })
    }

    pub fn negotiation(&self) -> SslMode {
        match self.mode.as_str() {
            "disable" => SslMode::Disable,
            "allow" | "prefer" => SslMode::Prefer,
            _ => SslMode::Require,
        }
    }

    pub fn connector(&self) -> Result<MakeRustlsConnect> {
        let trusted = match (self.mode.as_str(), &self.root) {
            ("disable" | "allow" | "prefer", _) | ("require", None) => None,
            (_, Some(path)) => Some(certificates(path)?),
            // Anyone can get a certificate from a public authority, so the name must be checked too.
            ("verify-ca", None) => {
                return Err(Error::usage("sslmode=verify-ca needs the authority's certificate")
                    .hint("add sslrootcert=FILE, or use verify-full"));
            }
            (_, None) => Some(rustls_native_certs::load_native_certs().certs),
        };
        let (provider, verifier) =
            (Arc::new(aws_lc_rs::default_provider()), Verifier::new(trusted, self.mode == "verify-full"));
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()
            .map_err(Error::system)?;
        let builder = builder.dangerous().with_custom_certificate_verifier(Arc::new(verifier));
        let mut config = match &self.identity {
            None => builder.with_no_client_auth(),
            Some((chain, key)) => {
                let secret = PrivateKeyDer::from_pem_file(key).map_err(|cause| unreadable(key, cause))?;
                builder.with_client_auth_cert(certificates(chain)?, secret).map_err(|cause| unreadable(key, cause))?
            }
        };
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(MakeRustlsConnect::new(config))
    }
}

#[derive(Debug)]
pub struct Verifier {
    /// `None` encrypts without checking who answers.
    trusted: Option<Vec<CertificateDer<'static>>>,
    roots: RootCertStore,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl Verifier {
    pub fn new(trusted: Option<Vec<CertificateDer<'static>>>, checks_name: bool) -> Self {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(trusted.iter().flatten().cloned());
        Self {
            trusted,
            roots,
            checks_name,
            algorithms: aws_lc_rs::default_provider().signature_verification_algorithms,
        }
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        own: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        _: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(trusted) = &self.trusted else { return Ok(ServerCertVerified::assertion()) };
        let parsed = ParsedCertificate::try_from(own)?;
        // A self-signed server's certificate is trusted by naming it as the root.
        if !trusted.iter().any(|root| root == own) {
            verify_server_cert_signed_by_trust_anchor(&parsed, &self.roots, intermediates, now, self.algorithms.all)?;
        }
        if self.checks_name {
            verify_server_name(&parsed, name)?;
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, own, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        own: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, own, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
