use super::{configure, printing, records, run, scrape};

#[test]
fn an_old_record_and_its_old_fixes_get_todays_shape_when_touched() {
    let sandbox = printing("true");
    let old = [r#"{"id":"a","title":"x","n":"7","web":"w"}"#, r#"{"id":"b","title":"y"}"#];
    scrape(&sandbox, &old);
    records(&sandbox, r#"fix bills a --merge '{"title":"fixed"}'"#);
    records(&sandbox, r#"fix bills a --patch '[{"op":"replace","path":"/web","value":"v"}]'"#);
    run(&sandbox);
    let upgrades = "[{rename: {id: code, title: name}}, {move: {web: links.home}}, {default: {open: true, zip: '01'}, retype: {n: integer}}]";
    configure(&sandbox, "-", &format!("key: code, records: {{upgrades: {upgrades}}}"));
    let new = r#"{"code":"a","name":"fixed","n":7,"links":{"home":"v"},"open":true,"zip":"01"}"#;
    assert_eq!(scrape(&sandbox, &old[..1]), [new]);
    assert!(scrape(&sandbox, &[r#"{"code":"a","name":"x","n":7,"links":{"home":"w"}}"#]).is_empty());
    records(&sandbox, "reprocess bills b");
    assert_eq!(run(&sandbox), [r#"{"code":"b","name":"y","open":true,"zip":"01"}"#]);
    assert_eq!(records(&sandbox, "flagged bills"), "");
}

#[test]
fn unclear_upgrades_are_refused_by_check() {
    for (upgrades, word) in [
        ("[{rename: {a: b}}, {rename: {c: a}}]", "no later one"),
        ("[{move: {terms.*.a: a}}]", "same item"),
        ("[{retype: {a: float}}]", "float"),
        ("[{renam: {a: b}}]", "rename"),
    ] {
        let outcome = printing(&format!("{{upgrades: {upgrades}}}")).run("transship check 2>&1");
        assert!(outcome.code == 2 && outcome.stdout.contains(word), "{outcome}");
    }
}
