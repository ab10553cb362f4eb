//! What every connector must do, checked through the traits alone.
//!
//! The permitted differences:
//! - Text files carry no types, so they are read back with the types declared.
//! - SQLite keeps other writers out with its lock, so its fence is tested within one connection.
//! - SQLite's numbers have 15 digits. It refuses longer ones as unfit, and takes them as text.
//! - A Hive table's columns have the names that Hive allows.
//! - MongoDB adds an `_id`, and has one type for dates and times, in UTC. What is too long or too fine for it is text.

use std::sync::{Arc, Mutex};

use arrow_array::{
    ArrayRef, BinaryArray, BooleanArray, Date32Array, Decimal128Array, Float64Array, Int64Array, RecordBatch,
    StringArray, TimestampMicrosecondArray,
};
use arrow_schema::{Field, Schema};
use transship_connectors::{Connection, Context, Store, files, find};
use transship_core::{
    Blob, ColumnType, Commit, Destination, Kind, Load, Mode, Opened, Position, Result, Spool, StreamName, Target,
    Wishes,
};
use transship_formats::value::Latitude;

use crate::support::place::{Place, System};
use crate::support::{check_each, read, sorted};

const OWNER: &str = "0123456789abcdef";

/// The real spool would make a master key in the user's own folder.
#[derive(Default)]
struct MemorySpool(Mutex<Vec<Vec<u8>>>);

impl Spool for MemorySpool {
    fn put(&self, bytes: Vec<u8>) -> Result<Blob> {
        let mut blobs = self.0.lock().unwrap();
        let blob = Blob { offset: blobs.len() as u64, length: bytes.len() };
        blobs.push(bytes);
        Ok(blob)
    }

    fn get(&self, blob: Blob) -> Result<Vec<u8>> {
        Ok(self.0.lock().unwrap()[blob.offset as usize].clone())
    }
}

struct Subject {
    place: Place,
    connection: Connection,
    context: Context,
}

fn batch(columns: Vec<(&str, ArrayRef)>) -> RecordBatch {
    RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, array)| (name, array, true))).unwrap()
}

fn people(rows: &[(i64, &str)]) -> RecordBatch {
    let ids = Int64Array::from_iter_values(rows.iter().map(|row| row.0));
    let names = StringArray::from_iter_values(rows.iter().map(|row| row.1));
    batch(vec![("id", Arc::new(ids)), ("name", Arc::new(names))])
}

fn target(mode: Option<Mode>) -> Target {
    Target { name: StreamName::plain("t"), mode, key: Vec::new(), owner: OWNER.to_owned() }
}

fn convert(rows: &RecordBatch, fields: &[Field], latitude: Latitude) -> RecordBatch {
    let cast =
        |(at, field)| transship_transform::cast(rows.column(at), rows.schema().field(at), field, latitude).unwrap();
    RecordBatch::try_new(Schema::new(fields.to_vec()).into(), fields.iter().enumerate().map(cast).collect()).unwrap()
}

fn fields(rows: &RecordBatch) -> Vec<Field> {
    rows.schema().fields().iter().map(|field| field.as_ref().clone()).collect()
}

/// Stages each batch as one part.
fn stage(destination: &dyn Destination, target: Target, opened: Opened, parts: &[RecordBatch]) -> Result<Commit> {
    let key = Vec::from_iter((target.mode == Some(Mode::Merge)).then(|| "id".to_owned()));
    let existing = opened.existing.as_ref().and_then(|existing| existing.schema.clone());
    let line_up = |field: Field| {
        let found = existing.as_ref().and_then(|schema| schema.field_with_name(field.name()).ok());
        found.filter(|found| !found.data_type().is_null()).cloned().unwrap_or(field)
    };
    let fitted: Vec<Field> = destination.fit(fields(&parts[0])).into_iter().map(line_up).collect();
    let (schema, Opened { fence, existing, .. }) = (Schema::new(fitted.clone()).into(), opened);
    let load = Load {
        target,
        fence,
        existing,
        schema,
        yielded: Vec::new(),
        key,
        cursor: None,
        parent_key: None,
        removes: false,
        rows_are_whole: false,
        rejects: false,
        refs: Vec::new(),
        partition_by: Vec::new(),
    };
    destination.prepare(&load)?;
    let stage = |(part, rows)| {
        let mut stager = destination.stage(&load, part)?;
        stager.write(&convert(rows, &fitted, Latitude::Given))?;
        stager.finish()
    };
    let parts = parts.iter().enumerate().map(stage).collect::<Result<_>>()?;
    Ok(Commit { load, parts, position: Some(Position("reached".to_owned())) })
}

