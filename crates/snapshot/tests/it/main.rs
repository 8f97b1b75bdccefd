mod collecting;
mod repositories;
mod sharing;
mod taking;
mod undoing;

use std::{
    collections::BTreeMap,
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
};

use reinsman_snapshot::{
    Directory, Look, Manner, Plan, Scope, SnapshotId, Snapshots, Span, USUAL_BUDGET, Unrestored,
};
use tempfile::TempDir;

struct Rig {
    top: TempDir,
    snapshots: Snapshots,
    directory: Directory,
}

impl Rig {
    fn new(scope: Scope) -> Self {
        Self::with_budget(scope, USUAL_BUDGET)
    }

    fn with_budget(scope: Scope, budget: u64) -> Self {
        let top = tempfile::tempdir().expect("a temporary folder");
        let snapshots = Snapshots::new(&top.path().join("data"), budget);
        let directory = Directory { path: top.path().join("work"), scope, owner: "agent".into() };
        fs::create_dir(&directory.path).expect("a new folder");
        Self { top, snapshots, directory }
    }

    /// As a new process would find it.
    fn reopen(&mut self) {
        self.snapshots = self.snapshots.moved_to(&self.top.path().join("data"));
    }

    fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.directory.path.join(path)
    }

    fn write(&self, path: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path(path);
        fs::create_dir_all(path.with_file_name("")).and_then(|()| fs::write(path, bytes)).expect("a file");
    }

    fn sh(&self, script: &str) -> String {
        let mut shell = Command::new("bash");
        shell.args(["-ec", script]).current_dir(&self.directory.path).env("HOME", self.top.path());
        let identity = ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_NAME", "GIT_COMMITTER_EMAIL"];
        let done = shell.envs(identity.map(|name| (name, "test"))).output().expect("bash runs");
        assert!(done.status.success(), "{script}: {}", String::from_utf8_lossy(&done.stderr));
        String::from_utf8_lossy(&done.stdout).trim_end().to_owned()
    }

    fn take(&self) -> SnapshotId {
        self.snapshots.take(&self.directory, Look::Quick).expect("a snapshot")
    }

    fn span(&self, script: &str) -> Span {
        let before = self.take();
        self.sh(script);
        Span { before, after: self.take() }
    }

    fn restore(&self, id: SnapshotId) -> Vec<Unrestored> {
        self.snapshots.restore(&self.directory, id, None).expect("a restoration")
    }

    fn undo(&self, spans: &[Span], manner: Manner) -> Plan {
        let found = self.take();
        let plan = self.snapshots.plan(spans, found, manner).expect("a plan");
        assert_eq!(
            self.snapshots.restore(&self.directory, plan.target, Some(found)).expect("a restoration"),
            []
        );
        plan
    }

    fn changes(&self, Span { before, after }: Span) -> Vec<String> {
        let changes = self.snapshots.diff(before, after).expect("a comparison").into_iter();
        let shown = changes.filter(|change| !change.is_folder || change.files.is_some());
        shown
            .map(|it| {
                format!("{:?} {}{}", it.kind, it.path.display(), if it.files.is_some() { "/" } else { "" })
            })
            .collect()
    }

    fn database(&self) -> PathBuf {
        self.top.path().join("data/snapshots/objects.db")
    }
}

/// Each path's mode, and its bytes or its link's target.
fn look(dir: &Path) -> BTreeMap<PathBuf, (u32, Vec<u8>)> {
    let mut seen = BTreeMap::new();
    for item in fs::read_dir(dir).expect("a folder").flatten() {
        let about = item.metadata().expect("it exists");
        let name = PathBuf::from(item.file_name());
        let target = fs::read_link(item.path()).map(|target| target.into_os_string().into_encoded_bytes());
        let bytes = target.or(fs::read(item.path())).unwrap_or_default();
        seen.insert(name.clone(), (about.permissions().mode(), bytes));
        if about.is_dir() {
            seen.extend(look(&item.path()).into_iter().map(|(path, state)| (name.join(path), state)));
        }
    }
    seen
}

fn noise(seed: u64, bytes: usize) -> Vec<u8> {
    let mut noise = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut noise);
    noise
}
