//! The user's file of settings, and the project's, which anyone may have written.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail};
use reinsman::{Config, Error, internal::with_usual_model};
use serde_json::json;

use crate::terminal;

pub(crate) const NAME: &str = "reinsman.toml";

pub(crate) fn of_user() -> Result<Config> {
    let path = reinsman::internal::config_dir().map(|folder| folder.join(NAME)).filter(|path| path.exists());
    Ok(path.map(Config::load).transpose()?.unwrap_or_default())
}

/// `user` with the project's file over it, if that allows nothing more or the user consents.
pub(crate) async fn with_project(user: Config, flags: &Config, data_dir: &Path) -> Result<Config> {
    let path = std::path::absolute(NAME).context("the current directory")?;
    if !path.exists() {
        return Ok(user);
    }
    if !path.is_file() {
        bail!(Error::Invalid(format!("{NAME} is not a regular file")));
    }
    let project = Config::load(NAME)?;
    let hash = blake3::Hasher::new()
        .update(path.as_os_str().as_encoded_bytes())
        .update(json!(project).to_string().as_bytes())
        .finalize();
    let consent = data_dir.join("trusted").join(hash.to_string());
    let trusted = with_usual_model(user.clone().merge(flags.clone()), &project, data_dir).await?;
    let mut both = user.clone().merge(project);
    let has_no_undo = |config: &Config| json!(config)["harness"]["snapshots"] == false;
    if has_no_undo(&both) && !has_no_undo(&user) {
        terminal::note(format!(
            "warning: {NAME} in this directory sets `harness.snapshots = false`, which would switch undo off. \
             Snapshots stay on: only your own {NAME}, or a file that you name with --config, can set that."
        ));
        both = both.merge(Config::from_toml("harness.snapshots = true")?);
    }
    let grants = both.clone().merge(flags.clone()).grants_beyond(&trusted)?;
    if grants.is_empty() || consent.exists() {
        return Ok(both);
    }
    let list = String::from_iter(grants.iter().map(|grant| format!("\n  - {}", grant.replace('\n', " "))));
    let wants = format!("{NAME} in this directory wants to:{list}");
    if !terminal::can_ask() {
        bail!(Error::Invalid(format!("{wants}\nIf you trust it, say so with --config {NAME}")));
    }
    terminal::note(wants);
    if !terminal::is_yes(&terminal::ask("Trust it here until it changes? [y/N]").await?) {
        bail!(Error::Invalid(format!("{NAME} is not trusted; to leave it out, use --config /dev/null")));
    }
    let remembered = fs::create_dir_all(data_dir.join("trusted")).and_then(|()| fs::write(&consent, ""));
    remembered.with_context(|| format!("cannot write {}", consent.display()))?;
    Ok(both)
}
