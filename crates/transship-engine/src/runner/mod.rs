//! Any connection as a Singer tap or target for other runners.
