//! An environment's packages, installed once into layers that its sandboxes share.
//!
//! There are two layers: apt's lies over `/usr`, and that of the languages' managers is at `/opt/packages`.
//! Installers run others' code, so each layer is made in a sandbox of its own.

mod cache;
mod recipe;

use std::{io, path::PathBuf, time::Duration};

use reinsman_protocol::Packages;
use tokio::sync::oneshot;

pub(crate) use self::cache::{Cache, note_users};
use self::{
    cache::{Claim, Found},
    recipe::{Recipe, Step},
};
use crate::{Backend, Config, Error, Hand, Lifetime, Mount, Sandboxes, Spec, Workspace, local::make_private};

/// Where a sandbox sees the languages' layer, and where any layer is while it is made.
pub(crate) const INSIDE: &str = "/opt/packages";

const STEP_TIME: Duration = Duration::from_mins(30);

/// The layers of a sandbox, as directories of this machine.
#[derive(Clone, Default)]
pub(crate) struct Layers {
    pub(crate) system: Option<PathBuf>,
    pub(crate) languages: Option<PathBuf>,
}

/// How installers reach their registries.
#[derive(Clone)]
pub struct Installer {
    /// Its variables, mounts and tunnel are used, and must hold no secret.
    pub spec: Spec,
    /// Describes what the tunnel allows. A layer is shared only among those who could have made it.
    pub policy: String,
}

impl Sandboxes {
    /// Gives `spec` these packages, installing them unless someone has. Dropping the future stops the installer.
    pub async fn add_packages(
        &self,
        spec: &mut Spec,
        packages: &Packages,
        mut installer: Installer,
    ) -> Result<(), Error> {
        if self.backend() == Backend::None {
            return Err(Error::Refused("the backend `none` cannot install an environment's packages".into()));
        }
        if !packages.apt.is_empty() && !self.backend().is_local() {
            return Err(Error::Refused(format!(
                "the backend `{}` cannot install an environment's `apt` packages; put them in its image or on its host",
                self.backend()
            )));
        }
        if !packages.apt.is_empty() && spec.workspace != Workspace::Own {
            return Err(Error::Refused("only a served session can have `apt` packages".into()));
        }
        if !packages.apt.is_empty() {
            let recipe = Recipe::system(&packages.apt)?;
            installer.spec.layers.system = Some(self.layer(recipe, installer.clone()).await?);
        }
        spec.layers.system.clone_from(&installer.spec.layers.system);
        if let Some(recipe) = Recipe::languages(packages, self.config()) {
            spec.layers.languages = Some(self.layer(recipe, installer).await?);
        }
        Ok(())
    }

    async fn layer(&self, recipe: Recipe, installer: Installer) -> Result<PathBuf, Error> {
        let key = recipe.key(&installer);
        let claim = match self.layers().find(key).await? {
            Found::Layer(layer) => return Ok(layer),
            Found::Claim(claim) => claim,
        };
        // No brain could finish what a dead one's installer had begun.
        let workshop = Self::new(Config { lifetime: Lifetime::EndWithProcess, ..self.config().clone() })?;
        let (mut done, outcome) = oneshot::channel();
        // A task of its own clears up even if the caller gives up.
        reinsman_task::spawn(async move {
            let made = tokio::select! {
                made = workshop.make(&claim, recipe, installer.spec) => Some(made),
                () = done.closed() => None,
            };
            if let Err(error) = workshop.discard(key).await {
                tracing::warn!("an installer's files could not all be erased: {error}");
            }
            if let Some(made) = made {
                let _ = done.send(made.inspect_err(|error| claim.report(error)));
            }
        });
        outcome.await.map_err(io::Error::other)?
    }

    async fn make(&self, claim: &Claim, recipe: Recipe, mut spec: Spec) -> Result<PathBuf, Error> {
        spec.session = claim.key;
        spec.workspace = Workspace::Own;
        spec.may_download = true;
        // A crash may have left a draft.
        self.discard(spec.session).await?;
        let draft = self.session_dir(spec.session).join("layer");
        make_private(&draft)?;
        spec.mounts.push(Mount { host: draft.clone(), inside: INSIDE.into(), writable: true });
        spec.mounts.extend(recipe.mounts);
        let hand = self.open(&spec, 0).await?;
        for step in recipe.steps {
            run(&hand, step).await?;
        }
        // Whatever an installer left running must not write to a finished layer.
        self.close(spec.session).await;
        Ok(claim.publish(draft).await?)
    }
}

async fn run(hand: &Hand, Step { manager, command }: Step) -> Result<(), Error> {
    let why = match hand.run(command, STEP_TIME).await {
        Ok(output) if output.code == 0 => return Ok(()),
        Ok(output) => {
            format!("the installer ended with status {}:\n{}", output.code, last_lines(&output.stdout))
        }
        Err(error) => error.to_string(),
    };
    Err(Error::Refused(format!("cannot install the environment's {manager} packages: {why}")))
}

fn last_lines(output: &[u8]) -> String {
    const LINES: usize = 20;
    const BYTES: usize = 4000;
    let text = String::from_utf8_lossy(&output[output.len().saturating_sub(BYTES)..]);
    let lines = Vec::from_iter(text.lines().filter(|line| !line.trim().is_empty()));
    lines[lines.len().saturating_sub(LINES)..].join("\n").replace(|c: char| c.is_control() && c != '\n', " ")
}
