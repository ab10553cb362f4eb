//! The API's records.

use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api
}