fn open_and_stage(destination: &dyn Destination, mode: Option<Mode>, parts: &[RecordBatch]) -> Commit {
    stage(destination, target(mode), destination.open(&target(mode)).unwrap(), parts).unwrap()
}

impl Subject {
    fn new(system: System) -> Self {
        let spools = || Arc::new(MemorySpool::default()) as Arc<dyn Spool>;
        let place = Place::new(system);
        let store = Store { folder: place.sandbox.path("to"), key: Arc::new(|| Ok([7; 32].into())), memory: None };
        Self {
            connection: place.connection(),
            place,
            context: Context { store: Some(store), ..Context::new(Arc::new(spools), 2) },
        }
    }

    fn destination(&self) -> Box<dyn Destination> {
        let connection = self.connection.clone();
        find(&connection).unwrap().destination(&connection, &self.context).unwrap()
    }

    /// A whole run.
    fn write(&self, mode: Option<Mode>, parts: &[RecordBatch]) {
        let destination = self.destination();
        let commit = open_and_stage(&*destination, mode, parts);
        assert_eq!(commit.rows(), parts.iter().map(|rows| rows.num_rows() as u64).sum::<u64>());
        destination.commit(&[commit]).unwrap();
        destination.release(OWNER).unwrap();
    }

    /// The rows in order. They must have the columns of `like`.
    fn read(&self, like: &RecordBatch) -> Vec<String> {
        let (connection, wanted) = (self.connection.clone(), fields(like));
        let source = find(&connection).unwrap().source(&connection, &self.context).unwrap();
        let streams = source.streams().unwrap();
        assert_eq!(Vec::from_iter(streams.iter().map(|stream| stream.name.to_string())), ["t"]);
        let is_untyped =
            matches!(self.place.system.on_disk(), System::File(extension) if !["parquet", "avro"].contains(&extension));
        let declared = wanted.iter().filter(|_| is_untyped).map(|field| (field.name().clone(), ColumnType::of(field)));
        let mut reading =
            source.open(&streams[0], &Wishes { declared: declared.collect(), ..Wishes::default() }).unwrap();
        if !reading.is_settled() {
            reading.settle(0).unwrap();
        }
        let (schema, added) = (reading.schema(), usize::from(self.place.system == System::MongoDb));
        let own = Vec::from_iter(added..schema.fields().len());
        assert_eq!(
            Vec::from_iter(own.iter().map(|at| schema.field(*at).name())),
            Vec::from_iter(wanted.iter().map(Field::name))
        );
        let read_all = || {
            let mut rows = Vec::new();
            let mut emit = |chunk: transship_core::Chunk| {
                let batch = chunk.rows.project(&own).unwrap();
                let is_cast = is_untyped || added > 0;
                rows.extend(read::rows(&if is_cast { convert(&batch, &wanted, Latitude::Declared) } else { batch }));
                Ok(())
            };
            reading.splits().iter().for_each(|split| reading.read(split, &mut emit).unwrap());
            rows
        };
        let rows = read_all();
        assert_eq!(read_all(), rows, "a split gave other rows when it was read again");
        rows
    }

    #[track_caller]
    fn assert_people(&self, rows: &[&str]) {
        assert_eq!(sorted(self.read(&people(&[]))), rows);
    }

    #[track_caller]
    fn assert_tidy(&self) {
        assert_eq!(self.place.leftovers(&["t"]), [""; 0]);
    }
}

