//! What a local server sees of the user's files. One that has secrets must load nothing that an agent wrote.

use std::{
    env,
    fs::DirBuilder,
    io,
    os::unix::{ffi::OsStrExt, fs::DirBuilderExt},
    path::{Path, PathBuf},
};

use reinsman_connectors::McpCommand;
use reinsman_sandbox::{Command, Mount, config_home};

use super::{
    copy,
    named_paths::{self, NamedPath},
};
use crate::agent_times::writable_around;

/// Every sandbox has its own of these.
const SYSTEM: [&str; 12] = [
    "/bin", "/dev", "/etc/ssl", "/lib", "/lib64", "/nix", "/proc", "/run", "/sbin", "/sys", "/usr",
    "/var/run",
];
/// What marks the top of a program's own files.
const MARKS: [&str; 7] =
    [".git", "Cargo.toml", "go.mod", "node_modules", "package.json", "pyproject.toml", "pyvenv.cfg"];
/// The variables of the user's by which a sandbox finds programs.
const SEARCHED: [&str; 7] =
    ["PATH", "CARGO_HOME", "CONDA_PREFIX", "GOPATH", "GOROOT", "JAVA_HOME", "VIRTUAL_ENV"];

/// How a server sees the project.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Project {
    /// As the agent does, and it starts there.
    Shared,
    /// The same, but it starts in its home, so it finds no program there.
    AsData,
    /// As a copy that has none of the agents' changes.
    Copied,
    Hidden,
}

pub(super) struct ServerView {
    pub project: Project,
    /// All that the agent can write.
    pub top: PathBuf,
    /// Where its home is kept, if it has one of its own.
    pub home: Option<PathBuf>,
    pub mounts: Vec<Mount>,
    pub command: Command,
}

/// The places of the user's, of which a server gets only parts.
struct Places {
    home: PathBuf,
    top: PathBuf,
    /// No mount may hold one of these.
    private: Vec<PathBuf>,
    /// This server's, from run to run.
    state: PathBuf,
}

impl ServerView {
    /// `added` are the other directories that the agent can write in.
    pub(super) fn new(
        name: &str,
        entry: &McpCommand,
        directory: &Path,
        added: &[&Path],
        data_dir: &Path,
    ) -> io::Result<Self> {
        let top = writable_around(directory);
        let cwd = named_paths::normal(&directory.join(entry.cwd.as_deref().unwrap_or(".")));
        let mut named = named_paths::of(entry, &cwd, &top);
        if entry.cwd.is_some() || named_paths::runs_from(entry, &cwd) {
            named.push(NamedPath { path: cwd.clone(), is_program: true });
        }
        let program = on_path(&entry.words[0]).filter(|path| is_within(path, &top));
        named.extend(program.map(|path| NamedPath { path, is_program: true }));
        named.retain(|it| {
            it.path.parent().is_some() && !SYSTEM.iter().any(|system| it.path.starts_with(system))
        });
        let (inside, outside): (Vec<_>, Vec<_>) = named.into_iter().partition(|it| is_within(&it.path, &top));

        let home = env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or("/home/agent".into());
        let settings = config_home(&home).join("reinsman");
        let private = vec![settings, home.join(".local/share"), data_dir.canonicalize()?];
        let mut places = Places { home, top: top.clone(), private, state: PathBuf::new() };
        // Whatever it is shown outside the project may be private, except a script that has no `.env`.
        let is_plain_script = |it: &NamedPath| {
            entry.words.iter().take(2).any(|word| it.path == Path::new(word))
                && it.is_program
                && places.program_folder(&it.path).is_none_or(|folder| !folder.join(".env").exists())
        };
        let has_secrets = !(entry.secrets.is_empty() && outside.iter().all(is_plain_script));
        let project = match inside.iter().map(|it| it.is_program).max() {
            _ if !has_secrets || entry.trusts_project => Project::Shared,
            Some(true) => Project::Copied,
            Some(false) => Project::AsData,
            None => Project::Hidden,
        };
        let is_the_agents = |it: &&NamedPath| {
            let folder = places.program_folder(&it.path).unwrap_or(&it.path);
            it.is_program && added.iter().any(|added| is_within(folder, added) || added.starts_with(folder))
        };
        if let Some(NamedPath { path, .. }) =
            outside.iter().find(is_the_agents).filter(|_| project != Project::Shared)
        {
            return Err(io::Error::other(format!(
                "it has secrets, and the agent can change {}; add that directory without :rw, or set \"trustProject\": true",
                path.display()
            )));
        }
        // What a server left while it ran the agent's code must not be there once it has secrets.
        let key =
            [directory.as_os_str().as_bytes(), name.as_bytes(), &[u8::from(project == Project::Shared)]];
        places.state = data_dir.join("mcp").join(format!("{:.16}", blake3::hash(&key.join(&0)).to_hex()));

        let mut mounts = vec![places.kept(&places.home)?];
        let runs_agents_code =
            project == Project::Shared && inside.iter().any(|it| it.is_program && it.path != cwd);
        for path in &outside {
            let is_writable = entry.trusts_project || !runs_agents_code;
            let shown = places.mounts_for(name, path)?.into_iter();
            mounts.extend(
                shown
                    .map(|it| Mount { writable: it.writable && (is_writable || it.host != it.inside), ..it }),
            );
        }
        let in_place = |host: PathBuf, writable| Mount { host, inside: top.clone(), writable };
        match project {
            Project::Shared | Project::AsData => {}
            Project::Hidden => mounts.push(in_place(places.folder("empty")?, false)),
            Project::Copied => {
                let named = Vec::from_iter(inside.into_iter().map(|it| it.path));
                copy::refresh(&top, &places.folder("project")?, &named, data_dir)?;
                mounts.push(in_place(places.folder("project")?, true));
            }
        }
        let command = places.command(entry, project, cwd, !outside.is_empty());
        Ok(Self { project, top, home: Some(places.folder("home")?), mounts, command })
    }
}

