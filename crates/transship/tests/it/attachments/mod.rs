//! Files that rows link to.
