//! Flags, and how they fill in a step.

use std::num::NonZeroU16;
use std::path::PathBuf;

use bytesize::ByteSize;
use clap::{Args, Parser, Subcommand, ValueEnum};
use transship_core::{Error, Result};
use transship_engine::{DEFAULT_ENVIRONMENT, Settings, Surroundings};

use crate::data;

const EXAMPLES: &str = "\
Examples:
  transship copy orders.csv orders.parquet
  transship copy 'logs/*.jsonl.gz' postgres://etl@db/app --as events --mode merge --key id
  transship copy postgres://etl@db/app lake/ --stream 'public.*'
  transship copy shop.sqlite - --stream invoices --select id,total --format csv
  transship copy export.csv out/ --set from.csv.encoding=windows-1252 --set partition_by=country
  cat rows.csv | transship copy - shop.sqlite --as rows --set from.format=csv

Exit codes: 0 done, 1 failed, 2 wrong call or setting, 3 done with rejected rows or a failed verification,
4 waiting for a mapping or an approval.";

/// Moves data exactly, safely and fast.
#[derive(Parser)]
#[command(name = "transship", version, after_help = EXAMPLES, max_term_width = 110)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Subcommand)]
pub enum Command {
    /// Copies rows between files, folders, pipes, SQLite and PostgreSQL
    #[command(after_help = EXAMPLES)]
    Copy(Box<Copy>),
    /// Runs a whole migration on built-in local services, and leaves its project to explore
    Demo(crate::demo::Demo),
    /// Makes a working project in the project folder
    Init(crate::init::Init),
    /// Lists a connection's streams, with their keys and columns
    Discover {
        /// A connection's name, a URL or a path
        #[arg(required_unless_present = "changes")]
        connection: Option<String>,
        /// List how the columns that runs have read changed over time
        #[arg(long)]
        changes: bool,
        /// Propose `protect` for each stream, from its names and first values
        #[arg(long, conflicts_with = "changes")]
        sensitive: bool,
        #[command(flatten)]
        variables: Variables,
    },
    /// Serves the console and the HTTP API, and runs pipelines on their schedules
    Serve(crate::serve::Serve),
    /// Runs SQL for the server, within its limits
    #[command(hide = true)]
    AnswerQuery,
    /// Starts the scheduler or an executor of a cluster
    #[command(subcommand)]
    Cluster(crate::cluster::ClusterCommand),
    /// Prints a hardened systemd unit that runs a pipeline
    Service(crate::service::Service),
    /// Does one of a server's jobs
    #[command(hide = true)]
    Job(crate::job::Job),
    /// Prints the project file's JSON Schema, for editors
    Schema,
    /// Forgets an environment's secrets, data key, store and runs. Destinations are left alone
    Erase {
        /// Confirms it
        #[arg(long, required = true)]
        yes: bool,
    },
    /// Runs a pipeline of the project, or continues its unfinished run
    Run(Run),
    /// Checks the project file, and on request its connections
    Check {
        /// Show each option and variable, and where it is set
        #[arg(long)]
        explain: bool,
        /// Also read `vars_from` and try each connection. Nothing is written
        #[arg(long)]
        connect: bool,
        /// With --explain, say where each stream would run on this cluster
        #[arg(long, value_name = "URL")]
        cluster: Option<String>,
        #[command(flatten)]
        variables: Variables,
    },
    /// Runs steps on the files in tests/CASE/in/, and compares their rows with tests/CASE/want/
    Test {
        /// Only these cases
        cases: Vec<String>,
        /// Write the expected files from what the steps give, for you to review
        #[arg(long)]
        update: bool,
        #[command(flatten)]
        variables: Variables,
    },
    /// Lists the project's latest runs, or shows the streams of one
    Runs { run: Option<i64> },
    /// Keeps the values of ${secret:NAME}, encrypted, for each environment
    #[command(subcommand)]
    Secret(SecretCommand),
    /// Backs up, restores or replaces the master key
    #[command(subcommand)]
    Key(KeyCommand),
    /// Shows, resets, backs up or restores what the project remembers
    #[command(subcommand)]
    State(StateCommand),
    /// Shows, corrects, sends again or forgets the records that a step keeps
    #[command(subcommand)]
    Records(crate::records::RecordsCommand),
    #[command(flatten)]
    Data(data::DataCommand),
    #[command(flatten)]
    Protection(crate::protection::ProtectionCommand),
    #[command(flatten)]
    Load(crate::loads::LoadCommand),
    #[command(flatten)]
    Singer(crate::singer::SingerCommand),
}

