//! One request over HTTP, whatever the dialect.

use std::{
    sync::{Arc, LazyLock, Mutex},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use reinsman_protocol::{
    Charge, Delta, Finish, HttpAnswer, ModelError, ModelErrorKind, Prompt, Reply, Serving, lock,
};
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
/// How often one request is reworded for a server that refuses its form.
const MAX_REMEDIES: usize = 3;

pub(crate) struct Remote {
    target: Target,
    /// The target with the quirks that its server has shown, if it has shown any.
    learnt: Mutex<Option<Arc<Target>>>,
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
        Ok(Self {
            target,
            learnt: Mutex::default(),
            dialect,
            endpoint,
            url,
            client,
            signer,
            settings: http.settings.clone(),
        })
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
        let (response, request_bytes) = self.send_until_understood(prompt).await?;

        let mut draft = Draft::new(&self.target.key, on_delta);
        let prompt_bytes = LazyLock::new(|| request_bytes - history::media_bytes(prompt, request_bytes));
        let charge = |draft: &Draft| {
            let tokens = draft.estimated_usage(|| *prompt_bytes);
            let served = Serving {
                speed: draft.served.speed.or(prompt.serving.speed),
                inference_geo: draft.served.inference_geo.or(prompt.serving.inference_geo),
            };
            Charge { tokens, cost: self.target.entry.cost(&tokens, served) }
        };
        let outcome = self.receive(response, prompt.stall, &mut draft, &charge).await;
        let outcome = draft.failure.take().map_or(outcome, Err);
        // A server that turns a request away inside its stream has not read the prompt.
        draft.has_begun &= outcome.as_ref().is_err_and(|error| {
            matches!(error.kind, ModelErrorKind::Transient | ModelErrorKind::MalformedCall)
        });
        let Charge { tokens: usage, cost } = charge(&draft);
        if let Err(mut error) = outcome {
            error.usage = usage;
            error.cost = cost;
            return Err(error);
        }
        let mut reply = draft.into_reply();
        reply.usage = usage;
        reply.cost = cost;
        // Most wires have one word for both limits.
        let tokens = usage.prompt_tokens().saturating_add(usage.output_tokens);
        let window = self.target.entry.window;
        let is_at_window = match reply.finish {
            Finish::MaxTokens => tokens.abs_diff(window) <= window / 100,
            // LiteLLM reports a full window as an ordinary stop.
            Finish::Complete => {
                self.target.name.provider == Provider::LiteLlm && tokens.abs_diff(window) <= 16
            }
            _ => false,
        };
        if is_at_window {
            reply.finish = Finish::WindowFull;
        }
        Ok(reply)
    }

    /// Sends the request, again in other words if the server refuses its form, and remembers what worked.
    async fn send_until_understood(&self, prompt: &Prompt) -> Result<(Response, usize)> {
        let mut learnt = lock(&self.learnt).clone();
        let mut remedies = 0;
        let mut lasts = true;
        loop {
            let target = learnt.as_deref().unwrap_or(&self.target);
            let refusal = match self.send(prompt, target).await {
                Err(refusal) if remedies < MAX_REMEDIES => refusal,
                sent => {
                    if sent.is_ok() && remedies > 0 && lasts {
                        *lock(&self.learnt) = learnt;
                    }
                    return sent;
                }
            };
            let Some(remedy) = target.quirks.remedy(&refusal, prompt, target.effort(prompt)) else {
                return Err(refusal);
            };
            tracing::warn!("asking again in another form: {}", self.explain(refusal).message);
            learnt = Some(Arc::new(target.with(remedy.quirks)));
            remedies += 1;
            lasts &= remedy.lasts;
        }
    }

    /// The start of a successful answer, and the size of the request.
    async fn send(&self, prompt: &Prompt, target: &Target) -> Result<(Response, usize)> {
        let mut headers = self.endpoint.headers.clone();
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
        let body = self.dialect.encode(prompt, target, &mut headers);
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
        if error.kind == ModelErrorKind::MediaRejected
            && let Some(request) = json::parse(&self.dialect.encode(prompt, target, &mut HeaderMap::new()))
        {
            error.refused_media = history::media_at(prompt, &request, &error::paths(&body));
        }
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
        charge: &(dyn Fn(&Draft) -> Charge + Sync),
    ) -> Result<()> {
        let mut json = json::Reader::streaming();
        let mut feed = |data: &[u8], draft: &mut Draft| {
            let flow = match json.parse(data) {
                Some(event) if !event["error"].is_null() => {
                    // It may hold the counts too.
                    _ = self.dialect.decode(&event, draft);
                    return Err(error::from_event(&event));
                }
                Some(event) => {
                    if let Some(progress) = local::reading_progress(&event) {
                        self.settings.report(progress);
                    }
                    self.dialect.decode(&event, draft)?
                }
                None if data == b"[DONE]" => self.dialect.done(draft),
                None => return Err(transient("the stream holds an event that is not JSON")),
            };
            draft.has_begun = true;
            draft.check_size().map(|()| flow)
        };
        let mut broke = transient("the stream ended before the reply did");
        if is_type(response.headers(), "text/html") {
            return Err(error::no_api("a web page came in place of a reply"));
        } else if is_type(response.headers(), "application/json") {
            // Some servers answer in one piece whatever they are asked.
            feed(&http::read_body(&mut response, MAX_EVENT_BYTES, stall).await, draft)?;
        } else {
            let mut events = Sse::default();
            let mut frames = aws::Frames::default();
            let mut received = 0;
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
                        reinsman_task::spawn(drain(response));
                        return Ok(());
                    }
                }
                draft.report(charge(draft));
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
        let retired_on = self.target.entry.retired_on().filter(|_| error.kind == ModelErrorKind::Rejected);
        let check_key = || {
            format!(" (check {})", if self.signer.is_some() { "the AWS credentials" } else { key_variable })
        };
        let advice = match error.answer {
            _ if key_variable.is_empty() => String::new(),
            HttpAnswer::KeyRefused => check_key(),
            HttpAnswer::GatewayRefused => {
                " (the provider behind this gateway refused: check the key that the gateway has for it)"
                    .into()
            }
            HttpAnswer::Status(300..=399) => {
                format!(" (redirects are not followed: set {url_variable} to the final address)")
            }
            _ if let Some(day) = retired_on => format!(" (this model was retired on {day}: choose another)"),
            HttpAnswer::Status(403) => check_key(),
            HttpAnswer::Status(404) => format!(" (check the model's name and {url_variable})"),
            HttpAnswer::NoApi => format!(" (check that the server is up, and {url_variable})"),
            _ => String::new(),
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
