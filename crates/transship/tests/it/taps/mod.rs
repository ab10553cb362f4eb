//! Real Singer taps.
