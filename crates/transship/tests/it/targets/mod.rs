//! Real Singer targets.
