//! What the `reinsman` command needs beyond the library. It may change in any release.

mod chat;
mod history;
mod remote;
mod sharing;
mod sprint;

use std::path::{Path, PathBuf};

use reinsman_model::Models;
use reinsman_protocol::{Fault, Place};
use serde_json::json;

pub use self::{
    chat::{
        Standing, directory, is_conversation, model_names, past_events, skill_names, standing, starting_over,
    },
    history::History,
    remote::Server,
    sharing::{OthersTurns, carry_on, is_guest, is_live, join, join_server, last_turn, leave_approvals_open},
    sprint::{role_runner, sprint},
};
use crate::{Agent, Builder, Config, Error, Result, Tool, Turn};
pub use crate::{
    config::read_text,
    history::{file_changes, remark_on_path},
    machine::{Machine, config_dir, data_dir},
};

/// A builder whose model tells its user of flags, and not of settings. Its agent cannot change the files in `sources`.
pub fn command_line_builder(sources: Vec<PathBuf>) -> Builder {
    let mut builder = Agent::builder();
    builder.sources = sources;
    builder.owner.is_command_line = true;
    builder
}

/// Its agent cannot change the file of settings at `source`.
pub fn protecting(mut builder: Builder, source: PathBuf) -> Builder {
    builder.sources.push(source);
    builder
}

/// For a process that ends with its agent's turn.
pub fn for_one_turn(mut builder: Builder) -> Builder {
    builder.owner.has_one_turn = true;
    builder
}

/// Fails as the agent's sandbox would, in its directory or, if it works in copies, in one of its own.
pub async fn check_sandbox(agent: &Agent, works_in_copies: bool) -> Result<()> {
    let (components, session) = agent.components();
    let directory = match &session.place {
        // The turn itself says what to do about one that is gone.
        Place::Directory(directory) if !works_in_copies && directory.exists() => Some(&**directory),
        _ => None,
    };
    components
        .live
        .services()
        .sandboxes
        .check(directory)
        .await
        .map_err(|error| Error::Session(Fault::from(error).message))
}

/// `trusted`, with the model that would be chosen for it if it names none and `project` names any.
pub async fn with_usual_model(trusted: Config, project: &Config, data_dir: &Path) -> Result<Config> {
    let (known, wanted) = (trusted.resolve()?, project.resolve()?);
    if known.model.is_some() || wanted.model.is_none() && wanted.harness.other_models().next().is_none() {
        return Ok(trusted);
    }
    let usual = Models::new(known.machine.models(data_dir)?).default_model().await;
    Ok(trusted.merge(Config::of(json!({ "model": usual.name }))))
}

/// A tool that asks a person. Its calls need no approval, are put again after a crash, and are put to every attached
/// terminal that has the same tool. The first answer counts.
pub fn question(mut tool: Tool) -> Tool {
    tool.is_question = true;
    tool
}

/// The `machine` table.
pub fn machine_of(config: &Config) -> Result<Machine> {
    Ok(config.resolve()?.machine)
}

/// Finds each model's credentials, or downloads and starts it, as a turn of its own.
pub fn prepare_models(agent: &Agent, names: Vec<String>) -> Turn<()> {
    agent.spawn(|components, _, _| async move {
        for name in names {
            let model = components.live.services().models.get(&name).await;
            model.map_err(|error| Error::Model(error.to_string()))?;
        }
        Ok(())
    })
}
