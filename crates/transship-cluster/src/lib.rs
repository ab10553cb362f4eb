//! Runs a step's splits and SQL on Ballista.
