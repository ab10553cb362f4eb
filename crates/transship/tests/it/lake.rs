//! Hadoop's configuration and tables for Hive, as far as they need no server.
