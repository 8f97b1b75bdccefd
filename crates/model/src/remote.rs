//! One request over HTTP, whatever the dialect.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use bytes::Bytes;
use reinsman_protocol::{Delta, ModelError, Prompt, Reply, Serving};
use reqwest::{
    Body, Client, Response,
    header::{CONTENT_TYPE, HeaderMap, HeaderValue},
};
use url::Url;

use crate::{
    Model, OnDelta, Result, Settings, aws,
    catalog::Entry,
    dialect::{self, Dialect, Flow, Target, history},
    draft::Draft,
    endpoint::Endpoint,
    error::{self, transient},
    http::{self, Http, within},
    json, local,
    name::{Name, Provider},
    sse::{MAX_EVENT_BYTES, Sse},
};

/// Bounds a stream that goes on for ever without adding to the reply.
const MAX_STREAM_BYTES: usize = 512 << 20;
const MAX_ERROR_BYTES: usize = 64 << 10;

pub(crate) struct Remote {
    target: Target,
    dialect: &'static dyn Dialect,
    endpoint: Endpoint,
    url: Url,
    client: Client,
    signer: Option<aws::Signer>,
    settings: Arc<Settings>,
}

#[async_trait]
impl Model for Remote {
    async fn reply(
        &self,
        prompt: &Prompt,
        on_delta: &mut (dyn for<'d> FnMut(Delta<'d>) + Send),
    ) -> Result<Reply> {
        self.exchange(prompt, on_delta).await.map_err(|error| self.explain(error))
    }
}

impl Remote {
    pub(crate) async fn new(name: Name, endpoint: Endpoint, http: &Http) -> Result<Self> {
        let dialect = dialect::of(name.provider);
        let target = Target::new(name, &endpoint.base, &http.settings);
        let url = dialect.url(&endpoint.base, &target);
        let client = http.client(&url).await?.clone();
        let signer = match (target.name.provider, &endpoint.key) {
            (Provider::Bedrock, None) => Some(aws::Signer::new(http.settings.clone()).await?),
            _ => None,
        };
        Ok(Self { target, dialect, endpoint, url, client, signer, settings: http.settings.clone() })
    }

    /// The same model in another dialect, with what its server has said of it.
    pub(crate) fn speaking(
        mut self,
        dialect: &'static dyn Dialect,
        correct: impl FnOnce(&mut Entry),
    ) -> Self {
        correct(&mut self.target.entry);
        Self { dialect, url: dialect.url(&self.endpoint.base, &self.target), ..self }
    }

    async fn exchange(&self, prompt: &Prompt, on_delta: &mut OnDelta<'_>) -> Result<Reply> {
        let retold = history::without_calls(prompt);
        let prompt = retold.as_ref().unwrap_or(prompt);
        let mut sent = self.send(prompt).await;
        // A seal can go stale, as when the key changes. Left in, it would fail every later request too.
        if let Err(refusal) = &sent
            && error::is_about_reasoning(refusal)
            && let Some(plain) = history::without_reasoning(prompt)
        {
            tracing::warn!("asking again without reasoning: {}", self.explain(refusal.clone()).message);
            sent = Box::pin(self.send(&plain)).await;
        }
        let (response, request_bytes) = sent?;

        let mut draft = Draft::new(self.target.key, on_delta);
        let outcome = self.receive(response, prompt.stall, &mut draft).await;
        draft.estimate_usage(|| request_bytes.saturating_sub(history::media_bytes(prompt)));
        let served = Serving {
            speed: draft.served.speed.or(prompt.serving.speed),
            inference_geo: draft.served.inference_geo.or(prompt.serving.inference_geo),
        };
        let (usage, cost) = (draft.usage, self.target.entry.cost(&draft.usage, served));
        if let Err(mut error) = outcome {
            (error.usage, error.cost) = (usage, cost);
            return Err(error);
        }
        let mut reply = draft.into_reply();
        reply.cost = cost;
        Ok(reply)
    }

