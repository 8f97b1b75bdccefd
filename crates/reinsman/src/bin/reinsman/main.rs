//! The `reinsman` command.

mod machine;
mod serve;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// Runs AI agents in sandboxes, with sessions that survive a crash.
#[derive(Parser)]
#[command(version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Serve the Managed Agents API.
    Serve(serve::Args),
}

#[tokio::main]
async fn main() -> ExitCode {
    let cli = Cli::parse();
    tracing_subscriber::fmt().with_writer(std::io::stderr).with_max_level(tracing::Level::WARN).init();
    let done = match cli.command {
        Command::Serve(args) => serve::run(args).await,
    };
    done.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
