//! `rmcp`'s streamable HTTP transport, carried over our [`Http`].

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use futures::{StreamExt, stream::BoxStream};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use http_body_util::{LengthLimitError, Limited};
use rmcp::{
    model::{ClientJsonRpcMessage, ErrorData, JsonRpcMessage, RequestId, ServerJsonRpcMessage},
    transport::streamable_http_client::{
        StreamableHttpClient, StreamableHttpClientTransport, StreamableHttpClientTransportConfig,
        StreamableHttpError, StreamableHttpPostResponse,
    },
};
use serde_json::Value;
use sse_stream::{Sse, SseStream};
use url::Url;

use super::{MAX_MESSAGE_BYTES, McpError, mend};
use crate::{Body, Http, HttpError, content::excerpt, net};

const SESSION: HeaderName = HeaderName::from_static("mcp-session-id");
const MAX_REDIRECTS: usize = 3;

type Error = StreamableHttpError<McpError>;
type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, sse_stream::Error>>;

pub(super) struct Endpoint {
    pub(super) url: String,
    pub(super) headers: Vec<(String, String)>,
    pub(super) http: Arc<dyn Http>,
}

#[derive(Clone)]
pub(super) struct Client(Arc<Endpoint>);

impl Endpoint {
    pub(super) fn transport(self: &Arc<Self>) -> StreamableHttpClientTransport<Client> {
        let config =
            StreamableHttpClientTransportConfig::with_uri(self.url.as_str()).max_concurrent_requests(64);
        StreamableHttpClientTransport::with_client(Client(self.clone()), config)
    }

    async fn send(
        &self,
        method: Method,
        session: Option<&str>,
        headers: Headers,
        body: Bytes,
    ) -> Result<Response<Body>, Error> {
        let mut url =
            Url::parse(&self.url).map_err(|error| failed(format!("its URL is not valid: {error}")))?;
        let mut all = HeaderMap::new();
        let given = self.headers.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let ours = [("accept", "application/json, text/event-stream"), ("content-type", "application/json")];
        for (name, value) in given.chain(ours).chain(session.map(|id| ("mcp-session-id", id))) {
            let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
            all.extend([header.ok_or_else(|| failed(format!("the header {name:?} is not valid")))?]);
        }
        for (name, _) in &self.headers {
            // They may hold a token, which the way out must know.
            all.get_mut(name).into_iter().for_each(|value| value.set_sensitive(true));
        }
        all.extend(headers);
        for _ in 0..=MAX_REDIRECTS {
            let mut request =
                net::request(method.clone(), url.as_str()).body(body.clone()).map_err(HttpError::from)?;
            request.headers_mut().extend(all.clone());
            let response = self.http.send(request).await?;
            // These two mean "not done here". The headers may hold a token, so they never leave the origin.
            let repeats = matches!(response.status().as_u16(), 307 | 308);
            match net::redirect(&url, &response).filter(|next| repeats && next.origin() == url.origin()) {
                Some(next) => url = next,
                None => return Ok(response),
            }
        }
        Err(failed("it redirects too often"))
    }
}

impl StreamableHttpClient for Client {
    type Error = McpError;

