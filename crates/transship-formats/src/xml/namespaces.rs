//! The prefixes that are in force.

use quick_xml::events::BytesStart;
use transship_core::{Error, Result};

use super::fault;

const MOST_BINDINGS: usize = 1000;

#[derive(Clone, Default, PartialEq)]
pub struct Namespaces {
    /// Each prefix and then its URI, without a gap.
    text: String,
    /// Where each binding starts, where its URI does, and where it ends.
    bindings: Vec<[usize; 3]>,
}

/// The prefix that an attribute binds, if it binds one.
#[inline]
pub fn bound_by(attribute: &str) -> Option<&str> {
    attribute.strip_prefix("xmlns").and_then(|rest| if rest.is_empty() { Some(rest) } else { rest.strip_prefix(':') })
}

impl Namespaces {
    pub fn count(&self) -> usize {
        self.bindings.len()
    }

    #[inline]
    pub fn truncate(&mut self, count: usize) {
        if let Some([start, ..]) = self.bindings.get(count) {
            self.text.truncate(*start);
            self.bindings.truncate(count);
        }
    }

    #[inline]
    pub fn bind(&mut self, element: &BytesStart) -> Result<()> {
        let attributes = element.attributes_raw();
        if attributes.is_empty() || !attributes.contains("xmlns") {
            return Ok(());
        }
        for attribute in element.attributes().with_checks(false) {
            let attribute = attribute.map_err(|_| fault::bad_attribute())?;
            let Some(prefix) = bound_by(attribute.key.into_inner()) else { continue };
            let start = self.text.len();
            self.text.extend([prefix, &attribute.value]);
            self.bindings.push([start, start + prefix.len(), self.text.len()]);
        }
        if self.count() > MOST_BINDINGS {
            return Err(Error::data(format!("more than {MOST_BINDINGS} namespaces are in force, which is the limit")));
        }
        Ok(())
    }

    /// The binding of a prefix. The empty prefix is that of elements which have none.
    #[inline]
    pub fn find(&self, prefix: &str) -> Option<usize> {
        self.bindings.iter().rposition(|[start, uri, _]| &self.text[*start..*uri] == prefix)
    }

    pub fn uri(&self, binding: Option<usize>) -> Option<&str> {
        binding.and_then(|binding| self.bindings.get(binding)).map(|[_, uri, end]| &self.text[*uri..*end])
    }
}
