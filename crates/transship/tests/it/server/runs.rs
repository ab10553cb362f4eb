//! The server's runs.
