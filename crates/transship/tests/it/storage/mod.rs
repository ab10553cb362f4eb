//! Object stores, the store, new files and compaction.
