//! Where DataFusion would wrap, truncate or compare numbers as text, a query gives the right value or an error.

mod aggregates;
mod arithmetic;
mod convert;
mod digits;
mod planner;
mod rewrite;
mod unify;

pub use arithmetic::Coerce;
pub use convert::{Convert, Leeway};
pub use digits::Digits;
pub use planner::{ExactPlanner, LONG_NUMBER};
pub use rewrite::ExactRewrite;
