//! A connection with `views`, as a source whose streams are the results of their SQL.

use std::collections::HashSet;
use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow_schema::{Field, Schema, SchemaRef};
use indexmap::IndexMap;
use transship_connectors::model::{InputOptions, ViewOptions};
use transship_connectors::{Connection, Context};
use transship_core::{
    ColumnType, Error, NewFiles, Notice, Place, Position, Reading, Result, Source, SourceFile, Split, Sql, Stream,
    StreamName, WHOLE_ROW, WholeRows, Wishes, names, tag,
};
use transship_sql::{Input, Resources};

use crate::StreamOptions;
use crate::mapped::{Mapping, mapped};
use crate::rows::json_rows;
use crate::settings::unfilled;
use crate::sources::{Listed, Located};

/// Each view that is read has its own, since a query may read two at once, and they must not wait for each other.
/// It leaves the view 32 MiB before it spills.
const MEMORY: u64 = 208 << 20;

struct View {
    options: ViewOptions,
    /// With its values bound.
    sql: Option<Sql>,
    tables: Vec<Vec<String>>,
}

#[derive(Clone)]
struct Views {
    own: Arc<Listed>,
    views: Arc<IndexMap<String, View>>,
    connection: Arc<Connection>,
    context: Context,
    /// Whether `own` has only the new files.
    is_partial: bool,
}

/// The source of any connection.
pub fn source(connection: &Connection, context: &Context) -> Result<Box<dyn Source>> {
    let views = Arc::new(prepare(connection)?);
    let own = transship_connectors::find(connection)?.source(connection, context)?;
    if views.is_empty() {
        return Ok(own);
    }
    let (own, connection) = (Arc::new(Listed::new(own)?), Arc::new(connection.clone()));
    Ok(Box::new(Views { own, views, connection, context: context.clone(), is_partial: false }))
}

/// Refuses wrong SQL and options, without touching the connection.
pub fn validate(connection: &Connection) -> Result<()> {
    prepare(connection).map(drop)
}

fn option_name(reference: &str) -> Option<&str> {
    reference.strip_prefix("${option:")?.strip_suffix('}')
}

fn bind(text: &str, options: &IndexMap<String, String>) -> Result<Sql> {
    let probe = unfilled(text);
    let value = |reference: &str| match option_name(reference).and_then(|name| options.get(name)) {
        Some(value) => Ok((reference.to_owned(), value.clone().into())),
        None => Err(Error::usage(format!("{reference} is not one of the connection's `options`"))
            .hint("a view's SQL takes only ${option:NAME}, and `options: {NAME: ...}` may refer to anything")),
    };
    let values = probe.bound(|_| String::new()).1.into_iter().map(value).collect::<Result<_>>()?;
    Ok(Sql { text: text.to_owned(), values })
}

fn prepare(Connection { views, options, .. }: &Connection) -> Result<IndexMap<String, View>> {
    let prepare = |name: &String, own: &ViewOptions| -> Result<View> {
        let sql = own.sql.as_ref().map(|sql| bind(&sql.text, options)).transpose()?;
        let tables = sql.as_ref().map_or_else(|| Ok(vec![vec![name.clone()]]), transship_sql::tables)?;
        Ok(View { options: own.clone(), sql, tables })
    };
    let named = |(name, own)| Ok((String::clone(name), prepare(name, own).map_err(|error| in_view(error, name))?));
    let views = views.iter().map(named).collect::<Result<IndexMap<_, _>>>()?;
    let references = views.values().flat_map(|view| &view.sql).flat_map(|sql| &sql.values);
    let mut used: Vec<&str> = references.filter_map(|(reference, _)| option_name(reference)).collect();
    used.sort_unstable();
    used.dedup();
    match options.iter().find(|(name, value)| !value.is_empty() && !used.contains(&name.as_str())) {
        Some((name, _)) => {
            Err(Error::usage(format!("there is no setting options.{name}")).hint(names::suggest(name, &used)))
        }
        None => Ok(views),
    }
}

fn in_view(error: Error, name: &str) -> Error {
    match error.kind() {
        transship_core::Kind::Usage => error.hint(format!("that is in the connection's view {name:?}")),
        _ => error.at(Place::source(format!("the view {name:?}"))),
    }
}

fn as_documents(own: &Schema) -> Mapping {
    let schema: SchemaRef = Schema::new(vec![tag::json("doc"), ColumnType::Integer.field("file_number")]).into();
    let (whole, given) = (own.index_of(WHOLE_ROW).ok(), schema.clone());
    let apply = move |split: &Split, rows: &RecordBatch| {
        let documents: ArrayRef = match whole {
            Some(at) => rows.column(at).clone(),
            None => Arc::new(StringArray::from(json_rows(rows)?)),
        };
        let numbers = Int64Array::from_value(split.piece as i64, rows.num_rows());
        Ok(RecordBatch::try_new(given.clone(), vec![documents, Arc::new(numbers)])?)
    };
    Mapping { schema, apply: Box::new(apply) }
}

fn as_table(own: &Schema, InputOptions { text, optional, .. }: &InputOptions) -> Mapping {
    let known = names::of(own.fields());
    let is_text = |field: &Field| text.iter().any(|name| name.eq_ignore_ascii_case(field.name()));
    let present =
        own.fields().iter().map(|field| if is_text(field) { tag::text(field.name()) } else { (**field).clone() });
    let lacking = optional.iter().zip(names::line_up(optional, &known)).filter(|(_, at)| at.is_none());
    // A file with nothing in it stays so, since SQL knows what to make of that.
    let lacking = lacking.filter(|_| !known.is_empty()).map(|(name, _)| tag::text(name));
    Mapping::aligning(own, Schema::new(present.chain(lacking).collect::<Vec<_>>()))
}

