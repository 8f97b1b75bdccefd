//! The API's errors.

use std::fmt::Display;

use axum::{
    Json,
    extract::Request,
    http::{HeaderValue, Method, StatusCode, Uri, header::RETRY_AFTER},
    middleware::Next,
    response::{IntoResponse, Response},
};
use reinsman_protocol::{Refusal, RequestId};
use reinsman_request::Invalid;

use super::{replies, typed_replies};
use crate::work::LeaseState;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A message may quote what the client sent, which can be megabytes.
const MESSAGE_CHARS: usize = 8000;

const STALE: &str = "concurrent_update";

#[derive(Clone, Debug)]
pub(crate) struct Error {
    status: StatusCode,
    message: String,
    code: Option<&'static str>,
    kind: ErrorType,
    current_state: Option<Box<LeaseState>>,
}

typed_replies! {
    "error" => pub(crate) struct ErrorReply { error: ErrorBody, request_id: Option<RequestId> }
}

replies! {
    struct ErrorBody {
        r#type: ErrorType,
        message: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        details: Option<ErrorDetails>,
    }

    struct ErrorDetails {
        error_code: &'static str,
        #[serde(skip_serializing_if = "Option::is_none")]
        current_state: Option<Box<LeaseState>>,
    }

    #[derive(Clone, Copy, Debug)]
    pub(crate) enum ErrorType {
        InvalidRequestError,
        AuthenticationError,
        PermissionError,
        NotFoundError,
        RequestTooLarge,
        RateLimitError,
        ApiError,
        MemoryPathConflictError,
        MemoryPreconditionFailedError,
    }
}

impl Error {
    pub(crate) fn new(status: StatusCode, message: impl Display) -> Self {
        let kind = match status.as_u16() {
            401 => ErrorType::AuthenticationError,
            403 => ErrorType::PermissionError,
            404 => ErrorType::NotFoundError,
            413 => ErrorType::RequestTooLarge,
            429 => ErrorType::RateLimitError,
            500.. => ErrorType::ApiError,
            _ => ErrorType::InvalidRequestError,
        };
        let message = message.to_string().chars().take(MESSAGE_CHARS).collect();
        Self { status, message, code: None, kind, current_state: None }
    }

    /// A 400 about the field or parameter at `path`.
    pub(crate) fn invalid(path: &str, problem: impl Display) -> Self {
        Self::bad_request(format_args!("{path}: {problem}"))
    }

    pub(crate) fn bad_request(message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    pub(crate) fn not_found(kind: &str, id: impl Display) -> Self {
        Self::new(StatusCode::NOT_FOUND, format_args!("there is no {kind} {id}"))
    }

    pub(crate) fn conflict(message: impl Display) -> Self {
        Self::new(StatusCode::CONFLICT, message)
    }

    /// Adds `details.error_code`, by which the SDKs pick an exception.
    pub(crate) fn coded(self, code: Option<&'static str>) -> Self {
        Self { code, ..self }
    }

    pub(crate) fn with_current_state(self, state: LeaseState) -> Self {
        Self { current_state: Some(Box::new(state)), ..self }
    }

    /// For a `type` that the status does not say.
    pub(crate) fn typed(self, kind: ErrorType) -> Self {
        Self { kind, ..self }
    }

    pub(crate) fn status(&self) -> StatusCode {
        self.status
    }

    pub(crate) fn code(&self) -> Option<&'static str> {
        self.code
    }

    /// Whether what the request read was changed before it could write.
    pub(crate) fn is_stale(&self) -> bool {
        self.code == Some(STALE)
    }

    pub(crate) fn to_public(&self) -> ErrorReply {
        let details = self
            .code
            .map(|error_code| ErrorDetails { error_code, current_state: self.current_state.clone() });
        let error = ErrorBody { r#type: self.kind, message: self.message.clone(), details };
        ErrorReply { error, request_id: REQUEST.try_get().ok() }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl From<Invalid> for Error {
    fn from(invalid: Invalid) -> Self {
        Self::bad_request(&invalid).coded(invalid.code())
    }
}

impl From<reinsman_store::Error> for Error {
    fn from(error: reinsman_store::Error) -> Self {
        use reinsman_store::Error::*;
        match error {
            NotFound => Self::new(StatusCode::NOT_FOUND, error),
            Stale => Self::conflict(error).coded(Some(STALE)),
            Duplicate(kind) => Self::conflict(format_args!("another {kind} has that name")),
            Refused(Refusal::QueueFull | Refusal::TooManyRunning { .. }) => {
                Self::new(StatusCode::TOO_MANY_REQUESTS, error)
            }
            Refused(_) | Unstorable(_) => Self::bad_request(error),
            TooLarge { .. } => Self::new(StatusCode::PAYLOAD_TOO_LARGE, error),
            _ => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error),
        }
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = (self.status, Json(self.to_public())).into_response();
        let headers = response.headers_mut();
        match self.status.as_u16() {
            // The SDKs would repeat a conflict, which cannot end differently.
            409 => {
                headers.insert("x-should-retry", HeaderValue::from_static("false"));
            }
            429 => {
                headers.insert(RETRY_AFTER, HeaderValue::from_static("1"));
            }
            500.. => tracing::error!(request = ?REQUEST.try_get().ok(), "{}", self.message),
            _ => {}
        }
        response
    }
}

tokio::task_local! {
    pub(super) static REQUEST: RequestId;
}

/// Gives each request the id that its response and any error carry.
pub(crate) async fn identify(request: Request, next: Next) -> impl IntoResponse {
    let id = RequestId::random();
    ([("request-id", id.to_string())], REQUEST.scope(id, next.run(request)).await)
}

pub(crate) async fn no_such_route(uri: Uri) -> Error {
    match uri.path().strip_prefix("/v1/").and_then(|rest| rest.split('/').next()) {
        Some(resource @ "tunnels") => Invalid::unsupported(uri.path(), resource).into(),
        _ => Error::not_found("route", uri.path()),
    }
}

pub(crate) async fn no_such_method(method: Method, uri: Uri) -> Error {
    Error::new(StatusCode::METHOD_NOT_ALLOWED, format_args!("{} does not take {method}", uri.path()))
}
