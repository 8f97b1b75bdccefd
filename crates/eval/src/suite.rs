//! A suite on disk: a folder of tasks, each a folder with a `task.toml`.

pub(crate) mod check;
pub(crate) mod harbor;
mod tree;

use std::{
    fs, io,
    num::NonZeroU32,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

pub(crate) use self::tree::lay_over;
use self::{
    check::{SplitCheck, TaskCheck},
    harbor::{HarborTask, INSTRUCTION},
};
use crate::{Error, Result};

const MANIFEST: &str = "task.toml";
const MAX_TASKS: usize = 10_000;

#[derive(Clone, Debug)]
pub struct Suite {
    pub name: String,
    /// In the order of their names.
    pub tasks: Vec<Task>,
}

#[derive(Clone, Debug)]
pub struct Task {
    pub name: String,
    /// Changes with anything that could change a result.
    pub fingerprint: String,
    pub(crate) folder: PathBuf,
    pub(crate) manifest: Manifest,
    pub(crate) checks: Vec<SplitCheck>,
    /// For a task of Harbor's, whose manifest has only the prompt and the time.
    pub(crate) harbor: Option<HarborTask>,
    /// Whether its image could be built, once this process has tried.
    pub(crate) built: Arc<OnceCell<Result<(), String>>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Manifest {
    pub prompt: String,
    #[serde(default)]
    pub checks: Vec<TaskCheck>,
    pub rubric: Option<String>,
    pub pass_threshold: Option<f64>,
    timeout_seconds: Option<NonZeroU32>,
    /// It changes no result, so it is no part of the fingerprint.
    #[serde(default, skip_serializing)]
    exposed_checks: bool,
}

impl Suite {
    /// Reads a folder of tasks, or one task's folder. If `only` names any, the rest are left out.
    pub fn load(path: &Path, only: &[String]) -> Result<Self> {
        let root = path.canonicalize().map_err(about(path))?;
        let mut folders = task_folders(&root).map_err(about(path))?;
        if let Some(unknown) = only.iter().find(|name| !folders.iter().any(|it| name_of(it) == **name)) {
            return Err(about(path)(format!("there is no task {unknown:?}")));
        }
        folders.retain(|folder| only.is_empty() || only.contains(&name_of(folder)));
        if !(1..=MAX_TASKS).contains(&folders.len()) {
            return Err(about(path)(format!("a suite has 1 to {MAX_TASKS} folders, each with a {MANIFEST}")));
        }
        Ok(Self { name: name_of(&root), tasks: folders.into_iter().map(Task::load).collect::<Result<_>>()? })
    }

    /// Whether any task runs in a sandbox of ours, and not in a container of its own.
    pub fn needs_sandbox(&self) -> bool {
        self.tasks.iter().any(|task| task.harbor.is_none())
    }
}

impl Task {
    fn load(folder: PathBuf) -> Result<Self> {
        let path = folder.join(MANIFEST);
        let text = read_text(&path).map_err(about(&path))?;
        let is_ours = toml::from_str::<toml::Table>(&text).is_ok_and(|keys| keys.contains_key("prompt"));
        let harbor = !is_ours && (folder.join(INSTRUCTION).exists() || folder.join("steps").is_dir());
        let harbor = harbor.then(|| HarborTask::parse(&text, &folder)).transpose().map_err(about(&path))?;
        let manifest = match &harbor {
            Some(harbor) => Manifest {
                prompt: harbor.instruction.clone(),
                timeout_seconds: harbor
                    .agent
                    .timeout_sec
                    .and_then(|time| NonZeroU32::new(time.0.as_secs_f64().ceil() as u32)),
                ..Manifest::default()
            },
            None => Manifest::parse(&text).map_err(about(&path))?,
        };
        let source = folder.join("checks");
        let checks = Vec::from_iter(manifest.checks.iter().map(|check| check.split(&source)));
        let exposed = manifest.checks.iter().zip(&checks).find(|(_, split)| split.judges_beside_the_work());
        if let Some((check, _)) = exposed.filter(|_| source.exists() && !manifest.exposed_checks) {
            return Err(about(&path)(format!(
                "the agent's code could pass `{}` by reading what it expects. Write that check as `run` and `judge`, \
                 or accept this with `exposed_checks = true`",
                check.written()
            )));
        }
        let mut task = Self {
            name: name_of(&folder),
            fingerprint: String::new(),
            folder,
            manifest,
            checks,
            harbor,
            built: Arc::default(),
        };
        let mut hasher = blake3::Hasher::new();
        hasher.update(serde_json::json!(task.manifest).to_string().as_bytes());
        let mut parts = ["files", "checks"];
        if task.harbor.is_some() {
            hasher.update(text.as_bytes());
            parts = ["environment", "tests"];
        }
        for name in parts {
            let Some(part) = task.part(name) else { continue };
            let real = |path: &Path| path.canonicalize().map_err(about(path));
            if real(&task.folder)?.starts_with(real(&part)?) {
                return Err(about(&part)("it leads to a folder that holds the task itself"));
            }
            tree::hash(&part, hasher.update(name.as_bytes())).map_err(about(&part))?;
        }
        task.fingerprint = hasher.finalize().to_hex()[..16].to_owned();
        Ok(task)
    }

    /// A folder such as `files`, `checks` or `solution`, if the task has it.
    pub(crate) fn part(&self, name: &str) -> Option<PathBuf> {
        Some(self.folder.join(name)).filter(|path| path.symlink_metadata().is_ok())
    }

    /// How long the agent may work, and each check may take.
    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_secs(self.manifest.timeout_seconds.map_or(600, |seconds| seconds.get().into()))
    }
}

impl Manifest {
    fn parse(text: &str) -> Result<Self, String> {
        let manifest: Self = toml::from_str(text).map_err(|error| error.to_string().trim_end().to_owned())?;
        let is_blank = |text: &String| text.trim().is_empty();
        let fault = match (&manifest.rubric, manifest.pass_threshold) {
            _ if is_blank(&manifest.prompt) => "the prompt is empty",
            _ if manifest.checks.iter().any(TaskCheck::is_blank) => {
                "a check is empty, so it would always pass"
            }
            (None, _) if manifest.checks.is_empty() => "a task needs `checks`, a `rubric` or both",
            (Some(rubric), _) if is_blank(rubric) => "the rubric is empty",
            (None, Some(_)) => "`pass_threshold` needs a `rubric`",
            (_, Some(score)) if !(0.0..=10.0).contains(&score) => "`pass_threshold` must be from 0 to 10",
            _ => return Ok(manifest),
        };
        Err(fault.into())
    }
}

/// A folder without a manifest is an error later, so that a misnamed one never drops a task in silence.
fn task_folders(root: &Path) -> io::Result<Vec<PathBuf>> {
    if root.join(MANIFEST).exists() {
        return Ok(vec![root.to_owned()]);
    }
    let mut folders = fs::read_dir(root)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    folders.retain(|path| path.is_dir() && !name_of(path).starts_with(['.', '_']));
    folders.sort();
    Ok(folders)
}

/// The text of a regular file, with LF line ends.
pub(crate) fn read_text(path: &Path) -> io::Result<String> {
    const MAX_MIB: u64 = 256;
    let found = path.metadata()?;
    if !found.is_file() || found.len() > MAX_MIB << 20 {
        return Err(io::Error::other(format!("it is not a regular file of at most {MAX_MIB} MiB")));
    }
    match encoding_rs::UTF_8.decode(&fs::read(path)?) {
        (text, _, false) => Ok(text.replace("\r\n", "\n")),
        _ => Err(io::Error::other("it is not UTF-8 text")),
    }
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into()
}

pub(crate) fn about<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> Error {
    move |why| Error::Invalid(format!("{}: {why}", path.display()))
}