#[derive(Subcommand)]
pub enum StateCommand {
    #[command(flatten)]
    Data(data::StateCommand),
    /// Writes every environment's state and store to a file, without the master key
    Backup {
        file: PathBuf,
        /// Leave out the store, which may be large
        #[arg(long)]
        without_store: bool,
        /// Replace the file if it exists
        #[arg(long)]
        yes: bool,
    },
    /// Puts a backup in the place of every environment's state, and of the stores that it has
    Restore {
        file: PathBuf,
        /// Replace the state that the project has
        #[arg(long)]
        yes: bool,
    },
}

#[derive(Subcommand)]
pub enum SecretCommand {
    /// Reads a secret's value from stdin
    Set {
        name: String,
        /// Taken only to be refused without being shown.
        #[arg(hide = true)]
        value: Vec<String>,
    },
    /// Lists the names
    List,
    /// Forgets a secret
    Remove { name: String },
}

#[derive(Subcommand)]
pub enum KeyCommand {
    /// Prints the master key: in a project, the one that opens it
    Export {
        /// Print every key in the key file, also those from before a rotation
        #[arg(long)]
        all: bool,
    },
    /// Reads an exported key from stdin
    Import {
        /// Keep it beside the keys that the key file has
        #[arg(long)]
        add: bool,
    },
    /// Wraps every data key with a new master key, or with the one that `master_key` now names
    Rotate {
        #[command(flatten)]
        variables: Variables,
    },
}

#[derive(Args, Default)]
pub struct Variables {
    /// Sets a variable, above what the project file says. May be repeated
    #[arg(long = "var", value_name = "NAME=VALUE")]
    pub assignments: Vec<String>,
}

impl Variables {
    pub fn pairs(&self) -> Result<Vec<(String, String)>> {
        let malformed = || Error::usage("a variable has no `=`").hint("write it like `--var start=2024-01-01`");
        let pair = |text: &String| text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()));
        self.assignments.iter().map(|text| pair(text).ok_or_else(malformed)).collect()
    }
}

#[derive(Args)]
pub struct Run {
    /// May be left out if the project has only one
    pub pipeline: Option<String>,
    /// Run only this step. May be repeated
    #[arg(long, value_name = "NAME")]
    pub step: Vec<String>,
    #[command(flatten)]
    pub variables: Variables,
    /// List the streams that each step would move, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Start from the first step, even after an unfinished run
    #[arg(long)]
    pub restart: bool,
    /// Take the messages that the queues have now, or the files of a watched folder, and end
    #[arg(long)]
    pub drain: bool,
    /// Keep running, and take new files as they arrive
    #[arg(long, conflicts_with = "drain")]
    pub watch: bool,
    /// Have this scheduler's executors read and stage the rows. `none` overrides the project's `cluster`
    #[arg(long, value_name = "URL")]
    pub cluster: Option<String>,
}

#[derive(Args, Clone)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The folder that holds transship.yaml
    #[arg(long, global = true, value_name = "DIR", default_value = ".")]
    pub project: PathBuf,
    /// The project's environment [default: default]
    #[arg(long, global = true, value_name = "NAME")]
    pub env: Option<String>,
    /// Print the final report as JSON: on stdout, or on stderr when rows go to stdout
    #[arg(long, global = true)]
    pub json: bool,
    /// How many parts to work on at once [default: the cores, as far as --memory allows]
    #[arg(long, global = true, value_name = "N")]
    pub threads: Option<NonZeroU16>,
    /// The memory to stay within, such as 1GiB. More allows more threads
    #[arg(long, global = true, value_name = "SIZE", default_value = "256MiB")]
    pub memory: ByteSize,
    /// Print only errors and warnings
    #[arg(short, long, global = true, conflicts_with = "verbose")]
    pub quiet: bool,
    /// Also print each stream's rows, bytes, slower side and column types
    #[arg(short, long, global = true)]
    pub verbose: bool,
    /// How messages on stderr are written: for people, or as a JSON object on each line
    #[arg(long, global = true, value_name = "FORMAT", env = "TRANSSHIP_LOG_FORMAT", default_value = "text")]
    pub log_format: LogFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

