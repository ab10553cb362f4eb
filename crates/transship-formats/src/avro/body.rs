//! The bodies of messages, between Avro and JSON.

use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm};
use arrow_schema::Schema;
use transship_core::{ColumnType, Error, Kind, Place, Result};

use super::container::{self, Container, MAGIC};
use super::datum::Datums;
use super::{AvroOptions, Framing, types};
use crate::value::Object;

const MARKER: &[u8; 16] = b"transship.avro.1";

/// The schema that the options name.
struct Named {
    container: Container,
    datums: Datums,
    single_object: Vec<u8>,
}

pub struct Bodies {
    named: Option<Named>,
    framing: Framing,
    id: Option<u32>,
}

impl Named {
    fn new(text: &str) -> Result<Self> {
        let header = container::header(&[("avro.schema", text)], MARKER);
        let container = Container::open(|| Ok(&header[..]))?;
        let Fingerprint::Rabin(print) = AvroSchema::new(text.to_owned()).fingerprint(FingerprintAlgorithm::Rabin)?
        else {
            return Err(Error::system("the schema has no fingerprint"));
        };
        Ok(Self {
            container,
            datums: Datums::new(text)?,
            single_object: [&[0xc3, 1][..], &print.to_le_bytes()].concat(),
        })
    }
}

fn objects(container: &Container, rows: u64, data: &[u8]) -> Result<Vec<Vec<u8>>> {
    let schema = types::as_read(&container.schema, container.notes.as_deref());
    let rows = types::convert_all(&container.decode(rows, data)?, &schema)?;
    let object = Object::new(schema.fields(), rows.columns())?;
    let print = |row| {
        let mut json = Vec::new();
        object.write(row, &mut json);
        json
    };
    Ok((0..rows.num_rows()).map(print).collect())
}

/// A column is left out if the type that users would name for it holds less.
fn declared(schema: &Schema) -> Vec<(String, ColumnType)> {
    use arrow_schema::DataType::{Decimal256, Null, Timestamp};
    let fields = schema.fields().iter();
    let held = fields.filter(|field| {
        !matches!(field.data_type(), Null | Decimal256(..) | Timestamp(arrow_schema::TimeUnit::Nanosecond, _))
    });
    held.filter(|field| !field.data_type().is_nested())
        .map(|field| (field.name().clone(), ColumnType::of(field)))
        .collect()
}

impl Bodies {
    pub fn new(options: &AvroOptions) -> Result<Self> {
        let read = |path: &std::path::PathBuf| {
            let text = std::fs::read_to_string(path).map_err(|cause| Error::io("read", path.display(), cause));
            text.and_then(|text| Named::new(&text))
                .map_err(|error| error.with_kind(Kind::Usage).at(Place::source(path.display())))
        };
        let framing = if options.id.is_some() { Framing::Confluent } else { options.framing };
        let id = options.id.map(u32::try_from).transpose().map_err(|_| Error::usage("`avro.id` is too large"))?;
        Ok(Self { named: options.schema.as_ref().map(read).transpose()?, framing, id })
    }

    pub fn has_schema(&self) -> bool {
        self.named.is_some()
    }

    /// The types of the named schema's columns.
    pub fn declared(&self) -> Vec<(String, ColumnType)> {
        self.named.iter().flat_map(|named| declared(&types::as_read(&named.container.schema, None))).collect()
    }

    /// Each record of a body as a JSON object. `None` if no schema is named, and the body brings none.
    pub fn decode(&self, body: &[u8]) -> Result<Option<Vec<Vec<u8>>>> {
        if body.starts_with(MAGIC) {
            let container = Container::open(|| Ok(body))?;
            let (mut rest, mut all) = (&body[container.header.len()..], Vec::new());
            while let Some(block) = container.next_block(&mut rest)? {
                all.extend(objects(&container, block.rows, &block.data)?);
            }
            return Ok(Some(all));
        }
        let Some(named) = &self.named else { return Ok(None) };
        let datum = match (self.framing, body) {
            (Framing::Confluent, [0, a, b, c, d, datum @ ..]) => {
                Some(datum).filter(|_| self.id.is_none_or(|id| id.to_be_bytes() == [*a, *b, *c, *d]))
            }
            (Framing::Confluent | Framing::Container, _) => None,
            (framing, _) => body.strip_prefix(&named.single_object[..]).or((framing == Framing::None).then_some(body)),
        };
        let datum = datum
            .ok_or_else(|| Error::data("the body does not start as `avro.framing` says, or it names another schema"))?;
        objects(&named.container, 1, datum).map(Some)
    }

    /// Refuses options with which nothing can be written.
    pub fn check_for_writing(&self) -> Result<()> {
        match (&self.named, self.framing, self.id) {
            (None, ..) => {
                Err(Error::usage("Avro messages need their schema").hint("name its .avsc file in `to.avro.schema`"))
            }
            (_, Framing::Confluent, None) => {
                Err(Error::usage("Confluent's framing needs the schema's number").hint("set `to.avro.id`"))
            }
            _ => Ok(()),
        }
    }

    /// The body for a JSON object, which stays as it is if no schema is named.
    pub fn encode(&self, object: Vec<u8>) -> Result<Vec<u8>> {
        let Some(named) = &self.named else { return Ok(object) };
        let datum = named.datums.encode(&object)?;
        Ok(match self.framing {
            Framing::None => datum,
            Framing::SingleObject => [&named.single_object[..], &datum].concat(),
            Framing::Confluent => [&[0][..], &self.id.unwrap_or(0).to_be_bytes(), &datum].concat(),
            Framing::Container => [&named.container.header[..], &container::block(1, &datum, MARKER)].concat(),
        })
    }
}
