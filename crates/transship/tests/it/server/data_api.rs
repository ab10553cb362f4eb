//! The server's data_api.