fn values_are_exact(subject: &Subject) {
    let texts = ["", "0042", "NULL", "a,b\t\"c\"\r\nd\\N", " é😀\u{2028} "];
    let decimals = Decimal128Array::from_iter(
        [0, -1, 10_i128.pow(38) - 1, 1 - 10_i128.pow(38), 150].map(Some).into_iter().chain([None]),
    );
    fn with_null<T>(values: [T; 5]) -> Vec<Option<T>> {
        values.into_iter().map(Some).chain([None]).collect()
    }
    let rows = batch(vec![
        ("row", Arc::new(Int64Array::from_iter_values(0..6))),
        ("integer", Arc::new(Int64Array::from(with_null([i64::MIN, i64::MAX, 0, -1, (1 << 53) + 1])))),
        ("text", Arc::new(StringArray::from(with_null(texts)))),
        ("decimal", Arc::new(decimals.with_precision_and_scale(38, 2).unwrap())),
        ("float", Arc::new(Float64Array::from(with_null([0.1 + 0.2, f64::MAX, 5e-324, -1.0, 1e21])))),
        ("boolean", Arc::new(BooleanArray::from(with_null([true, false, true, true, false])))),
        ("date", Arc::new(Date32Array::from(with_null([0, -1, -719_162, 2_932_896, 11_016])))),
        ("moment", Arc::new(TimestampMicrosecondArray::from(with_null([0, -1, 1, 1 << 55, -(1 << 55)])))),
        ("bytes", Arc::new(BinaryArray::from(with_null([&b""[..], b"\0", b"\xff\xfe", b"\\x00", b"\n"])))),
    ]);
    let mut stored = fields(&rows);
    if subject.place.system == System::Sqlite {
        let destination = subject.destination();
        let staged =
            stage(&*destination, target(None), destination.open(&target(None)).unwrap(), std::slice::from_ref(&rows));
        assert_eq!(staged.err().map(|error| error.kind()), Some(Kind::Unfit));
        stored[3] = transship_core::tag::long_number("decimal");
    }
    let mut wanted = rows.clone();
    if subject.place.system == System::MongoDb {
        [3, 7].into_iter().for_each(|at| stored[at] = transship_core::tag::text(stored[at].name()));
        let mut read_as = stored.clone();
        read_as[6] = ColumnType::TimestampTz.field("date");
        wanted = convert(&rows, &read_as, Latitude::Declared);
    }
    subject.write(None, &[convert(&rows, &stored, Latitude::Given)]);
    assert_eq!(subject.read(&wanted), read::rows(&wanted));
}

fn names_are_data(subject: &Subject) {
    let names =
        ["select", "two words", "a\"b", "it's", "x); drop table t; --", "a.b", "Größe", "a,b", "%s $1 ?", "1st"];
    let rows = batch(names.map(|name| (name, Arc::new(Int64Array::from(vec![1, 2])) as ArrayRef)).into());
    subject.write(None, std::slice::from_ref(&rows));
    let stored =
        if subject.connection.hive.is_some() { subject.destination().fit(fields(&rows)) } else { fields(&rows) };
    assert_eq!(subject.read(&convert(&rows, &stored, Latitude::Given)), read::rows(&rows));
}

fn modes_do_what_they_say(subject: &Subject) {
    subject.write(None, &[people(&[(1, "a")]), people(&[(2, "b")])]);
    subject.write(Some(Mode::Append), &[people(&[(3, "c")])]);
    subject.assert_people(&["1|a", "2|b", "3|c"]);
    // Of a key that repeats, the last row read wins.
    subject.write(Some(Mode::Merge), &[people(&[(2, "x"), (4, "x"), (4, "d")]), people(&[(2, "y")])]);
    subject.assert_people(&["1|a", "2|y", "3|c", "4|d"]);
    subject.write(Some(Mode::Replace), &[people(&[(5, "e")])]);
    subject.assert_people(&["5|e"]);
    subject.assert_tidy();
}

fn open_says_whether_there_are_rows(subject: &Subject) {
    let has_rows = || {
        let (destination, target) = (subject.destination(), target(Some(Mode::Append)));
        let opened = destination.open(&target).unwrap();
        destination.abandon(&target, &opened.fence);
        opened.existing.is_some_and(|existing| existing.has_rows)
    };
    assert!(!has_rows());
    subject.write(None, &[people(&[])]);
    assert!(!has_rows());
    subject.write(None, &[people(&[(1, "a")])]);
    assert!(has_rows());
}

