//! A real Gitea migrated into a real Redmine.
