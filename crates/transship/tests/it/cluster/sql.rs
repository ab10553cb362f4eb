//! Joins, aggregates and sorts give the rows of a local run, whatever is lost on the way.

use std::fmt::Write;

use super::harness::{Cluster, Process, wait_until};
use crate::support::{Outcome, Sandbox, assert_same, check_each, sorted};

/// Enough for a job to be caught midway.
const ORDERS: usize = 16_000;

const JOIN: &str =
    "select o.id, o.note, o.total * 3 as triple, c.country from orders o join customers c on c.id = o.customer";
const TOTALS: &str = "select note, count(*) as orders, sum(total) as total from orders group by 1";

/// Several files for each table, so that each has several splits. Some orders have no customer, and some customers no order.
fn shop(cluster: &Cluster, orders: usize) -> Sandbox {
    let sandbox = cluster.sandbox();
    for file in 0..4 {
        let (mut rows, mut people) = ("id,customer,total,note\n".to_owned(), "id,country,doc\n".to_owned());
        for id in (file..orders).step_by(4) {
            let customer = if id % 97 == 0 { String::new() } else { (id * 7 % 330).to_string() };
            writeln!(rows, "{id},{customer},{}.{:02},Confidential{}", id * 7919 % 100_000, id % 100, id / 2).unwrap();
        }
        for id in (30 + file..360).step_by(4) {
            writeln!(people, "{id},C{},\"{{\"\"tier\"\": {}}}\"", id % 7, id % 3).unwrap();
        }
        sandbox.write(&format!("in/orders/{file}.csv"), rows).write(&format!("in/customers/{file}.csv"), people);
    }
    sandbox
}

fn lines(outcome: Outcome) -> Vec<String> {
    outcome.succeeds().stdout.lines().map(str::to_owned).collect()
}

