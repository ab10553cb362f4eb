//! The commands that approve, reconcile and undo a load.
