//! The API's environments.

use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api
}
