//! Keys, state, logs, notifications and the commands around a project.
