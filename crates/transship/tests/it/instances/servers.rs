//! A state in PostgreSQL, and instances that share it.

use crate::instances::sharing::{FILES, assert_each_row_once, check_killed_and_paused, three_instances};
use crate::instances::{KEY, WAITING, ids};
use crate::support::place::{Place, System};
use crate::support::{Database, Sandbox, check_each};

const ALL_AT_ONCE: &str = "for name in a b c; do transship --project $name run --json > $name.json & all+=($!); done
    code=0; for one in ${all[@]}; do wait $one || code=$?; done; exit $code";

fn written(sandbox: &Sandbox) -> [u64; 3] {
    let of = |name| serde_json::from_str::<serde_json::Value>(&sandbox.read(&format!("{name}.json"))).unwrap();
    ["a", "b", "c"].map(|name| of(name)["streams"][0]["written"].as_u64().unwrap_or(0))
}

fn into_folder(state: &Database, options: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    let to = sandbox.path("out/");
    three_instances(sandbox.with("TO", to), state, options)
}

#[test]
#[ignore = "needs PostgreSQL, MinIO and MongoDB"]
fn one_is_killed_and_one_is_paused() {
    let systems = [System::Folder, System::Sqlite, System::Postgres, System::Prefix, System::MongoDb];
    check_each(systems.map(|system| (format!("{system:?}"), system)), |_, system| {
        let is_checked = |_| {
            let mut place = Place::new(system);
            check_killed_and_paused(std::mem::replace(&mut place.sandbox, Sandbox::new()))
        };
        assert!((0..5).any(is_checked), "no instance was caught while it had files");
    });
}

