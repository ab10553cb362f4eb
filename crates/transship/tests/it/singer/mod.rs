//! Running Singer taps.
