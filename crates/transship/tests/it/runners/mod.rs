//! `transship tap` and `target`, and Meltano projects.
