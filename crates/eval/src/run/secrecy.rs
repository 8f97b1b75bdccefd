//! Keeps what a task expects from the agent's code, which its checks have to run.
//!
//! One sandbox has the work, and only those files of `checks/` that are needed to run it. Another judges what that
//! printed, and has none of the work.

use std::{
    collections::HashSet,
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use regex::{NoExpand, Regex};
use reinsman_quality::{Check, Checks};
use reinsman_sandbox::Mount;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::{
    Task,
    suite::{
        check::{TaskCheck, named},
        lay_over,
    },
};

const INSIDE: &str = "/mnt/checks";

/// A larger file is data, and names no other.
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

static VARIABLE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\$CHECKS\b|\$\{CHECKS\}").expect("the pattern is valid"));

/// Has bash run a script of `checks/` without its path in the list of processes.
const UNLISTED_BASH: &str = concat!(
    r#"bash() { case ${1-} in "$CHECKS"/*) command bash -c 'read -r _script <&9; exec 9<&-; BASH_ARGV0=$_script; "#,
    r#". "$_script"' bash "${@:2}" 9<<<"$1";; *) command bash "$@";; esac; }; "#
);

impl Task {
    /// The files of `checks/` that share a sandbox with the agent's code, which could therefore read them.
    pub(crate) fn exposed(&self) -> io::Result<Vec<PathBuf>> {
        let Some(source) = self.part("checks").filter(|_| self.harbor.is_none()) else {
            return Ok(Vec::new());
        };
        let split = &self.checks;
        let mut files = Vec::new();
        for entry in WalkDir::new(&source).min_depth(1).sort_by_file_name() {
            let entry = entry?;
            let path = entry.path().strip_prefix(&source).map_err(io::Error::other)?;
            files.extend((!entry.file_type().is_dir()).then(|| path.to_owned()));
        }
        let names = |command: &str, file: &Path| named(command).any(|path| file.starts_with(path));
        let is_judges = |file: &Path| split.iter().flat_map(|it| &it.judge).any(|judge| names(judge, file));

        // A check that is one command does not say what it needs, so it gets all that is not known to be an answer.
        let mut commands = self.manifest.checks.iter().zip(split);
        let needs_any =
            commands.any(|(it, split)| matches!(it, TaskCheck::Command(_)) && split.uses_checks());
        let mut texts = String::from_iter(split.iter().map(|it| format!("{}\n", it.run)));
        for file in files.iter().filter(|file| needs_any && !is_judges(file)) {
            texts.extend(script(&source.join(file))?);
        }
        files.retain(|file| match needs_any {
            true => {
                !is_judges(file) || texts.contains(&*file.file_name().unwrap_or_default().to_string_lossy())
            }
            false => names(&texts, file),
        });
        Ok(files)
    }
}

/// The parts of a task's checks that run on the work. Their files lie in a folder that cannot be found by listing.
pub(super) struct Runs {
    pub checks: Checks,
    /// What `$CHECKS` stands for.
    pub path: String,
    outer: TempDir,
}

impl Runs {
    /// It copies files, so it blocks. With no sandbox, the copy is used where it is.
    pub(super) fn new(task: &Task, is_sandboxed: bool) -> io::Result<Self> {
        // Other users may pass through the mounted folder, but not through the one around it.
        let outer = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let name = format!("{:032x}", fastrand::u128(..));
        let host = outer.path().join("mounted");
        let copy = host.join(&name);
        fs::create_dir_all(&copy)?;
        task.part("checks").iter().try_for_each(|source| lay_over(source, &copy))?;
        let path = if is_sandboxed { format!("{INSIDE}/{name}") } else { copy.display().to_string() };
        let resolved = |text: &str| VARIABLE.replace_all(text, NoExpand(&path)).into_owned();

        let commands = task.checks.iter().map(|it| resolved(&format!("{UNLISTED_BASH}{}", it.run)));
        let mut checks = Checks::new(commands.collect(), task.timeout());
        // Such as a Python script that looks it up.
        let mut needs_variable = checks.commands.iter().any(|command| command.contains("CHECKS"));
        let exposed = HashSet::<_>::from_iter(task.exposed()?.into_iter().map(|it| copy.join(it)));
        for entry in WalkDir::new(&copy) {
            let entry = entry?;
            if !entry.file_type().is_dir() && !exposed.contains(entry.path()) {
                fs::remove_file(entry.path())?;
            } else if let Some(text) = script(entry.path())?.as_deref().map(resolved) {
                needs_variable |= text.contains("CHECKS");
                fs::write(entry.path(), text)?;
            }
        }
        checks.env.extend(needs_variable.then(|| ("CHECKS".into(), path.clone())));
        fs::set_permissions(&host, Permissions::from_mode(0o111))?;
        checks.mounts.extend(is_sandboxed.then(|| Mount { host, inside: INSIDE.into(), writable: false }));
        Ok(Self { checks, path, outer })
    }
}

impl Drop for Runs {
    fn drop(&mut self) {
        // It could not be emptied otherwise.
        fs::set_permissions(self.outer.path().join("mounted"), Permissions::from_mode(0o700)).ok();
    }
}

/// The judges of the runs that passed, and a folder for them with all of `checks/` and what those printed.
pub(super) struct Judges {
    pub checks: Checks,
    pub folder: TempDir,
    /// The place of each among the task's checks.
    pub indexes: Vec<usize>,
}

impl Judges {
    pub(super) fn new(task: &Task, runs: &[Check]) -> io::Result<Self> {
        let folder = tempfile::tempdir()?;
        let copy = folder.path().join("checks");
        fs::create_dir(&copy)?;
        let (mut commands, mut indexes) = (Vec::new(), Vec::new());
        for (index, (split, run)) in task.checks.iter().zip(runs).enumerate() {
            let Some(judge) = split.judge.as_ref().filter(|_| run.passed) else { continue };
            fs::write(folder.path().join(index.to_string()), &run.captured)?;
            // Only the end of a longer output is kept.
            let most = Check::MAX_CAPTURED;
            commands.push(match run.captured.len() < most {
                true => format!("export CHECKS=$PWD/checks; exec <{index}; {judge}"),
                false => format!("echo 'It printed {} MiB or more.'; false", most >> 20),
            });
            indexes.push(index);
        }
        let source = task.part("checks").filter(|_| !commands.is_empty());
        source.iter().try_for_each(|source| lay_over(source, &copy))?;
        Ok(Self { checks: Checks::new(commands, task.timeout()), folder, indexes })
    }
}

/// The text of a file that may name others.
fn script(path: &Path) -> io::Result<Option<String>> {
    let found = path.symlink_metadata()?;
    Ok((found.is_file() && found.len() <= MAX_SCRIPT_BYTES).then(|| fs::read_to_string(path).ok()).flatten())
}
