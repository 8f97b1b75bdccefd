//! The chat's slash commands.

use anyhow::{Result, bail};
use reinsman::{Undo, internal};

use super::{
    Ending,
    conversation::Conversation,
    editor::Entry,
    models::{full_name, short_names},
};
use crate::{
    changes,
    terminal::{Tone, hint, note, say},
    undo::{Deed, settling_clashes},
    which_session,
};

pub(super) struct Command {
    pub name: &'static str,
    /// Empty if it takes none.
    argument: &'static str,
    /// Whether it has to wait for the turn under way to end.
    pub waits: bool,
    pub about: &'static str,
}

const fn command(name: &'static str, argument: &'static str, waits: bool, about: &'static str) -> Command {
    Command { name, argument, waits, about }
}

/// No skill can take the place of these.
pub(super) const COMMANDS: [Command; 12] = [
    command("plan", "[TEXT]", false, "Have the agent plan, and change nothing until you accept"),
    command("diff", "", false, "Show how the files have changed in this session"),
    command("undo", "", true, "Take back the last turn, and what it did to your files"),
    command("redo", "", true, "Take back the last /undo"),
    command("model", "[NAME]", false, "List the models, or go on with another"),
    command("cost", "", false, "Show what this session has used"),
    command("compact", "", true, "Replace the conversation so far by a summary"),
    command("clear", "", true, "Start a new session"),
    command("resume", "[ID]", true, "Go on with another session"),
    command("continue", "", true, "Finish a turn that was stopped"),
    command("help", "", false, "Show the commands and the keys"),
    command("exit", "", false, "Leave, as Ctrl-D does"),
];

const MORE_HELP: &str = "\
/SKILL [TEXT]  Call the skill of that name
@FILE          Attach a file or an image to the message
!COMMAND       Run a command yourself, outside the sandbox; the model sees it

What you enter while the agent works joins its next request. Esc interrupts.
Tab completes, and Shift-Tab switches planning on and off. For a new line:
Alt-Enter, Ctrl-J, or \\ before Enter. ↑ and Ctrl-R bring back earlier entries.";

/// The word after the slash, and what follows it. A line that begins with a path has none.
pub(super) fn split(line: &str) -> Option<(&str, &str)> {
    let line = line.strip_prefix('/')?;
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    word.chars().all(|it| it.is_alphanumeric() || "-_".contains(it)).then_some((word, rest.trim()))
}

pub(super) fn find(word: &str) -> Option<&'static Command> {
    COMMANDS.iter().find(|command| command.name == if word == "quit" { "exit" } else { word })
}

impl Conversation<'_> {
    pub(super) async fn obey(&mut self, command: &Command, argument: &str, entry: &Entry) -> Result<()> {
        let agent = self.agent;
        if command.argument.is_empty() && !argument.is_empty() {
            bail!("/{} takes nothing after it", command.name);
        }
        if internal::is_guest(agent) && ["plan", "clear", "resume"].contains(&command.name) {
            bail!("/{} is only for the terminal that holds the session", command.name);
        }
        match command.name {
            "plan" if argument.is_empty() => self.set_planning(!self.chat.planning.is_on()),
            "plan" => {
                self.set_planning(true);
                let mut task = entry.clone();
                task.typed = Entry::given(argument).typed;
                self.queue_next(task);
            }
            "diff" => self.show_diff().await?,
            "undo" | "redo" => {
                let is_undo = command.name == "undo";
                let step = async |how| if is_undo { agent.undo(how).await } else { agent.redo(how).await };
                let done = self.chat.keyboard.lend(settling_clashes(Undo::default(), step)).await??;
                changes::report_rewind(if is_undo { Deed::Undo } else { Deed::Redo }.words(false), &done);
                self.prompt_tokens = None;
            }
            "model" => self.model(argument).await?,
            "cost" => self.show_cost().await?,
            "compact" => self.start(agent.compact(), false),
            "clear" => self.ending = Some(Ending::Clear),
            "resume" => {
                let data_dir = &self.chat.data_dir;
                let id = match argument {
                    "" => which_session::pick_in(&self.directory, &mut self.chat.keyboard, data_dir).await?,
                    name => Some(which_session::named(name, data_dir).await?),
                };
                self.ending =
                    id.map(|id| id.to_string()).filter(|id| *id != agent.session_id()).map(Ending::Resume);
            }
            "continue" => self.start(agent.resume(), true),
            "exit" => self.ending = Some(Ending::Leave),
            _ => {
                for Command { name, argument, about, .. } in COMMANDS {
                    note(format!("{:14} {about}", format!("/{name} {argument}")));
                }
                note(MORE_HELP);
            }
        }
        Ok(())
    }

    async fn model(&mut self, name: &str) -> Result<()> {
        let models = internal::model_names(self.agent);
        if name.is_empty() {
            short_names(&models).for_each(|(short, full)| note(format!("  {short:8}{full}")));
            hint("/model NAME takes a short name or a whole one, which Tab completes.");
        } else {
            self.agent.set_model(full_name(name, &models))?;
            self.standing = internal::standing(self.agent).await?;
        }
        let when = if self.is_working() && !name.is_empty() { " from the next turn" } else { "" };
        hint(&format!("Using {}{when}.", self.agent.model()));
        Ok(())
    }

    async fn show_cost(&mut self) -> Result<()> {
        self.standing = internal::standing(self.agent).await?;
        let internal::Standing { tokens, cost, window_tokens, .. } = self.standing;
        let (read, cached, written) =
            (tokens.prompt_tokens(), tokens.cache_read_input_tokens, tokens.output_tokens);
        note(format!("This session has cost ${cost:.4} at list price."));
        note(format!("Tokens: {read} in, {cached} of them from the cache, and {written} out."));
        if let Some(used) = self.prompt_tokens {
            note(format!("The conversation takes {used} of the window's {window_tokens} tokens."));
        }
        Ok(())
    }

    async fn show_diff(&self) -> Result<()> {
        let turns = self.agent.turns().await?;
        let patch = match turns.first().zip(turns.last()) {
            Some((first, last)) => self.agent.diff(&first.before, &last.after).await?,
            None => String::new(),
        };
        if patch.is_empty() {
            hint("No file has changed in this session.");
        }
        for line in patch.lines() {
            let tone = match line.chars().next() {
                Some('+') => Tone::Good,
                Some('-') => Tone::Bad,
                Some('d') => Tone::Strong,
                _ => Tone::Faint,
            };
            say(tone, line);
        }
        Ok(())
    }
}
