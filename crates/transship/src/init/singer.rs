//! `transship init singer`.

use std::path::Path;

use transship_core::Result;
use transship_engine::meltano;

use super::write;
use crate::arguments::Global;
use crate::log;
use crate::project::confirm;

const EXAMPLE: [(&str, &str); 2] = [
    ("tap_shop.py", include_str!("../../../../examples/singer/tap_shop.py")),
    ("transship.yaml", include_str!("../../../../examples/singer/transship.yaml")),
];

pub fn init(global: &Global, meltano: Option<&Path>) -> Result<()> {
    let Some(manifest) = meltano else {
        write(global, &EXAMPLE)?;
        return confirm(global, "Made transship.yaml and a small tap in Python. Try `transship run` there, twice.");
    };
    let converted = meltano::convert(manifest, &global.project)?;
    write(global, &converted.files.iter().map(|(name, text)| (name.as_str(), text.as_str())).collect::<Vec<_>>())?;
    converted.take_over(&global.project)?.iter().for_each(|notice| log::notice(global, notice));
    confirm(global, "Made transship.yaml. Read it, and then try `transship check` and `transship run`.")
}
