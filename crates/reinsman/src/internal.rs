//! What the `reinsman` command needs beyond the library. It may change in any release.

mod history;
mod sprint;

pub use self::{
    history::History,
    sprint::{sprint, workshop},
};
use crate::{Agent, Config, Error, Result, Turn};
pub use crate::{
    config::read_text,
    history::file_changes,
    machine::{Machine, data_dir},
};

/// The `machine` table.
pub fn machine_of(config: &Config) -> Result<Machine> {
    Ok(config.resolve()?.machine)
}

/// Finds each model's credentials, or downloads and starts it, as a turn of its own.
pub fn prepare_models(agent: &Agent, names: Vec<String>) -> Turn<()> {
    agent.spawn(|parts, _, _| async move {
        for name in names {
            let model = parts.live.services().models.get(&name).await;
            model.map_err(|error| Error::Model(error.to_string()))?;
        }
        Ok(())
    })
}