impl Global {
    pub fn surroundings<'a>(&'a self, variables: &'a [(String, String)]) -> Surroundings<'a> {
        Surroundings { folder: &self.project, environment: self.environment(), variables }
    }

    pub fn logs_json(&self) -> bool {
        self.log_format == LogFormat::Json
    }

    pub fn environment(&self) -> &str {
        self.env.as_deref().unwrap_or(DEFAULT_ENVIRONMENT)
    }
}

#[derive(Args)]
pub struct Copy {
    /// A connection's name, a file, a quoted glob, a folder, a .sqlite file, a postgres://, amqp:// or kafka:// URL, or - for stdin
    from: String,
    /// A connection's name, a file, a folder ending in /, a .sqlite file, a postgres://, amqp:// or kafka:// URL, or - for stdout
    to: String,
    /// Copy only the streams (tables, files, queues) that match; `!` leaves out. May be repeated
    #[arg(long, value_name = "GLOB")]
    stream: Vec<String>,
    /// The stream's name in the destination
    #[arg(long = "as", value_name = "NAME")]
    rename: Option<String>,
    /// What to do with rows that the destination has. Without it, they stop the copy
    #[arg(long, value_parser = ["append", "replace", "merge"])]
    mode: Option<String>,
    /// A column that identifies a row, for a merge or a new table. May be repeated
    #[arg(long, value_name = "COL")]
    key: Vec<String>,
    /// Read only the rows in which this column has grown since the last such copy
    #[arg(long, value_name = "COL")]
    cursor: Option<String>,
    /// Copy the result of this query over the source's streams
    #[arg(long, value_name = "QUERY")]
    sql: Option<String>,
    /// Copy only the columns that match: a name, a glob or /regex/; `!` leaves out. May be repeated
    #[arg(long, value_name = "PATTERN")]
    select: Vec<String>,
    /// What to write where no extension says: csv, tsv, jsonl, json, parquet, avro or xlsx. Add .gz or .zst to compress
    #[arg(long)]
    format: Option<String>,
    /// Any other setting, such as columns.zip=text, from.csv.delimiter=';' or 'to.password=${env:PW}'. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    set: Vec<String>,
    /// From a queue, take the messages that it has now, and end
    #[arg(long)]
    drain: bool,
    /// Add the copy to transship.yaml as a pipeline, and run it as that
    #[arg(long, value_name = "NAME")]
    pub save: Option<Option<String>>,
    /// Have this scheduler's executors read and stage the rows. `none` overrides the project's `cluster`
    #[arg(long, value_name = "URL", conflicts_with = "save")]
    cluster: Option<String>,
    #[command(flatten)]
    pub variables: Variables,
}

impl Copy {
    pub fn writes_to_stdout(&self) -> bool {
        ["-", "/dev/stdout", "/dev/fd/1"].contains(&self.to.as_str())
    }

    pub fn settings(&self) -> Result<Settings> {
        let mut settings = Settings::default();
        settings.set("from.url", &self.from).set("to.url", &self.to);
        settings.set_list("streams", &self.stream).set_list("key", &self.key).set_list("select", &self.select);
        for (key, value) in [
            ("as", &self.rename),
            ("mode", &self.mode),
            ("format", &self.format),
            ("cursor", &self.cursor),
            ("sql", &self.sql),
            ("cluster.url", &self.cluster),
        ] {
            if let Some(value) = value {
                settings.set(key, value);
            }
        }
        if self.drain {
            settings.set("drain", "true");
        }
        self.set.iter().try_for_each(|assignment| settings.assign(assignment).map(drop))?;
        Ok(settings)
    }
}
