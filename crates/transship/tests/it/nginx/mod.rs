//! Files over HTTPS from a real nginx, which `scripts/test nginx` starts.
