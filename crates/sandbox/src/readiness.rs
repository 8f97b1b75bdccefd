//! Finds out before a model is paid whether a sandbox can start, at almost no cost once one has.

use std::{
    env, fs,
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use reinsman_hand::real_path;
use reinsman_protocol::SessionId;

use crate::{
    Backend, Command, Config, Error, Hand, Lifetime, Sandboxes, Spec, Workspace, about, local::find_program,
};

pub(crate) const CHECK_TIME: Duration = Duration::from_secs(10);

/// In the home directory. An agent gets neither one of these nor anything in it.
const KEYS: [&str; 5] = [".ssh", ".gnupg", ".aws", ".kube", ".password-store"];

impl Sandboxes {
    /// Fails as a sandbox would, in this directory of the user's or else in one of its own. It really starts one only
    /// if none has started with these programs and settings since the machine did.
    pub async fn check(&self, directory: Option<&Path>) -> Result<(), Error> {
        let config = self.config();
        if config.backend == Backend::None {
            return Ok(());
        }
        directory.map_or(Ok(()), |directory| check_directory(config, directory))?;
        let conditions = conditions(config, directory.is_some());
        if fs::read_to_string(self.proof()).is_ok_and(|proven| proven.lines().any(|line| line == conditions))
        {
            return Ok(());
        }
        let workspace = directory.map_or(Workspace::Own, |it| Workspace::Directory(it.into()));
        try_sandbox(config, workspace, async |_| Ok(())).await?;
        // A server and a run may share the directory. Without the file, the next check only takes longer.
        let last = fs::read_to_string(self.proof()).unwrap_or_default();
        let _ =
            fs::write(self.proof(), format!("{conditions}\n{}\n", last.lines().next().unwrap_or_default()));
        Ok(())
    }

    /// A sandbox has failed to start, so the next check must try one.
    pub(crate) fn forget_proof(&self) {
        let _ = fs::remove_file(self.proof());
    }

    fn proof(&self) -> PathBuf {
        self.data_dir().join("sandbox-works")
    }
}

/// Starts a real sandbox, runs a shell and then `look` in it, and erases it.
pub(crate) async fn try_sandbox<T>(
    config: &Config,
    workspace: Workspace,
    look: impl AsyncFnOnce(&Hand) -> Result<T, Error>,
) -> Result<T, Error> {
    let sandboxes = Sandboxes::new(Config { lifetime: Lifetime::EndWithProcess, ..config.clone() })?;
    let spec = Spec::new(SessionId::random(), workspace);
    let tried = async {
        let hand = sandboxes.open(&spec, 0).await?;
        match hand.run(Command::new(["bash", "-c", "true"]), CHECK_TIME).await?.code {
            0 => look(&hand).await,
            code => Err(Error::Refused(format!("bash failed in it with code {code}"))),
        }
    };
    let tried = tried.await;
    let discarded = sandboxes.discard(spec.session).await;
    tried.and_then(|found| discarded.and(Ok(found)))
}

/// Refuses a directory that holds far more than a project.
pub(crate) fn check_directory(config: &Config, directory: &Path) -> Result<(), Error> {
    let directory = directory.canonicalize().map_err(about(directory))?;
    let home = env::home_dir().map(|home| real_path(&home)).filter(|home| home.parent().is_some());
    let in_home = |name: &str| home.as_ref().map(|home| real_path(&home.join(name)));
    let holds = |name| in_home(name).is_some_and(|path| path.starts_with(&directory));
    let what =
        if holds("") || directory.parent().is_none() || directory.starts_with(real_path(&config.data_dir)) {
            "the home or data directory"
        } else if config.settings.iter().any(|settings| directory.starts_with(real_path(settings))) {
            "reinsman's own settings"
        } else if in_home(".config").as_ref() == Some(&directory)
            || KEYS.into_iter().filter_map(in_home).any(|keys| directory.starts_with(keys))
        {
            "your keys"
        } else {
            return Ok(());
        };
    Err(Error::Refused(format!(
        "working in {} would expose {what}; change to a project's directory",
        directory.display()
    )))
}

/// A digest of all that decides whether a sandbox starts.
fn conditions(config: &Config, is_in_directory: bool) -> String {
    let program = match config.backend {
        Backend::Kubernetes => "kubectl".into(),
        backend => backend.to_string(),
    };
    let program =
        find_program(&program, None).map(|path| (fs::metadata(&path).map(|it| it.ctime()).ok(), path));
    let boot = fs::read("/proc/sys/kernel/random/boot_id").ok();
    // A container has the boot of its host.
    let mounts = fs::read_link("/proc/self/ns/mnt").ok();
    let settings = format!("{:?} {} {is_in_directory}", config.placement, config.guards_git);
    let mut hasher = DefaultHasher::new();
    (program, boot, mounts, settings, env!("HAND_DIGEST")).hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