#[test]
#[ignore = "needs PostgreSQL"]
fn first_starts_race_and_share_a_table_that_grows_wider() {
    let database = Database::new();
    let sandbox = three_instances(Sandbox::new().with("TO", database.url()), &database, "archive: ../done/");
    sandbox.run(&format!("mv in/t/1* .; {ALL_AT_ONCE}")).succeeds();
    let first = written(&sandbox);
    let widen = "sed -i '1s/$/,late/; 2,$s/$/,x/' 1[5-9]?.csv; sed -i 's/,120$/,0.5/' 120.csv; mv 1*.csv in/t";
    sandbox.run(&format!("{widen}; {ALL_AT_ONCE}")).succeeds();
    assert_each_row_once(&sandbox);
    let all = [first, written(&sandbox)].concat();
    assert!(all.iter().sum::<u64>() == 10_000 && all.iter().filter(|rows| **rows > 0).count() > 2, "{all:?}");
    assert_eq!(database.query("select count(late), count(*) filter (where file = 0.5) from t"), ["2500|50"]);
    assert_eq!((sandbox.files("in").len(), sandbox.files("done").len()), (0, FILES as usize));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_new_table_has_the_types_of_all_the_files() {
    let state = Database::new();
    let sandbox = into_folder(&state, "");
    sandbox.run("sed -i 's/,150$/,0150/' in/t/150.csv; transship --project a run").succeeds();
    assert_eq!(sandbox.run("transship copy $TO - | grep -c '\"0150\"'").stdout, "50\n");
    assert_each_row_once(&sandbox);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_last_file_wins_a_merge() {
    let state = Database::new();
    let sandbox = into_folder(&state, "key: kind");
    sandbox.run(ALL_AT_ONCE).succeeds();
    assert_eq!(ids(&sandbox, "$TO --select file"), [FILES - 1; 7]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn rejects_are_kept_once_and_a_bad_file_holds_up_none() {
    let state = Database::new();
    let sandbox = into_folder(&state, "on_error: reject, checks: ['id % 100 <> 0']");
    sandbox.write("in/t/050.parquet", "cut short").run(ALL_AT_ONCE).fails(1, &["050.parquet"]);
    assert_eq!(ids(&sandbox, "$TO").len(), 9900);
    assert_eq!(sandbox.run("transship --project b rejects export | wc -l").stdout, "100\n");
    sandbox.run("sed -i 's/% 100/* 0 + 1/' c/transship.yaml; transship --project c rejects retry").succeeds();
    assert_each_row_once(&sandbox);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_watching_run_outlives_its_connections() {
    let state = Database::new();
    let sandbox = into_folder(&state, "settle: 100ms");
    let cut = "select pg_terminate_backend(pid) from pg_stat_activity where application_name = 'transship' and datname \
               = current_database()";
    let script = format!(
        "mv in/t/1* .; transship --project a run --watch & await has $TO 1; psql -Xq $STATE -c \"{cut}\"
        mv 1* in/t; await has $TO 10000; kill $!; wait $!"
    );
    sandbox.run(&format!("{WAITING} {script}")).succeeds();
    assert_each_row_once(&sandbox);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_state_moves_from_sqlite_and_back() {
    let (state, sandbox) = Database::prepared("");
    let steps = "{s: {from: in/, to: '${secret:to}', new_files: true, on_error: reject}, k: {from: in/, to: store.raw, \
                 on_error: reject}}";
    let sandbox = sandbox.with("TRANSSHIP_KEY", KEY);
    sandbox
        .write("transship.yaml", format!("pipelines: {{p: {{steps: {steps}}}}}\n"))
        .write("in/t/a.csv", "id\n1\n2,2\n");
    sandbox.run("echo out.sqlite | transship secret set to; transship run").fails(3, &[]);
    let look = "transship runs; transship rejects list; transship state show; transship discover --changes";
    let before = sandbox.run(look).succeeds().stdout;
    sandbox.run("transship state backup kept; echo 'state: ${env:DB}' >> transship.yaml").succeeds();
    sandbox.run("echo x | transship secret set to").fails(2, &["state restore"]);
    sandbox.run("transship state restore kept && rm .transship/state.sqlite").succeeds();
    assert_eq!(sandbox.run(look).succeeds().stdout, before);
    sandbox.write("in/t/b.csv", "id\n3\n").run("transship run").fails(3, &[]);
    assert_eq!(ids(&sandbox, "out.sqlite"), [1, 3]);
    sandbox.run("transship state restore kept").fails(2, &["--yes"]);
    sandbox.run(&format!("TRANSSHIP_KEY=B{} transship run", &KEY[1..])).fails(2, &["master key"]);

    sandbox.run("mkdir other; cp transship.yaml other; transship --project other secret list | grep to").succeeds();
    sandbox.run("transship --project other copy store.raw -").fails(2, &["project folder that first used"]);
    sandbox.run("transship --project other state backup part").fails(2, &["--without-store"]);

    let before = sandbox.run(&format!("transship state backup kept --yes; {look}")).succeeds().stdout;
    sandbox.run("transship erase --env default --yes").succeeds();
    let left = "select count(*) from (select environment from _transship_state_runs union all select environment from \
                _transship_state_rejects union all select environment from _transship_state_data_keys) as kept";
    assert_eq!(state.query(left), ["0"]);
    let restored = sandbox.run(&format!("export DB=sqlite://elsewhere/state.db; transship state restore kept; {look}"));
    assert_eq!(restored.succeeds().stdout, before);
    assert_eq!(ids(&sandbox.with("DB", "elsewhere/state.db"), "store.raw"), [1, 3]);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_pipeline_without_new_files_runs_in_one_place_at_a_time() {
    let (_state, sandbox) = Database::prepared("");
    sandbox.write("transship.yaml", "state: ${env:DB}\npipelines: {p: {steps: {s: {from: pipe.jsonl, to: o.csv}}}}");
    let outcome = sandbox.run(
        "mkfifo pipe.jsonl; transship run & exec 3>pipe.jsonl
        transship run; echo $?; transship erase --env default --yes; echo $?; echo '{\"a\":1}' >&3; exec 3>&-; wait $!",
    );
    assert_eq!(outcome.succeeds().says(&["running already", "a command is running"]).stdout, "1\n1\n");
}
