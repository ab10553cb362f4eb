//! Kills a copy at each fault point in turn. The rerun must give what an undisturbed run gives.

use std::collections::BTreeSet;

use crate::support::place::{Place, System};
use crate::support::{assert_same, check_each, sorted};

const OLD: [&str; 3] = ["1|old|north", "2|old|south", "3|old|west"];
const NEW: [&str; 3] = ["2|new|north", "3|new|west", "4|new|east"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Input {
    File,
    Partitioned,
    Streams,
    Stdin,
    /// Large enough to be cut into splits.
    Large,
}

fn csv(rows: &[String]) -> String {
    format!("id,name,region\n{}\n", rows.join("\n").replace('|', ","))
}

struct Scenario {
    system: System,
    input: Input,
    mode: Option<&'static str>,
}

impl Scenario {
    fn streams(&self) -> &'static [&'static str] {
        if self.input == Input::Streams { &["t", "u"] } else { &["t"] }
    }

    fn new_rows(&self) -> Vec<String> {
        let more = if self.input == Input::Large { 10..610 } else { 0..0 };
        NEW.map(String::from).into_iter().chain(more.map(|id| format!("{id}|{}|east", "x".repeat(4000)))).collect()
    }

    fn rows_before(&self) -> Vec<String> {
        self.mode.map_or(Vec::new(), |_| OLD.map(String::from).into())
    }

    fn rows_after(&self) -> Vec<String> {
        let kept = match self.mode {
            Some("append") => &OLD[..],
            Some("merge") => &OLD[..1],
            _ => &[],
        };
        sorted(kept.iter().map(ToString::to_string).chain(self.new_rows()).collect())
    }

    fn command(&self, folder: &str, mode: Option<&str>) -> String {
        let copy = match self.input {
            Input::File | Input::Large => format!("transship copy {folder}/t.csv $TO"),
            Input::Partitioned => format!("transship copy {folder}/t.csv $TO --set partition_by=region"),
            Input::Streams => format!("transship copy {folder}/ $TO"),
            Input::Stdin => format!("cat {folder}/t.csv | transship copy - $TO --as t --set from.format=csv"),
        };
        match mode {
            Some("merge") => format!("{copy} --mode merge --key id"),
            Some(mode) => format!("{copy} --mode {mode}"),
            None => copy,
        }
    }

    fn prepare(&self) -> Place {
        let place = Place::new(self.system);
        for stream in self.streams() {
            place.sandbox.write(&format!("old/{stream}.csv"), csv(&self.rows_before()));
            place.sandbox.write(&format!("new/{stream}.csv"), csv(&self.new_rows()));
        }
        if self.mode.is_some() {
            place.sandbox.run(&self.command("old", None)).succeeds();
        }
        place
    }

    fn expected_points(&self) -> BTreeSet<&'static str> {
        let mut points =
            BTreeSet::from(["Opened", "PartStaged", "AllStaged", "BeforeDecision", "AfterDecision", "Committed"]);
        // Replacing and merging can be repeated, so they need no note of the run.
        let is_repeatable = matches!(self.mode, Some("replace" | "merge"));
        points.extend(
            (matches!(self.system.on_disk(), System::File(_) | System::Folder) && !is_repeatable).then_some("Marked"),
        );
        if self.system.on_disk() == System::Folder {
            points.insert("FilePublished");
            points.extend(is_repeatable.then_some("FileRemoved"));
        }
        points.extend(["Marked", "FilePublished"].into_iter().filter(|_| self.system == System::MongoDb));
        points
    }

    fn assert_complete(&self, place: &Place, rows: &[String]) {
        self.streams().iter().for_each(|stream| assert_same(&place.rows(stream), rows));
        assert_eq!(place.leftovers(self.streams()), [""; 0]);
    }

    fn check(&self) {
        let (command, after, mut reached) = (self.command("new", self.mode), self.rows_after(), BTreeSet::new());
        // The same for every kill, since the number of points depends on it.
        let (first, second) = if matches!(self.input, Input::Large | Input::Streams) { (3, 1) } else { (1, 3) };
        for fault in 1.. {
            let place = self.prepare();
            let killed = place.sandbox.run(&format!("export TRANSSHIP_FAULT={fault}; {command} --threads {first}"));
            let Some(point) = killed.stderr.lines().find_map(|line| line.strip_prefix("aborted at ")) else {
                killed.succeeds();
                self.assert_complete(&place, &after);
                break;
            };
            eprintln!("killed at point {fault}, {point}");
            reached.insert(point.to_owned());
            // A plain listing of a folder is promised nothing until its files are published.
            if self.system.on_disk() != System::Folder {
                let is_decided = matches!(point, "FilePublished" | "AfterDecision" | "Committed");
                let seen = if is_decided { after.clone() } else { self.rows_before() };
                self.streams().iter().for_each(|stream| assert_same(&place.rows(stream), &seen));
            }
            let rerun = format!("{command} --threads {second}");
            place.sandbox.run(&rerun).succeeds();
            self.assert_complete(&place, &after);
            if self.mode == Some("append") && point == "Committed" {
                // That run is over now, so the same command is a new one.
                place.sandbox.run(&rerun).succeeds();
                self.assert_complete(&place, &sorted([after.clone(), self.new_rows()].concat()));
            }
        }
        assert_eq!(reached.iter().map(String::as_str).collect::<BTreeSet<_>>(), self.expected_points());
    }
}

pub fn check(system: System, input: Input) {
    let modes = [None, Some("append"), Some("replace"), Some("merge")];
    let modes = if input == Input::Large { &modes[1..2] } else { &modes };
    check_each(
        modes.iter().map(|&mode| (mode.unwrap_or("no mode"), Scenario { system, input, mode })),
        |_, scenario| {
            scenario.check();
        },
    );
}

macro_rules! scenarios {
    ($($name:ident: $system:expr, $input:ident;)*) => {$(
        #[test]
        fn $name() {
            check($system, Input::$input);
        }
    )*};
}

scenarios! {
    csv_file: System::File("csv"), File;
    csv_file_from_splits: System::File("csv"), Large;
    parquet_file: System::File("parquet"), File;
    parquet_file_from_stdin: System::File("parquet"), Stdin;
    folder: System::Folder, File;
    folder_with_partitions: System::Folder, Partitioned;
    folder_with_streams: System::Folder, Streams;
    folder_from_splits: System::Folder, Large;
    sqlite: System::Sqlite, File;
    sqlite_with_streams: System::Sqlite, Streams;
    sqlite_from_stdin: System::Sqlite, Stdin;
}

/// Other input under the same name is another run, which must not be taken for done.
pub fn check_changed_input(system: System) {
    for input in [Input::File, Input::Stdin] {
        let scenario = Scenario { system, input, mode: Some("append") };
        let command = scenario.command("new", scenario.mode);
        let kill = |fault| {
            let place = scenario.prepare();
            let killed = place.sandbox.run(&format!("export TRANSSHIP_FAULT={fault}; {command}")).says(&["aborted"]);
            killed.stderr.contains("aborted at Committed").then_some(place)
        };
        let (place, later) = ((1..50).find_map(kill).unwrap(), vec!["9|later|north".to_owned()]);
        place.sandbox.write("new/t.csv", csv(&later)).run(&command).succeeds();
        assert_eq!(place.rows("t"), sorted([scenario.rows_after(), later].concat()));
    }
}

#[test]
fn changed_input_is_a_new_run() {
    [System::File("csv"), System::Folder, System::Sqlite].into_iter().for_each(check_changed_input);
}
