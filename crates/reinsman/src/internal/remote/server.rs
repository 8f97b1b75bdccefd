//! Requests to the session routes of a reinsman server.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use reinsman_protocol::{EventId, SessionId, from_json};
use reinsman_store::{Error, Result};
use reqwest::{Client, RequestBuilder, Response, StatusCode, Url, header::HeaderValue, redirect::Policy};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::time::{Instant, sleep};

/// How long a server that has answered before may be away, as for a restart.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(500);

/// A stream has a heartbeat every ten seconds.
const SILENCE: Duration = Duration::from_secs(30);

/// A server, and the key to it.
#[derive(Clone)]
pub struct Server {
    client: Client,
    url: String,
    has_answered: Arc<AtomicBool>,
}

#[derive(Deserialize)]
struct SessionList {
    data: Vec<ListedSession>,
    next_page: Option<String>,
}

#[derive(Deserialize)]
struct ListedSession {
    id: SessionId,
    title: Option<String>,
}

impl Server {
    /// Sends nothing yet.
    pub fn new(url: &str, key: &str) -> crate::Result<Self> {
        let parsed = Url::parse(url).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
        let parsed = parsed.ok_or_else(|| {
            crate::Error::invalid(format!("{url:?} is no URL such as http://127.0.0.1:7346"))
        })?;
        let mut key = HeaderValue::from_str(key.trim())
            .map_err(|_| crate::Error::invalid("the API key is not valid"))?;
        key.set_sensitive(true);
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, which we accept to do without aws-lc"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let headers = [("x-api-key".parse().expect("it is a header's name"), key)];
        // A redirect would carry the key to another host.
        let mut client =
            Client::builder().default_headers(headers.into_iter().collect()).redirect(Policy::none());
        if matches!(parsed.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            client = client.no_proxy();
        }
        let client =
            client.connect_timeout(SILENCE).read_timeout(SILENCE).build().map_err(crate::Error::invalid)?;
        Ok(Self { client, url: url.trim_end_matches('/').into(), has_answered: Arc::default() })
    }

    /// The sessions whose id begins with `start`, and their titles.
    pub async fn sessions_beginning(&self, start: &str) -> crate::Result<Vec<(SessionId, String)>> {
        let (mut found, mut from) = (Vec::new(), String::new());
        loop {
            let page: SessionList =
                self.get(&format!("?limit=100&include_archived=true&search={start}{from}")).await?;
            let fitting = page.data.into_iter().filter(|it| it.id.to_string().starts_with(start));
            found.extend(fitting.map(|it| (it.id, it.title.unwrap_or_default())));
            let Some(next) = page.next_page else { return Ok(found) };
            from = format!("&page={next}");
        }
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        let body = self.request(|| self.client.get(self.url_of(path))).await?;
        from_json(&body).map_err(|why| {
            Error::Remote(format!("{} is no reinsman server of this version: {why}", self.url))
        })
    }

    /// It takes effect once, however often it has to be sent.
    pub(super) async fn post(&self, path: &str, body: &Value, id: EventId) -> Result<()> {
        let request =
            || self.client.post(self.url_of(path)).header("idempotency-key", id.to_string()).json(body);
        self.request(request).await.map(drop)
    }

    /// Calls `tell` whenever the session may have changed. What the stream says is read from the log.
    pub(super) async fn listen(self, session: SessionId, tell: impl Fn()) {
        loop {
            if let Ok(mut stream) =
                self.client.get(self.url_of(&format!("/{session}/events/stream"))).send().await
            {
                while let Ok(Some(_)) = stream.chunk().await {
                    tell();
                }
            }
            tell();
            sleep(PAUSE).await;
        }
    }

    async fn request(&self, request: impl Fn() -> RequestBuilder) -> Result<Vec<u8>> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let read =
                async |reply: Response| Ok::<_, reqwest::Error>((reply.status(), reply.bytes().await?));
            let reply = async { read(request().send().await?).await }.await;
            let (problem, may_pass) = match reply {
                Ok((status, body)) if status.is_success() => {
                    self.has_answered.store(true, Ordering::SeqCst);
                    return Ok(body.into());
                }
                Ok((StatusCode::NOT_FOUND, _)) => return Err(Error::NotFound),
                Ok((status, body)) => {
                    let refusal = from_json::<Value>(&body).unwrap_or_default();
                    let words =
                        refusal["error"]["message"].as_str().map_or_else(|| status.to_string(), Into::into);
                    (words, matches!(status.as_u16(), 429 | 502..=504))
                }
                Err(error) => {
                    let causes =
                        std::iter::successors(Some(&error as &dyn std::error::Error), |it| it.source());
                    (causes.last().map(ToString::to_string).unwrap_or_default(), true)
                }
            };
            if !may_pass || !self.has_answered.load(Ordering::SeqCst) || Instant::now() > deadline {
                return Err(Error::Remote(format!("{}: {problem}", self.url)));
            }
            sleep(PAUSE).await;
        }
    }

    fn url_of(&self, path: &str) -> String {
        format!("{}/v1/sessions{path}", self.url)
    }
}
