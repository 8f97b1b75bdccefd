use std::{fs, os::unix::fs::symlink};

use reinsman_eval::Suite;
use tempfile::TempDir;

const TASK: &str = "prompt = \"\"\"\nΓράψε\n文件\"\"\"\nchecks = ['true']\n";

fn suite(manifest: impl AsRef<[u8]>) -> TempDir {
    let root = tempfile::tempdir().unwrap();
    fs::create_dir_all(root.path().join("one/files")).unwrap();
    fs::write(root.path().join("one/task.toml"), manifest).unwrap();
    root
}

fn fingerprint(root: &TempDir) -> String {
    Suite::load(root.path(), &[]).unwrap().tasks.remove(0).fingerprint
}

fn refusal(root: &TempDir) -> String {
    Suite::load(root.path(), &[]).unwrap_err().to_string()
}

#[test]
fn a_task_is_the_same_however_it_was_saved() {
    let windows = format!("\u{feff}# A comment.\n{TASK}").replace('\n', "\r\n");
    let wide = Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes));
    assert_eq!(
        [fingerprint(&suite(windows)), fingerprint(&suite(wide))],
        [(); 2].map(|()| fingerprint(&suite(TASK)))
    );
}

#[test]
fn a_task_changes_with_its_files_and_checks_but_not_its_solution() {
    let root = suite(TASK);
    let changes = ["files", "checks", "solution"].map(|part| {
        let (before, folder) = (fingerprint(&root), root.path().join("one").join(part));
        fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join("a"), "text")).unwrap();
        fingerprint(&root) != before
    });
    assert_eq!(changes, [true, true, false]);
}

#[test]
fn a_bad_task_is_refused_with_its_path_and_the_cause() {
    for (manifest, cause) in [
        ("prompt = 'go'", "needs `checks`"),
        ("prompt = ' '\nchecks = ['true']", "prompt is empty"),
        ("prompt = 'go'\ncheck = ['true']", "unknown field `check`"),
        ("prompt = 'go'\nchecks = ['']", "would always pass"),
        ("prompt = 'go'\nchecks = 'true'", "line 2"),
        ("prompt = 'go'\nrubric = 'r'\npass_threshold = nan", "from 0 to 10"),
        ("prompt = 'go'\nchecks = ['true']\npass_threshold = 5", "needs a `rubric`"),
        ("prompt = 'go'\nchecks = ['true']\ntimeout_seconds = 0", "nonzero"),
    ] {
        let refusal = refusal(&suite(manifest));
        assert!(refusal.contains("one/task.toml") && refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn no_folder_is_passed_over_in_silence() {
    let root = suite(TASK);
    [".git", "_shared"].iter().for_each(|name| fs::create_dir(root.path().join(name)).unwrap());
    assert_eq!(Suite::load(root.path(), &[]).unwrap().tasks.len(), 1);
    assert!(Suite::load(root.path(), &["two".into()]).unwrap_err().to_string().contains("no task \"two\""));
    fs::create_dir(root.path().join("two")).unwrap();
    assert!(refusal(&root).contains("two/task.toml"));
}

#[test]
fn starting_files_may_not_hold_the_task() {
    let root = suite(TASK);
    let files = root.path().join("one/files");
    fs::remove_dir(&files).and_then(|()| symlink("..", &files)).unwrap();
    assert!(refusal(&root).contains("holds the task itself"));
}
