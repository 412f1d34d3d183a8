//! How a request fails.

use axum::{
    Json,
    body::to_bytes,
    http::{HeaderValue, Method, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde_json::json;
use tonic::{Code, Status};

/// The longest refusal in plain text that is kept when it is reworded.
const MAX_REASON_BYTES: usize = 64 << 10;

/// A failure, which is answered in JSON.
#[derive(Clone, Debug)]
pub(super) struct Error {
    pub(super) status: StatusCode,
    pub(super) message: String,
}

impl Error {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(super) fn invalid(message: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, message)
    }

    /// Whether the same request may succeed later.
    pub(super) fn is_transient(&self) -> bool {
        matches!(self.status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE)
    }

    /// The status in words, which are those of InfluxDB's API.
    pub(super) fn code(&self) -> &'static str {
        match self.status {
            StatusCode::UNAUTHORIZED => "unauthorized",
            StatusCode::FORBIDDEN => "forbidden",
            StatusCode::NOT_FOUND => "not found",
            StatusCode::METHOD_NOT_ALLOWED => "method not allowed",
            StatusCode::CONFLICT => "conflict",
            StatusCode::PAYLOAD_TOO_LARGE => "request too large",
            StatusCode::UNSUPPORTED_MEDIA_TYPE => "unsupported media type",
            StatusCode::UNPROCESSABLE_ENTITY => "unprocessable entity",
            StatusCode::TOO_MANY_REQUESTS => "too many requests",
            StatusCode::SERVICE_UNAVAILABLE => "unavailable",
            status if status.is_client_error() => "invalid",
            _ => "internal error",
        }
    }

    /// Gives axum's own refusals, which are in plain text or empty, the shape of all others.
    pub(super) async fn reword(response: Response, method: &Method) -> Response {
        let (status, kind) = (response.status(), response.headers().get(header::CONTENT_TYPE));
        if status.as_u16() < 400 || kind.is_some_and(|it| !it.as_bytes().starts_with(b"text/plain"))
        {
            return response;
        }
        let reason = to_bytes(response.into_body(), MAX_REASON_BYTES).await.unwrap_or_default();
        let message = match status {
            StatusCode::METHOD_NOT_ALLOWED => format!("this route does not take {method}"),
            _ if reason.is_empty() => status.to_string(),
            _ => String::from_utf8_lossy(&reason)
                .replace("Failed to deserialize form body", "wrong parameters")
                .replace("Failed to deserialize form", "wrong parameters"),
        };
        Self::new(status, message).into_response()
    }
}

impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let code = match status.code() {
            Code::InvalidArgument | Code::OutOfRange => StatusCode::BAD_REQUEST,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::AlreadyExists | Code::FailedPrecondition => StatusCode::CONFLICT,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            Code::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::INTERNAL_SERVER_ERROR,
        };
        Self::new(code, status.message())
    }
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        // Clients of InfluxDB 2 show `message`, and those of InfluxDB 1 `error`.
        let body = json!({"code": self.code(), "message": self.message, "error": self.message});
        let mut response = (self.status, Json(body)).into_response();
        if self.is_transient() {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        // Has a browser ask for the token, as a password.
        if self.status == StatusCode::UNAUTHORIZED {
            let challenge = HeaderValue::from_static("Basic realm=\"Streamgrid\"");
            response.headers_mut().insert(header::WWW_AUTHENTICATE, challenge);
        }
        // For the log.
        response.extensions_mut().insert(self);
        response
    }
}
