//! A short question to a model's server, such as which models it has, and its answer in JSON.

use std::time::Duration;

use reinsman_protocol::{ModelError, ModelErrorKind};
use serde_json::Value;

use crate::{
    endpoint::Endpoint,
    error::{self, transient},
    http::{self, Http},
    json,
};

/// For a question that can go unanswered, while the user waits.
pub(crate) const BRIEFLY: Duration = Duration::from_secs(2);
const MAX_ANSWER_BYTES: usize = 4 << 20;

pub(crate) enum Unanswered {
    /// The server is down, busy or too slow, which says nothing of what it can do.
    Unavailable(ModelError),
    /// The server hung up, or answered with an error or with something other than JSON.
    Refused(ModelError),
}

impl From<Unanswered> for ModelError {
    fn from(unanswered: Unanswered) -> Self {
        let (Unanswered::Unavailable(error) | Unanswered::Refused(error)) = unanswered;
        error
    }
}

/// It is a POST if it has a `body`.
pub(crate) async fn ask(
    http: &Http,
    endpoint: &Endpoint,
    path: &[&str],
    body: Option<&Value>,
    patience: Duration,
) -> Result<Value, Unanswered> {
    let url = http::join(&endpoint.base, path.iter().copied());
    let client = http.client(&url).await.map_err(Unanswered::Unavailable)?;
    let request = match body {
        Some(body) => client.post(url).json(body),
        None => client.get(url),
    };
    let sent = request.headers(endpoint.headers.clone()).timeout(patience).send().await;
    let mut response = sent.map_err(|error| match error {
        _ if error.is_connect() => Unanswered::Unavailable(transient(http::failure(error).message)),
        _ if error.is_timeout() => {
            Unanswered::Unavailable(transient(format!("no answer came in {patience:?}")))
        }
        _ => Unanswered::Refused(http::failure(error)),
    })?;
    let body = http::read_body(&mut response, MAX_ANSWER_BYTES, None).await;
    if !response.status().is_success() {
        let error = error::from_response(response.status().as_u16(), response.headers(), &body);
        return Err(match error.kind {
            ModelErrorKind::Overloaded | ModelErrorKind::RateLimited => Unanswered::Unavailable(error),
            _ => Unanswered::Refused(error),
        });
    }
    json::parse(&body).ok_or_else(|| Unanswered::Refused(transient("the answer is not JSON")))
}
