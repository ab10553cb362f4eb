//! `transship demo`: a whole migration between services that this process runs.

mod services;
mod tour;

use std::path::{Path, PathBuf};

use clap::Args;
use transship_core::{Error, Notice, Result};
use transship_engine::Engine;

use self::services::{SETTINGS, Services, Settings};
use self::tour::Tour;
use crate::arguments::Global;
use crate::project::confirm;
use crate::serve::{self, Serve};
use crate::{init, log};

const PROJECT: &str = include_str!("../../../../examples/demo/transship.yaml");
/// The address in that file, which makes way for a free one.
const EXAMPLE_URL: &str = "http://127.0.0.1:8417";
const FOLDER: &str = "transship-demo";

#[derive(Args)]
pub struct Demo {
    /// Opens it in the console, waiting at the mapping, and prints the link
    #[arg(long)]
    serve: bool,
    /// Where the console listens [default: a free port of 127.0.0.1]
    #[arg(long, value_name = "ADDRESS", requires = "serve")]
    listen: Option<String>,
    /// Only runs the services, until it is stopped, so that you can give the commands yourself
    #[arg(long, conflicts_with = "serve")]
    services: bool,
}

/// The project folder if nothing is in it, and otherwise a new one there.
fn new_folder(within: &Path) -> Result<PathBuf> {
    let fail = |cause| Error::io("make a folder in", within.display(), cause);
    std::fs::create_dir_all(within).map_err(fail)?;
    if within.read_dir().map_err(fail)?.next().is_none() {
        return Ok(within.to_owned());
    }
    let (mut folder, mut number) = (within.join(FOLDER), 1);
    loop {
        match std::fs::create_dir(&folder) {
            Err(cause) if cause.kind() == std::io::ErrorKind::AlreadyExists => number += 1,
            made => return made.map(|()| folder).map_err(fail),
        }
        folder.set_file_name(format!("{FOLDER}-{number}"));
    }
}

fn make_project(within: &Path) -> Result<PathBuf> {
    let (settings, folder) = (Settings::on_a_free_port()?, new_folder(within)?);
    let project = PROJECT.replace(EXAMPLE_URL, &settings.url());
    init::write_in(&folder, &[(SETTINGS, &settings.text()), ("transship.yaml", &project)])?;
    services::SECRETS.iter().try_for_each(|(name, value)| tour::set_secret(&folder, name, value))?;
    Ok(folder)
}

/// A proxy cannot reach the services. So that the console and its jobs go round it, the program starts again.
#[cfg(unix)]
fn bypass_proxy() -> Result<()> {
    use std::os::unix::process::CommandExt;
    if std::env::var_os(tour::DIRECT.0).is_some_and(|hosts| hosts == tour::DIRECT.1) {
        return Ok(());
    }
    let mut command = std::process::Command::new(std::env::current_exe().map_err(Error::system)?);
    let cause = command.args(std::env::args_os().skip(1)).envs([tour::DIRECT]).exec();
    Err(Error::io("run", "transship", cause))
}

pub fn run(demo: &Demo, global: &Global, engine: Engine) -> Result<()> {
    if global.env.is_some() {
        return Err(Error::usage("the demo has only the default environment").hint("leave `--env` out"));
    }
    #[cfg(unix)]
    demo.serve.then(bypass_proxy).transpose()?;
    let mut earlier = [global.project.clone(), global.project.join(FOLDER)].into_iter();
    let earlier = earlier.find(|folder| (demo.serve || demo.services) && folder.join(SETTINGS).exists());
    let folder = earlier.map_or_else(|| make_project(&global.project), Ok)?;
    let (services, server) = Services::start(&folder)?;
    let folder = std::path::absolute(&folder).map_err(|cause| Error::io("find", folder.display(), cause))?;
    if demo.serve {
        tour::run_to_mapping(&folder)?;
        let place = format!(
            "The demo is in {}, and its services are at {} until Ctrl-C.",
            folder.display(),
            services.settings.url()
        );
        log::notice(global, &Notice::note(place));
        return serve::run(&Serve::at(demo.listen.as_deref().unwrap_or("127.0.0.1:0")), &folder, global, engine);
    }
    if !demo.services {
        return Tour::new(&folder, &services, global).run();
    }
    let (url, folder) = (services.settings.url(), folder.display());
    confirm(
        global,
        &format!("The services are at {url} until Ctrl-C. In another terminal, try `transship run` in {folder}"),
    )?;
    server.join().map_err(Error::system)
}
