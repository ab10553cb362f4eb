//! Where files are kept, and how they are kept in step: the store, object stores, new files and compaction.

pub mod minio;
