//! Getting models ready as a turn of its own, for work whose time is measured.

use crate::{Agent, Error, Turn};

/// Finds each model's credentials, or downloads and starts it.
pub fn prepare_models(agent: &Agent, names: Vec<String>) -> Turn<()> {
    agent.spawn(|parts, _, _| async move {
        for name in names {
            let model = parts.live.services().models.get(&name).await;
            model.map_err(|error| Error::Model(error.to_string()))?;
        }
        Ok(())
    })
}
