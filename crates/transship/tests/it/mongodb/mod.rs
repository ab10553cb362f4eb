//! Tests against real servers, which `scripts/test mongodb` starts.
