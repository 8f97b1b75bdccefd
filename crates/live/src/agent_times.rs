//! When agents could write in which of the user's directories. No program can choose a file's time of change, so
//! that tells which files may be an agent's, whatever run it was in and however that ended.

use std::{
    collections::HashMap,
    fs::{self, File, Metadata},
    io::{self, Write},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use reinsman_protocol::{Timestamp, from_json, lock};
use reinsman_sandbox::{Spec, Workspace, repository_top};
use serde::{Deserialize, Serialize};

const FILE: &str = "agent-times";

/// A file's time may lag the clock by one tick of the kernel's.
const TICK_MICROS: i64 = 10_000;

/// One line of the file. It is written when it begins, and again with its end.
#[derive(Clone, Serialize, Deserialize)]
struct Period {
    directory: PathBuf,
    process: u32,
    /// Tells that process from a later one with its id.
    born: Option<u64>,
    start: i64,
    end: Option<i64>,
}

/// The periods of this process, which end when it is dropped.
pub(super) struct OpenPeriods {
    file: PathBuf,
    periods: Mutex<Vec<Period>>,
}

impl OpenPeriods {
    pub(super) fn new(data_dir: &Path) -> Self {
        Self { file: data_dir.join(FILE), periods: Mutex::default() }
    }

    /// Call it before the sandbox starts. What is done in a copy may be brought back.
    pub(super) fn begin_for(&self, spec: &Spec) -> io::Result<()> {
        let (Workspace::Directory(directory) | Workspace::CopyOf(directory)) = &spec.workspace else {
            return Ok(());
        };
        let added = spec.mounts.iter().filter(|mount| mount.writable && mount.host == mount.inside);
        added.map(|mount| &mount.host).chain([directory]).try_for_each(|directory| self.begin(directory))
    }

    pub(super) fn begin(&self, directory: &Path) -> io::Result<()> {
        let directory = PathBuf::from(&*writable_around(directory).to_string_lossy());
        let mut periods = lock(&self.periods);
        if periods.iter().all(|period| period.directory != directory) {
            let period = Period {
                directory,
                process: std::process::id(),
                born: birth_of(std::process::id()),
                start: Timestamp::now().micros(),
                end: None,
            };
            period.append_to(&self.file)?;
            periods.push(period);
        }
        Ok(())
    }

    pub(super) fn end(&self) {
        for period in lock(&self.periods).drain(..) {
            // Otherwise whoever finds this process gone ends it.
            period.ended().append_to(&self.file).ok();
        }
    }
}

impl Drop for OpenPeriods {
    fn drop(&mut self) {
        self.end();
    }
}

impl Period {
    fn ended(self) -> Self {
        Self { end: Some(Timestamp::now().micros()), ..self }
    }

    fn append_to(&self, file: &Path) -> io::Result<()> {
        // A line starts with its line break, so that one which a crash cut short spoils no other.
        let line = format!("\n{}", serde_json::to_string(self)?);
        File::options().create(true).append(true).open(file)?.write_all(line.as_bytes())
    }
}

/// The periods of all processes that touch on one path.
pub struct AgentTimes(Vec<Period>);

impl AgentTimes {
    pub(super) fn read(data_dir: &Path, around: &Path) -> io::Result<Self> {
        let file = data_dir.join(FILE);
        let lines = match fs::read(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Vec::new(),
            lines => lines?,
        };
        let periods = lines.split(|byte| *byte == b'\n').flat_map(from_json::<Period>);
        let near = periods.filter(|it| it.directory.starts_with(around) || around.starts_with(&it.directory));
        let latest: HashMap<_, _> = near.map(|it| ((it.process, it.start), it)).collect();
        let settled = latest.into_values().map(|period| {
            if period.end.is_some() || birth_of(period.process).is_some_and(|born| period.born == Some(born))
            {
                return Ok(period);
            }
            let period = period.ended();
            period.append_to(&file).and(Ok(period))
        });
        settled.collect::<io::Result<_>>().map(Self)
    }

    /// Whether an agent could write at `path` when what is there was last changed.
    pub(super) fn cover(&self, path: &Path, found: &Metadata) -> bool {
        let changed = changed_at(found);
        self.0.iter().any(|period| {
            (period.start - TICK_MICROS..=period.end.unwrap_or(i64::MAX)).contains(&changed)
                && path.starts_with(&period.directory)
        })
    }

    /// Reads a file of settings with `read`, unless it or a link on the way to it may be an agent's work.
    pub fn read_unless_agents<T>(data_dir: &Path, path: &Path, read: impl FnOnce() -> T) -> io::Result<T> {
        // First, so that a change in between is seen.
        let content = read();
        let path = std::path::absolute(path)?;
        let links = path.ancestors().filter(|step| step.is_symlink());
        let links =
            links.filter_map(|link| Some(link.parent()?.canonicalize().ok()?.join(link.file_name()?)));
        for step in links.chain(path.canonicalize()) {
            if Self::read(data_dir, &step)?.cover(&step, &step.symlink_metadata()?) {
                return Err(io::Error::other(format!(
                    "{} was changed while an agent worked there; look it over, then save it again or `touch -h` it",
                    step.display()
                )));
            }
        }
        Ok(content)
    }
}

/// When a live process started, in the kernel's ticks.
fn birth_of(process: u32) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    status.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()
}

pub(super) fn changed_at(found: &Metadata) -> i64 {
    found.ctime().saturating_mul(1_000_000).saturating_add(found.ctime_nsec() / 1000)
}

/// Through git, an agent in `directory` can change its whole repository.
pub(super) fn writable_around(directory: &Path) -> PathBuf {
    repository_top(directory).unwrap_or_else(|| directory.to_owned())
}
