//! Asks git how a repository stands, with no sandbox of the session's running.
//!
//! A repository's configuration can name programs, and its files can point at other repositories. So git is
//! told to run none, and runs where it sees only that repository, read-only and with no network.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use reinsman_git::{Repository, read_text};
use reinsman_hand::Command;
use tokio::{io::AsyncReadExt, time::timeout};

use crate::{
    Hand, Sandboxes,
    local::{ISOLATION, SYSTEM, USUAL_PATH, bwrap},
};

/// A turn waits no longer than this for git.
const PATIENCE: Duration = Duration::from_secs(1);
/// About 10,000 files. With more, a status would be felt at the start of each turn.
const MAX_INDEX_BYTES: u64 = 1 << 20;
const MAX_OUTPUT_BYTES: u64 = 32 * 1024;
const MAX_LINE_BYTES: usize = 160;

/// Prints three fields, each ended by a NUL once it is whole. A status would run the repository's filters, of
/// which only Git LFS's own are known to be harmless.
const SCRIPT: &str = r#"
export GIT_OPTIONAL_LOCKS=0 GIT_NO_LAZY_FETCH=1 GIT_ALLOW_PROTOCOL=
git symbolic-ref --quiet --short HEAD
[ $? -le 1 ] || exit
printf '\0'
git log -5 --no-show-signature --no-color --format='%h %s'
printf '\0'
lfs='filter\.lfs\.(required .*|[a-z]+ git-lfs (clean -- %f|smudge -- %f|filter-process))'
[ "$1" = status ] && ! git config --get-regexp '^(filter|lfs\.extension)\.' | grep -qvxE "$lfs" &&
git -c core.fsmonitor= -c core.quotePath=false -c color.status=false \
    status --short --no-branch --no-renames --ignore-submodules=dirty && printf '\0'
"#;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct GitReport {
    pub branch: Option<String>,
    pub commits: Vec<String>,
    /// The first lines of a short status, if there was one.
    pub changes: Option<Vec<String>>,
}

/// The top of the repository that a sandbox in this directory of the user's is shown.
pub fn repository_top(directory: &Path) -> Option<PathBuf> {
    Repository::open_to(directory).map(|repository| repository.top)
}

impl Sandboxes {
    /// The repository around a directory of the user's. Without bubblewrap or git, only its branch is known.
    pub async fn git_report(&self, directory: &Path) -> Option<GitReport> {
        let repository = Repository::open_to(directory)?;
        let mut output = Vec::new();
        let git = confined_git(&repository, directory, self.data_dir());
        if let Some(mut child) = git.and_then(|mut git| git.spawn().ok())
            && let Some(stdout) = child.stdout.take()
        {
            // What has come by then is kept.
            let _ = timeout(PATIENCE, stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output)).await;
        }
        GitReport::parse(&output).or_else(|| {
            let head = read_text(&repository.gitdir.join("HEAD"))?;
            // A repository that keeps its references in a table has this stand-in there.
            let branch = head.trim_end().strip_prefix("ref: refs/heads/").filter(|name| *name != ".invalid");
            Some(GitReport { branch: branch.and_then(|name| lines(name).pop()), ..GitReport::default() })
        })
    }
}

impl Hand {
    /// The repository at a path of this sandbox.
    pub async fn git_report(&self, path: &Path) -> Option<GitReport> {
        let command =
            Command { cwd: Some(path.into()), ..Command::new(["bash", "-c", SCRIPT, "bash", "status"]) };
        let mut process = self.spawn(command);
        let mut output = Vec::new();
        let stdout = process.stdout.take()?;
        let _ = timeout(PATIENCE, stdout.take(MAX_OUTPUT_BYTES).read_to_end(&mut output)).await;
        GitReport::parse(&output)
    }
}

fn confined_git(
    repository: &Repository,
    directory: &Path,
    data_dir: &Path,
) -> Option<tokio::process::Command> {
    let Repository { top, gitdir, common } = repository;
    let mut command = tokio::process::Command::new(bwrap::program(Some(top)).ok()?);
    command.args(ISOLATION.split_whitespace()).arg("--die-with-parent");
    for path in SYSTEM {
        match fs::read_link(path) {
            Ok(target) => command.arg("--symlink").arg(target).arg(path),
            Err(_) => command.args(["--ro-bind-try", path, path]),
        };
    }
    for path in [top].into_iter().chain(Some(common).filter(|common| !common.starts_with(top))) {
        command.arg("--ro-bind").args([path, path]);
    }
    if let Some(data) = data_dir.canonicalize().ok().filter(|data| data.starts_with(top)) {
        command.arg("--tmpfs").arg(data);
    }
    let is_large = fs::metadata(gitdir.join("index")).is_ok_and(|index| index.len() > MAX_INDEX_BYTES);
    command.arg("--chdir").arg(directory);
    command.args(["--", "sh", "-c", SCRIPT, "sh", if is_large { "" } else { "status" }]);
    command.env_clear().env("PATH", USUAL_PATH).current_dir("/").process_group(0).kill_on_drop(true);
    command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    Some(command)
}

impl GitReport {
    fn parse(output: &[u8]) -> Option<Self> {
        let is_cut = output.len() as u64 == MAX_OUTPUT_BYTES;
        let output = String::from_utf8_lossy(output);
        let (branch, rest) = output.split_once('\0')?;
        let (commits, rest) = rest.split_once('\0').unwrap_or_default();
        let changes = rest.strip_suffix('\0').or(Some(rest).filter(|rest| is_cut && !rest.is_empty()));
        Some(Self { branch: lines(branch).pop(), commits: lines(commits), changes: changes.map(lines) })
    }
}

fn lines(text: &str) -> Vec<String> {
    let clipped = |line: &str| match line.len() > MAX_LINE_BYTES {
        true => format!("{}…", &line[..line.floor_char_boundary(MAX_LINE_BYTES)]),
        false => line.to_owned(),
    };
    text.lines().map(clipped).collect()
}
