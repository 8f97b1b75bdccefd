//! The user's own `docker`, `podman`, `kubectl` or `ssh`, which knows their contexts and credentials.

use std::{
    env, io,
    path::{Path, PathBuf},
    process::Stdio,
    sync::Mutex,
    time::Duration,
};

use reinsman_hand::lock;
use tokio::{
    io::AsyncWriteExt,
    process::{Child, Command},
    time::timeout,
};

use crate::{Backend, Error, local::passes_through};

/// For a command that pulls no image.
pub(super) const BRIEF: Duration = Duration::from_secs(60);

pub(super) struct Program {
    name: &'static str,
    path: Mutex<Vec<PathBuf>>,
}

impl Program {
    pub(super) fn of(backend: Backend) -> Option<Self> {
        let name = match backend {
            Backend::Docker => "docker",
            Backend::Podman => "podman",
            Backend::Kubernetes => "kubectl",
            Backend::Ssh => "ssh",
            Backend::Bwrap | Backend::None => return None,
        };
        Some(Self { name, path: Mutex::new(crate::program_dirs()) })
    }

    /// A sandbox can write to this tree, so neither the program nor its helpers are looked for there.
    pub(super) fn distrust(&self, tree: &Path) {
        lock(&self.path).retain(|dir| !passes_through(dir, tree));
    }

    pub(super) fn command(&self) -> Command {
        let mut command = Command::new(self.name);
        command.env("PATH", env::join_paths(&*lock(&self.path)).expect("these were split from a path"));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        // A group of its own keeps the terminal's Ctrl-C away.
        command.process_group(0).kill_on_drop(true);
        command
    }
}

pub(super) fn spawn(command: &mut Command) -> Result<Child, Error> {
    command.spawn().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => Error::Unavailable {
            detail: format!("`{}` is not installed", name_of(command)),
            remedy: "Install it, and put it on PATH".into(),
        },
        _ => error.into(),
    })
}

/// What the command prints, given `input`.
pub(super) async fn output(command: &mut Command, input: &str, time: Duration) -> Result<String, Error> {
    let mut child = spawn(command)?;
    if let Some(mut stdin) = child.stdin.take() {
        // One that has failed already says why below.
        let _ = stdin.write_all(input.as_bytes()).await;
    }
    let ended = timeout(time, child.wait_with_output()).await;
    let ended = ended.map_err(|_| explain(command, &format!("no answer in {} s", time.as_secs())))??;
    if !ended.status.success() {
        return Err(explain(command, &String::from_utf8_lossy(&ended.stderr)));
    }
    Ok(String::from_utf8_lossy(&ended.stdout).trim().into())
}

/// What a complaint may hold, in lower case, and what then helps. The first match counts.
const REMEDIES: [(&[&str], &str); 10] = [
    (&["exec format error"], "Use an image and a host with the same kind of processor as this machine"),
    (
        &["\"bash\"", "`bash`", "bash: not found", "bash: command not found"],
        "Use an image or a host that has bash",
    ),
    (&["bwrap: command not found", "bwrap: not found"], "Install bubblewrap on that host"),
    (&["bwrap:"], "Run `reinsman doctor` on that host, which says how to let bubblewrap work"),
    (
        &["bind source path does not exist", "statfs"],
        "To work in a directory, the engine must run on this machine and see the data directory",
    ),
    (
        &[
            "unable to find image",
            "errimage",
            "imagepull",
            "invalidimagename",
            "initializing source",
            "invalid reference",
        ],
        "Name an image that can be pulled, or is there already, with --sandbox-image",
    ),
    (&["docker daemon"], "Start Docker and let this user reach it, or choose an engine with DOCKER_HOST"),
    (&["host key"], "Check the host's key and add it to known_hosts, as a first login with ssh does"),
    (&["permission denied ("], "Let this user log in there with a key and no prompt"),
    (&["forbidden: user"], "Give this account the role in deploy/kubernetes/sandboxes.yaml"),
];

/// Turns what the command complained of into an error. The text may come from a sandbox.
pub(super) fn explain(command: &Command, complaint: &str) -> Error {
    const LINES: usize = 3;
    let name = name_of(command);
    let lowered = complaint.to_lowercase();
    let known = REMEDIES.iter().find(|(signs, _)| signs.iter().any(|sign| lowered.contains(sign)));
    let remedy =
        known.map_or_else(|| format!("Check that `{name}` works for this user"), |(_, it)| (*it).into());
    let lines =
        complaint.lines().map(str::trim).filter(|line| !line.is_empty() && !line.contains(" --help'"));
    let lines = Vec::from_iter(lines);
    let last = lines[lines.len().saturating_sub(LINES)..].join(" ").replace(char::is_control, " ");
    let last = last[..last.floor_char_boundary(1000)].trim_end_matches('.');
    Error::Unavailable { detail: format!("`{name}` failed: {last}"), remedy }
}

fn name_of(command: &Command) -> std::borrow::Cow<'_, str> {
    command.as_std().get_program().to_string_lossy()
}
