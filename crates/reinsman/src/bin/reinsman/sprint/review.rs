//! A person reads a contract, and may change it, before work starts.

use std::{env, fs, path::Path};

use anyhow::{Context, Result, ensure};
use reinsman::{Error, internal::read_text};
use reinsman_quality::Contract;
use tokio::{process::Command, signal::ctrl_c};

use crate::terminal::{self, Tone, note, say};

pub(super) fn read(path: &Path) -> Result<Contract> {
    Ok(read_text(path)?.parse().map_err(|why| Error::Invalid(format!("{}: {why}", path.display())))?)
}

/// The contract as it was accepted, or `None` if it was not.
pub(super) async fn ask(mut contract: Contract) -> Result<Option<Contract>> {
    // One file for all the edits, so that a mistake in one loses nothing.
    let file = tempfile::Builder::new().prefix("contract-").suffix(".md").tempfile()?;
    fs::write(file.path(), contract.to_string())?;
    loop {
        note(format!("\n{contract}"));
        let answer = tokio::select! {
            answer = terminal::ask("Work to this contract? [y]es, [e]dit, [N]o") => answer?,
            _ = ctrl_c() => return Ok(None),
        };
        match answer.to_lowercase().as_str() {
            "e" | "edit" => match edit(file.path()).await {
                Ok(edited) => contract = edited,
                Err(error) => say(Tone::Bad, &format!("The contract is unchanged: {error:#}")),
            },
            answer if terminal::is_yes(answer) => return Ok(Some(contract)),
            answer if terminal::is_no(answer) => return Ok(None),
            _ => {}
        }
    }
}

async fn edit(path: &Path) -> Result<Contract> {
    let named =
        ["VISUAL", "EDITOR"].into_iter().find_map(|name| env::var(name).ok().filter(|it| !it.is_empty()));
    let editor = named.unwrap_or_else(|| "vi".into());
    // As for git, the variable is a piece of shell.
    let status = Command::new("sh").args(["-c", &format!(r#"{editor} "$0""#)]).arg(path).status().await;
    ensure!(status.context("sh")?.success(), "`{editor}` failed");
    read(path)
}
