//! Values normalised by a table or a service.
