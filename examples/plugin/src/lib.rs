//! One plugin of each kind.

mod lines;
mod sequence;
mod tally;
mod upper;

use transship_engine::plugin::Plugins;

pub fn plugins() -> Plugins {
    Plugins::default()
        .source("sequence", sequence::Sequence::new)
        .destination("tally", tally::Tally::new)
        .format("lines", lines::Lines::new)
        .transform("upper", upper::Upper::new)
}
