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
use serde_json::json;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A message may quote what the client sent, which can be megabytes.
const MESSAGE_CHARS: usize = 8000;

const STALE: &str = "concurrent_update";

#[derive(Clone, Debug)]
pub(crate) struct Error {
    status: StatusCode,
    message: String,
    code: Option<&'static str>,
    /// The error's `type`, where its status does not say it.
    kind: Option<&'static str>,
    /// One more field of its `details`.
    detail: Option<Box<(&'static str, serde_json::Value)>>,
}

impl Error {
    pub(crate) fn new(status: StatusCode, message: impl Display) -> Self {
        Self {
            status,
            message: message.to_string().chars().take(MESSAGE_CHARS).collect(),
            code: None,
            kind: None,
            detail: None,
        }
    }

    /// A 400 about the field or parameter at `path`.
    pub(crate) fn invalid(path: &str, problem: impl Display) -> Self {
        Self::bad_request(format_args!("{path}: {problem}"))
    }

    /// A 400 about something that the API has and reinsman does not.
    pub(crate) fn unsupported(path: &str, what: impl Display) -> Self {
        Self::invalid(path, format_args!("reinsman does not support {what} yet"))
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

    pub(crate) fn detailed(self, name: &'static str, value: serde_json::Value) -> Self {
        Self { detail: Some(Box::new((name, value))), ..self }
    }

    pub(crate) fn typed(self, kind: &'static str) -> Self {
        Self { kind: Some(kind), ..self }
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

    pub(crate) fn to_public(&self) -> serde_json::Value {
        let kind = match self.status.as_u16() {
            401 => "authentication_error",
            403 => "permission_error",
            404 => "not_found_error",
            413 => "request_too_large",
            429 => "rate_limit_error",
            500.. => "api_error",
            _ => "invalid_request_error",
        };
        let mut error = json!({ "type": self.kind.unwrap_or(kind), "message": self.message });
        if let Some(code) = self.code {
            error["details"] = json!({ "error_code": code });
        }
        if let Some((name, value)) = self.detail.as_deref() {
            error["details"][*name] = value.clone();
        }
        json!({ "type": "error", "error": error, "request_id": REQUEST.try_get().ok() })
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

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
            409 => drop(headers.insert("x-should-retry", HeaderValue::from_static("false"))),
            429 => drop(headers.insert(RETRY_AFTER, HeaderValue::from_static("1"))),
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
        Some(resource @ ("dreams" | "tunnels")) => Error::unsupported(uri.path(), resource),
        _ => Error::not_found("route", uri.path()),
    }
}

pub(crate) async fn no_such_method(method: Method, uri: Uri) -> Error {
    Error::new(StatusCode::METHOD_NOT_ALLOWED, format_args!("{} does not take {method}", uri.path()))
}
