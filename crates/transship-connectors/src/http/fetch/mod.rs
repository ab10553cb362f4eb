//! Single requests for the values of rows: files and lookups.
