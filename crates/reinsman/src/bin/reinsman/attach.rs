//! `reinsman attach`: joins a session that another process works on.

use std::{
    env,
    io::{self, IsTerminal},
    path::Path,
    process::ExitCode,
    time::Duration,
};

use anyhow::{Result, bail};
use reinsman::{
    Agent, Error, Event, Stop, Subject,
    internal::{self, History, Machine, Server},
};
use reinsman_protocol::SessionId;
use reinsman_runtime::Marks;

use crate::{
    calls, changes,
    chat::{self, AskUser},
    run,
    screen::{FRAME, Screen},
    suggest,
    terminal::{self, Tone, hint},
    which_session::{self, SessionName},
};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// A session's id, or its start. By default the live session of this directory, or else its last. With --server, the newest.
    id: Option<String>,
    /// Join a session of the server at this address, with the key in REINSMAN_API_KEY.
    #[arg(long, value_name = "URL")]
    server: Option<String>,
}

pub(crate) async fn run(args: Args, data_dir: &Path) -> Result<ExitCode> {
    let is_local = args.server.is_none();
    let can_chat = terminal::can_ask() && io::stdout().is_terminal();
    let ask_user = AskUser::new();
    let agent = match args.server {
        Some(url) => {
            let key = env::var("REINSMAN_API_KEY").ok().filter(|key| !key.trim().is_empty());
            let key =
                key.ok_or_else(|| Error::Invalid("--server needs its key in REINSMAN_API_KEY".into()))?;
            let server = Server::new(&url, &key)?;
            let id = match args.id.as_deref() {
                Some(name) => Some(SessionName::read(name)?.resolve_on(&server).await?),
                None => None,
            };
            internal::join_server(server, id, ask_user.tool.clone(), data_dir).await?
        }
        None => {
            let history = History::open(&Machine::default(), data_dir)?;
            let Some(id) = chosen(&history, args.id.as_deref(), data_dir).await? else {
                bail!(Error::Session("no session has worked in this directory; name one by its id".into()));
            };
            internal::join(data_dir, id, can_chat, ask_user.tool.clone()).await?
        }
    };
    if can_chat && internal::is_live(&agent) {
        return chat::join(&agent, ask_user, data_dir).await;
    }
    let stop = follow(&agent, ask_user, is_local).await?;
    if is_local {
        changes::report(&agent, data_dir).await;
        let command = if stays_live(&agent).await { "attach" } else { "--resume" };
        hint(&suggest::go_on(&format!("{command} {}", agent.session_id()), data_dir));
    }
    Ok(run::exit_status(stop))
}

/// The session that is named, or else the one that a user in this directory most likely means.
pub(crate) async fn chosen(
    history: &History,
    named: Option<&str>,
    data_dir: &Path,
) -> Result<Option<SessionId>> {
    if let Some(named) = named {
        return Ok(Some(which_session::named(named, data_dir).await?));
    }
    let (sessions, holders) =
        (history.sessions_around(&env::current_dir()?).await?, Marks::of_holders(data_dir));
    Ok(sessions.iter().find(|&&id| holders.has(id)).or(sessions.first()).copied())
}

/// Shows the last turn to its end, and prints its answer. Ctrl-C ends only this process.
async fn follow(agent: &Agent, mut ask_user: AskUser, is_local: bool) -> Result<Stop> {
    let (mut turn, mut screen) = (internal::last_turn(agent).await?, Screen::new());
    let mut is_answer_shown = false;
    loop {
        if let Some(question) = ask_user.pass_on() {
            screen.say(
                Tone::Wary,
                format!("The model asks: {question}\nAnswer with `reinsman attach` on a terminal."),
            );
        }
        match tokio::time::timeout(FRAME, turn.event()).await {
            Ok(None) => break,
            Ok(Some(Event::Approval(approval))) => {
                if let Subject::Call { call, .. } = approval.subject() {
                    let elsewhere = if is_local { "`reinsman console`" } else { "the server's console" };
                    let how = format!("Answer with `reinsman attach` on a terminal, or in {elsewhere}.");
                    screen.say(Tone::Wary, format!("{} waits for approval. {how}", calls::name(call)));
                }
            }
            Ok(Some(event)) => {
                is_answer_shown |= crate::screen::shows_answer(&event);
                screen.show(event);
            }
            Err(_) if terminal::is_live() => screen.refresh(),
            Err(_) => {}
        }
    }
    screen.clear();
    let answer = turn.await?;
    if !is_answer_shown && !answer.text.is_empty() {
        terminal::print(answer.text.trim_end())?;
    }
    let spent = format!("{} tokens · ${:.4}", answer.tokens.total_tokens(), answer.cost);
    hint(&if answer.stop == Stop::Done { spent } else { format!("Stopped: {} · {spent}", answer.stop) });
    Ok(answer.stop)
}

/// A holder that ends with its turn needs a moment for that, and until then an undo or a resume would be refused.
async fn stays_live(agent: &Agent) -> bool {
    for _ in 0..200 {
        if !internal::is_live(agent) {
            return false;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    true
}
