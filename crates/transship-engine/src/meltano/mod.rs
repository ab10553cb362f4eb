//! Converts a Meltano project.
