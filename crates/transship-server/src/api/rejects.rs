//! The API's rejects.

use crate::prelude::*;

pub fn routes(api: Api) -> Api {
    api
}