fn open_input(input: &Located, options: Option<InputOptions>, wishes: &Wishes) -> Result<Box<dyn Reading>> {
    match options {
        None => input.open(wishes),
        Some(InputOptions { documents: true, .. }) => {
            let whole = Wishes { whole_rows: WholeRows::Alone, threads: wishes.threads, ..Wishes::default() };
            Ok(mapped(input.open(&whole)?, as_documents))
        }
        Some(options) => {
            let declared = options.text.iter().map(|name| (name.clone(), ColumnType::Text));
            let wishes = Wishes { declared: declared.chain(wishes.declared.clone()).collect(), ..wishes.clone() };
            Ok(mapped(input.open(&wishes)?, move |own| as_table(own, &options)))
        }
    }
}

impl Views {
    fn view(&self, stream: &Stream) -> Result<&View> {
        self.views.get(&stream.name.table).ok_or_else(|| Error::absent(format!("there is no view {}", stream.name)))
    }

    fn input(&self, table: &[String]) -> Result<Located> {
        let name = table.join(".");
        self.own.find(&name, true).ok_or_else(|| {
            Error::usage(format!("there is no stream {name:?}")).hint(names::suggest(&name, &self.own.names()))
        })
    }

    fn input_options(&self, name: &str) -> Option<InputOptions> {
        let mut inputs = self.connection.inputs.iter();
        inputs.find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, options)| options.clone())
    }

    /// Whether a table is missing only because it has no files now.
    fn awaits(&self, table: &[String]) -> bool {
        self.input(table).is_err() && (self.connection.may_be_empty || self.input_options(&table.join(".")).is_some())
    }

    /// The stream of files that a view is made of.
    fn only_input(&self, stream: &Stream) -> Result<Stream> {
        match &self.view(stream)?.tables[..] {
            // It is not listed while all its files are left out.
            [only] if self.awaits(only) => Ok(Stream::new(StreamName::plain(only.join(".")), 0)),
            [only] => self.input(only).map(|input| input.stream),
            _ => Err(Error::usage(format!("the view {} reads several streams, so it has no new files", stream.name))
                .hint("leave `new_files` out")),
        }
    }

    fn over(&self, some_files: Box<dyn Source>) -> Result<Box<dyn Source>> {
        Ok(Box::new(Self { own: Arc::new(Listed::new(some_files)?), is_partial: true, ..self.clone() }))
    }

    fn run(&self, view: &View, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        let input = |table: &Vec<String>| -> Result<Input> {
            let input = self.input(table)?;
            let options = self.input_options(&input.stream.name.to_string());
            Ok(Input {
                reference: table.clone(),
                weight: input.stream.weight,
                is_partial: self.is_partial && !view.options.by_file,
                open: Arc::new(move |wishes: &Wishes| open_input(&input, options.clone(), wishes)),
            })
        };
        let Some(sql) = &view.sql else { return (input(&view.tables[0])?.open)(wishes) };
        let resources = Resources::new(MEMORY, self.context.threads, self.context.spools.clone());
        transship_sql::open(sql, view.tables.iter().map(input).collect::<Result<_>>()?, wishes, &resources)
    }
}

impl Source for Views {
    fn streams(&self) -> Result<Vec<Stream>> {
        let describe = |(name, View { options, tables, .. }): (&String, &View)| {
            let inputs: Vec<Stream> = tables.iter().flat_map(|table| self.input(table)).map(|own| own.stream).collect();
            let stream = Stream::new(StreamName::plain(name), inputs.iter().map(|input| input.weight).sum());
            Stream {
                key: options.key.clone(),
                refs: StreamOptions { refs: options.refs.clone(), ..StreamOptions::default() }.refs_of(&stream),
                revision: inputs.iter().map(|input| input.revision.as_str()).collect(),
                ..stream
            }
        };
        Ok(self
            .views
            .iter()
            .filter(|(_, view)| !view.tables.iter().any(|own| self.awaits(own)))
            .map(describe)
            .collect())
    }

    fn open(&self, stream: &Stream, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        self.run(self.view(stream)?, wishes).map_err(|error| in_view(error, &stream.name.table))
    }

    fn query(&self, query: &Sql, wishes: &Wishes) -> Result<Box<dyn Reading>> {
        self.own.source.query(query, wishes)
    }

    fn new_files(&self, stream: &Stream, taken: Option<&Position>) -> Result<NewFiles> {
        let new = self.own.source.new_files(&self.only_input(stream)?, taken)?;
        Ok(NewFiles { source: new.source.map(|files| self.over(files)).transpose()?, ..new })
    }

    fn files(&self, stream: &Stream, taken: Option<&Position>) -> Result<Vec<SourceFile>> {
        self.own.source.files(&self.only_input(stream)?, taken)
    }

    fn without(&self, stream: &Stream, keys: &HashSet<u64>, typed: &HashSet<u64>) -> Result<Box<dyn Source>> {
        self.over(self.own.source.without(&self.only_input(stream)?, keys, typed)?)
    }

    fn oldest_open_transaction(&self) -> Option<i64> {
        self.own.source.oldest_open_transaction()
    }

    fn notices(&self) -> Vec<Notice> {
        self.own.source.notices()
    }
}
