//! Keeps a task's `checks/` from the agent's code, which the checks have to run.
//!
//! A file that a check only compares its output with is in no sandbox. The rest lie in a folder that cannot be
//! found by looking: its name is random, its parent cannot be listed, and no variable holds it.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::LazyLock,
    time::Duration,
};

use regex::bytes::{NoExpand, Regex};
use reinsman_quality::{Check, Checks};
use reinsman_sandbox::Mount;
use tempfile::TempDir;
use walkdir::WalkDir;

use crate::suite::lay_over;

const INSIDE: &str = "/mnt/checks";

/// A larger file is data, and names no other.
const MAX_SCRIPT_BYTES: u64 = 1 << 20;

static VARIABLE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?-u)\$CHECKS\b|\$\{CHECKS\}"));

/// The end of a check that pipes its output to a plain `diff` or `cmp` with a file of `checks/`.
static COMPARISON: LazyLock<Regex> = LazyLock::new(|| {
    let file = r#""?\$(?:CHECKS|\{CHECKS\})"?/([\w./-]+)"?"#;
    pattern(&format!(r"(?-u)\|\s*(?:diff(?: +-[uq])?|cmp(?: +-s)?) +(?:{file} +-|- +{file})\s*$"))
});

/// A task's checks, made ready for one run.
pub(super) struct SecretChecks {
    pub checks: Checks,
    /// Each command as it was written, and what it must print if that is compared here.
    written: Vec<(String, Option<Vec<u8>>)>,
    /// What `$CHECKS` stands for.
    path: String,
    outer: TempDir,
}

impl SecretChecks {
    /// Copies `source`, so it blocks. With no sandbox, the copy is used where it is.
    pub(super) fn new(
        commands: Vec<String>,
        source: Option<PathBuf>,
        limit: Duration,
        is_sandboxed: bool,
    ) -> io::Result<Self> {
        // Other users may pass through the mounted folder, but not through the one around it.
        let outer = tempfile::Builder::new().permissions(Permissions::from_mode(0o700)).tempdir()?;
        let name = format!("{:032x}", fastrand::u128(..));
        let copy = outer.path().join("mounted").join(&name);
        fs::create_dir_all(&copy)?;
        source.iter().try_for_each(|source| lay_over(source, &copy))?;
        let path = if is_sandboxed { format!("{INSIDE}/{name}") } else { copy.display().to_string() };
        let resolved = |text: &[u8]| VARIABLE.replace_all(text, NoExpand(path.as_bytes())).into_owned();

        let mut checks = Checks::new(Vec::new(), limit);
        let (mut written, mut answers) = (Vec::new(), Vec::new());
        for command in commands {
            let compared = comparison(&command, &copy);
            let run = compared.as_ref().map_or(command.clone(), |(start, _)| format!("{start}| cat >&3"));
            checks.commands.push(String::from_utf8_lossy(&resolved(run.as_bytes())).into());
            let answer = compared.map(|(_, file)| file);
            written.push((command, answer.as_ref().map(fs::read).transpose()?));
            answers.extend(answer);
        }
        let mut texts = checks.commands.join("\n");
        for entry in WalkDir::new(&copy) {
            let entry = entry?;
            let is_small_file = entry.file_type().is_file() && entry.metadata()?.len() <= MAX_SCRIPT_BYTES;
            if is_small_file
                && !answers.iter().any(|answer| answer == entry.path())
                && let Ok(text) = fs::read_to_string(entry.path())
            {
                let text = resolved(text.as_bytes());
                texts += &String::from_utf8_lossy(&text);
                fs::write(entry.path(), text)?;
            }
        }
        for answer in answers.iter().filter(|answer| answer.exists()) {
            if !texts.contains(&*answer.file_name().unwrap_or_default().to_string_lossy()) {
                fs::remove_file(answer)?;
            }
        }
        // Such as a Python script that looks it up.
        if texts.contains("CHECKS") {
            checks.env.push(("CHECKS".into(), path.clone()));
        }
        let host = outer.path().join("mounted");
        fs::set_permissions(&host, Permissions::from_mode(0o111))?;
        checks.mounts.extend(is_sandboxed.then(|| Mount { host, inside: INSIDE.into(), writable: false }));
        Ok(Self { checks, written, path, outer })
    }

    /// The first of the checks' results that is a failure, in the task's own terms.
    pub(super) fn failure(&self, results: Vec<Check>) -> Option<String> {
        results.into_iter().zip(&self.written).find_map(|(mut check, (command, answer))| {
            check.command.clone_from(command);
            if let Some(answer) = answer.as_ref().filter(|answer| check.passed && **answer != check.captured)
            {
                (check.passed, check.exit_code) = (false, Some(1));
                check.output += &first_difference(answer, &check.captured);
            }
            (!check.passed).then(|| check.describe().replace(&self.path, "$CHECKS").trim_end().to_owned())
        })
    }
}

impl Drop for SecretChecks {
    fn drop(&mut self) {
        // It could not be emptied otherwise.
        fs::set_permissions(self.outer.path().join("mounted"), Permissions::from_mode(0o700)).ok();
    }
}

/// What comes before the comparison, and the file. With `||` the comparison might not be reached.
fn comparison<'a>(command: &'a str, checks: &Path) -> Option<(&'a str, PathBuf)> {
    let found = COMPARISON.captures(command.as_bytes()).filter(|_| !command.contains("||"))?;
    let name = &command[found.get(1).or(found.get(2))?.range()];
    let file = checks.join(name);
    let fits = |file: fs::Metadata| file.is_file() && file.len() < Check::MAX_CAPTURED as u64;
    (!name.contains("..") && !name.starts_with('/') && file.symlink_metadata().is_ok_and(fits))
        .then_some((&command[..found.get(0)?.start()], file))
}

fn first_difference(wanted: &[u8], got: &[u8]) -> String {
    let same = wanted.iter().zip(got).take_while(|(one, other)| one == other).count();
    let start = wanted[..same].iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
    let [wanted_line, got_line] = [wanted, got].map(|text| {
        let line = text[start..].split_inclusive(|byte| *byte == b'\n').next().unwrap_or_default();
        String::from_utf8_lossy(&line[..line.len().min(500)])
    });
    let number = wanted[..start].iter().filter(|byte| **byte == b'\n').count() + 1;
    format!("Line {number} should be {wanted_line:?}, and is {got_line:?}.")
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}
