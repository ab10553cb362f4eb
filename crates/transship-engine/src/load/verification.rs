//! A step's latest verification, as it is kept for the console.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use transship_core::{Error, Result};
use utoipa::ToSchema;

use super::notes::{self, Note};
use crate::{Reconciliation, Verified};

/// The report's files have more.
const KEPT_DIFFERENCES: usize = 1000;

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct Verification {
    pub at: String,
    pub agrees: bool,
    /// Whether the step has been undone since.
    pub is_undone: bool,
    pub streams: Vec<Verified>,
    /// The first 1000.
    pub differences: Vec<ListedDifference>,
    /// Those in which the report can be downloaded: `html` and `xlsx`, or none.
    pub formats: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, ToSchema)]
pub struct ListedDifference {
    pub stream: String,
    pub key: String,
    pub new_id: String,
    /// `Missing`, `Changed` or `Extra`.
    pub difference: String,
    pub cause: String,
}

#[derive(Serialize, Deserialize)]
pub struct Kept {
    pub verification: Verification,
    /// For each format the file, and its digest.
    files: Vec<(PathBuf, String)>,
}

impl Note for Kept {
    const NAME: &str = "verification 1";
}

fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

impl Kept {
    pub fn of(Reconciliation { streams, reports, differences }: &Reconciliation) -> Result<Self> {
        let differences = differences.iter().take(KEPT_DIFFERENCES).map(|own| {
            let [stream, key, new_id, difference, cause] = own.cells().map(str::to_owned);
            ListedDifference { stream, key, new_id, difference, cause }
        });
        let file = |path: &PathBuf| {
            let read = std::path::absolute(path).and_then(|path| Ok((digest(&std::fs::read(&path)?), path)));
            read.map(|(digest, path)| (path, digest)).map_err(|cause| Error::io("read", path.display(), cause))
        };
        let verification = Verification {
            at: notes::now(),
            agrees: streams.iter().all(Verified::agrees),
            is_undone: false,
            streams: streams.clone(),
            differences: differences.collect(),
            formats: reports.iter().map(|path| path.extension().unwrap_or_default().display().to_string()).collect(),
        };
        Ok(Self { verification, files: reports.iter().map(file).collect::<Result<_>>()? })
    }

    pub fn undone(mut self) -> Self {
        self.verification.is_undone = true;
        self
    }

    /// Only the very bytes that the verification wrote are given, whatever has its file's name now.
    pub fn report(&self, format: &str) -> Result<Vec<u8>> {
        let file = self.verification.formats.iter().zip(&self.files).find(|(own, _)| *own == format);
        let bytes = file.and_then(|(_, (path, kept))| std::fs::read(path).ok().filter(|bytes| digest(bytes) == *kept));
        bytes.ok_or_else(|| {
            Error::absent("the report's file is not on this server as it was written").hint("verify the step again")
        })
    }
}
