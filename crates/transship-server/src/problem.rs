//! An error as the API answers it.

use std::fmt::Display;

use axum::http::header::{RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use serde::Serialize;
use transship_core::{Error, Kind, Place};
use utoipa::ToSchema;

pub type Reply<T> = Result<T, Problem>;

#[derive(Debug, Clone, Serialize, ToSchema)]
pub struct Problem {
    #[serde(skip)]
    status: StatusCode,
    #[serde(skip)]
    retry_seconds: Option<u64>,
    error: Box<Explanation>,
}

#[derive(Debug, Clone, Serialize, ToSchema)]
struct Explanation {
    message: String,
    at: Place,
    /// What to do next.
    hints: Vec<String>,
}

impl Problem {
    pub fn new(status: StatusCode, message: impl Display) -> Self {
        let error = Explanation { message: message.to_string(), at: Place::default(), hints: Vec::new() };
        Self { status, retry_seconds: None, error: Box::new(error) }
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(StatusCode::UNPROCESSABLE_ENTITY, message)
    }

    pub fn not_found(message: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, message)
    }

    pub fn conflict(message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    pub fn forbidden(message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, message)
    }

    /// A panic.
    pub fn fault() -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "transship has met a fault of its own").hint("please report it")
    }

    pub fn too_often(message: impl Display, seconds: u64) -> Self {
        let problem = Self { retry_seconds: Some(seconds), ..Self::new(StatusCode::TOO_MANY_REQUESTS, message) };
        problem.hint(format!("try again in {seconds} s"))
    }

    pub fn hint(mut self, hint: impl Display) -> Self {
        self.error.hints.push(hint.to_string());
        self
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub fn status(&self) -> StatusCode {
        self.status
    }

    pub fn message(&self) -> &str {
        &self.error.message
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let status = match error.kind() {
            Kind::Usage if error.is_absent() || error.message().starts_with("there is no ") => StatusCode::NOT_FOUND,
            Kind::Usage | Kind::Data | Kind::Unfit => StatusCode::UNPROCESSABLE_ENTITY,
            Kind::Waiting | Kind::Superseded | Kind::Cancelled | Kind::Surprise | Kind::Closed => StatusCode::CONFLICT,
            Kind::System => StatusCode::FAILED_DEPENDENCY,
        };
        let mut problem = Self::new(status, error.message());
        problem.error.at = error.place().clone();
        problem.error.hints = error.hints_without_shell();
        problem
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let mut response = (self.status, axum::Json(&self)).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        if let Some(seconds) = self.retry_seconds {
            response.headers_mut().insert(RETRY_AFTER, HeaderValue::from(seconds));
        }
        response
    }
}
