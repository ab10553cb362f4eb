//! Stages that only some streams have: `sample`, `attachments`, `lookup` and `map`.

use std::sync::Arc;

use arrow_schema::SchemaRef;
use transship_core::Result;

use crate::Report;
use crate::choose::Chosen;
use crate::endless::tracer;
use crate::feed::Shared;
use crate::rows::Rows;
use crate::run::Run;
use crate::sources::Sources;
use crate::{attachments, lookup, mapping, sample};

/// The same rows may pass through it more than once, and from several threads.
pub trait Addition: Send + Sync {
    /// For rows with these columns. It is called again whenever their types are revised.
    fn bind(self: Arc<Self>, schema: &SchemaRef) -> Result<Bound>;

    /// Whether it needs the column's objects and lists to be typed, and not JSON text.
    fn looks_into(&self, _column: &str) -> bool {
        false
    }

    /// Called when all the step's rows are staged, before the commit.
    fn finish(&self, _report: &mut Report) -> Result<()> {
        Ok(())
    }
}

pub type Apply = Box<dyn Fn(&mut Rows) -> Result<()> + Send + Sync>;

pub struct Bound {
    /// Of the rows that it gives.
    pub schema: SchemaRef,
    pub apply: Apply,
}

/// A stream's additions, in their order. They come after `columns`, and before `checks`.
#[derive(Clone, Default)]
pub struct Additions {
    /// With SQL, these are for the input that `select` is about.
    pub before_sql: Vec<Arc<dyn Addition>>,
    pub after_sql: Vec<Arc<dyn Addition>>,
    /// For `protect` or `reveal`, which come after `checks`.
    pub guard: Option<Arc<crate::protect::Guard>>,
}

impl Additions {
    pub fn all(&self) -> impl Iterator<Item = &Arc<dyn Addition>> {
        self.before_sql.iter().chain(&self.after_sql)
    }
}

impl<'a> Run<'a> {
    /// Each may look through the streams as those before it leave them.
    pub fn add_stages(&mut self, chosen: &mut [Chosen<'a>], sources: &Sources, shared: &Shared) -> Result<()> {
        tracer::begin(chosen);
        sample::add(self, chosen, sources, shared)?;
        attachments::add(self, chosen, sources, shared)?;
        crate::plugin::transform::add(chosen)?;
        lookup::add(self, chosen, sources, shared)?;
        mapping::add(self, chosen, sources, shared)?;
        tracer::end(chosen);
        crate::protect::add(self, chosen, sources)
    }
}
