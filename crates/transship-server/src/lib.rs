//! The console, the HTTP API, accounts and the scheduler.
