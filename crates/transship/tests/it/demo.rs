//! `transship demo` and `init migration`.
