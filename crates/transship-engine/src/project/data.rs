//! The commands that look at a project's rows: `query`, `verify`, `rejects` and `state show`.
