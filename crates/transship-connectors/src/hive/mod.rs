//! A folder whose streams are external Hive tables.

mod options;

pub use self::options::Hive;
