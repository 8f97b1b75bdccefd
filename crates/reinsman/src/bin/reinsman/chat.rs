//! `reinsman` with no command: a conversation at the terminal.

mod always;
mod attachments;
mod commands;
mod completion;
mod conversation;
mod editor;
mod history;
mod keys;
mod models;
mod plan;
mod questions;
mod shell;
mod view;

use std::{
    collections::VecDeque,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Result, bail};
use reinsman::{Agent, Answer, Builder, Error, Turn, internal};

pub(crate) use self::questions::AskUser;
use self::{
    conversation::Conversation,
    editor::{Editor, Entry},
    history::History,
    plan::Planning,
};
use crate::{
    detach,
    keyboard::Keyboard,
    options::Options,
    suggest,
    terminal::{self, Tone, hint, say},
    which_session::{Continue, may_pick},
};

#[derive(clap::Args)]
#[command(mut_arg("resume", may_pick))]
#[group(skip)]
pub(crate) struct Args {
    /// The first message.
    #[arg(skip)]
    pub prompt: Option<String>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    last: Continue,
}

/// What lasts from one session to the next.
struct Chat {
    data_dir: PathBuf,
    keyboard: Keyboard,
    editor: Editor,
    /// What was entered and is not yet sent or obeyed, in order.
    queue: VecDeque<Entry>,
    planning: Planning,
    ask_user: AskUser,
}

/// Why the chat is done with a session.
enum Ending {
    Leave,
    /// It is left in mid-turn, and that turn goes on.
    Detach(Turn<Answer>),
    /// The process is asked to end, and its work with it.
    Terminate,
    Clear,
    Resume(String),
}

pub(crate) async fn run(Args { prompt, mut options, last }: Args, data_dir: &Path) -> Result<ExitCode> {
    if !terminal::can_ask() {
        bail!(Error::Invalid("the chat needs a terminal; use `reinsman run PROMPT`, or see --help".into()));
    }
    last.settle(&mut options, data_dir).await?;
    let builder = options.builder(data_dir).await?;
    options.resume = None;
    let mut chat = Chat::open(data_dir, AskUser::new())?;
    chat.queue.extend(prompt.filter(|prompt| !prompt.trim().is_empty()).map(|prompt| Entry::given(&prompt)));
    let mut agent = chat.build(builder).await?;
    let reason = agent.model_reason().map(|reason| format!(", because {reason}")).unwrap_or_default();
    hint(&format!("Using {}{reason}.\n/help lists the commands.", agent.model()));
    loop {
        let ending = match chat.converse(&agent).await {
            Ok(Ending::Detach(turn)) => {
                chat.close();
                return detach::leave(&agent, turn, data_dir).await;
            }
            ending => ending,
        };
        let id = agent.session_id();
        let is_stored = internal::standing(&agent).await.is_ok_and(|standing| standing.is_stored);
        agent.close().await;
        if is_stored {
            hint(&suggest::go_on(&format!("--resume {id}"), data_dir));
        }
        let wanted = match ending? {
            Ending::Leave | Ending::Detach(_) | Ending::Terminate => break,
            Ending::Clear => None,
            Ending::Resume(id) => Some(id),
        };
        let mut builder = async || chat.keyboard.lend(options.builder(data_dir)).await?;
        let (fresh, resumed) = (internal::starting_over(builder().await?, &agent), builder().await?);
        // Its published ports are free only now.
        drop(agent);
        agent = match wanted {
            None => chat.build(fresh).await.inspect(|_| hint("This is a new session."))?,
            Some(wanted) => match chat.build(resumed.session(wanted)).await {
                Ok(agent) => agent,
                Err(error) => {
                    say(Tone::Bad, &format!("error: {error:#}"));
                    chat.build(if is_stored { fresh.session(id) } else { fresh }).await?
                }
            },
        };
    }
    chat.close();
    Ok(ExitCode::SUCCESS)
}

/// The same chat on a session that another process holds.
pub(crate) async fn join(agent: &Agent, ask_user: AskUser, data_dir: &Path) -> Result<ExitCode> {
    let mut chat = Chat::open(data_dir, ask_user)?;
    hint(&format!("Joined {}. Ctrl-D leaves, and stops nothing.", agent.session_id()));
    let ending = chat.converse(agent).await?;
    chat.close();
    if let Ending::Detach(turn) = ending {
        return detach::leave(agent, turn, data_dir).await;
    }
    agent.close().await;
    hint("You have left the session.");
    Ok(ExitCode::SUCCESS)
}

impl Chat {
    fn open(data_dir: &Path, ask_user: AskUser) -> Result<Self> {
        Ok(Self {
            data_dir: data_dir.into(),
            keyboard: Keyboard::open()?,
            editor: Editor::new(History::load(data_dir.join("history"))),
            queue: VecDeque::new(),
            planning: Planning::default(),
            ask_user,
        })
    }

    /// Gives the terminal back.
    fn close(self) {
        self.queue.iter().for_each(|entry| say(Tone::Wary, &format!("Not sent: {}", entry.typed)));
    }

    async fn build(&self, builder: Builder) -> Result<Agent> {
        let planning = self.planning.clone();
        let builder = builder.tool(self.ask_user.tool.clone());
        let agent =
            builder.intervention(move |tool, _| planning.rule(tool)).personal_instructions().build().await?;
        internal::check_sandbox(&agent, false).await?;
        Ok(agent)
    }

    async fn converse(&mut self, agent: &Agent) -> Result<Ending> {
        Conversation::open(self, agent).await?.run().await
    }
}
