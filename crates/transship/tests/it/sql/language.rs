//! Names, values and what is refused.

use super::{assert_refused, assert_rows, query, shop};
use crate::support::check_each;

#[test]
fn names_match_in_any_case_and_keep_their_spelling() {
    let sandbox = shop();
    sandbox.write("in/twins.jsonl", r#"{"Code":1,"code":2,"CODE":3}"#);
    let cases = [
        (
            "select id, \"TOTAL\" as \"Net Sum\", zip as PostCode from ORDERS where Id = 1",
            "ID,Net Sum,PostCode\n1,10.10,0042\n",
        ),
        (
            "select o.id, P.ID, name, p.resume.path from orders O join People p on p.id = o.customer where o.id = 3",
            "ID,id,Name,Path\n3,9,Bo,b.pdf\n",
        ),
        (
            "with X as (select * from orders) select customer, SUM(total), count(*) from x where paid group by 1 order by 1 limit 1",
            "Customer,SUM(total),count(*)\n7,10.10,1\n",
        ),
        ("select id, id, 1, 1 from orders limit 1", "ID,id_2,1,1_2\n1,1,1,1\n"),
        ("select * exclude (total, PLACED, paid) from orders where id = 3", "ID,Customer,Zip\n3,9,9\n"),
        ("select count(*) as N from orders where id in (select id from people)", "N\n0\n"),
        ("select id from orders join (select 2 as Id) two using (iD)", "ID\n2\n"),
        ("select path from (select resume.path from people) order by 1 desc limit 1", "Path\nb.pdf\n"),
        ("select CODE, code, Code from twins", "CODE,code,Code\n3,2,1\n"),
        (
            "select Zip, upper(Zip) as zip, total as TOTAL, id, o.id from orders o limit 1",
            "Zip,zip,TOTAL,ID,id_2\n0042,0042,10.10,1,1\n",
        ),
        ("select resume.path from people group by resume.path order by 1 limit 1", "Path\na.pdf\n"),
        ("select 1 as a, 2 as \"A\"", "a,A\n1,2\n"),
    ];
    check_each(cases, |sql, wanted| assert_eq!(sandbox.copy(&query(&sandbox, sql, "- --format csv")).stdout, wanted));
}

#[test]
fn the_usual_kinds_of_query_work() {
    assert_rows(
        &shop(),
        &[
            ("select id from orders order by total desc nulls last", "3;1;2;4"),
            (
                "select id, row_number() over (order by id desc), sum(id) over (order by id) from orders order by id",
                "1,4,1;2,3,3;3,2,6;4,1,10",
            ),
            (
                "select id from orders o where exists (select 1 from people p where p.id = o.customer and name = 'Bo')",
                "3",
            ),
            (
                "select id, (select max(total) from orders i where i.customer = o.customer) from orders o order by 1",
                "1,10.10;2,10.10;3,100.00;4,",
            ),
            ("select id from people union all select id from orders where id < 3", "7;9;1;2"),
            ("select customer from orders except select id from people", ""),
            ("select name, unnest(tags) from people", "Ada,x;Ada,y"),
            (
                "select customer + 1 as c, sum(total) as s from orders group by c having s > 11 order by s * 2",
                "10,100.00",
            ),
            (
                "select cast(placed as text), count(*) from orders where id = 1 group by rollup (cast(placed as text)) order by 1",
                "2024-01-31,1;,1",
            ),
            (
                "select string_agg(zip, '+'), count(distinct customer), sum(distinct customer) from orders",
                "0042+10115+9,2,16",
            ),
            ("with recursive n as (select 1 as i union all select i + 1 from n where i < 3) select * from n", "1;2;3"),
            ("select * from (values (1, 'a'), (2.5, 'b')) as v(n, t)", "1.0,a;2.5,b"),
            (
                "select placed + interval '1 month', placed - date '2024-01-01', extract(year from placed) from orders limit 1",
                "2024-02-29,30,2024",
            ),
            ("select count(*) from people where seen < now() and date_trunc('month', seen) = '2024-02-01'", "1"),
            ("select id from orders where false", ""),
            (
                "select customer, sum(total) total from orders group by 1 having sum(total) > 1  order by sum(total) desc",
                "9,100.00;7,10.30",
            ),
            ("select distinct resume.path from people order by resume.path desc fetch first 1 rows only", "b.pdf"),
            (
                "select lpad(id, 3, '0'), substr(placed, 1, 4), round(zip), mod(7, 2), ifnull(total, 0) from orders limit 1",
                "001,2024,42,1,10.10",
            ),
            ("select seen + interval '1 day' from people limit 1", "2024-02-01T10:00:00Z"),
        ],
    );
}

#[test]
fn values_are_bound_and_take_the_type_of_their_place() {
    let variables = [("N", "2"), ("RATE", "0.195"), ("DAY", "2024-02-01"), ("YES", "true"), ("TEXT", "x' or '1'='1")];
    let sandbox = variables.into_iter().fold(shop(), |sandbox, (name, value)| sandbox.with(name, value));
    assert_rows(
        &sandbox,
        &[
            ("select id from orders where total > ${env:N}", "1;3"),
            ("select id from orders where total >= ${env:RATE} and id <> ${env:RATE} limit ${env:N}", "1;2"),
            ("select id from orders where placed >= ${env:DAY}", "2;3"),
            ("select id from people where seen > '${env:DAY}'", "9"),
            ("select id from orders where ${env:YES} and paid = ${env:YES}", "1;3"),
            ("select round(total * ${env:RATE}, ${env:N}), -${env:N} from orders limit 1", "1.97,-2"),
            ("select count(*) from people where name = '${env:TEXT}'", "0"),
            ("select placed + interval ${env:N} day from orders limit 1", "2024-02-02"),
        ],
    );
    let printed = sandbox.copy(&query(&sandbox, "select ${env:TEXT}, upper('a${env:TEXT}')", "- --format csv")).stdout;
    assert_eq!(printed, "$1,\"upper(('a' || $2))\"\nx' or '1'='1,AX' OR '1'='1\n");
}

#[test]
fn wrong_sql_is_a_usage_error() {
    let chain = |link: &str, count| format!("select 1{}", link.repeat(count));
    let (sum, union) = (chain("+1", 50_000), chain(" union select 1", 5000));
    let brackets = format!("select {}1{}", "(".repeat(50_000), ")".repeat(50_000));
    assert_refused(
        &shop(),
        2,
        &[
            ("select id,\n  totl from orders", "\"totl\"|line 2, column 3|did you mean \"total\""),
            ("select resume.pth from people", "\"pth\"|did you mean \"Path\""),
            ("select id from orders, people", "more than one table"),
            ("select uper(zip) from orders", "uper|upper"),
            ("select id from orders wher id = 1", "not valid|line 1"),
            ("select zip, count(*) from orders", "GROUP BY"),
            ("select id from orders where total > 'many'", "\"many\" as a number"),
            ("select id from orders where placed > 'soon'", "\"soon\" is not a date"),
            ("select id from orders where placed > 2024-01-01", "a date or a time with a number"),
            ("select round(total, 1, 2) from orders", "takes other arguments"),
            ("select 2 ^ 3", "power(a, b)"),
            ("select $1", "has no value"),
            ("select 1; select 2", "one query"),
            ("create table t as select 1", "one query"),
            ("select 1 as a into t", "one query"),
            ("copy orders to 'x.csv'", "one query"),
            ("set a = 1", "one query"),
            ("with x as (insert into orders values (1)) select 1", "one query"),
            ("select * from read_csv('in/Orders.csv')", "no table function"),
            (&sum, "too deeply"),
            (&union, "too deeply"),
            (&brackets, "too deeply"),
        ],
    );
}

#[test]
fn long_sql_within_the_limits_runs() {
    let sum = format!("select id{} from orders limit 1", " + id".repeat(59));
    let either = format!(
        "select id from orders where id = 0{}",
        (4..300).map(|id| format!(" or id = {id}")).collect::<String>()
    );
    let list =
        format!("select id from orders where id in ({}3)", (5..10_000).map(|id| format!("{id},")).collect::<String>());
    assert_rows(&shop(), &[(&sum, "60"), (&either, "4"), (&list, "3")]);
}

#[test]
fn an_incremental_read_takes_only_row_wise_sql() {
    let sandbox = shop();
    let copy = |sql: &str| format!("in/Orders.csv out/ --cursor id --sql '{sql}'");
    let partial = [
        "select count(*) as id from orders",
        "select distinct id from orders",
        "select id from orders limit 1",
        "select id, rank() over (order by id) from orders",
        "select a.id from orders a join orders b using (id)",
        "select id from orders where total > (select avg(total) from orders)",
    ];
    check_each(partial.map(|sql| (sql, ())), |sql, ()| drop(sandbox.try_copy(&copy(sql)).fails(2, &["partial"])));
    sandbox.copy(&copy("select id, total * 2 as twice from orders where paid"));
    assert_eq!(sandbox.copy("out/ - --format csv").stdout, "ID,twice\n1,20.20\n3,200.00\n");
}

#[test]
fn a_secret_is_in_no_name_and_no_message() {
    let sandbox = shop();
    let secret = format!("planted \"{}", "x".repeat(80));
    let step = |sql: &str| {
        format!("pipelines: {{p: {{steps: {{s: {{from: in/, to: out.csv, streams: {{r: {{sql: '{sql}'}}}}}}}}}}}}")
    };
    sandbox.write("value", &secret).write("transship.yaml", step("select 1"));
    sandbox.run("transship secret set word < value").succeeds();
    for sql in ["select id from orders where id = ${secret:word}", "select cast(${secret:word} as date)"] {
        let outcome = sandbox.write("transship.yaml", step(sql)).run("transship run p").fails(2, &["SQL"]);
        assert!(!outcome.stderr.contains("planted"), "{outcome}");
    }
    sandbox
        .write("transship.yaml", step("select unnest([${secret:word}]), length(${secret:word})"))
        .run("transship run p")
        .succeeds();
    assert_eq!(sandbox.read("out.csv").lines().next(), Some("unnest,length($2)"));
}

#[test]
fn filters_that_a_source_takes_change_no_result() {
    let sandbox = shop();
    let conditions = [
        ("total > 0.2", "1;3"),
        ("total <> 10.1 and 3 > id", "2"),
        ("id in (4, 1) or id = 2", "1;2;4"),
        ("id in (3, 9, 2, 7, 8)", "2;3"),
        ("placed between '2024-02-01' and '2024-03-05 00:00:00'", "2;3"),
        ("zip < '9'", "1;2"),
        ("zip < 50", "1;3"),
        ("not (customer = 7) or customer is null", "3;4"),
    ];
    for source in ["orders.parquet", "orders.sqlite"] {
        sandbox.copy(&format!("in/Orders.csv {source}"));
        check_each(conditions, |condition, wanted| {
            let printed = sandbox
                .copy(&format!("{source} - --format csv --sql \"select id from orders where {condition}\""))
                .stdout;
            assert_eq!(printed.lines().skip(1).collect::<Vec<_>>().join(";"), wanted);
        });
    }
}
