//! `reinsman serve`.

use std::process::ExitCode;

use anyhow::{Context, Result};
use reinsman_runtime::{
    Runtime,
    live::{Live, Owner},
};
use reinsman_sandbox::Lifetime;
use reinsman_server::Keys;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use crate::machine::Machine;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(long, env = "REINSMAN_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:7346")]
    listen: String,
    #[command(flatten)]
    machine: Machine,
}

pub(crate) async fn run(args: Args) -> Result<ExitCode> {
    // Each waiting session and each stream holds a socket, and the usual soft limit is 1024.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    let listener =
        TcpListener::bind(&args.listen).await.with_context(|| format!("cannot listen on {}", args.listen))?;
    let address = listener.local_addr()?;
    let (services, vault) = args.machine.open(Lifetime::OutliveBrain, Some(address))?;
    vault.rotate().await?;
    let (keys, new_key) = Keys::load(&*services.store, std::env::var("REINSMAN_API_KEY").ok()).await?;
    if let Some(key) = new_key {
        println!("The API key, which is shown only this once: {key}");
    }
    println!("Listening on http://{address}");
    let runtime = Runtime::new(services.store.clone(), Live::new(services.clone(), Owner::default()));
    tokio::spawn(runtime.clone().finish_orphans());
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Stopping is a crash with manners: the log and the hands carry running sessions over to the next start.
    let shutdown = async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    reinsman_server::serve(listener, runtime, keys, shutdown).await?;
    services.egress.flush().await;
    Ok(ExitCode::SUCCESS)
}
