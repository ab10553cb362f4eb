//! Starting, listening and stopping.

use std::net::{SocketAddr, TcpListener};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::extract::Request;
use axum::middleware::from_fn_with_state;
use axum_server::Handle;
use axum_server::tls_rustls::{RustlsAcceptor, RustlsConfig};
use serde::Serialize;
use signal_hook::consts::{SIGINT, SIGTERM};
use tower::ServiceExt;
use transship_core::{Error, Result};
use transship_store::CredentialKind;

use crate::access::{Deed, perimeter};
use crate::address::{self, Address};
use crate::app::{App, Launch};
use crate::{api, jobs, pages};

const HOUR: Duration = Duration::from_secs(3600);
/// How long a connection may take over a request's headers.
const HEADER_PATIENCE: Duration = Duration::from_secs(30);
/// How long requests may go on once the server is told to stop.
const STOP_PATIENCE: Duration = Duration::from_secs(10);
const CERTIFICATE_PERIOD: Duration = Duration::from_secs(60);

#[derive(Serialize)]
pub struct Ready {
    pub url: String,
    /// Where it listens, which may differ from `url`.
    pub listen: SocketAddr,
    /// The one-time link that makes the first administrator, while there is none.
    pub setup: Option<String>,
}

/// Serves until SIGINT or SIGTERM.
pub fn serve(launch: Launch, ready: impl FnOnce(&Ready)) -> Result<()> {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let wanted = address::socket(&launch.options)?;
    let failed = |cause| Error::io("listen on", wanted, cause).hint("name another address with `--listen`");
    let listener = TcpListener::bind(wanted).map_err(failed)?;
    let listen = listener.local_addr().map_err(failed)?;
    let address = Address::new(&launch.options, listen)?;
    let app = App::new(launch, address)?;

    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(Error::system)?;
    let tls = runtime.block_on(certificate(&app))?;
    let stop = stop_on_signals()?;
    app.record(None, &Deed::of_shell("Starts the server", listen.to_string()))?;
    let setup = (!app.state.has_administrator()?).then(|| link(&app, CredentialKind::Setup, 24 * HOUR)).transpose()?;
    let outcome = runtime.block_on(async {
        let router = router(&app);
        jobs::start(&app).await?;
        ready(&Ready { url: app.address.origin.clone(), listen, setup });
        let handle: Handle<SocketAddr> = Handle::new();
        let answering = async {
            let outcome = answer(listener, tls, router, handle.clone()).await;
            stop.store(true, Relaxed);
            outcome
        };
        let stopping = async {
            while !stop.load(Relaxed) {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            handle.graceful_shutdown(Some(STOP_PATIENCE));
            jobs::stop(&app).await;
        };
        tokio::join!(answering, stopping).0.map_err(failed)
    });
    runtime.shutdown_background();
    outcome
}

/// A link that makes an administrator, or gives one a new password. The server may be running meanwhile.
pub fn recovery_link(launch: Launch) -> Result<String> {
    let address = Address::new(&launch.options, address::socket(&launch.options)?)?;
    let app = App::new(launch, address)?;
    app.record(None, &Deed::of_shell("Prints a link that makes an administrator", app.address.origin.clone()))?;
    link(&app, CredentialKind::Recovery, HOUR)
}

fn link(app: &App, kind: CredentialKind, life: Duration) -> Result<String> {
    Ok(format!("{}/setup?token={}", app.address.origin, app.state.new_link(kind, life)?.expose()))
}

/// A second signal ends the process at once.
fn stop_on_signals() -> Result<Arc<AtomicBool>> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_shutdown(signal, 1, stop.clone()).map_err(Error::system)?;
        signal_hook::flag::register(signal, stop.clone()).map_err(Error::system)?;
    }
    Ok(stop)
}

fn router(app: &App) -> Router {
    let api = api::router(app);
    let pages: Router = pages::routes(api.clone());
    let dispatch = move |request: Request| {
        let part = if api::has(request.uri().path()) { api.clone() } else { pages.clone() };
        part.oneshot(request)
    };
    Router::new().fallback(dispatch).layer(from_fn_with_state(app.clone(), perimeter))
}

/// The files are read again from time to time, so a renewed certificate needs no restart.
async fn certificate(app: &App) -> Result<Option<RustlsConfig>> {
    let files: Option<(PathBuf, PathBuf)> = app.options.tls.certificate.clone().zip(app.options.tls.key.clone());
    let Some((certificate, key)) = files else { return Ok(None) };
    let config = RustlsConfig::from_pem_file(&certificate, &key).await.map_err(|cause| {
        Error::usage(format!(
            "cannot use the certificate {} with the key {}: {cause}",
            certificate.display(),
            key.display()
        ))
        .hint("both must be PEM files, and the key must have no password")
    })?;
    let renewed = config.clone();
    tokio::spawn(async move {
        loop {
            tokio::time::sleep(CERTIFICATE_PERIOD).await;
            // Files that are half replaced leave the old certificate in use.
            let _ = renewed.reload_from_pem_file(&certificate, &key).await;
        }
    });
    Ok(Some(config))
}

async fn answer(
    listener: TcpListener,
    tls: Option<RustlsConfig>,
    router: Router,
    handle: Handle<SocketAddr>,
) -> std::io::Result<()> {
    let mut server = axum_server::from_tcp(listener)?.handle(handle).first_request_timeout(HEADER_PATIENCE);
    server.http_builder().http1().header_read_timeout(HEADER_PATIENCE);
    let service = router.into_make_service_with_connect_info::<SocketAddr>();
    match tls {
        Some(config) => server.acceptor(RustlsAcceptor::new(config)).serve(service).await,
        None => server.serve(service).await,
    }
}
