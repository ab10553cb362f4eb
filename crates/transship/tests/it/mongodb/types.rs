//! Values in both directions.

use mongodb::bson::oid::ObjectId;
use mongodb::bson::spec::BinarySubtype;
use mongodb::bson::{Binary, Bson, DateTime, Document, JavaScriptCodeWithScope, Regex, Timestamp, doc};

use super::Database;

const ID: &str = "65a1b2c3d4e5f60718293a4b";

fn decimal(text: &str) -> Bson {
    Bson::Decimal128(text.parse().unwrap())
}

fn binary(subtype: BinarySubtype, bytes: &[u8]) -> Bson {
    Binary { subtype, bytes: bytes.to_vec() }.into()
}

fn usual() -> Document {
    doc! {
        "_id": ObjectId::parse_str(ID).unwrap(), "small": 7, "large": i64::MAX, "float": 0.1, "yes": true, "text": "0042",
        "decimal": decimal("12345678901234567890123456789012.34"), "at": DateTime::from_millis(-1),
        "bytes": binary(BinarySubtype::Generic, b"\0\xff"), "uuid": binary(BinarySubtype::Uuid, &[0x11; 16]),
        "inner": { "at": DateTime::from_millis(5), "list": [1, 2] },
    }
}

fn rare() -> Vec<Document> {
    let pattern = Regex { pattern: "^a".try_into().unwrap(), options: "i".try_into().unwrap() };
    let code = JavaScriptCodeWithScope { code: "x".to_owned(), scope: doc! { "x": 1 } };
    let values: [Bson; 12] = [
        Bson::MinKey,
        Bson::MaxKey,
        Bson::Undefined,
        Bson::Symbol("s".to_owned()),
        Bson::JavaScriptCode("f()".to_owned()),
        code.into(),
        pattern.into(),
        Timestamp { time: 4, increment: 2 }.into(),
        binary(BinarySubtype::Md5, &[1; 16]),
        DateTime::MAX.into(),
        f64::NEG_INFINITY.into(),
        decimal("NaN"),
    ];
    (0..).zip(values).map(|(id, value)| doc! { "_id": id, "v": value }).collect()
}

#[test]
#[ignore = "needs MongoDB"]
fn documents_stay_identical() {
    let database = Database::new();
    database.insert("t", rare());
    database.insert(
        "t",
        [
            usual(),
            doc! { "_id": "a", "b": 1_i64, "n": 5, "a": Bson::Null, "A": decimal("1.500"), "": {} },
            doc! { "_id": { "k": 1 }, "a": [1, "x", { "$y": 2.0 }], "$z": 1, "c.d": 2, "n": 6, "b": 1 },
        ],
    );
    let sandbox = database.sandbox();
    sandbox.copy("$DB $DB --stream t --as whole");
    assert_eq!(database.spelt("whole"), database.spelt("t"));
    sandbox.copy("$DB $DB --stream t --as synced --cursor n");
    assert_eq!(database.spelt("synced"), database.spelt("t"));

    let change = doc! { "q": { "n": 6 }, "u": [{ "$set": { "n": 7 } }, { "$unset": "b" }] };
    database.run(doc! { "update": "t", "updates": [change] });
    sandbox.copy("$DB $DB --stream t --as synced --cursor n");
    sandbox.copy("$DB $DB --stream t --as whole --mode merge");
    assert_eq!([database.spelt("synced"), database.spelt("whole")], [database.spelt("t"), database.spelt("t")]);
    // Part of a document leaves the rest alone.
    sandbox.copy("$DB $DB --stream t --as whole --mode merge --select _id --select n");
    sandbox.copy("$DB $DB --stream t --as whole --mode merge --key _id --set 'query=[{$project: {n: 1}}]'");
    assert_eq!(database.spelt("whole"), database.spelt("t"));
}

#[test]
#[ignore = "needs MongoDB"]
fn values_reach_files_exactly_and_come_back() {
    let database = Database::new();
    database.insert("t", [usual()]);
    database.insert("rare", rare());
    let sandbox = database.sandbox();
    let line = [
        r#"{"_id":"65a1b2c3d4e5f60718293a4b","small":7,"large":9223372036854775807,"float":0.1,"yes":true,"text":"0042","#,
        r#""decimal":12345678901234567890123456789012.34,"at":"1969-12-31T23:59:59.999Z","bytes":"\\x00ff","#,
        r#""uuid":"11111111-1111-1111-1111-111111111111","inner":{"at":{"$date":"1970-01-01T00:00:00.005Z"},"list":[1,2]}}"#,
    ];
    assert_eq!(sandbox.copy("$DB - --stream t").stdout.trim(), line.concat());

    sandbox.copy("$DB out/");
    sandbox.copy("out/t $DB --as t_back");
    sandbox.copy("out/rare $DB --as rare_back");
    let mut wide = usual();
    wide.extend(doc! { "small": 7_i64, "inner": { "at": DateTime::from_millis(5), "list": [1_i64, 2_i64] } });
    assert_eq!(database.find("t_back"), [wide]);
    assert_eq!(database.rows("rare_back"), database.rows("rare"));

    sandbox.copy("$DB rare.jsonl --stream rare");
    sandbox.copy("rare.jsonl $DB --as imported --set to.extended_json=true");
    assert_eq!(database.rows("imported"), database.rows("rare"));
}

#[test]
#[ignore = "needs MongoDB"]
fn what_no_bson_type_holds_is_text() {
    let database = Database::new();
    let (sandbox, long) = (database.sandbox(), "12345678901234567890123456789012345");
    sandbox.write(
        "t.csv",
        format!("day,milli,micro,price,u64,long\n2031-01-02,2031-01-02T00:00:00.001Z,2031-01-02T00:00:00.000001Z,1.50,18000000000000000003,{long}\n"),
    );
    sandbox.copy("t.csv $DB").says(&["\"micro\" is stored as text", "\"long\" is stored as text"]);
    let midnight = 1_925_078_400_000;
    let mut found = database.find("t").remove(0);
    found.remove("_id").unwrap().as_object_id().unwrap();
    let wanted = doc! {
        "day": DateTime::from_millis(midnight), "milli": DateTime::from_millis(midnight + 1),
        "micro": "2031-01-02T00:00:00.000001Z", "price": decimal("1.50"), "u64": decimal("18000000000000000003"), "long": long,
    };
    assert_eq!(found, wanted);

    let inner = format!(r#"{{"$oid":"{ID}","a.b":[1,3000000000,0.5,12345678901234567.89,{long},null,{{}}]}}"#);
    sandbox.write("j.jsonl", format!(r#"{{"_id":{{"$oid":"{ID}"}},"$v":{inner}}}"#)).copy("j.jsonl $DB");
    let inner =
        doc! { "$oid": ID, "a.b": [1, 3_000_000_000_i64, 0.5, decimal("12345678901234567.89"), long, null, {}] };
    assert_eq!(database.find("j"), [doc! { "_id": ObjectId::parse_str(ID).unwrap(), "$v": inner }]);
}
