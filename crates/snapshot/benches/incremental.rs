//! What a snapshot of 20,000 files costs when one has changed, beside `git status` on the same tree.
//!
//! cargo bench -p reinsman-snapshot

use std::{
    collections::HashSet,
    error::Error,
    fs, iter,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use reinsman_snapshot::{Scope, Snapshots};

const FILES: usize = 20_000;
const ROUNDS: usize = 51;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let (root, mut dice) = (tempfile::tempdir()?, fastrand::Rng::with_seed(1));
    let (work, data) = (root.path().join("work"), root.path().join("data"));
    let path = |number: usize| work.join(format!("{}/{}/file-{number}.txt", number / 1000, number / 20));
    (0..FILES).try_for_each(|number| write(path(number), &mut dice))?;
    fs::write(work.join(".gitignore"), "target/\nnode_modules/\n*.log\n")?;
    // Git reads a file again for as long as it is no older than the index.
    std::thread::sleep(Duration::from_secs(2));
    for command in ["init", "add .", "-c user.name=bench -c user.email=bench -c gc.auto=0 commit -m all"] {
        git(&work, command)?;
    }

    let (snapshots, mut seen) = (Snapshots::new(&data), HashSet::new());
    let (first, first_ms) = timed(|| Ok(snapshots.take(&work, Scope::Users)?))?;
    snapshots.objects(first.id, &mut seen)?;
    let (mut ours, mut theirs, mut added) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        write(path(dice.usize(..FILES)), &mut dice)?;
        let (taken, ms) = timed(|| Ok(snapshots.take(&work, Scope::Users)?))?;
        ours.push(ms);
        theirs.push(timed(|| git(&work, "status --porcelain"))?.1);
        let new = snapshots.objects(taken.id, &mut seen)?.into_iter();
        added.push(new.map(|id| Ok(snapshots.object(id)?.len())).sum::<Result<usize>>()? as f64 / 1000.0);
    }
    println!("the first snapshot  {first_ms:7.1} ms");
    for (name, mut values, unit) in
        [("a later one", ours, "ms"), ("git status", theirs, "ms"), ("added", added, "KB")]
    {
        values.sort_by(f64::total_cmp);
        let (least, median, most) = (values[0], values[ROUNDS / 2], values[ROUNDS - 1]);
        println!("{name:18}  {median:7.1} {unit} in the median, from {least:.1} to {most:.1}");
    }
    Ok(())
}

fn write(path: PathBuf, dice: &mut fastrand::Rng) -> Result<()> {
    fs::create_dir_all(path.parent().ok_or("a file is in a folder")?)?;
    Ok(fs::write(path, String::from_iter(iter::repeat_with(|| dice.alphanumeric()).take(2000)))?)
}

fn git(directory: &Path, words: &str) -> Result<()> {
    let output = Command::new("git").args(words.split(' ')).current_dir(directory).output()?;
    if output.status.success() { Ok(()) } else { Err(String::from_utf8_lossy(&output.stderr).into()) }
}

fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(T, f64)> {
    let start = Instant::now();
    Ok((work()?, start.elapsed().as_secs_f64() * 1000.0))
}
