//! The server's migration.
