//! The API's metrics.

use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api
}