fn query(sandbox: &Sandbox, sql: &str, flags: &str) -> Outcome {
    sandbox.write("query.sql", sql).try_copy(&format!("in/ - --sql \"$(cat query.sql)\" {flags}"))
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn queries_give_the_rows_of_a_local_run() {
    let cluster = Cluster::start();
    let sandbox = shop(&cluster, 1000);
    let queries = [
        JOIN,
        TOTALS,
        "select count(*), count(distinct customer), sum(total), avg(total), median(total), min(note) from orders",
        "select c.id, count(o.id), sum(o.total / 7) from customers c left join orders o on c.id = o.customer group by 1",
        "select o.id, c.id as other from orders o full join customers c on c.id = o.customer",
        "select id from customers where id not in (select customer from orders where customer is not null)",
        "select id from customers where id not in (select customer from orders)",
        "select id from orders o where exists (select 1 from customers c where c.id = o.customer and country = 'C1')",
        "select c.id, count(*) from customers c join orders o on o.customer > c.id + 280 group by 1",
        "select customer, count(*) from orders where total > (select avg(total) from orders) group by 1 \
         having count(*) > (select count(*) / 300 from customers)",
        "select id, total from orders order by total desc, id",
        "select customer, sum(total) as total from orders group by 1 order by 2 desc, 1 limit 7 offset 2",
        "select id, rank() over (partition by customer order by total), sum(total) over (order by id) from orders",
        "select customer as id from orders union select id from customers",
        "select doc->>'tier' as tier, string_agg(country, '' order by id) from customers group by 1",
        "select country, id % 2 as odd, count(*) from customers group by rollup(country, id % 2)",
        "with recursive n as (select 1 as i union all select i + 1 from n where i < 40) select * from n join customers on id = i",
        "select count(distinct t) from (select now() as t, id from orders) group by id % 2",
    ];
    check_each(queries.map(|sql| (sql, ())), |sql, ()| {
        let (local, spread) = (query(&sandbox, sql, ""), query(&sandbox, sql, "--cluster $CLUSTER"));
        assert!(!spread.stderr.contains("coordinator"), "{spread}");
        let is_ordered = sql.rsplit(')').next().unwrap().contains("order by");
        let rows = |outcome| if is_ordered { lines(outcome) } else { sorted(lines(outcome)) };
        assert_same(&rows(spread), &rows(local));
    });
    let overflowing = "select sum(id * 4000000000000000) from orders group by customer";
    query(&sandbox, overflowing, "--cluster $CLUSTER").fails(1, &["overflows"]);
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn a_type_that_shows_late_counts_under_a_limit() {
    let cluster = Cluster::start();
    let sandbox = shop(&cluster, 0);
    // Far from the ends of a file, which are sampled, and from the first batches, which answer the query.
    let rows = |odd: &str| format!("id,customer,total,note\n{0}{odd},50,,\n{0}", "1,50,,\n".repeat(60_000));
    for (file, odd) in ["1", "1", "1", "007"].into_iter().enumerate() {
        sandbox.write(&format!("in/orders/{file}.csv"), rows(odd));
    }
    let sql = "select o.id from orders o join customers c on c.id = o.customer limit 1";
    assert!(query(&sandbox, sql, "--cluster $CLUSTER").succeeds().rows()[0]["id"].is_string());
}

/// Runs `TOTALS`, and does `harm` once the first executor holds rows for a later stage.
fn interrupted(cluster: &Cluster, sandbox: &Sandbox, harm: &str) -> Outcome {
    let script = format!(
        "transship copy in/ out/ --as totals --sql '{TOTALS}' --cluster $CLUSTER & COORDINATOR=$!
         until ls -l /proc/$EXECUTOR0/fd 2>/dev/null | grep -q deleted; do kill -0 $COORDINATOR || exit 9; done
         {harm}; wait $COORDINATOR"
    );
    wait_until("earlier shuffles are gone", || cluster.executors[0].nameless_files().is_empty());
    sandbox.run(&script)
}

#[track_caller]
fn assert_totals(sandbox: &Sandbox) {
    assert_same(&sorted(lines(sandbox.try_copy("out/ -"))), &sorted(lines(query(sandbox, TOTALS, ""))));
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn an_aggregate_outlives_a_killed_or_frozen_executor() {
    for signal in ["KILL", "STOP"] {
        let mut cluster = Cluster::start();
        let sandbox = shop(&cluster, ORDERS);
        interrupted(&cluster, &sandbox, &format!("kill -{signal} $EXECUTOR0")).succeeds();
        cluster.scheduler.logs("has left", 1);
        assert_totals(&sandbox);
    }
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn a_join_outlives_an_executor_that_is_killed_in_its_last_stage() {
    let mut cluster = Cluster::start();
    let sandbox = shop(&cluster, ORDERS);
    let sql = "select o.id, o.total, c.country from orders o full join customers c on c.id = o.customer";
    let script = format!(
        "transship copy in/ out/ --as joined --sql '{sql}' --cluster $CLUSTER &
         until find out -name '*.part' 2>/dev/null | grep -q .; do kill -0 $! || exit 9; done
         kill -9 $EXECUTOR0; wait $!"
    );
    sandbox.run(&script).succeeds();
    cluster.scheduler.logs("has left", 1);
    assert_same(&sorted(lines(sandbox.try_copy("out/ -"))), &sorted(lines(query(&sandbox, sql, ""))));
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn a_job_ends_with_its_scheduler_its_coordinator_or_its_last_executor() {
    let mut cluster = Cluster::start();
    let sandbox = shop(&cluster, ORDERS);
    let is_idle = |cluster: &Cluster| cluster.executors.iter().all(|executor| executor.nameless_files().is_empty());
    interrupted(&cluster, &sandbox, "kill -9 $SCHEDULER").fails(1, &["the connection to the scheduler", "was lost"]);
    cluster.restart_scheduler();
    interrupted(&cluster, &sandbox, "kill -9 $COORDINATOR").fails(137, &[]);
    wait_until("the job is dropped", || is_idle(&cluster));
    interrupted(&cluster, &sandbox, "kill -9 $EXECUTOR0 $EXECUTOR1").fails(1, &["no executors left"]);
    assert!(sandbox.files("out").iter().all(|file| file.contains("_transship")));

    let mut fresh = cluster.executor(0, |_| {});
    fresh.logs("joined", 1);
    sandbox.copy(&format!("in/ out/ --as totals --sql '{TOTALS}' --cluster $CLUSTER"));
    assert_totals(&sandbox);
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn shuffles_are_encrypted_and_end_with_the_job() {
    let cluster = Cluster::start();
    let sandbox = shop(&cluster, ORDERS);
    let keep = "for file in $(find /proc/$EXECUTOR0/fd -lname '*deleted*'); do exec {kept}<$file; done; wait $COORDINATOR; \
                cat <&$kept >shuffle; exit";
    interrupted(&cluster, &sandbox, keep).succeeds();
    let shuffle = std::fs::read(sandbox.path("shuffle")).unwrap();
    assert!(shuffle.len() > 100_000 && !shuffle.windows(12).any(|bytes| bytes == b"Confidential"));
    let is_clean = |executor: &Process| executor.nameless_files().is_empty();
    wait_until("the shuffles are gone", || cluster.executors.iter().all(is_clean));
    assert_eq!(crate::support::names_in(cluster.executors[0].home.path()), ["log"]);
}

#[test]
#[ignore = "needs `scripts/test cluster`"]
fn a_join_that_does_not_fit_in_memory_is_merged() {
    // Each task has 2 MiB, and the side that looks small enough to broadcast has 3 MB.
    let cluster = Cluster::with(1, |_, command| _ = command.args(["--memory", "184MiB", "--threads", "8"]));
    let sandbox = shop(&cluster, 2000);
    let sql = "with wide as (select id, repeat(left(note, 10), 150) as text from orders) \
               select count(*) as pairs, max(octet_length(a.text || b.text)) as longest from wide a join wide b using (id)";
    assert_eq!(lines(query(&sandbox, sql, "--cluster $CLUSTER")), [r#"{"pairs":2000,"longest":3000}"#]);
}
