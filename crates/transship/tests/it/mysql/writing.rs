use crate::support::MariaDb;

#[test]
#[ignore = "needs MariaDB"]
fn keys_that_differ_only_in_case_stay_apart_or_stop_the_copy() {
    let (database, sandbox) =
        MariaDb::prepared("create table old (k varchar(9) primary key, n int); insert into old values ('a', 0)");
    sandbox.write("t.csv", "k,n\na,1\nA,2\n\"a \",3\ná,4\na,5\n");
    for _ in 0..2 {
        sandbox.copy("t.csv $DB --mode merge --key k");
        assert_eq!(database.query("select * from t order by n"), ["A|2", "a |3", "á|4", "a|5"]);
    }
    sandbox.write("one.csv", "k,n\nA,1\n").refuses(
        "one.csv $DB --as old --mode merge",
        1,
        &["Duplicate", "letter case"],
    );
    assert_eq!([database.query("select * from old"), database.tables()].concat(), ["a|0", "old", "t"]);
}

#[test]
#[ignore = "needs MariaDB"]
fn nothing_is_adjusted_to_fit() {
    let (database, sandbox) = MariaDb::prepared(
        "create table t (id int auto_increment primary key, code char(3), at datetime, instant timestamp null, y year,
            size enum('s','m'), tags set('a','b'), price float(5,2), flag tinyint(1), latin text charset latin1)",
    );
    let values = [
        ("code", "abcd"),
        ("code", "a "),
        ("at", "2024-01-01 00:00:00.5"),
        ("at", "2024-02-31 00:00:00"),
        ("instant", "2040-01-01T00:00:00Z"),
        ("y", "24"),
        ("size", "S"),
        ("tags", "b,a"),
        ("price", "1.234"),
        ("flag", "300"),
        ("latin", "東"),
    ];
    for (column, value) in values {
        sandbox.write("t.jsonl", format!("{{\"{column}\": \"{value}\"}}\n")).refuses("t.jsonl $DB", 1, &[column]);
    }
    sandbox.write("t.csv", "id,code,flag\n0,abc,true\n1,abcd,false\n");
    sandbox.try_copy("t.csv $DB --set on_error=reject").fails(3, &[]);
    assert_eq!(database.query("select id, code, flag from t"), ["0|abc|1"]);
}

#[test]
#[ignore = "needs MariaDB"]
fn a_table_keeps_its_definition_and_its_references() {
    let (database, sandbox) = MariaDb::prepared(
        "create table shops (id int primary key, n smallint not null default 7 comment 'kept', twice int as (id * 2));
         create table items (id int primary key, shop int references shops (id) on delete cascade);
         create table plain (id int) engine = MyISAM",
    );
    sandbox.write("in/shops.csv", "id,n,more\n1,5000000000,😀\n2,1,\n").write("in/items.csv", "id,shop\n1,2\n");
    sandbox.copy("in/ $DB");
    assert_eq!(database.query("select * from shops"), ["1|5000000000|2|😀", "2|1|4|∅"]);
    let described = "select data_type, is_nullable, column_default, column_comment from information_schema.columns
        where table_schema = database() and column_name = 'n'";
    assert_eq!(database.query(described), ["bigint|NO|7|kept"]);
    sandbox.write("shops.csv", "id\n1\n").refuses("shops.csv $DB --mode replace", 1, &["no row of"]);
    sandbox.write("shops.csv", "id\n2\n").copy("shops.csv $DB --mode replace");
    assert_eq!(database.query("select id, n from shops union all select * from items"), ["2|7", "1|2"]);
    sandbox.refuses("shops.csv $DB --as plain", 2, &["InnoDB"]);
    assert_eq!(database.tables(), ["items", "plain", "shops"]);
}

#[test]
#[ignore = "needs MariaDB"]
fn cursors_and_child_tables_merge() {
    let (database, sandbox) = MariaDb::prepared("do 0");
    let sync =
        |lines: &str| sandbox.write("t.jsonl", lines).copy("t.jsonl $DB --cursor v --key id --set nested=tables");
    sync(
        "{\"id\":1,\"v\":2,\"tags\":[\"a\",\"b\"]}\n{\"id\":1,\"v\":1,\"tags\":[\"old\"]}\n{\"id\":2,\"v\":1,\"tags\":[\"c\"]}\n",
    );
    sync("{\"id\":2,\"v\":3,\"tags\":[\"d\"]}\n");
    assert_eq!(database.query("select id, v from t"), ["1|2", "2|3"]);
    let children = database.query(&format!("select * from {}", database.tables().pop().unwrap()));
    assert_eq!(children, ["1|1|a", "1|2|b", "2|1|d"]);
}
