//! Tests against a real OpenSSH, which `scripts/test sftp` starts.
