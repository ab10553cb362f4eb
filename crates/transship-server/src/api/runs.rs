//! The API's runs.

use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api
}
