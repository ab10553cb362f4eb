//! The API's streams.

use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api
}
