use std::sync::{Arc, Barrier};

use serde_json::{Value, json};

use super::mock::{Answer, Mock, ok};
use super::{ids, project, rows};
use crate::support::{Sandbox, check_each};

#[test]
fn a_next_link_is_followed_as_given() {
    let mock = Mock::new(|asked| {
        let page = asked.number("page", 1);
        ok(rows(page * 2 - 2..page * 2)).next((page < 3).then(|| format!("parts?kind=bolt&page={}", page + 1)))
    });
    let sandbox = project(&mock, r#"params: {size: 2}, streams: {parts: {get: "parts?kind=bolt"}}"#);
    assert_eq!(ids(&sandbox), Vec::from_iter(0..6));
    assert_eq!(mock.targets(""), ["/parts?kind=bolt&size=2", "/parts?kind=bolt&page=2", "/parts?kind=bolt&page=3"]);
}

#[test]
fn every_scheme_reads_each_row_once_and_in_order() {
    const ALL: usize = 403;
    let mock = Mock::new(|asked| {
        let body: Value = serde_json::from_str(&asked.body).unwrap_or_default();
        let in_body = body["variables"]["after"].as_u64().map(|after| after as usize);
        let after_id = asked.param("id").map(|id| id.parse::<usize>().unwrap() + 1);
        let start = in_body.or(after_id).unwrap_or(asked.number("skip", (asked.number("page", 1) - 1) * 10)).min(ALL);
        // The server caps the size, and one page of offsets comes short.
        let end = ALL.min(start + if asked.param("skip").is_some() && start == 100 { 7 } else { 10 });
        let next = (end < ALL).then_some(end);
        let url = next.map(|next| format!("/t?skip={next}"));
        ok(json!({"data": rows(start..end), "more": end < ALL, "meta": {"next": next, "url": url}}))
    });
    let schemes = [
        "get: t, paginate: {page: page}",
        "get: t, paginate: {offset: skip, limit: take}",
        "get: t, paginate: {next: $.meta.url}",
        "get: t, paginate: {cursor: $.meta.next, param: skip}",
        r#"get: t, paginate: {cursor: "$.data[-1].id", param: id, more: $.more}"#,
        "post: t, body: {query: q}, paginate: {cursor: $.meta.next, param: variables.after}",
    ];
    check_each(schemes.map(|scheme| (scheme, ())), |scheme, ()| {
        assert_eq!(
            ids(&project(&mock, &format!("rows: $.data, streams: {{t: {{{scheme}}}}}"))),
            Vec::from_iter(0..ALL)
        );
    });
}

#[test]
fn an_offset_moves_by_the_rows_received() {
    let mock = Mock::new(|asked| {
        let skip = asked.number("skip", 0);
        ok(rows(skip..148.min(skip + if skip == 50 { 48 } else { 50 })))
    });
    let sandbox = project(&mock, "paginate: {offset: skip, limit: take, size: 50}, streams: {t: {get: t}}");
    assert_eq!(ids(&sandbox).len(), 148);
    assert_eq!(mock.targets(""), [0, 50, 98, 148].map(|skip| format!("/t?skip={skip}&take=50")));
}

#[test]
fn links_that_count_up_to_the_last_are_fetched_side_by_side() {
    let together = Arc::new(Barrier::new(4));
    let mock = Mock::new(move |asked| {
        let page = asked.number("page", 1);
        if page > 2 {
            together.wait();
        }
        let answer = ok(rows(page - 1..page)).with("link", "</t?page=6&x=1>; rel=last");
        answer.next((page < 6).then(|| format!("/t?page={}&x=1", page + 1)))
    });
    assert_eq!(ids(&project(&mock, "timeout: 20s, retries: 0, streams: {t: {get: t}}")), Vec::from_iter(0..6));
    assert_eq!(mock.targets("").len(), 6);
}

#[test]
fn pages_that_go_in_circles_or_are_not_followed_fail() {
    let mock = Mock::new(|asked| match asked.path() {
        "/link" => ok(rows(0..1)).next(Some(format!("/link?p={}", (asked.number("p", 0) + 1) % 2))),
        "/empty" => ok(json!({"data": [], "next": asked.number("after", 0) + 1})),
        _ => ok(json!({"data": rows(0..2), "next": "same"})),
    });
    let cases = [
        ("get: link", 1, "repeats an earlier link"),
        ("get: t, rows: $.data, paginate: {cursor: $.next, param: after}", 1, "repeats an earlier cursor"),
        ("get: t, rows: $.data, paginate: {page: page}", 1, "repeats the same rows"),
        ("get: empty, rows: $.data, paginate: {cursor: $.next, param: after}", 1, "1000 empty pages"),
        ("get: t, rows: $.data", 1, "says by \"next\" that there are more rows"),
        ("get: t, rows: $.data, paginate: {cursor: $.nxt, param: after}", 1, "there are more rows"),
        ("get: t, rows: $.items", 1, "nothing at $.items"),
        ("get: t", 2, "set `rows: $.data`"),
    ];
    check_each(cases.map(|(stream, code, words)| (stream, (code, words))), |stream, (code, words)| {
        let sandbox = project(&mock, &format!("streams: {{t: {{{stream}}}}}"));
        sandbox.try_copy("api out.csv").fails(code, &[words]);
        assert!(!sandbox.path("out.csv").exists());
    });
}

#[test]
fn values_keep_every_digit_whatever_the_page() {
    let mock = Mock::new(|asked| match asked.param("after") {
        None => ok("{\"next\": 98765432109876543210, \"data\": [\r\n{\"id\": 1,\n \"sum\": 12345678901234567.89}]}"),
        Some(_) => ok(r#"{"next": null, "data": [{"id": 12345678901234567890, "zip": "0042"}]}"#),
    });
    let sandbox = project(&mock, "paginate: {cursor: $.next, param: after}, streams: {t: {get: t, rows: $.data}}");
    assert_eq!(
        sandbox.copy("api - --format csv").stdout,
        "id,sum,zip\n1,12345678901234567.89,\n12345678901234567890,,0042\n"
    );
    assert_eq!(mock.targets("/t?"), ["/t?after=98765432109876543210"]);
}

#[test]
fn replies_may_be_in_any_format_and_of_many_blocks() {
    let sandbox = Sandbox::new();
    sandbox.run("(echo id,text; seq -f '%.0f,some text that takes room' 60000) > t.csv").succeeds();
    let names = ["t.tsv", "t.jsonl", "t.json", "t.parquet", "t.xlsx", "t.csv.gz", "t.jsonl.zst"];
    names.iter().for_each(|name| drop(sandbox.copy(&format!("t.csv {name}"))));
    let folder = sandbox.path("");
    let mock =
        Mock::new(move |asked| Answer { body: std::fs::read(folder.join(&asked.path()[1..])).unwrap(), ..ok("") });
    check_each(names.map(|name| (name, ())), |name, ()| {
        assert!(sandbox.copy(&format!("{}/{name} - --format csv", mock.url)).stdout == sandbox.read("t.csv"));
    });
}

#[test]
fn pages_of_csv_are_counted_and_typed_together() {
    let pages = ["id,zip\n1,7\n2,8\n", "", "id,zip\n3,0042\n", "id,zip\n"];
    let mock = Mock::new(move |asked| ok(pages[asked.number("skip", 0)]).with("content-type", "text/csv"));
    let rows = project(&mock, "paginate: {offset: skip}, streams: {t: {get: t}}").copy("api -").rows();
    assert_eq!(rows.iter().map(|row| row["zip"].as_str().unwrap()).collect::<Vec<_>>(), ["7", "8", "0042"]);
}

#[test]
fn pages_may_end_with_an_empty_one_that_repeats_its_token_or_with_null() {
    let mock = Mock::new(|asked| match asked.path() {
        "/token" => ok(json!({"data": rows(0..if asked.param("after").is_some() { 0 } else { 2 }), "next": "a"})),
        _ if asked.number("page", 1) == 1 => ok(rows(0..2)).with("content-range", "items 0-1/2"),
        _ => ok("null"),
    });
    for stream in ["token, rows: $.data, paginate: {cursor: $.next, param: after}", "t, paginate: {page: page}", "t"] {
        assert_eq!(ids(&project(&mock, &format!("streams: {{t: {{get: {stream}}}}}"))), [0, 1]);
    }
}
