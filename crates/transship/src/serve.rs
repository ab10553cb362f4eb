//! `serve`: the console, the HTTP API and the scheduler.

use std::io::Write;
use std::num::NonZeroU16;
use std::path::{Path, PathBuf};

use clap::Args;
use serde_json::json;
use transship_core::{Error, Result};
use transship_engine::{Engine, Project, ServerOptions, Surroundings};
use transship_server::{Launch, Ready};

use crate::arguments::Global;
use crate::project::answer;
use crate::{log, memory};

#[derive(Args, Default)]
pub struct Serve {
    /// Where to listen. Any address but loopback needs TLS, or --behind-proxy [default: 127.0.0.1:8080]
    #[arg(long, value_name = "ADDRESS")]
    listen: Option<String>,
    /// The address under which people reach it, such as https://transship.example.com
    #[arg(long, value_name = "URL")]
    url: Option<String>,
    /// A PEM file with the certificate for HTTPS, and its chain
    #[arg(long, value_name = "FILE", alias = "tls-certificate")]
    tls_cert: Option<PathBuf>,
    /// A PEM file with the certificate's private key
    #[arg(long, value_name = "FILE")]
    tls_key: Option<PathBuf>,
    /// Allow plain HTTP on any address, since a proxy in front does the TLS. Needs --url
    #[arg(long)]
    behind_proxy: bool,
    /// How many jobs to run at once. Endless ones do not count [default: 4]
    #[arg(long, value_name = "N")]
    max_runs: Option<NonZeroU16>,
    /// Only print a one-time link that makes an administrator, or gives one a new password
    #[arg(long)]
    recover: bool,
}

impl Serve {
    pub fn at(listen: &str) -> Self {
        Self { listen: Some(listen.to_owned()), ..Self::default() }
    }

    /// Flags come before the project's `server`.
    fn over(&self, mut options: ServerOptions) -> ServerOptions {
        options.listen = self.listen.clone().or(options.listen);
        options.url = self.url.clone().or(options.url);
        options.tls.certificate = self.tls_cert.clone().or(options.tls.certificate);
        options.tls.key = self.tls_key.clone().or(options.tls.key);
        options.max_runs = self.max_runs.or(options.max_runs);
        options.behind_proxy |= self.behind_proxy;
        options
    }
}

pub fn run(serve: &Serve, folder: &Path, global: &Global, engine: Engine) -> Result<()> {
    let advised = |error: Error| match Project::exists(folder) {
        true => error,
        false => error.hint("to make a project here, run `transship init`; to look around, `transship demo --serve`"),
    };
    let around = Surroundings { folder, ..global.surroundings(&[]) };
    let options = serve.over(Project::open(&around).map_err(advised)?.server_options()?);
    let logging = global.clone();
    let launch = Launch {
        folder: folder.to_owned(),
        home: global.environment().to_owned(),
        engine,
        options,
        log: Box::new(move |notice| log::notice(&logging, notice)),
    };
    if serve.recover {
        let link = transship_server::recovery_link(launch)?;
        return answer(global, &json!({"status": "done", "setup": link}), [link.clone()]);
    }
    memory::keep_within(global.memory.as_u64());
    transship_server::serve(launch, |ready| announce(ready, global))
}

/// Also when told to be quiet, since nobody gets in without the link.
fn announce(Ready { url, listen, setup }: &Ready, global: &Global) {
    let _ = answer(global, &json!({"status": "serving", "url": url, "listen": listen, "setup": setup}), []);
    if global.logs_json() {
        return log::line("info", json!({"event": "serving", "url": url, "listen": listen, "setup": setup}));
    }
    let socket =
        if url.ends_with(&format!("//{listen}")) { String::new() } else { format!(" (listening on {listen})") };
    let link = setup
        .as_ref()
        .map(|link| format!("To make the first administrator, open this link. It works once:\n  {link}\n"));
    let _ = std::io::stderr().write_all(format!("Serving at {url}{socket}\n{}", link.unwrap_or_default()).as_bytes());
}
