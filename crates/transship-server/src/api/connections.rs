//! The API's connections.

use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api
}
