//! Which roots a sample chooses.

use super::{HIRING, hiring, ids, sampling, scores};
use crate::support::check_each;

#[test]
fn roots_rank_by_score_and_then_by_key() {
    let cases = [
        ("{applications: 1}", "1=3 2=1 3=1"),
        ("{applications: 0.1, notes: 0.05}", "1=0.35 3=0.3 2=0.1"),
        ("{notes: -1}", "2=0 4=0 1=-1"),
        ("{candidates: '${var:n}'}", "1=2 2=1 3=1"),
        ("null", "3=5 1=4 2=1"),
        ("priority", "3=9 2=5 1=1"),
        ("'-priority * ${var:n} -- the least urgent'", "1=-1 2=-5 3=-9"),
        ("'priority + 4 * (select count(*) from applications a where a.job_id = jobs.id)'", "1=13 3=13 2=9"),
        ("'select job_id, max(id) from applications where job_id <> 3 group by 1;'", "2=23 1=22 3=null"),
    ];
    check_each(cases, |score, wanted| {
        let sandbox = hiring();
        sampling(&sandbox, HIRING, &format!("root: jobs, top: 3, score: {score}"));
        assert_eq!(scores(&sandbox), wanted);
    });
}

#[test]
fn a_variable_in_a_score_is_a_value() {
    let sandbox = hiring();
    sampling(&sandbox, HIRING, "root: jobs, top: 1, score: 'length(${var:n})'");
    sandbox.run("transship run --var \"n=x') + (9\"").succeeds().says(&["\n      8  1\n"]);
}

#[test]
fn a_root_that_sql_makes_is_scored_by_its_result() {
    let sandbox = hiring();
    let streams = "roles: {sql: 'select id + 100 as id, priority as rank from jobs;', key: id},
        applications: {sql: 'select id, job_id + 100 as role from applications', refs: {role: roles}}";
    sampling(&sandbox, streams, "root: roles, top: 2, score: rank");
    assert_eq!(scores(&sandbox), "103=9 102=5");
    assert_eq!(ids(&sandbox, "roles applications"), "102 103; 23 24");
}
