//! What each rule makes of a value, and what is refused.

use serde_json::{Value, json};

use super::{assert_silent, column, project, protected, rules};
use crate::support::Sandbox;

fn of_values(rule: &str, values: &[&str]) -> Value {
    let sandbox = Sandbox::new();
    sandbox.write("t.jsonl", values.iter().map(|value| format!("{}\n", json!({"x": value}))).collect::<String>());
    column(&protected(&sandbox, "t.jsonl", &format!("*=drop x={rule}")), "x")
}

#[test]
fn years_are_read_in_any_usual_spelling_and_as_written() {
    let dates = [
        "1980-02-03",
        "1980",
        "1980-02",
        "1980-12-31T23:30:00-08:00",
        "1980-02-03T10:30-08:00",
        "02/03/1980",
        "25.02.1980",
        "3 Feb 1980",
        "February 3, 1980",
        "19800203",
        "19800203103000-0500",
        "2/3/80",
        "1980-2-3",
        "03FEB1980:10:30:00",
        "Feb  3 1980 10:30AM",
        "1980-02-03 10:30 EST",
        "Sun, 03 Feb 1980 10:30:00 GMT",
        " 1980-02-03 10:30:00 ",
    ];
    for rule in ["year", "birth_year"] {
        assert_eq!(of_values(rule, &dates), json!(vec![1980; dates.len()]), "{rule}");
    }
    assert_eq!(of_values("year", &["", "1901-01-01"]), json!([null, 1901]));
}

#[test]
fn ages_over_89_are_one_group() {
    let this_year: i64 = Sandbox::new().run("date -u +%Y").stdout.trim().parse().unwrap();
    let years = [89, 90, 91, 110].map(|age| format!("{}-06-01", this_year - age));
    let wanted = [89, 90, 90, 90].map(|age| this_year - age);
    assert_eq!(of_values("birth_year", &years.each_ref().map(String::as_str)), json!(wanted));
    assert_eq!(of_values("age", &["0", "89.9", "90", "104"]), json!([0, 89, 90, 90]));
}

#[test]
fn zip_codes_keep_three_digits_unless_few_live_there() {
    let zips =
        ["02155", "2155", "02155-1234", "2155-1234", "021551234", "21551234", "601", "03601", "3601", "89301", ""];
    assert_eq!(
        of_values("zip3", &zips),
        json!(["021", "021", "021", "021", "021", "021", "006", "000", "000", "000", null])
    );
    assert_eq!(of_values("zip3 x.restricted=021,999", &["02155", "03601"]), json!(["000", "036"]));
}

#[test]
fn typed_values_follow_the_same_rules() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "id,born,seen,zip,name,note\n12,1980-02-03,2020-05-06 10:00:00,2155,Given1,a\n,,,,,\"\"\n");
    sandbox.copy("t.csv t.parquet");
    let written = "*=keep id=token born=birth_year seen=year zip=zip3 name=mask";
    let rows = protected(&sandbox, "t.parquet", written);
    assert_eq!(rows, protected(&sandbox, "t.csv", written));
    assert_eq!(
        rows[0],
        json!({"id": rows[0]["id"], "born": 1980, "seen": 2020, "zip": "021", "name": "***", "note": "a"})
    );
    assert_eq!(rows[1], json!({"id": null, "born": null, "seen": null, "zip": null, "name": null, "note": ""}));
}

