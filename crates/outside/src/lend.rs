//! Finds an outside harness's program on this process's `PATH`, to show it to a sandbox that would not have it.

use std::{
    env,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use reinsman_protocol::{HarnessConfig, Place, Session};
use reinsman_sandbox::Mount;

pub(super) fn command(config: &HarnessConfig) -> Vec<String> {
    config.command.as_ref().map_or_else(|| vec!["claude".into()], |command| command.words())
}

/// The path has no link in it. Only a bare name is looked for, so that no client can name a file of this machine.
pub(super) fn find(session: &Session) -> Option<PathBuf> {
    let config = Some(&session.agent.harness).filter(|config| config.kind.is_program())?;
    let name = command(config).into_iter().next().filter(|name| !name.contains('/'))?;
    // The agent may have put a link there.
    let is_agents = |path: &Path| match &session.place {
        Place::Directory(directory) | Place::DirectoryCopy(directory) => path.starts_with(directory),
        _ => false,
    };
    let runs =
        |file: &Path| file.metadata().is_ok_and(|it| it.is_file() && it.permissions().mode() & 0o111 != 0);
    let path = env::var_os("PATH")?;
    let dirs = env::split_paths(&path).filter(|dir| dir.is_absolute());
    let (dir, file) = dirs
        .filter_map(|dir| Some((dir.canonicalize().ok()?, dir.join(&name).canonicalize().ok()?)))
        .find(|(_, file)| runs(file))?;
    (!is_agents(&dir) && !is_agents(&file)).then_some(file)
}

/// The file, or for a program from npm the packages that it was installed with. A sandbox has `/usr` already.
pub fn mount(session: &Session) -> Option<Mount> {
    let file = find(session)?;
    let path = file.ancestors().filter(|dir| dir.ends_with("node_modules")).last().unwrap_or(&file);
    (!path.starts_with("/usr")).then(|| Mount { host: path.into(), inside: path.into(), writable: false })
}
