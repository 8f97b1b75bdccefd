//! `run --container`: work in a container that runs already, such as one of Harbor's.

use anyhow::Result;
use reinsman::{Agent, Builder, Error, internal};
use reinsman_sandbox::Container;
use tempfile::TempDir;

/// The agent, and the empty directory that stands for the container on this machine.
pub(crate) async fn agent(builder: Builder, place: &str) -> Result<(Agent, TempDir)> {
    let stand_in = tempfile::tempdir()?;
    // Both would be of that directory.
    let builder = builder.directory(stand_in.path()).harness(|harness| {
        harness.snapshots = false;
        harness.memory = false;
    });
    let agent = builder.build().await?;
    let (role_runner, session) = internal::role_runner(&agent);
    let live = role_runner.live();
    live.check_for_container(&session.agent).map_err(Error::Invalid)?;
    let (user, name) = place.split_once('@').map_or((None, place), |(user, name)| (Some(user.into()), name));
    let (name, workdir) = name.split_once(':').map_or((name, None), |(name, dir)| (name, Some(dir.into())));
    let engine = live.services().sandboxes.backend();
    let container = Container { engine, name: name.into(), user, workdir, env: Vec::new() };
    live.lend_container(session.id, container).await.map_err(|fault| Error::Session(fault.message))?;
    Ok((agent, stand_in))
}
