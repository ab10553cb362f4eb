//! The API's pipelines.

use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api
}
