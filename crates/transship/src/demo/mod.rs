//! `transship demo`: a whole migration between services that this process runs.

mod services;
mod tour;

use std::path::{Path, PathBuf};

use clap::Args;
use transship_core::{Error, Result};

use self::services::{SETTINGS, Services, Settings};
use self::tour::Tour;
use crate::arguments::Global;
use crate::init;
use crate::project::confirm;

const PROJECT: &str = include_str!("../../../../examples/demo/transship.yaml");
/// The address in that file, which makes way for a free one.
const EXAMPLE_URL: &str = "http://127.0.0.1:8417";
const FOLDER: &str = "transship-demo";

#[derive(Args)]
pub struct Demo {
    /// Only runs the services, until it is stopped, so that you can give the commands yourself
    #[arg(long)]
    serve: bool,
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

pub fn run(demo: &Demo, global: &Global) -> Result<()> {
    if global.env.is_some() {
        return Err(Error::usage("the demo has only the default environment").hint("leave `--env` out"));
    }
    let mut earlier = [global.project.clone(), global.project.join(FOLDER)].into_iter();
    let earlier = earlier.find(|folder| demo.serve && folder.join(SETTINGS).exists());
    let folder = earlier.map_or_else(|| make_project(&global.project), Ok)?;
    let (services, server) = Services::start(&folder)?;
    let folder = std::path::absolute(&folder).map_err(|cause| Error::io("find", folder.display(), cause))?;
    if !demo.serve {
        return Tour::new(&folder, &services, global).run();
    }
    let (url, folder) = (services.settings.url(), folder.display());
    confirm(
        global,
        &format!("The services are at {url} until Ctrl-C. In another terminal, try `transship run` in {folder}"),
    )?;
    server.join().map_err(Error::system)
}
