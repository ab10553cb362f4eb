//! `transship init`: a working project from a template.

mod singer;

use std::path::PathBuf;

use clap::Args;
use transship_core::{Error, Result};

use crate::arguments::Global;
use crate::project::confirm;

#[derive(Args)]
pub struct Init {
    /// migration or singer [default: a small shop]
    template: Option<String>,
    /// For singer: a meltano.yml to convert
    #[arg(long, value_name = "FILE")]
    from: Option<PathBuf>,
}

macro_rules! example {
    ($name:literal) => {
        ($name, include_str!(concat!("../../../../examples/shop/", $name)))
    };
}

pub fn run(init: &Init, global: &Global) -> Result<()> {
    const FILES: [(&str, &str); 6] = [
        example!("in/countries.csv"),
        example!("in/orders.csv"),
        example!("tests/totals/in/countries.csv"),
        example!("tests/totals/in/orders.csv"),
        example!("tests/totals/want/totals.csv"),
        example!("transship.yaml"),
    ];
    if init.template.as_deref() == Some("singer") {
        return singer::init(global, init.from.as_deref());
    }
    write(global, &FILES)?;
    confirm(global, "Made transship.yaml, two files in in/ and a test. Try `transship run` and `transship test` there.")
}

/// Writes files by their paths in the project folder, unless one of them exists.
pub fn write(global: &Global, files: &[(&str, &str)]) -> Result<()> {
    let files: Vec<_> = files.iter().map(|(name, text)| (global.project.join(name), text)).collect();
    if let Some((path, _)) = files.iter().rfind(|(path, _)| path.exists()) {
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
