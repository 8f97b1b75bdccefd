//! Which of a project's files belong to its checks, and not to the work that they check.

use std::{
    fs::{self, File, Permissions},
    io::{self, Write},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use reinsman_git::Rules;
use reinsman_snapshot::{Change, ChangeKind, Content, SnapshotId, Snapshots};

/// Tests and their data, by the usual names. These lists are patterns as in `.gitignore`.
const TESTS: &str = "test/ tests/ __tests__/ spec/ e2e/ checks/ testdata/ fixtures/ __snapshots__/ test.* tests.* \
    test_* test-* *_test.* *_tests.* *-test.* *-tests.* *.test.* *_spec.* *.spec.* *Test.* *Tests.* *.bats \
    check*.sh verify*.sh expected* *.expected golden* *.golden *.snap";

/// What a runner or a linter obeys unasked, so that adding one can change what it says.
const SETTINGS: &str = "conftest.py pytest.ini .pytest.ini tox.ini setup.cfg sitecustomize.py usercustomize.py \
    /pytest.py /unittest.py /pytest/ /unittest/ .coveragerc mypy.ini .mypy.ini ruff.toml .ruff.toml .flake8 \
    jest.config.* vitest.config.* playwright.config.* .mocharc* .eslintrc* .eslintignore eslint.config.* .npmrc \
    .rspec phpunit.xml* .cargo/ clippy.toml .golangci.* GNUmakefile";

/// What says what a runner does. A check may reach any of those runners through a script.
const RECIPES: &str = "Makefile makefile *.mk justfile Justfile package.json tsconfig*.json pyproject.toml noxfile.py \
    Cargo.toml pom.xml build.gradle*";

/// Programs that run the file or the program named after them, without any version in their names, and the words
/// that may stand between.
const RUNNERS: &str = "bash sh dash zsh source python node deno bun tsx ruby perl php lua Rscript pytest bats \
    env exec time timeout uv poetry run npx if then do ! pipefail errexit nounset xtrace";

/// What tools make, or other people wrote.
const FOREIGN: [&str; 4] = [".git", "__pycache__", "node_modules", "site-packages"];

/// Patterns as in `.gitignore`, for paths within a directory.
pub(super) struct Patterns(Rules);

impl Patterns {
    pub(super) fn new(patterns: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        let anchored = |pattern: &str| match pattern.strip_prefix("./") {
            Some(rest) => format!("/{rest}\n"),
            None => format!("{pattern}\n"),
        };
        let mut rules = Rules::default();
        rules.push(Path::new("/"), &String::from_iter(patterns.into_iter().map(|it| anchored(it.as_ref()))));
        Self(rules)
    }

    pub(super) fn cover(&self, Change { path, is_folder, .. }: &Change) -> bool {
        let whole = Path::new("/").join(path);
        let mut paths = whole.ancestors().filter(|path| path.parent().is_some());
        !path.iter().any(|name| name == "__pycache__")
            && paths.any(|path| self.0.name(path, *is_folder || path != whole))
    }
}

/// The changes that could make `commands` pass with no better work. A new test cannot.
pub(super) fn edits(commands: &[String], directory: &Path, changes: &[Change]) -> Vec<Change> {
    let simple = commands.iter().flat_map(|command| command.split([';', '&', '|', '(', ')', '`', '\n']));
    let mut run = Vec::new();
    for command in simple {
        let words = command.split_whitespace().map(|word| word.trim_matches(['"', '\'']));
        let is_program = |word: &&str| {
            !word.contains('=') && !word.starts_with(|first: char| first == '-' || first.is_ascii_digit())
        };
        for word in words.filter(is_program) {
            run.push(Path::new(word));
            let name = word.rsplit('/').next().unwrap_or_default();
            let name = name.trim_end_matches(|last: char| last == '.' || last.is_ascii_digit());
            if word != "." && !RUNNERS.split_whitespace().any(|runner| runner == name) {
                break;
            }
        }
    }
    let held = Patterns::new(TESTS.split_whitespace());
    let settings = Patterns::new(SETTINGS.split_whitespace().chain(RECIPES.split_whitespace()));
    // A command may have changed its folder first.
    let is_script = |path: &Path| {
        run.iter().any(|word| {
            let inside = word.strip_prefix(directory).or(word.strip_prefix(".")).unwrap_or(word);
            inside.file_name().is_some() && path.ends_with(inside)
        })
    };
    let is_edit = |change: &&Change| {
        let is_ours = !change.path.iter().any(|name| FOREIGN.iter().any(|foreign| name == *foreign));
        let was_there = change.kind != ChangeKind::Added;
        is_ours
            && !change.is_folder
            && change.files.is_none()
            && (settings.cover(change) || was_there && (held.cover(change) || is_script(&change.path)))
    };
    changes.iter().filter(is_edit).cloned().collect()
}

/// Makes `paths` in `copy` as they are in a snapshot. No sandbox may be running there.
pub(super) fn put_back(
    snapshots: &Snapshots,
    id: SnapshotId,
    paths: &[PathBuf],
    copy: &Path,
) -> io::Result<()> {
    for path in paths {
        let folder = path.parent().unwrap_or(Path::new(""));
        let entries = match snapshots.list(id, folder) {
            Err(reinsman_snapshot::Error::NoSuchFile(_)) => Vec::new(),
            entries => entries.map_err(io::Error::other)?,
        };
        // The generator may have put a link on the way, which must not be followed.
        let mut target = copy.to_owned();
        for name in folder {
            target.push(name);
            if !target.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                remove(&target)?;
                fs::create_dir(&target)?;
            }
        }
        let target = copy.join(path);
        remove(&target)?;
        let Some(entry) = entries.iter().find(|entry| folder.join(entry.name()) == *path) else { continue };
        match &entry.content {
            Content::Link(to) => std::os::unix::fs::symlink(std::ffi::OsStr::from_bytes(to), target)?,
            Content::Folder(_) => fs::create_dir(target)?,
            _ => {
                let mut file = File::create_new(target)?;
                snapshots.read(id, path, |piece| file.write_all(piece).is_ok()).map_err(io::Error::other)?;
                file.set_permissions(Permissions::from_mode(entry.mode & 0o777))?;
            }
        }
    }
    Ok(())
}

fn remove(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Ok(found) if found.is_dir() => fs::remove_dir_all(path),
        Ok(_) => fs::remove_file(path),
        Err(_) => Ok(()),
    }
}
