//! What a step makes of its rows: `columns`, `checks`, `nested` and `schema`.

mod cascade;
mod checks;
mod columns;
mod nested;
mod schema;
