//! What sources do for the engine: queries, conditions and bad rows.