fn staged_rows_are_unseen_and_can_be_abandoned(subject: &Subject) {
    subject.write(None, &[people(&[(1, "a")])]);
    for mode in [Mode::Append, Mode::Replace, Mode::Merge] {
        let destination = subject.destination();
        let Commit { load, .. } = open_and_stage(&*destination, Some(mode), &[people(&[(1, "b"), (2, "c")])]);
        subject.assert_people(&["1|a"]);
        destination.abandon(&load.target, &load.fence);
        drop(destination);
        subject.assert_people(&["1|a"]);
        subject.assert_tidy();
    }
}

fn an_abandoned_first_load_leaves_nothing(subject: &Subject) {
    let destination = subject.destination();
    let Commit { load, .. } = open_and_stage(&*destination, None, &[people(&[(1, "a")])]);
    destination.abandon(&load.target, &load.fence);
    drop(destination);
    assert_eq!([subject.place.leftovers(&[]), subject.place.sandbox.files("to")].concat(), [""; 0]);
}

fn preparing_again_discards_what_was_staged(subject: &Subject) {
    let destination = subject.destination();
    let Commit { load, .. } = open_and_stage(&*destination, None, &[people(&[(1, "a")]), people(&[(2, "b")])]);
    let opened = Opened { fence: load.fence, position: None, existing: load.existing };
    destination.commit(&[stage(&*destination, load.target, opened, &[people(&[(3, "c")])]).unwrap()]).unwrap();
    destination.release(OWNER).unwrap();
    subject.assert_people(&["3|c"]);
}

fn a_position_is_kept_until_it_is_released(subject: &Subject) {
    let position = |owner: &str| {
        let (destination, target) = (subject.destination(), Target { owner: owner.to_owned(), ..target(None) });
        let opened = destination.open(&target).unwrap();
        destination.abandon(&target, &opened.fence);
        opened.position.map(|position| position.0)
    };
    let destination = subject.destination();
    destination.commit(&[open_and_stage(&*destination, None, &[people(&[(1, "a")])])]).unwrap();
    drop(destination);
    assert_eq!(position("fedcba9876543210"), None);
    assert_eq!(position(OWNER).as_deref(), Some("reached"));
    subject.destination().release(OWNER).unwrap();
    assert_eq!(position(OWNER), None);
    subject.assert_people(&["1|a"]);
    subject.assert_tidy();
}

fn a_position_outlives_the_commits_of_others(subject: &Subject) {
    // Another writer replaces a single file, and the position lapses.
    if matches!(subject.place.system.on_disk(), System::File(_)) {
        return;
    }
    let (destination, own) = (subject.destination(), Target { owner: "fedcba9876543210".to_owned(), ..target(None) });
    let commit = stage(&*destination, own.clone(), destination.open(&own).unwrap(), &[people(&[(0, "a")])]).unwrap();
    destination.commit(&[commit]).unwrap();
    drop(destination);
    (1..20).for_each(|id| subject.write(Some(Mode::Append), &[people(&[(id, "a")])]));
    assert_eq!(subject.destination().open(&own).unwrap().position, Some(Position("reached".to_owned())));
    assert_eq!(subject.read(&people(&[])), Vec::from_iter((0..20).map(|id| format!("{id}|a"))));
}

