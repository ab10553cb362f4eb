//! Steps with `new_files`: sharing the files among instances, leaving out those that fail, watching and archiving.

mod options;

pub use options::ArrivalOptions;
