//! Runs a Singer tap, and commits its messages.