fn of_racing_writers_each_lands_whole_or_not_at_all(subject: &Subject) {
    // SQLite makes them wait, and an object is replaced without a condition.
    let is_object = matches!(subject.place.system.on_disk(), System::File(_)) && !files::is_local(&subject.connection);
    if is_object || matches!(subject.place.system, System::Sqlite | System::Postgres) {
        return;
    }
    subject.write(None, &[people(&[(0, "a")])]);
    let append = |id: i64| {
        let (destination, target) = (subject.destination(), target(Some(Mode::Append)));
        let opened = destination.open(&target).ok()?;
        let fence = opened.fence.clone();
        let staged = stage(&*destination, target.clone(), opened, &[people(&[(id, "a")])]);
        let landed = staged.and_then(|commit| destination.commit(&[commit]));
        landed.inspect_err(|_| destination.abandon(&target, &fence)).ok().map(|_| id)
    };
    let race = |first: i64| {
        let pause = move |id: i64| std::thread::sleep(std::time::Duration::from_millis((id * 37 % 101) as u64));
        (first..first + 12).inspect(|id| pause(*id)).filter_map(append).collect::<Vec<_>>()
    };
    let landed = std::thread::scope(|scope| {
        [100, 200].map(|first| scope.spawn(move || race(first))).map(|racer| racer.join().unwrap())
    });
    subject.write(Some(Mode::Append), &[people(&[(1, "a")])]);
    let ids = landed.concat().into_iter().chain([0, 1]);
    assert_eq!(sorted(subject.read(&people(&[]))), sorted(ids.map(|id| format!("{id}|a")).collect()));
    subject.assert_tidy();
}

fn a_superseded_writer_lands_nothing(subject: &Subject) {
    subject.write(None, &[people(&[(1, "a")])]);
    let (first, mode) = (subject.destination(), Some(Mode::Append));
    let other = (subject.place.system != System::Sqlite).then(|| subject.destination());
    let second = other.as_ref().unwrap_or(&first);
    let stale = open_and_stage(&*first, mode, &[people(&[(2, "stale")])]);
    let (target, fence) = (stale.load.target.clone(), stale.load.fence.clone());
    let fresh = open_and_stage(&**second, mode, &[people(&[(3, "fresh")])]);
    assert_ne!(fresh.load.fence, fence);
    assert_eq!(first.commit(&[stale]).map_err(|error| error.kind()), Err(Kind::Superseded));
    // Nor may its cleaning up harm its successor.
    first.abandon(&target, &fence);
    second.commit(&[fresh]).unwrap();
    second.release(OWNER).unwrap();
    subject.assert_people(&["1|a", "3|fresh"]);
    subject.assert_tidy();
}

pub fn check(system: System) {
    check_through(system, Place::connection);
}

/// `connect` gives another way to the same place.
pub fn check_through(system: System, connect: impl Fn(&Place) -> Connection) {
    macro_rules! named {
        ($($rule:ident),*) => { [$((stringify!($rule), $rule as fn(&Subject))),*] };
    }
    let rules = named![
        values_are_exact,
        names_are_data,
        modes_do_what_they_say,
        open_says_whether_there_are_rows,
        staged_rows_are_unseen_and_can_be_abandoned,
        an_abandoned_first_load_leaves_nothing,
        preparing_again_discards_what_was_staged,
        a_position_is_kept_until_it_is_released,
        a_position_outlives_the_commits_of_others,
        of_racing_writers_each_lands_whole_or_not_at_all,
        a_superseded_writer_lands_nothing
    ];
    check_each(rules, |_, rule| {
        let subject = Subject::new(system);
        rule(&Subject { connection: connect(&subject.place), ..subject });
    });
}

#[test]
fn single_files() {
    let extensions = ["csv", "tsv", "jsonl", "json", "parquet", "avro", "csv.gz", "jsonl.zst"];
    check_each(extensions.map(|extension| (extension, System::File(extension))), |_, system| check(system));
}

#[test]
fn folder() {
    check(System::Folder);
}

#[test]
fn store() {
    check(System::Store);
}

#[test]
fn sqlite() {
    check(System::Sqlite);
}

#[test]
fn sqlite_locks_other_writers_out_until_it_commits() {
    let subject = Subject::new(System::Sqlite);
    let destination = subject.destination();
    let commit = open_and_stage(&*destination, None, &[people(&[(1, "a")])]);
    let other = rusqlite::Connection::open(&subject.place.url).unwrap();
    other.busy_timeout(std::time::Duration::ZERO).unwrap();
    let write = || other.execute_batch("insert into t values (2, 'b')").map_err(|error| error.sqlite_error_code());
    let lock = other.execute_batch("begin immediate").map_err(|error| error.sqlite_error_code());
    assert_eq!(lock, Err(Some(rusqlite::ErrorCode::DatabaseBusy)));
    destination.commit(&[commit]).unwrap();
    assert_eq!(write(), Ok(()));
}
