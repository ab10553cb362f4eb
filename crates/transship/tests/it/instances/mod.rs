//! Files as they arrive, and instances that share a state.
