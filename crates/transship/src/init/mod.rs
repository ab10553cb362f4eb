//! `transship init`: a working project from a template.

mod examples;
mod singer;

use std::path::{Path, PathBuf};

use clap::{Args, ValueEnum};
use transship_core::{Error, Result};

use crate::arguments::Global;
use crate::project::confirm;

#[derive(Clone, Copy, ValueEnum)]
enum Template {
    /// Loads two CSV files into a database and a lake
    Shop,
    /// Moves a customer from Greenhouse or Lever to another hiring system
    Migration,
    /// Moves a database to a folder in `dev`, and to HDFS and Hive in `prod`
    Lake,
    /// Lets only de-identified rows of health record exports leave
    #[value(alias = "de-identify")]
    Deidentify,
    /// Reads a Singer tap
    Singer,
    /// Keeps scraped records, and sends them on with their corrections
    Corrections,
}

#[derive(Args)]
pub struct Init {
    /// The kind of project
    #[arg(default_value = "shop", ignore_case = true)]
    template: Template,
    /// For singer: a meltano.yml to convert
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

pub fn run(init: &Init, global: &Global) -> Result<()> {
    let (files, made) = match (init.template, &init.from) {
        (Template::Singer, from) => return singer::init(global, from.as_deref()),
        (_, Some(_)) => {
            return Err(Error::usage("`--from` converts a Meltano project").hint("use `transship init singer --from`"));
        }
        (Template::Lake, None) => {
            write(global, examples::LAKE)?;
            return confirm(
                global,
                "Made transship.yaml and two tables in dev/erp/. Try `transship run --env dev` there.",
            );
        }
        (Template::Shop, None) => (examples::SHOP, "two files in in/ and a test"),
        (Template::Corrections, None) => (examples::CORRECTIONS, "scrapes and a fix in in/, and a test"),
        (Template::Deidentify, None) => (examples::DEIDENTIFY, "made-up exports in drop/, and a test"),
        (Template::Migration, None) => (examples::MIGRATION, "shapes for Greenhouse and Lever, and their tests"),
    };
    write(global, files)?;
    confirm(global, &format!("Made transship.yaml, {made}. Try `transship run` and `transship test` there."))
}

/// Writes files by their paths in the project folder, unless one of them exists.
pub fn write(global: &Global, files: &[(&str, &str)]) -> Result<()> {
    write_in(&global.project, files)
}

pub fn write_in(folder: &Path, files: &[(&str, &str)]) -> Result<()> {
    let files: Vec<_> = files.iter().map(|(name, text)| (folder.join(name), text)).collect();
    if let Some((path, _)) = files.iter().rfind(|(path, _)| path.symlink_metadata().is_ok()) {
        return Err(
            Error::usage(format!("{} exists already", path.display())).hint("name an empty folder with `--project`")
        );
    }
    for (path, text) in files {
        let written = path.parent().map_or(Ok(()), std::fs::create_dir_all).and_then(|()| std::fs::write(&path, text));
        written.map_err(|cause| Error::io("write", path.display(), cause))?;
    }
    Ok(())
}
