//! The demo's stages. Each runs the command that a person would, and says what the services have afterwards.

use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};
use transship_core::{Error, Notice, Result};
use transship_engine::{Project, Surroundings};

use super::services::{Services, Totals};
use crate::arguments::Global;
use crate::log;
use crate::print::counted;
use crate::project::answer;

/// The variable that keeps requests for the services away from a proxy.
pub const DIRECT: (&str, &str) = ("NO_PROXY", "127.0.0.1");
const DONE: i32 = 0;
const WAITING: i32 = 4;
const WORKBOOK: &str = "mappings/default.xlsx";
const LIST: &str = "stages";
/// What a person would choose for the stages that the new system does not have.
const CHOICES: [(&str, &str); 3] =
    [("Phone screen", "Screen"), ("On-site interview", "Interview"), ("Offer sent", "Offer")];

/// Runs this program in the project, and gives all that it printed.
fn transship(folder: &Path, arguments: &str, input: &str, code: i32) -> Result<String> {
    let run = || {
        let mut command = Command::new(std::env::current_exe()?);
        command.args(arguments.split(' ')).current_dir(folder).envs([DIRECT]).env_remove("TRANSSHIP_LOG_FORMAT");
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        child.stdin.take().map_or(Ok(()), |mut stdin| stdin.write_all(input.as_bytes()))?;
        child.wait_with_output()
    };
    let output = run().map_err(|cause| Error::io("run", "transship", cause))?;
    let printed = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    if output.status.code() != Some(code) {
        return Err(Error::system(format!(
            "the demo's `transship {arguments}` ended with {}:\n{printed}",
            output.status
        )));
    }
    Ok(printed)
}

/// Passes on a warning, such as that of a new master key.
pub fn set_secret(folder: &Path, name: &str, value: &str) -> Result<()> {
    let warnings = transship(folder, &format!("secret set {name} --quiet"), value, DONE)?;
    let _ = std::io::stderr().write_all(warnings.as_bytes());
    Ok(())
}

/// A demo that has a workbook has come that far, and is left as it is.
pub fn run_to_mapping(folder: &Path) -> Result<()> {
    if folder.join(WORKBOOK).exists() { Ok(()) } else { transship(folder, "run", "", WAITING).map(drop) }
}

fn listed(totals: &Totals) -> String {
    let counts = totals.records.iter().map(|(stream, count)| counted(*count, stream.trim_end_matches('s')));
    counts.collect::<Vec<_>>().join(", ")
}

fn expect(holds: bool, fault: &str) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::system(fault).hint("this is a bug in transship")) }
}

pub struct Tour<'a> {
    folder: &'a Path,
    services: &'a Services,
    global: &'a Global,
    /// Each one's title, and its lines.
    stages: Vec<(&'static str, Vec<String>)>,
}

impl<'a> Tour<'a> {
    pub fn new(folder: &'a Path, services: &'a Services, global: &'a Global) -> Self {
        Self { folder, services, global, stages: Vec::new() }
    }

    fn print(&self, text: &str) {
        if self.global.logs_json() {
            log::notice(self.global, &Notice::note(text.trim()));
        } else if !self.global.quiet && !self.global.json {
            let _ = writeln!(std::io::stderr(), "{text}");
        }
    }

    fn stage(&mut self, title: &'static str, purpose: &str) {
        self.stages.push((title, Vec::new()));
        self.print(&format!("\n{}. {title}: {purpose}", self.stages.len()));
    }

    fn say(&mut self, line: String) {
        self.print(&format!("   {line}"));
        self.stages.last_mut().into_iter().for_each(|(_, lines)| lines.push(line.clone()));
    }

    fn command(&mut self, arguments: &str, code: i32) -> Result<()> {
        self.say(format!("$ transship {arguments}"));
        transship(self.folder, arguments, "", code)?.lines().for_each(|line| self.say(format!("  {line}")));
        Ok(())
    }

    fn fill_workbook(&mut self) -> Result<()> {
        let around = Surroundings { folder: self.folder, environment: self.global.environment(), variables: &[] };
        let mappings = Project::open(&around)?.mappings()?;
        for (value, choice) in CHOICES {
            mappings.choose(LIST, &[(Some(value), Some(choice))])?;
            self.say(format!("As a person would in Excel, the demo maps {value:?} to {choice:?}."));
        }
        Ok(())
    }

    fn migrate(&mut self) -> Result<()> {
        let Services { old, trial, live, .. } = self.services;
        self.stage("Extract", "the records go into the encrypted store, and their attachments into files/.");
        self.say(format!("The old system has {}.", listed(&old.totals())));
        self.command("run --step extract", DONE)?;

        self.stage("Map", "SQL gives the rows their new shape, and a workbook asks about the values that differ.");
        self.command("run --step shape", WAITING)?;
        self.fill_workbook()?;
        self.command("run --step shape", DONE)?;

        self.stage("Sample", "the candidates with the most to show go to the test account, with all that they need.");
        self.command("run --step trial", DONE)?;
        self.say(format!("The test account has {}.", listed(&trial.totals())));

        self.stage("Approve", "nothing goes to the live account until a person has agreed to these very rows.");
        self.command("run --step load", WAITING)?;
        expect(live.changes() == 0, "the live account was written to before the approval")?;
        self.command("approve load", DONE)?;

        self.stage("Load", "parents go first, and their children get the new ids.");
        self.command("run --step load", DONE)?;
        expect(live.totals() == old.totals(), "the live account does not have what the old system has")?;
        self.say(format!("The live account has {}, and none twice.", listed(&live.totals())));

        self.stage("Run again", "the ledger knows what the account has, so only changes are sent.");
        let before = live.changes();
        self.command("run --step load", DONE)?;
        self.say(format!("The live account got {}.", counted(live.changes() - before, "write")));

        self.stage("Verify", "each record is read back and compared, for a report to hand to the customer.");
        self.command("verify load", DONE)?;

        self.stage("Undo", "the sample is taken out of the test account again.");
        self.command("undo trial --yes", DONE)?;
        self.say(format!("The test account has {}.", listed(&trial.totals())));
        Ok(())
    }

    pub fn run(mut self) -> Result<()> {
        let (started, url, folder) = (Instant::now(), self.services.settings.url(), self.folder.display());
        self.print(&format!("This migrates a made-up customer between hiring systems that run here, at {url}."));
        self.migrate()?;
        let seconds = started.elapsed().as_secs_f64();
        self.print(&format!(
            "\nDone in {seconds:.1} s. The project is in {folder}\n\
             Start with its transship.yaml. To run the commands yourself, leave `transship demo --services` running there.\n\
             To do it all in a browser, run `transship demo --serve` in an empty folder.\n\
             For a migration of your own, run `transship init migration` in an empty folder."
        ));
        let stages: Value = self.stages.iter().map(|(name, lines)| json!({"name": name, "lines": lines})).collect();
        let services = self.services.totals();
        let report = json!({"status": "done", "project": folder.to_string(), "seconds": seconds, "stages": stages, "services": services});
        answer(self.global, &report, [])
    }
}