#[test]
fn a_patients_dates_move_together_in_every_stream() {
    let sandbox = Sandbox::new();
    let patients: String = (0..20).map(|id| format!("{id},2000-03-01\n")).collect();
    let visit = |id| json!({"id": id + 100, "patient": format!("Patient/{id}"), "at": "2000-03-01T08:15:00-05:00"});
    sandbox.write("patients.csv", format!("id,born\n{patients}"));
    sandbox.write("visits.jsonl", (0..20).map(|id| format!("{}\n", visit(id))).collect::<String>());
    let born = column(&protected(&sandbox, "patients.csv", "*=drop born=shift"), "born");
    let born: Vec<&str> = born.as_array().unwrap().iter().map(|date| date.as_str().unwrap()).collect();
    let wanted: Value = born.iter().map(|date| format!("{date}T08:15:00-05:00")).collect();
    assert_eq!(column(&protected(&sandbox, "visits.jsonl", "*=drop id=token at=shift"), "at"), wanted);
    assert_eq!(column(&protected(&sandbox, "visits.jsonl", "*=drop at=shift(patient)"), "at"), wanted);
    assert!(born.iter().all(|date| *date != "2000-03-01" && ("1999-03-02"..="2001-03-01").contains(date)), "{born:?}");
    assert!(born.iter().collect::<std::collections::HashSet<_>>().len() > 10, "{born:?}");
    sandbox.write("t.csv", "who,day\n1,2000-03-01\n");
    sandbox.try_copy(&format!("t.csv - {}", rules("*=drop day=shift"))).fails(2, &["whose date", "shift(patient)"]);
}

#[test]
fn a_value_that_its_rule_cannot_read_never_passes() {
    let sandbox = Sandbox::new();
    let unreadable = [
        ("year", "Quux 1980"),
        ("year", "1980-02-30"),
        ("birth_year", "02/03/20"),
        ("zip3", "K1A 0B1"),
        ("age", "ninety"),
        ("shift(id)", "02/03/1980"),
        ("shift(id)", "1980-02-03 1981-04-05"),
    ];
    for (rule, value) in unreadable {
        sandbox.write("t.jsonl", format!("{}\n{}\n", json!({"id": 1}), json!({"id": 2, "x": value})));
        let outcome = sandbox.try_copy(&format!("t.jsonl - {}", rules(&format!("*=keep x={rule}"))));
        assert_silent(&outcome.fails(1, &["cannot be protected", "t.jsonl, line 2, column \"x\""]), &[value, "***"]);
    }
}

#[test]
fn it_fails_closed() {
    let sandbox = Sandbox::new();
    sandbox.write("in/a.csv", "id,ssn,born\n1,999-10-1000,1980-01-01\n").write("in/b.csv", "id,a\n1,1\n");
    let refusals = [
        ("protect: {id: token}", "unlisted columns"),
        ("protect: {'*': token}", "`keep` or `drop`"),
        ("protect: {'*': keep, ssn: tokn}", "did you mean \"token\""),
        ("protect: {'*': keep, snn: drop}", "\"snn\", which does not exist"),
        ("streams: {a: {protect: {'*': keep, snn: drop}}}", "did you mean \"ssn\""),
        ("new_files: true, streams: {a: {protect: {'*': drop, id: keep, zip: zip3}}}", "\"zip\", which does not exist"),
        ("streams: {a: {protect: {'*': drop, id: keep}}, b: {}}", "\"b\" has no `protect`"),
        ("streams: {a: {protect: {'*': drop}}}", "leaves no column"),
        ("streams: {a: {key: born, protect: {'*': drop, born: year}}}", "tells no rows apart"),
        ("streams: {a: {partition_by: ssn, protect: {'*': drop, id: keep}}}", "which `protect` drops"),
        ("streams: {a: {map: {ssn: x}, protect: {'*': drop, id: keep}}}", "in the workbook"),
        ("key: id, protect: {'*': keep, id: token}, streams: {a: {}, b: {refs: {a: a}}}", "give both the same rule"),
        ("streams: {a: {attachments: {ssn: {to: files/}}, protect: {'*': drop, id: keep}}}", "on_site"),
        ("reveal: [id]", "on_site"),
    ];
    for (step, words) in refusals {
        project(&sandbox, &format!("from: in/, to: out/, format: csv, {step}"));
        sandbox.run("transship run").fails(2, &[words]);
        assert!(sandbox.files("out").iter().all(|file| !file.ends_with(".csv")), "{step}");
    }
}

