//! `reinsman sessions`: reads the store, beside whatever process is writing to it.

mod going_back;
mod replay;

use std::{path::Path, process::ExitCode};

use anyhow::{Context, Result};
use reinsman_protocol::{Entry, Event, Place, SessionId, StopReason, text_of};
use reinsman_store::{Order, Page, SessionQuery, SqliteStore, Store, StoredSession};
use serde_json::{Value, json};

use crate::{
    calls,
    terminal::{Tone, clipped, note, print, print_json},
    which_session::SessionName,
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List sessions, the newest first.
    List {
        /// The most to list.
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: usize,
        /// Print one JSON object a session.
        #[arg(long)]
        json: bool,
    },
    /// Show what happened in a session.
    Show {
        /// The session, as `sessions list` names it. The start of its id is enough.
        id: SessionName,
        /// Print its events, one a line, as `run --json` does.
        #[arg(long)]
        json: bool,
    },
    #[command(flatten)]
    Past(going_back::Command),
}

pub(crate) async fn run(command: Command, data_dir: &Path) -> Result<ExitCode> {
    match command {
        Command::List { limit, json } => list(&SqliteStore::open(data_dir)?, limit, json).await?,
        Command::Show { id, json } => {
            show(&SqliteStore::open(data_dir)?, id.resolve(data_dir).await?, json).await?
        }
        Command::Past(command) => return going_back::run(command, data_dir).await,
    }
    Ok(ExitCode::SUCCESS)
}

async fn list(store: &dyn Store, limit: usize, json: bool) -> Result<()> {
    let page = Page { order: Order::NewestFirst, limit: limit.saturating_add(1), ..Page::default() };
    let query =
        SessionQuery { include_archived: true, include_directories: true, page, ..SessionQuery::default() };
    let sessions = store.sessions(query).await?;
    if !json {
        print(format!("{:37}  {:16}  {:12}  {:>9}  TITLE", "ID", "UPDATED (UTC)", "STATUS", "COST"))?;
    }
    for stored in sessions.iter().take(limit) {
        if json {
            print_json(&outline(stored))?;
            continue;
        }
        let id = stored.session.id;
        let cost = stored.summary.spend.cost.to_string();
        let updated = stored.updated_at.to_string().replace('T', " ");
        let title = clipped(stored.session.title.as_ref().unwrap_or(&stored.session.agent.name), 50);
        print(format!("{id}  {updated:.16}  {:12}  {cost:>9}  {title}", word(json!(stored.status))))?;
    }
    if sessions.len() > limit {
        note("There are older sessions: raise --limit to see them.");
    }
    Ok(())
}

async fn show(store: &dyn Store, id: SessionId, json: bool) -> Result<()> {
    const PAGE: u64 = 512;
    let stored = store.session(id).await?.with_context(|| format!("there is no session {id}"))?;
    let outline = outline(&stored);
    for (key, value) in
        outline.as_object().into_iter().flatten().filter(|(_, value)| !json && !value.is_null())
    {
        print(format!("{key:15}{}", word(value.clone())))?;
    }
    for from in (0..stored.length).step_by(PAGE as usize) {
        let is_shown = |entry: &&Entry| entry.is_listed(id) || (!json && entry.as_rewind().is_some());
        for entry in store.slice(id, from, from + PAGE).await?.iter().filter(is_shown) {
            if json {
                let mut event = serde_json::Value::from(entry.to_public(id));
                event["session_id"] = json!(id);
                print_json(&event)?;
            } else if let Some(text) = transcribe(entry) {
                print(text)?;
            }
        }
    }
    Ok(())
}

fn outline(StoredSession { session, summary, status, updated_at, .. }: &StoredSession) -> Value {
    let (directory, environment) = match &session.place {
        Place::Directory(path) | Place::DirectoryCopy(path) => (Some(path.display().to_string()), None),
        Place::Environment(id) => (None, Some(id)),
        Place::Copy { .. } => (None, None),
    };
    json!({
        "id": session.id,
        "title": session.title,
        "status": status,
        "model": session.agent.model.id,
        "directory": directory,
        "environment_id": environment,
        "created_at": session.created_at,
        "updated_at": updated_at,
        "tokens": summary.spend.tokens.total_tokens(),
        "cost": summary.spend.cost.dollars(),
    })
}

fn transcribe(entry: &Entry) -> Option<String> {
    const WIDTH: usize = 200;
    Some(match &entry.event {
        Event::UserMessage { content, .. } => {
            format!("\n> {}\n", text_of(content).trim_end().replace('\n', "\n> "))
        }
        Event::AgentMessage { content } => text_of(content),
        Event::UserInterrupt { .. } => "[interrupted]".into(),
        Event::Rewound(_) => "\n[rewound: `sessions turns` lists what still stands]".into(),
        Event::ContextCompacted => "[compacted]".into(),
        Event::WorkflowCreated(run) => format!("[workflow: {}]", clipped(&run.name, WIDTH)),
        Event::PhaseStarted { raw: name, .. } => format!("[phase: {}]", clipped(name, WIDTH)),
        Event::ThreadCreated { thread, workflow_run_id: Some(_), .. } => {
            format!("[agent: {}]", clipped(&thread.agent_name, WIDTH))
        }
        Event::WorkflowFailed { error, .. } => format!("[workflow: {}]", error.message),
        Event::WorkflowEnded { result, .. } => format!("[workflow {}]", word(json!(result)["type"].take())),
        Event::SessionError { error } => format!("[{}]", error.fault.message),
        Event::SessionIdle(stop) if stop.stop_reason != StopReason::EndTurn => {
            format!("[stopped: {}]", word(json!(stop.stop_reason)["type"].take()))
        }
        event if let Some(call) = event.as_tool_use() => {
            format!("• {}", clipped(&format!("{} {}", call.name, json!(call.input)), WIDTH))
        }
        event => {
            let text = text_of(&event.as_result()?.1.content);
            let lines = calls::abridged(text.lines().map(|line| (Tone::Plain, line.into())), 5, WIDTH);
            Vec::from_iter(lines.iter().map(|(_, line)| format!("  {line}"))).join("\n")
        }
    })
}

/// A value without its quotes.
fn word(value: Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
