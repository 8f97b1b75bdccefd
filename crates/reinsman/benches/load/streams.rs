//! Many sessions that all stream a reply at once, each to a client of its own.

use std::{cell::Cell, io, time::Duration};

use anyhow::{Context, Result, ensure};
use futures::{TryStreamExt, stream::FuturesUnordered};
use reinsman_protocol::Timestamp;
use serde::Deserialize;
use serde_json::json;
use tokio::io::AsyncBufReadExt;
use tokio_util::io::StreamReader;

use crate::{model, percentile, server::Server};

const WORD: Duration = Duration::from_secs(1);

#[derive(Deserialize)]
struct Event {
    r#type: String,
    processed_at: Option<Timestamp>,
}

#[derive(Default)]
struct Streaming {
    now: Cell<usize>,
    most: Cell<usize>,
}

/// The sessions start evenly over `seconds`, and a reply lasts twice as long.
pub(crate) async fn measure(count: usize, seconds: usize) -> Result<()> {
    let (ramp, words) = (Duration::from_secs(seconds as u64), 2 * seconds);
    let (data, model) = (tempfile::tempdir()?, model::start(words, WORD)?);
    let server = Server::start(data.path(), &model).await?;
    let (sessions, streaming) = (server.make_sessions(count).await?, Streaming::default());
    let clients = sessions.iter().enumerate().map(async |(index, session)| {
        tokio::time::sleep(ramp.mul_f64(index as f64 / count as f64)).await;
        take_a_turn(&server, session, words, &streaming).await
    });
    let mut delays: Vec<f64> = FuturesUnordered::from_iter(clients).try_concat().await?;
    let [median, p99, worst] = [50, 99, 100].map(|percent| percentile(&mut delays, percent));
    println!("{} sessions streamed at once, in {:.0} MB", streaming.most.get(), server.peak_megabytes()?);
    println!("from append to client: median {median:.1} ms, p99 {p99:.1} ms, worst {worst:.1} ms");
    Ok(())
}

/// How many milliseconds each stored event took from its making, before its fsync, to here.
async fn take_a_turn(
    server: &Server,
    session: &str,
    expected: usize,
    streaming: &Streaming,
) -> Result<Vec<f64>> {
    let stream =
        server.get(&format!("sessions/{session}/events/stream?event_deltas[]=agent.message")).await?;
    let message = json!({ "type": "user.message", "content": [{ "type": "text", "text": "Talk." }] });
    server.post(&format!("sessions/{session}/events"), &json!({ "events": [message] })).await?;
    let mut lines = StreamReader::new(stream.bytes_stream().map_err(io::Error::other)).lines();
    let (mut delays, mut words) = (Vec::new(), 0);
    loop {
        let line = lines.next_line().await?.context("the stream ended early")?;
        let Some(event) = line.strip_prefix("data:") else { continue };
        let event: Event = serde_json::from_str(event)?;
        delays.extend(event.processed_at.map(|made| Timestamp::now().since(made).as_secs_f64() * 1e3));
        match event.r#type.as_str() {
            "event_start" => streaming.now.update(|now| now + 1),
            "event_delta" => words += 1,
            "agent.message" => streaming.now.update(|now| now - 1),
            "session.status_idle" => break,
            _ => {}
        }
        streaming.most.update(|most| most.max(streaming.now.get()));
    }
    ensure!(words == expected, "{session} streamed {words} of {expected} words");
    Ok(delays)
}