#[test]
fn names_match_in_any_case_and_a_twin_is_not_kept_with_its_like() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "SSN,code,CODE,ssn\na,b,c,d\n");
    assert_eq!(
        protected(&sandbox, "t.csv", "*=drop Ssn=mask code=keep"),
        [json!({"SSN": "***", "code": "b", "ssn": "***"})]
    );
}

#[test]
fn a_run_says_what_became_of_every_column_and_whether_that_fits_safe_harbor() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "id,birthdate,start,x1,gender,code\n1,1980-02-03,2020-01-02,999-10-1000,F,185345009\n");
    let verdict = |written: &str| {
        let outcome = sandbox.copy(&format!("t.csv out.csv --mode replace --json {}", rules(written)));
        outcome.report()["streams"][0]["protection"].take()
    };
    let fits = "*=drop id=token birthdate=birth_year start=year gender=keep code=keep";
    let columns = json!({"id": "token", "birthdate": "birth_year", "start": "year", "x1": "drop", "gender": "keep", "code": "keep"});
    assert_eq!(verdict(fits), json!({"columns": columns, "safe_harbor": true, "concerns": []}));
    for rule in ["id=hash", "id=encrypt", "id=keep", "start=shift", "start=keep", "birthdate=year", "x1=keep"] {
        let found = verdict(&format!("{fits} {rule}"));
        assert_eq!(
            (&found["safe_harbor"], found["concerns"].as_array().unwrap().len()),
            (&json!(false), 1),
            "{rule}: {found}"
        );
    }
    sandbox.copy(&format!("t.csv out.csv --mode replace {}", rules(fits))).says(&["fit Safe Harbor", "drop: x1"]);
}

#[test]
fn a_kept_column_that_identifies_does_not_fit_safe_harbor() {
    let sandbox = Sandbox::new();
    let columns = [
        ("name__given", "a"),
        ("LAST_NM", "a"),
        ("health_plan_number", "4711"),
        ("x", "\"FAMILY1, GIVEN1\""),
        ("x", "FAMILY1^GIVEN1"),
        ("x", "seen on 2020-01-02"),
    ];
    for (name, value) in columns {
        sandbox.write("t.csv", format!("name,{name}\na,{value}\n"));
        sandbox.copy(&format!("t.csv - {}", rules("*=keep name=drop"))).says(&["do not fit Safe Harbor"]);
    }
    sandbox.write("t.jsonl", "{\"m\":{\"Given1 Family1\":1}}\n");
    sandbox.copy(&format!("t.jsonl - {}", rules("*=drop m=mask"))).says(&["do not fit Safe Harbor", "its keys"]);
}

#[test]
fn a_column_does_not_escape_its_rule_by_another_name() {
    let sandbox = Sandbox::new();
    sandbox.write("t.csv", "n,name,name.given\n1,Family1,Given1\n");
    assert_eq!(protected(&sandbox, "t.csv", "*=keep name=drop"), [json!({"n": 1})]);
    sandbox.write("t.csv", "n,ssn,ssn\n1,Zyxwv,Zyxwv\n");
    assert_silent(&sandbox.try_copy(&format!("t.csv - {}", rules("*=keep ssn=drop"))).fails(1, &["repeats"]), &["Zyx"]);
    assert_eq!(protected(&sandbox, "t.csv", "*=keep ssn=drop ssn_2=drop"), [json!({"n": 1})]);

    for (others, later) in [("keep", "n,soc\n2,Zyxwv\n"), ("drop", "Zyxwv,a\nZyxwv,b\n")] {
        let sandbox = Sandbox::new();
        let step = format!("from: in/, to: out/, new_files: true, protect: {{'*': {others}, n: keep, ssn: mask}}");
        project(&sandbox, &step);
        sandbox.write("in/t/a.csv", "n,ssn\n1,a\n").run("transship run").succeeds();
        sandbox.write("in/t/b.csv", "n\n2\n").run("transship run").succeeds();
        let whole = format!("in/ - {}", rules(&format!("*={others} n=keep ssn=mask")));
        for outcome in [sandbox.write("in/t/c.csv", later).run("transship run"), sandbox.try_copy(&whole)] {
            assert_silent(&outcome.fails(1, &["some rows lack"]), &["Zyxwv"]);
        }
    }
}

