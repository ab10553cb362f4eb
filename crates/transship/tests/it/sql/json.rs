//! JSON functions, on JSON text and on objects and lists.

use super::{assert_refused, assert_rows, shop};

#[test]
fn members_are_found_in_text_and_in_objects_with_every_digit() {
    let sandbox = shop();
    sandbox.write("in/notes.csv", "body\n\"{\"\"a\"\":[{\"\"b\"\":9007199254740993.0}]}\"\n");
    assert_rows(
        &sandbox,
        &[
            (
                "select \"any\"->>'n', \"any\"->'s', json_get_int(\"any\", 0) from people",
                "12345678901234567890.123,é,;,,10",
            ),
            ("select cast(\"any\"->'n' as decimal(30,3)) from people limit 1", "12345678901234567890.123"),
            (
                "select resume->>'Path', tags->>1, json_length(tags), json_contains(resume, 'pages') from people",
                "a.pdf,y,2,true;b.pdf,,0,true",
            ),
            ("select id from people where resume->>'pages' > 3 and resume->'Path' = 'b.pdf'", "9"),
            ("select p.any.N from people p", "12345678901234567890.123;"),
            ("select id from people order by resume->'pages' desc", "9;7"),
            (
                "select body->'a'->0->>'b', body->>'$.a[0].b', json_get_int(body, 'a', 0, 'b') from notes",
                "9007199254740993.0,9007199254740993.0,9007199254740993",
            ),
            (
                "select to_json(resume), resume['PAGES'], tags[1] from people limit 1",
                r#""{""Path"":""a.pdf"",""pages"":2}",2,x"#,
            ),
            ("select unnest(json_object_keys(resume)) from people where id = 7", "Path;pages"),
        ],
    );
    assert_refused(&sandbox, 1, &[("select name->>'a' from people", "\"Ada\" as JSON")]);
}

#[test]
fn a_keyword_beside_a_dot_is_a_name() {
    let sandbox = shop();
    let row = r#"{"user":{"login":"x","user":1},"current_user":2,"case":{"null":3,"true":4,"current_date":5}}"#;
    sandbox.write("in/c.jsonl", row);
    let cases = [
        ("select c.user.login, user.login as again, c.user.user, current_user from c", "x,x,1,2"),
        ("select case.null, c.case.true, c.case.current_date from c", "3,4,5"),
        ("select user.current_user from c as user where current_date > date '2020-01-01'", "2"),
    ];
    assert_rows(&sandbox, &cases);
}
