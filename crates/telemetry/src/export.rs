//! Sends spans in batches, from a thread of its own, so that a slow collector costs spans and not time.

use std::{
    io::Write,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering},
    },
    time::Duration,
};

use flate2::{Compression, write::GzEncoder};
use prost::Message;
use reinsman_protocol::{Timestamp, retry_after};
use reqwest::{Client, Response, Url, header};
use tokio::{
    sync::{mpsc, oneshot, watch},
    time::sleep,
};

use crate::{
    Error,
    otlp::{ExportResponse, Resource, Span},
};

const MAX_QUEUED: usize = 4096;
/// With content, a batch stays below the 20 MiB that the reference collector takes.
const MAX_BATCH: usize = 256;
const BATCH_DELAY: Duration = Duration::from_millis(500);
/// It doubles with each attempt, so a batch is tried for up to a minute.
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const ATTEMPTS: u32 = 9;
const MAX_ASKED_WAIT: Duration = Duration::from_hours(1);
const MAX_REPLY_BYTES: usize = 64 << 10;
const FLUSH_LIMIT: Duration = Duration::from_secs(3);

pub(crate) struct Exporter {
    queue: mpsc::Sender<Item>,
    dropped: Arc<AtomicU64>,
    is_ending: watch::Sender<bool>,
}

/// The spans of a batch that the collector does not have.
struct Loss {
    count: u64,
    why: String,
}

enum Item {
    Span(Span),
    Flush(oneshot::Sender<()>),
}

pub(crate) struct Destination {
    pub console: bool,
    pub collector: Option<Collector>,
}

pub(crate) struct Collector {
    pub url: Url,
    pub client: Client,
    pub gzip: bool,
    pub resource: Resource,
}

impl Exporter {
    pub(crate) fn start(destination: Destination) -> Result<Self, Error> {
        let (queue, items) = mpsc::channel(MAX_QUEUED);
        let dropped = Arc::new(AtomicU64::new(0));
        let is_ending = watch::Sender::new(false);
        let export = destination.export(items, dropped.clone(), is_ending.subscribe());
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let thread = std::thread::Builder::new().name("traces".into());
        runtime
            .and_then(|runtime| thread.spawn(move || runtime.block_on(export)))
            .map_err(|error| Error(format!("cannot start the exporter: {error}")))?;
        Ok(Self { queue, dropped, is_ending })
    }

    pub(crate) fn send(&self, span: Span) {
        if self.queue.try_send(Item::Span(span)).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    pub(crate) fn dropped(&self) -> u64 {
        self.dropped.load(Ordering::Relaxed)
    }

    pub(crate) async fn flush(&self) {
        self.is_ending.send_replace(true);
        let (done, is_done) = oneshot::channel();
        let flush = async {
            self.queue.send(Item::Flush(done)).await.ok()?;
            is_done.await.ok()
        };
        if tokio::time::timeout(FLUSH_LIMIT, flush).await.is_err() {
            tracing::warn!("telemetry: the collector did not take the last spans in time");
        }
        // A program that uses the library may go on.
        self.is_ending.send_replace(false);
    }
}

impl Destination {
    async fn export(
        self,
        mut items: mpsc::Receiver<Item>,
        dropped: Arc<AtomicU64>,
        mut is_ending: watch::Receiver<bool>,
    ) {
        let mut is_failing = false;
        while let Some(first) = items.recv().await {
            let (spans, flush) = batch(first, &mut items).await;
            if self.console {
                let lines = String::from_iter(spans.iter().map(|span| format!("{}\n", span.to_json())));
                _ = std::io::stderr().write_all(lines.as_bytes());
            }
            if let Some(collector) = self.collector.as_ref().filter(|_| !spans.is_empty()) {
                let outcome = collector.post(spans, &mut is_ending).await;
                if let Err(Loss { count, why }) = &outcome {
                    dropped.fetch_add(*count, Ordering::Relaxed);
                    if !is_failing {
                        let host = collector.url.origin().ascii_serialization();
                        tracing::warn!("telemetry: spans are being dropped, because {host} {why}");
                    }
                }
                is_failing = outcome.is_err();
            }
            if let Some(done) = flush {
                _ = done.send(());
            }
        }
    }
}

async fn batch(first: Item, items: &mut mpsc::Receiver<Item>) -> (Vec<Span>, Option<oneshot::Sender<()>>) {
    let deadline = tokio::time::Instant::now() + BATCH_DELAY;
    let mut spans = Vec::new();
    let mut next = Some(first);
    while let Some(item) = next {
        match item {
            Item::Span(span) => spans.push(span),
            Item::Flush(done) => return (spans, Some(done)),
        }
        if spans.len() == MAX_BATCH {
            break;
        }
        next = tokio::time::timeout_at(deadline, items.recv()).await.ok().flatten();
    }
    (spans, None)
}

impl Collector {
    async fn post(&self, spans: Vec<Span>, is_ending: &mut watch::Receiver<bool>) -> Result<(), Loss> {
        let count = spans.len() as u64;
        let mut body = self.resource.request(spans);
        let mut request =
            self.client.post(self.url.clone()).header(header::CONTENT_TYPE, "application/x-protobuf");
        if self.gzip {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            body = encoder.write_all(&body).and_then(|()| encoder.finish()).expect("memory takes any write");
            request = request.header(header::CONTENT_ENCODING, "gzip");
        }
        let request = request.body(body);
        let mut attempts = 0;
        loop {
            let sent = request.try_clone().expect("the body is not a stream").send().await;
            let (why, may_pass, asked) = match sent {
                Ok(reply) if reply.status().is_success() => return read_rejections(reply, count).await,
                Ok(reply) => {
                    let asked =
                        reply.headers().get(header::RETRY_AFTER).and_then(|value| value.to_str().ok());
                    let asked = asked.and_then(|value| retry_after(value, Timestamp::now()));
                    (
                        format!("answered {}", reply.status()),
                        matches!(reply.status().as_u16(), 429 | 502..=504),
                        asked,
                    )
                }
                Err(error) if error.is_timeout() => ("did not answer in time".into(), false, None),
                Err(error) => (format!("cannot be reached: {}", root_cause(&error)), true, None),
            };
            let pause = (FIRST_PAUSE * (1 << attempts)).mul_f64(0.5 + fastrand::f64() / 2.0);
            attempts += 1;
            // A collector that is down must not hold up the exit, but one that names a time is waited for.
            let is_too_late = *is_ending.borrow() && asked.is_none() && attempts >= 3;
            if !may_pass || attempts == ATTEMPTS || is_too_late {
                return Err(Loss { count, why });
            }
            match asked {
                Some(wait) => sleep(wait.clamp(FIRST_PAUSE, MAX_ASKED_WAIT)).await,
                None => tokio::select! { () = sleep(pause) => {}, _ = is_ending.changed() => {} },
            }
        }
    }
}

/// A collector may take a batch and reject part of it, which must not be sent again.
async fn read_rejections(mut reply: Response, sent: u64) -> Result<(), Loss> {
    let mut body = Vec::new();
    while body.len() < MAX_REPLY_BYTES
        && let Ok(Some(chunk)) = reply.chunk().await
    {
        body.extend(chunk);
    }
    match ExportResponse::decode(&*body).ok().and_then(|reply| reply.partial_success) {
        Some(partial) if partial.rejected_spans > 0 => Err(Loss {
            count: sent.min(partial.rejected_spans.unsigned_abs()),
            why: format!("rejected some: {:?}", String::from_iter(partial.error_message.chars().take(500))),
        }),
        _ => Ok(()),
    }
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