    /// The start of a successful answer, and the size of the request.
    async fn send(&self, prompt: &Prompt) -> Result<(Response, usize)> {
        let mut headers = self.endpoint.headers.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let body = self.dialect.encode(prompt, &self.target, &mut headers);
        let size = body.len();
        let credentials = match &self.signer {
            Some(signer) => Some(Box::pin(signer.sign(&self.url, &mut headers, &body)).await?),
            None => None,
        };
        // A wrapped body is freed once it is written. A plain one would be kept until the answer came.
        let body = Body::wrap(http_body_util::Full::new(Bytes::from(body)));
        let request = self.client.post(self.url.clone()).headers(headers).body(body);
        let mut response = within(prompt.stall, request.send()).await?;
        if response.status().is_success() {
            return Ok((response, size));
        }
        let body = http::read_body(&mut response, MAX_ERROR_BYTES, prompt.stall).await;
        let mut error = error::from_response(response.status().as_u16(), response.headers(), &body);
        if let Some(used) = credentials {
            error.message = error::sanitize(
                &error.message,
                used.session_token().into_iter().chain([used.access_key_id()]),
            );
        }
        Err(error)
    }

    async fn receive(
        &self,
        mut response: Response,
        stall: Option<Duration>,
        draft: &mut Draft<'_>,
    ) -> Result<()> {
        let mut json = json::Reader::streaming();
        let mut feed = |data: &[u8], draft: &mut Draft| {
            let flow = match json.parse(data) {
                Some(event) if !event["error"].is_null() => return Err(error::from_event(&event)),
                Some(event) => {
                    if let Some(progress) = local::reading_progress(&event) {
                        self.settings.report(progress);
                    }
                    self.dialect.decode(&event, draft)?
                }
                None if data == b"[DONE]" => self.dialect.done(draft),
                None => return Err(transient("the stream holds an event that is not JSON")),
            };
            draft.check_size().map(|()| flow)
        };
        let mut broke = transient("the stream ended before the reply did");
        if is_type(response.headers(), "text/html") {
            return Err(transient("a web page came in place of a reply"));
        } else if is_type(response.headers(), "application/json") {
            // Some servers answer in one piece whatever they are asked.
            feed(&http::read_body(&mut response, MAX_EVENT_BYTES, stall).await, draft)?;
        } else {
            let (mut events, mut frames, mut received) = (Sse::default(), aws::Frames::default(), 0);
            if is_type(response.headers(), "application/x-ndjson") {
                events = Sse::json_lines();
            }
            let binary = self.target.name.provider == Provider::Bedrock;
            while let Some(chunk) = within(stall, response.chunk()).await.unwrap_or_else(|error| {
                broke = error;
                None
            }) {
                received += chunk.len();
                if received > MAX_STREAM_BYTES {
                    return Err(transient(format!("the stream is over {} MiB", MAX_STREAM_BYTES >> 20)));
                }
                let mut input = &chunk[..];
                while let Some(data) = if binary { frames.next(&mut input) } else { events.next(&mut input) }?
                {
                    if feed(&data, draft)? == Flow::End {
                        tokio::spawn(drain(response));
                        return Ok(());
                    }
                }
            }
            if let Some(data) = events.rest().filter(|data| data == b"[DONE]" || json::parse(data).is_some())
                && feed(&data, draft)? == Flow::End
            {
                return Ok(());
            }
        }
        if draft.finish.is_some() && self.dialect.may_end_unmarked() { Ok(()) } else { Err(broke) }
    }

    /// Says which model failed and what to check.
    pub(crate) fn explain(&self, mut error: ModelError) -> ModelError {
        let Endpoint { base, key, key_variable, url_variable, .. } = &self.endpoint;
        let said = error::sanitize(&error.message, key.as_deref().into_iter().chain(base.password()));
        let starts = |starts: &[&str]| starts.iter().any(|start| said.starts_with(start));
        let advice = if key_variable.is_empty() {
            String::new()
        } else if starts(&["HTTP 401", "HTTP 403"]) || said.contains("API key not valid") {
            format!(" (check {})", if self.signer.is_some() { "the AWS credentials" } else { key_variable })
        } else if starts(&["HTTP 404"]) {
            format!(" (check the model's name and {url_variable})")
        } else if starts(&["HTTP 3"]) {
            format!(" (redirects are not followed: set {url_variable} to the final address)")
        } else if starts(&["cannot connect", "a web page"]) {
            format!(" (check that the server is up, and {url_variable})")
        } else {
            String::new()
        };
        error.message =
            format!("{} at {}: {said}{advice}", self.target.name, base.origin().ascii_serialization());
        error
    }
}

fn is_type(headers: &HeaderMap, media_type: &str) -> bool {
    headers.get(CONTENT_TYPE).is_some_and(|value| value.as_bytes().starts_with(media_type.as_bytes()))
}

/// A connection goes back to the pool only once its body has been read to the end.
async fn drain(mut response: Response) {
    _ = tokio::time::timeout(Duration::from_secs(1), http::read_body(&mut response, 4096, None)).await;
}