impl Places {
    fn command(&self, entry: &McpCommand, project: Project, cwd: PathBuf, is_elsewhere: bool) -> Command {
        let starts_at_home = matches!(project, Project::AsData | Project::Hidden) && entry.cwd.is_none();
        let moved =
            |text: &String| if starts_at_home { named_paths::absolute(text, &cwd) } else { text.clone() };
        let mut command = Command::new(entry.words.iter().map(moved));
        if project == Project::AsData || project == Project::Shared && is_elsewhere && !entry.trusts_project {
            command.env.extend(SEARCHED.iter().filter_map(|name| self.without_project(name)));
        }
        command.env.extend(entry.env.iter().map(|(name, value)| (name.clone(), moved(value))));
        command.cwd = Some(if starts_at_home { self.home.clone() } else { cwd });
        command
    }

    /// A variable of the user's, if it leads into the project, without the parts that do.
    fn without_project(&self, name: &str) -> Option<(String, String)> {
        let value = env::var(name).ok()?;
        let is_safe = |part: &&str| part.starts_with('/') && !is_within(Path::new(part), &self.top);
        let safe = Vec::from_iter(value.split(':').filter(is_safe)).join(":");
        (safe != value).then(|| (name.to_owned(), safe))
    }

    fn mounts_for(&self, server: &str, NamedPath { path, is_program }: &NamedPath) -> io::Result<Vec<Mount>> {
        let own = |path: &Path, writable| Mount { host: path.to_owned(), inside: path.to_owned(), writable };
        // A sandbox has the user's toolchains already.
        if [Some(&**path), path.parent()].into_iter().flatten().any(is_on_path) {
            return Ok(Vec::new());
        }
        if path.is_dir() && self.is_too_wide(path) {
            tracing::warn!(
                "the MCP server {server} does not get {}, which holds your home or reinsman's own files; name a folder in it",
                path.display()
            );
            return Ok(Vec::new());
        }
        let file = path.is_file().then(|| own(path, !path.starts_with("/etc")));
        let existing = path.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new("/"));
        let mut mounts = match self.program_folder(path).filter(|_| *is_program) {
            Some(folder) => vec![own(folder, true)],
            None if existing == path || !self.is_shared_folder(existing) => vec![own(existing, true)],
            None if existing.parent().is_none() || existing.starts_with("/etc") => Vec::from_iter(file),
            // What it writes beside the file, or in place of one that is not there, is kept for it.
            None => [self.kept(existing)?].into_iter().chain(file).collect(),
        };
        if let Some(real) =
            path.canonicalize().ok().filter(|real| path.is_symlink() && !real.starts_with("/usr"))
        {
            mounts.extend(self.program_folder(&real).map(|folder| own(folder, false)));
        }
        Ok(mounts)
    }

    /// The package that a path is part of, or else its folder.
    fn program_folder<'a>(&self, path: &'a Path) -> Option<&'a Path> {
        let folders = path.ancestors().filter(|folder| folder.is_dir());
        let mut folders = folders.take_while(|folder| !self.is_shared_folder(folder)).peekable();
        let nearest = folders.peek().copied();
        folders.filter(|folder| MARKS.iter().any(|mark| folder.join(mark).exists())).last().or(nearest)
    }

    fn is_too_wide(&self, folder: &Path) -> bool {
        let real = folder.canonicalize().unwrap_or_default();
        self.private.iter().chain([&self.home]).any(|private| private.starts_with(&real))
            || [&self.private[0], &self.private[2]].iter().any(|own| real.starts_with(own))
    }

    /// Whether it holds much else, so that naming a file in it does not mean all of it.
    fn is_shared_folder(&self, folder: &Path) -> bool {
        self.is_too_wide(folder)
            || self.top.starts_with(folder)
            || folder.components().count() <= 2
            || folder.starts_with("/etc")
    }

    /// A folder of the server's own, in the place of one of the user's.
    fn kept(&self, inside: &Path) -> io::Result<Mount> {
        let name =
            if inside == self.home { "home".into() } else { inside.to_string_lossy().replace('/', "-") };
        Ok(Mount { host: self.folder(&name)?, inside: inside.to_owned(), writable: true })
    }

    fn folder(&self, name: &str) -> io::Result<PathBuf> {
        let folder = self.state.join(name);
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).and(Ok(folder))
    }
}

/// By its spelling, or through a link.
fn is_within(path: &Path, top: &Path) -> bool {
    path.starts_with(top) || path.ancestors().flat_map(Path::canonicalize).any(|real| real.starts_with(top))
}

fn on_path(program: &str) -> Option<PathBuf> {
    env::split_paths(&env::var_os("PATH")?).map(|folder| folder.join(program)).find(|path| path.is_file())
}

fn is_on_path(folder: &Path) -> bool {
    env::split_paths(&env::var_os("PATH").unwrap_or_default()).any(|listed| listed == folder)
}
