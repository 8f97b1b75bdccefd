//! `reinsman` with no command: a conversation at the terminal.

use std::{path::Path, process::ExitCode};

use anyhow::{Result, bail};
use reinsman::{Agent, Error, Undo};
use rustyline::{DefaultEditor, error::ReadlineError};

use crate::{
    changes,
    options::Options,
    run::watch,
    suggest,
    terminal::{self, hint, note},
    undo::{Deed, settling_clashes},
};

/// No skill can take the place of these.
const COMMANDS: [&str; 6] = ["compact", "continue", "model", "undo", "redo", "help"];

const HELP: &str = "\
/compact       Replace the conversation so far by a summary
/continue      Finish a turn that was stopped
/model [NAME]  Show the model, or go on with another
/undo          Take back the last turn, and what it did to your files. Your own changes stay
/redo          Take back the last /undo
/NAME [TEXT]   Call the skill of that name
/help          Show this
/exit          Leave, as Ctrl-D does

Ctrl-C interrupts a turn. End a line with \\ to go on in the next.";

pub(crate) async fn run(options: Options, data_dir: &Path) -> Result<ExitCode> {
    if !terminal::can_ask() {
        bail!(Error::Invalid("the chat needs a terminal; use `reinsman run PROMPT`, or see --help".into()));
    }
    let agent = options.agent(data_dir).await?;
    let reason = agent.model_reason().map(|reason| format!(", because {reason}")).unwrap_or_default();
    hint(&format!("Using {}{reason}. /help lists the commands.", agent.model()));
    let mut editor = DefaultEditor::new()?;
    let history = data_dir.join("history");
    editor.load_history(&history).ok();
    let mut is_stored = options.resume.is_some();
    while let Some(line) = tokio::task::block_in_place(|| read(&mut editor))? {
        editor.add_history_entry(&line)?;
        editor.append_history(&history).ok();
        if ["/exit", "/quit"].contains(&line.as_str()) {
            break;
        }
        let command = match command(&line) {
            Some((word, _))
                if !COMMANDS.contains(&word) && reinsman::internal::has_skill(&agent, word).await =>
            {
                None
            }
            command => command,
        };
        is_stored |= command.is_none();
        match obey(&agent, command, &line, data_dir).await {
            Ok(()) => note(""),
            Err(error) => note(format!("error: {error:#}\n")),
        }
    }
    agent.close().await;
    if is_stored {
        hint(&suggest::go_on(&format!("--resume {}", agent.session_id()), data_dir));
    }
    Ok(ExitCode::SUCCESS)
}

async fn obey(agent: &Agent, command: Option<(&str, &str)>, line: &str, data_dir: &Path) -> Result<()> {
    match command {
        None => drop(watch(agent, data_dir, || agent.run(line), false, true).await?),
        Some(("compact", "")) => drop(watch(agent, data_dir, || agent.compact(), false, false).await?),
        Some(("continue", "")) => drop(watch(agent, data_dir, || agent.resume(), false, true).await?),
        Some(("model", name)) => {
            if !name.is_empty() {
                agent.set_model(name)?;
            }
            hint(&format!("Using {}.", agent.model()));
        }
        Some(("undo", "")) => {
            let undone = settling_clashes(Undo::default(), async |how| agent.undo(how).await).await?;
            changes::report_rewind(Deed::Undo.words(false), &undone);
        }
        Some(("redo", "")) => {
            let redone = settling_clashes(Undo::default(), async |how| agent.redo(how).await).await?;
            changes::report_rewind(Deed::Redo.words(false), &redone);
        }
        Some(("help", _)) => note(HELP),
        Some(_) => bail!("no such command; /help lists them"),
    }
    Ok(())
}

/// The command and what follows it. A line that begins with a path is a message.
fn command(line: &str) -> Option<(&str, &str)> {
    let line = line.strip_prefix('/')?;
    let (word, rest) = line.split_once(char::is_whitespace).unwrap_or((line, ""));
    word.chars().all(char::is_alphabetic).then_some((word, rest.trim()))
}

/// The next entry that is not blank, or `None` at the end of input.
fn read(editor: &mut DefaultEditor) -> Result<Option<String>> {
    let mut entry = String::new();
    loop {
        match editor.readline(if entry.is_empty() { "> " } else { "  " }) {
            Ok(line) if line.ends_with('\\') => entry.extend([line.trim_end_matches('\\'), "\n"]),
            Ok(line) if line.trim().is_empty() && entry.trim().is_empty() => entry.clear(),
            Ok(line) => return Ok(Some((entry + &line).trim().to_owned())),
            Err(ReadlineError::Interrupted) => entry.clear(),
            Err(ReadlineError::Eof) => return Ok(None),
            Err(error) => return Err(error.into()),
        }
    }
}
