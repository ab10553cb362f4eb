//! A query gives the right value or an error.

use super::{assert_refused, assert_rows, query, shop};

#[test]
fn decimals_are_exact() {
    let long = format!("1{}.5", "0".repeat(90));
    assert_rows(
        &shop(),
        &[
            (
                "select 0.1 + 0.2, 1.10, 1e3, 25e-3, 12345678901234567890.123456789 * 10",
                "0.3,1.10,1000,0.025,123456789012345678901.234567890",
            ),
            (&format!("select {long}"), &long),
            (
                "select 9223372036854775808 + 1, 7 / 2, 2.0 / 3, -2.0 / 3, 7.5 % 2",
                "9223372036854775809,3,0.666666666667,-0.666666666667,1.5",
            ),
            ("select sum(total), avg(total), avg(id), median(id) from orders", "110.30,36.766666666667,2.5,2.5"),
            ("select sum(big), sum(big > 0) from edges", "1,2"),
            (
                "select round(avg(total), 2), floor(avg(total)), ceil(sum(total)), round(sum(id) + 5, -1) from orders",
                "36.77,36,111,20",
            ),
            (
                "select floor(9007199254740993), trunc(9007199254740993, -1), 1 << 62",
                "9007199254740993,9007199254740990,4611686018427387904",
            ),
            ("select lag(id, 1, 0.5) over (order by id) from orders order by id limit 2", "0.5;1.0"),
            ("select count(*) from edges where wide > 0.5", "3"),
            ("select long + 1 from edges", "100000000000000000000000000000000000000002;10.5;-9"),
            (
                "select cast(2.5 as int), cast('1.005' as decimal(5,2)), cast(0.1 as float), cast(1.23456789012 as decimal)",
                "3,1.01,0.1,1.23456789012",
            ),
            ("select try_cast(zip as tinyint), try_cast(zip as date) from orders", "42,;,;9,;,"),
            (
                "select cast('9999-12-31 23:59:59' as timestamp), cast(86400 as timestamp)",
                "9999-12-31 23:59:59,1970-01-02 00:00:00",
            ),
            (
                "select coalesce(real, 0.5), case when big = 2 then 1 else real end from edges",
                "1e-300,1e-300;0.1,0.1;2.5,1.0",
            ),
        ],
    );
}

#[test]
fn overflow_is_an_error() {
    let positive = "from edges where big > 0";
    let queries = [
        "select 9223372036854775807 + 1".to_owned(),
        "select big * 2 from edges".to_owned(),
        "select big - 1 from edges".to_owned(),
        "select -big from edges".to_owned(),
        "select 1 << 64".to_owned(),
        "select big / -1 from edges".to_owned(),
        "select abs(big) from edges".to_owned(),
        "select cast(big as int) from edges".to_owned(),
        "select cast(wide as bigint) from edges".to_owned(),
        "select big from edges where big + 1 < 0".to_owned(),
        format!("select sum(big) {positive}"),
        format!("select sum(big) {positive} group by big > 0"),
        format!("select sum(distinct big) {positive}"),
        format!("select sum(big) over (order by big rows 1 preceding) {positive}"),
        "select wide + 1 from edges".to_owned(),
        "select wide * wide from edges".to_owned(),
        "select sum(wide) from edges".to_owned(),
        "select sum(wide) from edges, orders".to_owned(),
        "select avg(wide) from edges".to_owned(),
    ];
    assert_refused(&shop(), 1, &queries.each_ref().map(|sql| (sql.as_str(), "overflow")));
}

#[test]
fn a_failure_on_a_value_names_its_line() {
    assert_refused(
        &shop(),
        1,
        &[
            ("select 1 / (id - 3) from orders", "divides by zero|Orders.csv, line 4"),
            ("select id from people where name > 5", "\"Ada\"|people.jsonl, line 1"),
            ("select cast(name as date) from people where id = 9", "\"Bo\" is not a date|line 2"),
        ],
    );
}

#[test]
fn numbers_are_never_compared_as_text() {
    let sandbox = shop();
    sandbox.write("in/empty.csv", "id,total\n");
    assert_rows(
        &sandbox,
        &[
            ("select big from edges order by long", "2;-9223372036854775808;9223372036854775807"),
            ("select min(long), max(long) from edges", "-10,100000000000000000000000000000000000000001"),
            ("select count(*) from edges where long > 9.25 and long < '1e50'", "2"),
            ("select count(*) from edges where long in (9.50, -10) and long between -10 and 10", "2"),
            ("select rank() over (order by coalesce(long, 0)) from edges order by big", "2;1;3"),
            ("select count(*) from edges where real > 0.0 and real <= 0.1", "2"),
            ("select id from orders where zip < 100", "1;3"),
            ("select id from orders where zip = '42'", ""),
            ("select name from orders join people on zip = people.id", "Bo"),
            ("select id from people where id in (select zip from orders)", "9"),
            ("select id from orders where total = '0.204' or id = '1.5'", ""),
            ("select id from orders where placed >= '2024-02-01 12:00:00'", "3"),
            ("select id from people where cast(seen as timestamp) > cast('2024-02-01 00:00:00' as timestamp(0))", "9"),
            ("select sum(total), count(*) from empty where id > 5", ",0"),
        ],
    );
}

#[test]
fn columns_keep_their_tags_only_while_they_hold() {
    let sandbox = shop();
    let id = "0b9f1c1e-8a57-4c0e-9d0a-3f5b6a7c8d9e";
    let cases = [
        ("select coalesce(\"any\"->0, '{}') as a from people".to_owned(), "{\"a\":{}}\n{\"a\":10}\n".to_owned()),
        ("select to_json(1) as a union all select 'x'".to_owned(), "{\"a\":\"1\"}\n{\"a\":\"x\"}\n".to_owned()),
        (
            "select long from edges where big = 2 union all select 1.5".to_owned(),
            "{\"long\":-10}\n{\"long\":1.5}\n".to_owned(),
        ),
        (
            format!("select u, u || '' as t from (select cast('{id}' as uuid) as u) where u = '{id}'"),
            format!("{{\"u\":\"{id}\",\"t\":\"{id}\"}}\n"),
        ),
    ];
    crate::support::check_each(cases, |sql, wanted| {
        sandbox.copy(&query(&sandbox, sql, "out.parquet --mode replace"));
        assert_eq!(sandbox.copy("out.parquet - --format jsonl").stdout, wanted);
    });
}
