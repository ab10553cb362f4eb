//! The API's steps.

use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api
}
