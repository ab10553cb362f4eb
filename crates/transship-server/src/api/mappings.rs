//! The API's mappings.

use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api
}
