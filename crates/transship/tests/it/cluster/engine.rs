//! A step gives on executors what it gives on one machine: its rows, its report and its errors.

use std::fmt::Write as _;
use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::process::Command;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::harness::{Cluster, Process, wait_until};
use crate::storage::minio::Bucket;
#[cfg(debug_assertions)]
use crate::support::place::{Place, System};
use crate::support::{Database, Outcome, Sandbox, assert_same};

const KEY: &str = "MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3ODlhYmNkZWY=";
/// They weigh over 2 MiB, which makes a part for each of two executors.
const ROWS: usize = 12_000;
/// Rows that no sample has: one in each part.
const EARLY: usize = 3000;
const LATE: usize = 9000;

/// `code` gives each row's value in that column.
fn table(code: impl Fn(usize) -> String) -> String {
    (0..ROWS).fold("id,code,region,note\n".to_owned(), |mut text, id| {
        writeln!(text, "{id},{},R{},{}", code(id), id % 3, "n".repeat(190)).unwrap();
        text
    })
}

fn plain() -> String {
    table(|id| (id % 100).to_string())
}

fn with_codes(odd: &[(usize, &str)]) -> String {
    table(|id| odd.iter().find(|(at, _)| *at == id).map_or((id % 100).to_string(), |(_, code)| (*code).to_owned()))
}

fn keyed_cluster() -> Cluster {
    Cluster::with(2, |_, command| _ = command.env("TRANSSHIP_KEY", KEY))
}

/// A scheduler and two executors on loopback, which reach any test's server.
pub struct Nearby {
    pub url: String,
    _scheduler: Process,
    pub executors: Vec<Process>,
}

impl Nearby {
    pub fn start(adjust: impl Fn(usize, &mut Command)) -> Self {
        let mut scheduler = Process::start(None, &["scheduler", "--listen", "0"], |_| {});
        let url = scheduler.logs(r"http://127\.0\.0\.1:\d+", 1);
        let arguments = ["executor", "--scheduler", url.as_str(), "--threads", "1"];
        let start = |index| Process::start(None, &arguments, |command| adjust(index, command));
        let mut executors: Vec<Process> = (0..2).map(start).collect();
        executors.iter_mut().for_each(|executor| drop(executor.logs("joined", 1)));
        Self { url, _scheduler: scheduler, executors }
    }
}

/// Two folders with the same files: in one, commands run alone, and in the other with `$ON` naming a cluster.
struct Twins([Sandbox; 2]);

impl Twins {
    fn new(cluster: &Cluster) -> Self {
        let spread = cluster.sandbox().with("ON", format!("--cluster {}", cluster.url));
        Self([Sandbox::new(), spread].map(|sandbox| sandbox.with("TRANSSHIP_KEY", KEY)))
    }

    fn write(&self, name: &str, content: &str) -> &Self {
        self.0.iter().for_each(|sandbox| _ = sandbox.write(name, content));
        self
    }

    /// Both must end alike and report the same, but for times. Gives the report.
    #[track_caller]
    fn agree(&self, arguments: &str) -> Value {
        let outcomes = self.0.each_ref().map(|sandbox| sandbox.run(&format!("transship {arguments} --json $ON")));
        let timeless = |outcome: &Outcome| {
            let mut report = outcome.report();
            report["seconds"].take();
            for stream in report["streams"].as_array_mut().unwrap() {
                ["source_seconds", "destination_seconds", "slow_side"].iter().for_each(|key| drop(stream[key].take()));
            }
            (outcome.code, report)
        };
        let [local, spread] = outcomes.each_ref().map(timeless);
        assert!(local == spread, "{}\n{}", outcomes[0], outcomes[1]);
        spread.1
    }

    /// What a command prints, in order, which must be the same in both.
    #[track_caller]
    fn print(&self, script: &str) -> Vec<String> {
        let lines = |sandbox: &Sandbox| sandbox.run(script).succeeds().stdout.lines().map(str::to_owned).collect();
        let [local, spread]: [Vec<String>; 2] = self.0.each_ref().map(lines);
        assert_same(&spread, &local);
        spread
    }

