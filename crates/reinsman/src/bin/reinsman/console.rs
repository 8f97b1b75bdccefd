//! `reinsman console`: the web console on this data directory, for this user alone.

use std::{
    env,
    io::{self, Write},
    path::Path,
    process::{Command, ExitCode, Stdio},
    thread,
};

use anyhow::{Context, Result};
use reinsman::internal::{History, Machine};
use reinsman_live::{Live, Owner};
use reinsman_runtime::{ProcessRole, Runtime};
use reinsman_server::PrivateConsole;
use tempfile::NamedTempFile;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use crate::{
    attach,
    terminal::{hint, print},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The session to show; by default the live one of this directory, or else its last.
    id: Option<String>,
    /// The port on 127.0.0.1; by default any that is free.
    #[arg(long, default_value_t = 0, hide_default_value = true)]
    port: u16,
    /// Only print the link.
    #[arg(long)]
    no_browser: bool,
}

pub(crate) async fn run(args: Args, data_dir: &Path) -> Result<ExitCode> {
    let history = History::open(&Machine::default(), data_dir)?;
    let page = match attach::chosen(&history, args.id.as_deref(), data_dir).await? {
        Some(id) => format!("sessions/{}", history.find(id).await?.0.id()),
        None => "sessions".into(),
    };
    let listener = TcpListener::bind(("127.0.0.1", args.port)).await;
    let listener = listener.with_context(|| format!("cannot listen on port {}", args.port))?;
    let console = PrivateConsole::at(&listener)?;
    let services = history.services;
    let live = Live::new(services.clone(), Owner::default());
    let runtime = Runtime::in_role(ProcessRole::guest_in(data_dir), services.store.clone(), live);
    let mut serving = reinsman_task::spawn(console.clone().serve(listener, runtime, services));
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let mut lines = lines_entered();
    loop {
        let link = console.link(&page)?;
        let _page = (!args.no_browser).then(|| open_browser(&link, data_dir)).transpose()?;
        print(&link)?;
        hint("This link works once. Enter makes another, and Ctrl-C closes the console.");
        tokio::select! {
            Some(()) = lines.recv() => {}
            _ = interrupt.recv() => break,
            _ = terminate.recv() => break,
            ended = &mut serving => break ended??,
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// Every user can read a command line. So the browser is given a file, which only this user can read, and which
/// leads to the link.
fn open_browser(link: &str, data_dir: &Path) -> Result<NamedTempFile> {
    let mut page = tempfile::Builder::new().prefix("console-").suffix(".html").tempfile_in(data_dir)?;
    write!(
        page,
        r#"<!doctype html><meta http-equiv="refresh" content="0;url={link}"><title>reinsman</title>"#
    )?;
    // BROWSER is a list of commands, in which %s may stand for what they open.
    let named = env::var("BROWSER").unwrap_or_default();
    let has_screen = ["DISPLAY", "WAYLAND_DISPLAY"].iter().any(|name| env::var_os(name).is_some());
    let started = named.split(':').chain(has_screen.then_some("xdg-open")).find_map(|command| {
        let mut words = command.split_whitespace().filter(|word| *word != "%s");
        let mut browser = Command::new(words.next()?);
        browser.args(words).arg(page.path()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        // Ctrl-C here must not close the browser.
        std::os::unix::process::CommandExt::process_group(&mut browser, 0).spawn().ok()
    });
    match started {
        Some(mut browser) => {
            thread::spawn(move || browser.wait());
            hint("Opening the browser. If no session shows there, open this link:");
        }
        None => hint("No browser could be started, so open this link:"),
    }
    Ok(page)
}

fn lines_entered() -> mpsc::Receiver<()> {
    let (entered, lines) = mpsc::channel(1);
    // Reading the terminal would stop a job in the background.
    if rustix::termios::tcgetpgrp(io::stdin()).is_ok_and(|group| group == rustix::process::getpgrp()) {
        thread::spawn(move || {
            io::stdin().lines().map_while(Result::ok).try_for_each(|_| entered.blocking_send(()))
        });
    }
    lines
}
