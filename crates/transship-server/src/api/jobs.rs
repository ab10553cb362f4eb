//! The API's jobs.

use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api
}