#[test]
fn a_column_that_another_file_names_otherwise_is_refused_in_every_format() {
    let sandbox = Sandbox::new();
    sandbox.write("a.csv", "n,ssn\n1,a\n").write("b.csv", "n,soc\n2,Zyxwv\n");
    for format in ["jsonl", "parquet", "avro", "xlsx"] {
        for name in ["a", "b"] {
            sandbox.copy(&format!("{name}.csv {format}/t/{name}.{format}"));
        }
        for to in ["-", "out.csv"] {
            let outcome = sandbox.try_copy(&format!("{format}/ {to} {}", rules("*=keep ssn=mask")));
            assert_silent(&outcome.fails(1, &["some rows lack"]), &["Zyxwv"]);
        }
        assert_eq!(protected(&sandbox, &format!("{format}/"), "*=keep ssn=mask soc=mask").len(), 2);
    }
    sandbox.write("in/t/a.jsonl", "{\"p\":{\"ssn\":\"a\"}}\n").write("in/t/b.jsonl", "{\"p\":{\"soc\":\"Zyxwv\"}}\n");
    let outcome = sandbox.try_copy(&format!("in/ out.parquet {}", rules("*=keep p.ssn=mask")));
    assert_silent(&outcome.fails(1, &["some rows lack"]), &["Zyxwv"]);
}

#[test]
fn a_column_that_another_file_names_otherwise_does_not_leave_through_a_join_or_a_sort() {
    let sandbox = Sandbox::new();
    sandbox.write("csv/t/a.csv", "n,ssn\n1,a\n").write("csv/t/b.csv", "n,soc\n2,Zyxwv\n");
    sandbox.write("json/t/a.jsonl", "{\"n\":1,\"ssn\":\"a\"}\n");
    sandbox.write("json/t/b.jsonl", "{\"n\":2,\"soc\":\"Zyxwv\"}\n");
    for name in ["a", "b"] {
        sandbox.copy(&format!("csv/t/{name}.csv landed/ --as t --mode append"));
    }
    let copy = |from: &str, to: &str, sql: &str, more: &str| {
        let rules = rules(&format!("*=keep ssn=mask{more}"));
        sandbox.try_copy(&format!("{from}/ {to} --as r --sql '{sql}' {rules}"))
    };
    let sorted = "select * from t order by n";
    for from in ["csv", "json", "landed"] {
        for (to, sql) in
            [("-", sorted), ("out/", "select distinct * from t"), ("out.csv", "select t.* from t join t u using (n)")]
        {
            assert_silent(&copy(from, to, sql, "").fails(1, &["some rows lack"]), &["Zyxwv"]);
        }
        assert_silent(&copy(from, "-", sorted, " soc=mask").succeeds(), &["Zyxwv"]);
        assert_silent(&copy(from, "-", "select * except (soc) from t order by n", "").succeeds(), &["Zyxwv"]);
    }
    sandbox.write("csv/t/b.csv", "n,ssn\n2,Zyxwv\n");
    assert_silent(&copy("csv", "-", sorted, "").succeeds(), &["Zyxwv"]);
}

#[test]
fn bare_digits_under_a_neutral_name_do_not_fit_safe_harbor() {
    let sandbox = Sandbox::new();
    for values in ["02139\nb,94110", "078051120\nb,219099999"] {
        sandbox.write("t.csv", format!("name,x\na,{values}\n"));
        sandbox.copy(&format!("t.csv - {}", rules("*=keep name=drop"))).says(&["do not fit Safe Harbor"]);
    }
}
