//! Reading. Connections share a snapshot by flashing back to one system change number.

use transship_core::{Error, Kind as ErrorKind, Notice, Result, Source, Sql};

use super::session::{Session, Settings};
use super::{catalog, types};
use crate::Context;
use crate::sql::catalog::{Catalog, Name, Table};
use crate::sql::filter::{End, Range};
use crate::sql::ranges::{self, Dialect};
use crate::sql::source::{self, Column, Database, Kind, Query, Readers, RowSource, Select};
use crate::sql::typed::Sink;
use crate::sql::{self, quote};

struct OracleSource(Settings);

pub fn open(settings: Settings, cap: usize, context: &Context) -> Result<Box<dyn Source>> {
    let first = Session::connect(&settings)?;
    let catalog = catalog::read(&first, settings.schema())?;
    Ok(RowSource::open(OracleSource(settings), (first, catalog), cap, context))
}

fn change_number(session: &Session) -> Result<u64> {
    let [number] = session.texts("select dbms_flashback.get_system_change_number from dual")?.pop().unwrap_or_default();
    number.parse().map_err(Error::system)
}

impl Database for OracleSource {
    type Session = Session;

    const DIALECT: Dialect = Dialect {
        text: sql::literal,
        bytes: |bytes| format!("hextoraw('{}')", ranges::hex(bytes)),
        nth: Some(|skipped| format!("offset {skipped} rows fetch next 1 rows only")),
    };

    fn label(&self) -> &str {
        &self.0.label
    }

    fn quote(&self, name: &str) -> String {
        quote(name)
    }

    fn readers(&self, first: Session, _: &Catalog, wanted: usize, _: usize) -> Result<Readers<Session>> {
        let number = (wanted > 1).then(|| change_number(&first));
        if let Some(Ok(number)) = number {
            let others = (1..wanted).map_while(|_| Session::connect(&self.0).ok());
            let sessions: Vec<Session> = [first].into_iter().chain(others).collect();
            let flash_back = format!("begin dbms_flashback.enable_at_system_change_number({number}); end;");
            sessions.iter().try_for_each(|session| session.execute(&flash_back))?;
            return Ok(Readers { sessions, notice: None });
        }
        first.execute("set transaction read only")?;
        let notice =
            number.map(|_| Notice::note("read over one connection, since several need EXECUTE on DBMS_FLASHBACK"));
        Ok(Readers { sessions: vec![first], notice })
    }

    fn columns(&self, session: &mut Session, _: &Name, table: &Table) -> Result<Vec<Column>> {
        let column = |own: &oracledb::Metadata| Column {
            not_null: !own.nullable() && !table.is_secondary,
            ..types::column(own.name(), &own.data_type())
        };
        Ok(session.describe(&format!("select * from {}", table.from))?.iter().map(column).collect())
    }

    fn describe(&self, session: &mut Session, query: &Sql) -> Result<Query> {
        let (text, values) = query.bound(|number| format!(":{number}"));
        let text = source::statement(&text)?;
        let described = session.describe(text).map_err(|error| match error.kind() {
            ErrorKind::System => error,
            _ => sql::wrong_query(error.message()).at(error.place().clone()),
        })?;
        let (names, from) = source::subquery(text, &Vec::from_iter(described.iter().map(|own| own.name().to_owned())));
        let columns = names.iter().zip(&described).map(|(name, own)| types::column(name, &own.data_type())).collect();
        let select = Select { values: values.into_iter().map(str::to_owned).collect(), ..Select::of(text) };
        Ok(Query { select, columns, from })
    }

    fn test(&self, column: &Column, range: &Range) -> Option<String> {
        // A DATE that is compared with a timestamp is not looked up in an index, so bounds are whole seconds.
        let moment = |time: &str| match column.kind {
            Kind::Instant => format!("timestamp '{time} +00:00'"),
            _ => format!("to_date('{time}', 'YYYY-MM-DD HH24:MI:SS')"),
        };
        range.test(&quote(&column.name), |end: &End| end.compare(column.kind, 0, moment), &[])
    }

    fn scan(&self, session: &mut Session, select: &Select, sink: &mut dyn Sink) -> Result<()> {
        session.scan(select, sink)
    }
}

#[cfg(test)]
mod tests {
    use std::cmp::Ordering::{Equal, Greater, Less};

    use transship_core::{Bound, Condition, Wishes};

    use super::*;
    use crate::Connection;
    use crate::sql::ranges::{Key, Ranges};

    fn test(type_name: &str, wanted: &[std::cmp::Ordering], bound: Bound) -> Option<String> {
        let source = OracleSource(Settings::new(&Connection::new("oracle://etl@erp/ORCL")).unwrap());
        let condition =
            Condition { column: "c".to_owned(), wanted: wanted.to_vec(), bound, or_unknown: wanted.len() > 1 };
        let wishes = Wishes { conditions: vec![condition], ..Wishes::default() };
        source.test(&types::column("C", type_name), &sql::filter::ranges(&wishes, &["C"])[0].1)
    }

    #[test]
    fn a_filter_never_narrows_its_range() {
        let half_second = || Bound::Moment(86_400_500_000_000);
        assert_eq!(
            test("DATE", &[Greater, Equal], half_second()).unwrap(),
            r#""C" >= to_date('1970-01-02 00:00:00', 'YYYY-MM-DD HH24:MI:SS') or "C" is null"#
        );
        assert_eq!(
            test("TIMESTAMP(6) WITH TIME ZONE", &[Less], half_second()).unwrap(),
            r#""C" < timestamp '1970-01-02 00:00:01 +00:00'"#
        );
        assert_eq!(test("NUMBER", &[Less], Bound::Number { digits: -105, scale: 2 }).unwrap(), r#""C" < -1.05"#);
        assert_eq!(test("VARCHAR2(9)", &[Equal], Bound::Text(String::new())), None);
    }

    #[test]
    fn text_keys_are_cut_by_walking_them() {
        let (mut ranges, mut asked) = (Ranges::new(OracleSource::DIALECT, quote("K"), false, 4 << 20), Vec::new());
        let mut first = |query: &str| {
            asked.push(query.to_owned());
            Ok((asked.len() == 1).then(|| Key::Text("o'k".to_owned())))
        };
        ranges.cut(("T", 1000), false, &mut first).unwrap();
        assert_eq!(
            asked[1],
            r#"select "K" from T where ("K" > 'o''k') order by "K" offset 500 rows fetch next 1 rows only"#
        );
        let tests = Vec::from_iter(ranges.splits().iter().flat_map(|split| ranges.tests(split.start, split.end)));
        assert_eq!(tests, [r#""K" < 'o''k'"#, r#""K" >= 'o''k'"#]);
    }
}
