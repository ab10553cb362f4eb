//! SQL through the binary.