    async fn post_message(
        &self,
        _url: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<StreamableHttpPostResponse, Error> {
        let body = serde_json::to_vec(&message)?.into();
        let response = self.0.send(Method::POST, session.as_deref(), headers, body).await?;
        let status = response.status();
        let new_session = net::header(&response, SESSION).map(Into::into);
        let id = match message {
            JsonRpcMessage::Request(request) => Some(request.id),
            _ if status.is_success() => return Ok(StreamableHttpPostResponse::Accepted),
            _ => None,
        };
        if status.is_success() && is_event_stream(&response) {
            return Ok(StreamableHttpPostResponse::Sse(events(response, id), new_session));
        }
        let body = mend::mend(&net::read(response.into_body(), MAX_MESSAGE_BYTES).await?).into_bytes();
        if let Some(error) = turned_away(status, &body, session.is_some()) {
            return Err(error);
        }
        // The reply belongs to this request whatever id it carries; an error often has none.
        let answer = match serde_json::from_slice(&body) {
            Ok(ServerJsonRpcMessage::Response(answer)) if status.is_success() => {
                id.map(|id| JsonRpcMessage::response(answer.result, id))
            }
            _ if status.is_server_error() => None,
            _ => rpc_error(&body).zip(id).map(|(error, id)| JsonRpcMessage::error(error, Some(id))),
        };
        let answer = answer.ok_or_else(|| failed(format!("it answered {}", net::refusal(status, &body))))?;
        Ok(StreamableHttpPostResponse::Json(answer, new_session))
    }

    async fn delete_session(
        &self,
        _url: Arc<str>,
        session: Arc<str>,
        _token: Option<String>,
        headers: Headers,
    ) -> Result<(), Error> {
        self.0.send(Method::DELETE, Some(&session), headers, Bytes::new()).await.map(drop)
    }

    /// Only resumes a reply that broke off. A standing stream would hold a socket for news that we do not use.
    async fn get_stream(
        &self,
        _url: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _token: Option<String>,
        mut headers: Headers,
    ) -> Result<Events, Error> {
        let last_event =
            last_event.and_then(|id| id.try_into().ok()).ok_or(Error::ServerDoesNotSupportSse)?;
        headers.insert(HeaderName::from_static("last-event-id"), last_event);
        let response = self.0.send(Method::GET, session.as_deref(), headers, Bytes::new()).await?;
        match response.status() {
            status if status.is_success() && is_event_stream(&response) => Ok(events(response, None)),
            status if status.is_server_error() => Err(failed(net::refusal(status, &[]))),
            _ => Err(Error::ServerDoesNotSupportSse),
        }
    }
}

/// The refusals that come before a server acts. After `SessionExpired`, `rmcp` sends the request once more.
fn turned_away(status: StatusCode, body: &[u8], in_session: bool) -> Option<Error> {
    // The specification says 404, but servers built from the TypeScript SDK's examples say this.
    let names_session = || String::from_utf8_lossy(body).to_lowercase().contains("no valid session id");
    match status.as_u16() {
        401 | 403 => Some(Error::Client(McpError::Authentication(net::refusal(status, body)))),
        404 if in_session => Some(Error::SessionExpired),
        400 if in_session && names_session() => Some(Error::SessionExpired),
        _ => None,
    }
}

fn rpc_error(body: &[u8]) -> Option<ErrorData> {
    serde_json::from_value(serde_json::from_slice::<Value>(body).ok()?.get_mut("error")?.take()).ok()
}

fn is_event_stream(response: &Response<Body>) -> bool {
    net::media_type(response).is_some_and(|media| media.essence_str() == mime::TEXT_EVENT_STREAM)
}

/// A stream that grows too large ends as an error for the request `id`, or `rmcp` would resume it for ever.
fn events(response: Response<Body>, id: Option<RequestId>) -> Events {
    let body = http_body_util::BodyExt::map_err(Limited::new(response.into_body(), MAX_MESSAGE_BYTES), Cut);
    let mut lines = mend::Lines::default();
    let body =
        http_body_util::BodyExt::map_frame(body, move |frame| frame.map_data(|chunk| lines.push(&chunk)));
    // Nothing is read after a failure, since a body past its limit fails at every poll.
    let until_failure = |failed: &mut bool, event: Result<_, _>| {
        std::future::ready((!std::mem::replace(failed, event.is_err())).then_some(event))
    };
    let events = SseStream::new(body).scan(false, until_failure).map(move |event| match event {
        Err(sse_stream::Error::Body(cut))
            if cut.downcast_ref().is_some_and(|Cut(why)| why.is::<LengthLimitError>()) =>
        {
            let error = ErrorData::internal_error(net::too_large(MAX_MESSAGE_BYTES), None);
            let data = serde_json::to_string(&ServerJsonRpcMessage::error(error, id.clone())).ok();
            Ok(Sse { data, ..Sse::default() })
        }
        event => event,
    });
    events.boxed()
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct Cut(Box<dyn std::error::Error + Send + Sync>);

fn failed(why: impl Into<String>) -> Error {
    Error::Client(McpError::Connection(why.into()))
}

impl From<HttpError> for Error {
    fn from(error: HttpError) -> Self {
        failed(error.to_string())
    }
}

/// Recovers our own error from inside `rmcp`'s.
pub(super) fn classify(error: &(dyn std::error::Error + 'static)) -> McpError {
    match error.downcast_ref() {
        Some(Error::Client(ours)) => ours.clone(),
        _ => McpError::Connection(excerpt(&error.to_string(), 500)),
    }
}
