//! What idle sessions in the store cost a server that has just started.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::Result;

use crate::{model, percentile, server::Server};

const ROUNDS: usize = 11;

/// Enough to fill the page that is listed.
const FEW: usize = 20;

pub(crate) async fn measure(count: usize) -> Result<()> {
    let model = model::start(1, Duration::ZERO)?;
    for count in [FEW, count] {
        let data = tempfile::tempdir()?;
        let server = Server::start(data.path(), &model).await?;
        server.make_sessions(count).await?;
        server.stop().await?;
        let mut rounds = Vec::new();
        for _ in 0..ROUNDS {
            rounds.push(start_and_list(data.path(), &model).await?);
        }
        let median = |figure: usize| percentile(&mut Vec::from_iter(rounds.iter().map(|it| it[figure])), 50);
        let [start, list, memory] = [0, 1, 2].map(median);
        println!("{count} sessions: start {start:.1} ms, list {list:.2} ms, memory {memory:.1} MB");
    }
    Ok(())
}

async fn start_and_list(data: &Path, model: &str) -> Result<[f64; 3]> {
    let began = Instant::now();
    let server = Server::start(data, model).await?;
    server.get("agents").await?.bytes().await?;
    let start = began.elapsed();
    // Whatever it does in the background at a start should show in its memory.
    tokio::time::sleep(Duration::from_secs(2)).await;
    let began = Instant::now();
    server.get("sessions").await?.bytes().await?;
    let figures = [start.as_secs_f64() * 1e3, began.elapsed().as_secs_f64() * 1e3, server.peak_megabytes()?];
    server.stop().await.and(Ok(figures))
}