    #[track_caller]
    fn rows(&self, folder: &str) -> Vec<String> {
        self.print(&format!("transship copy {folder} - --select '!note' | sort"))
    }
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn types_settle_across_executors() {
    let cluster = Cluster::start();
    let twins = Twins::new(&cluster);
    let report = twins.write("in.csv", &with_codes(&[(EARLY, "1.5"), (LATE, "0042")])).agree("copy in.csv text/");
    assert_eq!(report["streams"][0]["columns"]["code"], "text");
    assert_eq!(twins.print("transship copy text/ - --select id,code").len(), ROWS);
    assert_eq!(twins.0[1].files("text").iter().filter(|file| file.ends_with(".parquet")).count(), 2);

    // A value that the folder's column cannot hold widens it.
    twins.write("first.csv", "id,code,region,note\n-1,7,R0,n\n").agree("copy first.csv wider/ --as t");
    twins.write("in.csv", &with_codes(&[(LATE, "1.25")])).agree("copy in.csv wider/ --as t --mode append");
    assert_eq!(twins.rows("wider/").len(), ROWS + 1);

    // Quoted line ends make the guessed start of a split wrong.
    let quoted =
        table(|id| if id == ROWS / 2 - 200 { format!("\"{}\"", "1,2,3,4\n".repeat(40_000)) } else { "x".into() });
    assert_eq!(twins.write("in.csv", &quoted).agree("copy in.csv quoted/")["streams"][0]["written"], ROWS);

    // No sample shows what these hold, so the executors examine every row first.
    let report = twins
        .write("in.csv", &table(|id| if id == LATE { "7".into() } else { String::new() }))
        .agree("copy in.csv rare/");
    assert_eq!(report["streams"][0]["columns"]["code"], "64-bit integer");
    let (note, extra) = ("n".repeat(190), |id: usize, text: &'static str| if id == LATE { text } else { "" });
    let json =
        (0..ROWS).map(|id| format!("{{\"id\":{id},\"note\":\"{note}\",\"a\":{{{}}}}}\n", extra(id, "\"b\":[1.5]")));
    let xml = (0..ROWS).map(|id| format!("<r id=\"{id}\"><note>{note}</note>{}</r>\n", extra(id, "<a><b>1.5</b></a>")));
    twins
        .write("j.jsonl", &json.collect::<String>())
        .write("x.xml", &format!("<all>{}</all>", xml.collect::<String>()));
    for (input, output) in [("j.jsonl", "j/"), ("x.xml", "x/")] {
        twins.agree(&format!("copy {input} {output}"));
        assert_eq!(twins.rows(output).iter().filter(|row| row.contains("1.5")).count(), 1);
    }

    let report = twins.write("in.csv", &plain().replace("\n9000,", "\n,,,\n9000,")).agree("copy in.csv blank/");
    assert!(report["notices"].to_string().contains("bare delimiters were skipped (1)"), "{report}");
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn the_earliest_error_is_reported_and_rejects_keep_their_lines() {
    let cluster = Cluster::start();
    let twins = Twins::new(&cluster);
    // The second part meets its bad row long before the first does.
    twins.write("in.csv", &with_codes(&[(5900, "12B"), (6300, "13C"), (LATE, "-4")]));
    let report = twins.agree("copy in.csv out/ --set columns.code=integer");
    assert_eq!((&report["error"]["at"]["source"], &report["error"]["at"]["line"]), (&"in.csv".into(), &5902.into()));
    assert!(!twins.0[1].path("out").exists());

    let step =
        "{from: in.csv, to: out/, on_error: reject, columns: {code: integer}, checks: ['code >= 0', 'unique(id)']}";
    twins.write("transship.yaml", &format!("pipelines: {{p: {{steps: {{s: {step}}}}}}}"));
    twins.0.iter().for_each(|own| _ = own.write("in.csv", own.read("in.csv") + "7,7,R1,again\n"));
    assert_eq!(twins.agree("run")["streams"][0]["rejected"], 4);
    assert_eq!(twins.rows("out/").len(), ROWS - 3);
    assert_eq!(twins.print("transship rejects list | grep -o 'line [0-9]*'").len(), 4);
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn merges_cursors_and_child_tables_hold() {
    let cluster = Cluster::start();
    let twins = Twins::new(&cluster);
    twins.write("in.csv", &plain());
    for _ in 0..2 {
        twins.agree("copy in.csv merged/ --mode merge --key code --set partition_by=region");
    }
    assert!(twins.rows("merged/").iter().all(|row| row.starts_with(r#"{"id":119"#)));

    let append = "copy in.csv log/ --cursor code --select code,region,note";
    let written = |report: Value| report["streams"][0]["written"].as_u64().unwrap();
    assert_eq!(written(twins.agree(append)), ROWS as u64);
    assert_eq!(written(twins.write("in.csv", &(plain() + "0,100,R0,new\n")).agree(append)), 1);
    // One row was delivered, and each executor now finds one like it.
    let twice = plain().replacen("\n0,", "\n0,100,R0,new\n0,", 1) + "0,100,R0,new\n";
    for sandbox in &twins.0 {
        assert_eq!(written(sandbox.write("in.csv", &twice).run(&format!("transship {append} --json $ON")).report()), 1);
    }
    assert_eq!(twins.rows("log/").len(), ROWS + 2);

    let order =
        |id: usize| format!("{{\"id\":{id},\"note\":\"{}\",\"items\":[{}]}}\n", "n".repeat(190), ["", "1,2"][id % 2]);
    twins.write("orders.jsonl", &(0..ROWS).map(order).collect::<String>());
    for _ in 0..2 {
        let report = twins.agree("copy orders.jsonl nested/ --mode merge --key id --set nested=tables");
        assert_eq!(report["streams"][1]["written"], ROWS);
    }
    assert_eq!(twins.print("transship copy nested/orders__items/ - | sort").len(), ROWS);
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn protection_and_the_store_work_with_the_shared_state() {
    let cluster = keyed_cluster();
    let twins = Twins::new(&cluster);
    let project = "
pipelines:
  p:
    steps:
      land: {from: in.csv, to: store.raw}
      hide: {from: store.raw, to: out/, protect: {'*': drop, id: keep, code: token, region: keep}}
  typo:
    steps:
      hide: {from: in.csv, to: bad/, columns: {code: integer}, protect: {'*': keep, code: token}}
";
    twins.write("transship.yaml", project).write("in.csv", &with_codes(&[(LATE, "Surname1")]));
    assert_eq!(twins.agree("run p")["streams"][1]["protection"]["columns"]["code"], "token");
    let tokens =
        twins.print("transship copy out/ - --format csv --sql 'select count(distinct code) from \"in\"' | tail -1");
    assert_eq!(tokens, ["101"]);
    let report = twins.agree("run typo");
    assert!(report["status"] == "failed" && !report.to_string().contains("Surname1"), "{report}");

    let keyless = Cluster::start();
    let sandbox = keyless.sandbox();
    sandbox.write("transship.yaml", project).write("in.csv", "id,code\n1,2\n");
    sandbox.run("transship run typo --cluster $CLUSTER").fails(2, &["executor", "master key", "TRANSSHIP_KEY"]);
    assert!(!sandbox.path("bad").exists());
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn with_the_state_in_postgres_executors_need_no_project_folder() {
    let state = Database::new();
    let cluster = Cluster::with(2, |_, command| _ = command.env("TRANSSHIP_KEY", KEY).env("STATE", state.url()));
    let sandbox = cluster.sandbox().with("TRANSSHIP_KEY", KEY).with("STATE", state.url());
    let project = r#"
state: ${env:STATE}
pipelines: {p: {steps: {s: {from: "${var:here}/in.csv", to: "${secret:out}", protect: {"*": drop, code: token}}}}}
"#;
    sandbox.write("transship.yaml", project).write("in.csv", plain());
    // On an executor, that path leads to an empty folder.
    let run = "transship run --project /proc/self/cwd --var here=$PWD --cluster $CLUSTER";
    sandbox.run(&format!("echo -n $PWD/out/ | transship secret set out && {run}")).succeeds();
    assert_eq!(sandbox.run("transship copy out/ - | sort -u | wc -l").stdout, "100\n");
    assert!(cluster.executors.iter().all(|executor| !executor.home.path().join(".transship").exists()));
}

/// The first executor dies between staging a part and saying so, and the other stages that part again.
#[cfg(debug_assertions)]
pub fn assert_a_part_counts_once(system: System) {
    let (place, rows) = (Place::new(system), plain());
    for mode in ["append", "merge"] {
        let mut cluster = Nearby::start(|index, command| {
            command.env("TRANSSHIP_KEY", KEY).envs((index == 0).then_some(("TRANSSHIP_FAULT", "1")));
        });
        let secrets = place.bucket.as_ref().map_or("", |_| {
            "--set to.endpoint=$AWS_ENDPOINT_URL --set to.access_key_id=$AWS_ACCESS_KEY_ID \
             --set to.secret_access_key=$AWS_SECRET_ACCESS_KEY"
        });
        let copy = format!(
            "transship copy t.csv \"$TO\" --mode {mode} --key id --select id,code {secrets} --cluster {}",
            cluster.url
        );
        place.sandbox.write("t.csv", &rows).run(&format!("TRANSSHIP_KEY={KEY} {copy}")).succeeds();
        cluster.executors[0].logs("aborted at PartStaged", 1);
        assert_same(
            &place.rows("t"),
            &crate::support::sorted((0..ROWS).map(|id| format!("{id}|{}", id % 100)).collect()),
        );
        assert_eq!(place.leftovers(&["t"]), [""; 0]);
    }
}

#[cfg(debug_assertions)]
#[test]
#[ignore = "needs `scripts/test cluster`"]
fn a_part_that_is_staged_twice_counts_once() {
    [System::Folder, System::Prefix, System::Postgres].into_iter().for_each(assert_a_part_counts_once);
}

const ORDERS: &str = "create type mood as enum ('calm', 'busy');
    create table orders (id bigint primary key, total numeric, mood mood, note text);
    insert into orders select n, n / 7.0, 'calm', repeat('n', 900) from generate_series(1, 40000) n; analyze";
const SUMS: &str = "select count(*), count(distinct id), sum(total), min(mood::text) from orders";

/// Starts a copy of `orders` into `to`, waits until an executor is in the middle of it, and does `harm`.
fn interrupted(sandbox: &Sandbox, to: &Database, harm: &str) -> Outcome {
    let copying = "select count(*) from pg_stat_progress_copy where datname = current_database()";
    // The tasks of a killed coordinator take a moment to stop, and must not pass for this copy's.
    wait_until("no earlier copy is under way", || to.query(copying) == ["0"]);
    sandbox.run(&format!(
        "transship copy $DB {0} --mode append --cluster $CLUSTER & COORDINATOR=$!
         until [ $(psql -XAtc \"{copying}\" {0}) -gt 0 ]; do kill -0 $COORDINATOR || exit 9; done
         {harm}; wait $COORDINATOR",
        to.url()
    ))
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn a_table_is_read_from_one_snapshot_and_lands_once_whatever_is_killed() {
    let (mut cluster, (from, _), to) = (keyed_cluster(), Database::prepared(ORDERS), Database::new());
    let sandbox = |cluster: &Cluster| cluster.sandbox().with("DB", from.url()).with("TRANSSHIP_KEY", KEY);
    interrupted(&sandbox(&cluster), &to, "kill -9 $COORDINATOR").fails(137, &[]);
    interrupted(&sandbox(&cluster), &to, "kill -9 $SCHEDULER").fails(1, &["scheduler"]);
    assert!(!to.tables().contains(&"orders".to_owned()));
    cluster.restart_scheduler();

    let before = from.query(SUMS);
    let harm = "kill -9 $EXECUTOR0; psql -Xqc 'delete from orders where id % 2 = 0' $DB";
    interrupted(&sandbox(&cluster), &to, harm).succeeds();
    assert_eq!((to.query(SUMS), to.tables()), (before, vec!["orders".to_owned()]));
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn a_table_goes_to_a_bucket_by_its_cursor() {
    let ((from, _), bucket) = (Database::prepared(ORDERS), Bucket::new());
    // The executors have these in their own environments, and need no master key.
    let variables = bucket.admit(Sandbox::new().with("DB", from.url())).command("");
    let variables: Vec<_> =
        variables.get_envs().filter(|(name, _)| *name == "DB" || name.to_string_lossy().starts_with("AWS")).collect();
    let cluster =
        Cluster::with(2, |_, command| _ = command.envs(variables.iter().map(|(name, own)| (name, own.unwrap()))));
    let sandbox = bucket.admit(cluster.sandbox().with("DB", from.url()));
    let copy = || sandbox.copy("'${env:DB}' $S3/ --cursor id --cluster $CLUSTER --json").report();
    assert_eq!(copy()["streams"][0]["written"], 40_000);
    from.query("insert into orders values (40001, 1.5, 'busy', '')");
    let report = copy();
    assert!(report["streams"][0]["written"] == 1 && !report.to_string().contains("coordinator"), "{report}");
    let count = sandbox.copy("$S3/ - --format csv --sql 'select count(distinct id), count(*) from orders'");
    assert!(count.stdout.ends_with("\n40001,40001\n"), "{count}");
}

/// Passes connections on to `url`, and keeps all that goes either way.
fn recorded(url: &str) -> (String, Arc<Mutex<Vec<u8>>>) {
    let (listener, record) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Vec<u8>>>::default());
    let (own, target, kept) = (listener.local_addr().unwrap(), url.replace("http://", ""), record.clone());
    let relay = move |mut from: TcpStream, mut to: TcpStream| {
        let kept = kept.clone();
        std::thread::spawn(move || {
            let mut bytes = vec![0; 1 << 16];
            while let Ok(count @ 1..) = from.read(&mut bytes) {
                kept.lock().unwrap().extend(&bytes[..count]);
                let _ = to.write_all(&bytes[..count]);
            }
            let _ = to.shutdown(Shutdown::Both);
        });
    };
    std::thread::spawn(move || {
        for near in listener.incoming().flatten() {
            let far = TcpStream::connect(&target).unwrap();
            relay(near.try_clone().unwrap(), far.try_clone().unwrap());
            relay(far, near);
        }
    });
    (format!("http://{own}"), record)
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn the_scheduler_sees_references_and_no_secret() {
    let (database, sandbox) = Database::prepared("create table t as select 1 as id, 'Surname1' as name");
    let (password, bare) = (&database.password, database.url().replace(&format!(":{}@", database.password), "@"));
    let cluster = Nearby::start(|_, command| _ = command.env("TRANSSHIP_KEY", KEY).env("PW", password));
    let (url, record) = recorded(&cluster.url);
    let sandbox = sandbox.with("TRANSSHIP_KEY", KEY).with("PW", password).with("BARE", bare).with("CLUSTER", url);
    sandbox.write("transship.yaml", "vars: {}").run("echo -n $PW | transship secret set pw").succeeds();
    let seen = |arguments: &str| {
        sandbox.copy(&format!("{arguments} --mode replace --cluster $CLUSTER"));
        let seen = String::from_utf8_lossy(&std::mem::take(&mut *record.lock().unwrap())).into_owned();
        assert!(![password.as_str(), KEY, "Surname1"].iter().any(|secret| seen.contains(secret)), "{arguments}");
        seen
    };
    assert!(seen("$BARE out/ --set 'from.password=${env:PW}'").contains("${env:PW}"));
    assert!(seen("$BARE out/ --set 'from.password=${secret:pw}'").contains("${secret:pw}"));
    sandbox.run("echo -n $BARE | transship secret set url").succeeds();
    assert!(!seen("'${secret:url}' out/ --set 'from.password=${env:PW}'").contains(&database.name));
    assert!(seen("$DB out/").contains("`from.url` has a credential"));
    seen("$BARE out/ --set from.password=$PW");
    seen("$BARE out/ --set 'from.password=${env:PW}' --sql \"select * from t where name <> '\\${secret:pw}'\"");
    seen("$BARE out/ --set 'from.password=${env:PW}' --set 'protect.*=keep'");
    seen("$DB store.raw");
    seen("store.raw one.csv --sql 'select name, count(*) from t group by 1'");
    assert!(sandbox.read("one.csv").contains("Surname1,1"));
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn what_executors_lack_is_refused_before_the_start() {
    let cluster = Cluster::with(2, |_, command| _ = command.env("LEAST", "2"));
    let sandbox = cluster.sandbox().with("IN", "in.csv").with("LEAST", "1").with("TRANSSHIP_KEY", KEY);
    sandbox.write("in.csv", "id\n1\n2\n");
    let refused = |arguments: &str, words: &[&str]| {
        sandbox.refuses(&format!("{arguments} --cluster $CLUSTER"), 2, words);
        assert!(!sandbox.path("out").exists());
    };
    refused("- out/ <in.csv", &["cannot share standard input", "--cluster none"]);
    refused("'${env:IN}' out/", &["on the executor", "${env:IN} is not set"]);
    // Each process has a working folder of its own there.
    refused("/proc/self/cwd/in.csv out/", &["on the executor", "does not exist", "same paths"]);
    refused("in.csv /proc/self/cwd/out/", &["on the executor", "not the place that the coordinator has opened"]);
    cluster.executors.iter().for_each(|own| std::fs::write(own.home.path().join("in.csv"), "id\n1\n3\n").unwrap());
    refused("/proc/self/cwd/in.csv out/", &["not those that the coordinator sees"]);
    let filtered = "in.csv out/ --sql \"select * from \\\"in\\\" where id >= '\\${env:LEAST}'\"";
    refused(filtered, &["master key is needed", "shapes the rows"]);

    let cluster = Cluster::with(1, |_, command| _ = command.env("LEAST", "2").env("TRANSSHIP_KEY", KEY));
    let sandbox = cluster.admit(sandbox);
    sandbox.refuses(&format!("{filtered} --cluster $CLUSTER"), 2, &["another value than on the coordinator"]);
}

#[test]
fn check_says_where_each_stream_runs() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let sandbox = Sandbox::new().with("CLUSTER", silent.local_addr().unwrap().to_string());
    sandbox.write("in/orders.csv", "id\n1\n").write(
        "transship.yaml",
        "
pipelines:
  p:
    steps:
      lake: {from: in/, to: out/, streams: {orders: {}, drops: {new_files: true}}}
      file: {from: in/, to: all.csv, streams: {sums: {sql: 'select count(*) from orders'}}}
      shop: {from: shop.sqlite, to: out/}
environments:
  big: {cluster: {url: '${env:CLUSTER}', tls: {ca_file: ca.pem}}}
  typo: {cluster: {urll: x}}
",
    );
    let explained = |flags: &str| sandbox.run(&format!("transship check --explain {flags} | grep runs_on")).stdout;
    let places = explained("--env big");
    for line in [
        "p.lake.streams.orders.runs_on = executors    (",
        "p.lake.streams.drops.runs_on = coordinator    (`new_files` are shared among instances",
        "p.file.streams.sums.runs_on = executors for joins and aggregates",
        "p.shop.streams.*.runs_on = coordinator    (several machines cannot read its source from one snapshot)",
    ] {
        assert!(places.contains(line), "{line}\n{places}");
    }
    assert_eq!(explained("--cluster $CLUSTER"), places);
    assert_eq!([explained(""), explained("--env big --cluster none")], ["", ""]);
    sandbox.run("transship check --env typo").fails(2, &["urll", "line 10"]);
    sandbox.copy("in/ out/ --env big --cluster none");

    let manual = std::fs::read_to_string("../../docs/cluster.md").unwrap();
    sandbox.write("transship.yaml", manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap());
    let sandbox = sandbox.with("SHOP_PASSWORD", "none");
    let places = sandbox.run("transship check --explain --env prod | grep runs_on").succeeds().stdout;
    assert!(places.lines().all(|line| manual.contains(line)), "{places}");
}
