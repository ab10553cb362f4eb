use super::{assert_refused, assert_rows};
use crate::support::Sandbox;

fn tables() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.write("in/t.csv", "id,x,s\n1,1,a\n2,2,b\n3,2,\n4,,c\n").write("in/u.csv", "id,x,s\n1,2,a\n5,,\n");
    sandbox
}

#[test]
fn these_are_answered_as_in_standard_sql() {
    let cases = [
        ("select id from t where id >= all (select id from t)", "4"),
        ("select id from t where id > any (select id from t) order by 1", "2;3;4"),
        ("select id from t join u using (id) where id > 0", "1"),
        ("select id from t left join u using (id) where id > 3", "4"),
        ("select count(coalesce(t.id, u.id)) from t full join u using (id)", "5"),
        ("select id from t where s not in (select s from u where s is not null) and id > 0 order by 1", "2;4"),
        ("select id from t where id in (select id from u) or id = 4 order by 1", "1;4"),
        ("select to_char(date '2024-03-05', 'YYYY-MM')", "2024-03"),
        ("select to_date('31.01.2024', 'DD.MM.YYYY')", "2024-01-31"),
        ("select date '2024-03-05' - interval '1 hour'", "2024-03-04 23:00:00"),
        ("select date '2024-03-05' + interval '1 month'", "2024-04-05"),
        ("select timestamptz '2024-06-30 23:30:00+00' at time zone 'Europe/Berlin'", "2024-07-01 01:30:00"),
        ("with recursive r(n) as (select 1 union all select n + 1 from r where n < 3) select n from r", "1;2;3"),
    ];
    assert_rows(&tables(), &cases);
}

#[test]
fn these_are_refused_rather_than_answered_wrongly() {
    let cases = [
        ("select id from t full join u using (id)", "coalesce"),
        ("select * from t right join u using (id)", "coalesce"),
        ("select x from t except all select x from u", "EXCEPT ALL"),
        ("select id from t where s not in (select s from u) or id = 1", "NOT EXISTS"),
        ("select id from t where (s in (select s from u)) is null", "NOT EXISTS"),
        ("select 'abc' similar to 'a%'", "LIKE"),
        ("select id from t where exists (select count(*) from u where u.id = t.id)", "always has a row"),
        ("select to_char(date '2024-03-05', 'Q')", "YYYY-MM-DD"),
        (
            "with recursive r(n, v) as (select 1, 1.5 union all select n + 1, v * 1.05 from r where n < 4) select v from r",
            "would round",
        ),
    ];
    assert_refused(&tables(), 2, &cases);
}
