//! What a brain asks for itself, not for a model: processes, listings and files. None outlives its connection.

use std::{
    collections::VecDeque,
    fs::{self, File, Metadata},
    io::{self, BufReader, Read, Write},
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::{Component, Path, PathBuf},
    process::{Child, Stdio},
    sync::{Arc, mpsc},
};

use reinsman_hand::{Command, FileInfo, Listing, MAX_LISTED, Setup, Stream, frame::MAX_PIECE};
use rustix::fs::{CWD, Mode, OFlags, openat};

use crate::{background, children, context, tools, tree::Tree};

pub(crate) fn spawn(setup: &Setup, command: &Command, stdio: [Stream; 3], status: Stream) {
    let (exited, exit) = mpsc::channel();
    let mut child = match start(setup, command, exited) {
        Ok(child) => child,
        Err(error) => {
            stdio.iter().for_each(|stream| stream.end(Ok(())));
            return status.end(Err(error));
        }
    };
    let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
    let (Some(input), Some(output), Some(errors)) = pipes else { unreachable!("all three are piped") };
    let [stdin, stdout, stderr] = stdio;
    let child = Arc::new(child);
    let status = Arc::new(status);
    let watched = child.clone();
    let leash = status.clone();
    let report = status.clone();
    let attend = || {
        background(move || drop(pour(&stdin, input)))?;
        background(move || stdout.end(pour(output, &stdout)))?;
        background(move || stderr.end(pour(errors, &stderr)))?;
        background(move || {
            // Nothing is ever sent this way, so the read ends when the brain lets go.
            let _ = pour(&*leash, io::sink());
            children::kill(&watched);
        })?;
        background(move || {
            let code = exit.recv().map_err(io::Error::other);
            report.end(code.and_then(|code| (&*report).write_all(code.to_string().as_bytes())));
        })
    };
    if let Err(error) = attend() {
        children::kill(&child);
        status.end(Err(context("too many processes are running", error)));
    }
}

fn start(setup: &Setup, command: &Command, exited: mpsc::Sender<i32>) -> io::Result<Child> {
    let (program, arguments) =
        command.argv.split_first().ok_or_else(|| io::Error::other("no program to run"))?;
    let mut process = children::command(setup, program);
    process.args(arguments).envs(command.env.iter().cloned());
    process.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    if let Some(cwd) = &command.cwd {
        process.current_dir(setup.workdir.join(cwd));
    }
    let on_exit = move |code| {
        let _ = exited.send(code);
    };
    children::spawn(&mut process, on_exit).map_err(|error| context(program, error))
}

pub(crate) fn list(dir: PathBuf, reply: Stream) {
    answer(dir, reply, |dir, mut reply| {
        open_without_links(dir)?;
        let mut files = Vec::new();
        let mut pending = VecDeque::from([PathBuf::new()]);
        while let Some(folder) = pending.pop_front() {
            for entry in fs::read_dir(dir.join(&folder)).into_iter().flatten().flatten() {
                match entry.metadata() {
                    _ if files.len() > MAX_LISTED => pending.clear(),
                    Ok(found) if found.is_dir() => pending.push_back(folder.join(entry.file_name())),
                    Ok(found) if found.is_file() => {
                        files.push(describe(folder.join(entry.file_name()), &found))
                    }
                    _ => {}
                }
            }
        }
        let is_cut = files.len() > MAX_LISTED;
        files.sort_by_cached_key(|file| (file.path.matches('/').count(), file.path.clone()));
        files.truncate(MAX_LISTED);
        reply.write_all(&serde_json::to_vec(&Listing { files, is_cut })?)
    });
}

fn describe(exact: PathBuf, found: &Metadata) -> FileInfo {
    let nanoseconds = |seconds: i64, rest| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
    FileInfo {
        path: FileInfo::shown(&exact),
        exact: exact.to_str().is_none().then(|| exact.into()),
        size: found.len(),
        mtime: nanoseconds(found.mtime(), found.mtime_nsec()),
        ctime: nanoseconds(found.ctime(), found.ctime_nsec()),
    }
}

pub(crate) fn read(path: PathBuf, reply: Stream) {
    answer(path, reply, |path, reply| {
        let file = File::from(open_without_links(path)?);
        // A file that keeps growing must not be read for ever.
        let size = tools::regular_size(&file)?;
        pour(file.take(size), reply)
    });
}

pub(crate) fn activity(reply: Stream) {
    let _ = background(move || reply.end((&reply).write_all(&Tree::read().activity().to_le_bytes())));
}

pub(crate) fn send(text: String, reply: Stream) {
    let _ = background(move || reply.end((&reply).write_all(text.as_bytes())));
}

fn answer(path: PathBuf, reply: Stream, work: fn(&Path, &Stream) -> io::Result<()>) {
    // Without a thread the stream is dropped, which the brain reads as an error.
    let _ =
        background(move || reply.end(work(&path, &reply).map_err(|error| context(path.display(), error))));
}

fn open_without_links(path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let mut names = path.components().map(Component::as_os_str).peekable();
    let mut at = openat(CWD, "/", flags, Mode::empty())?;
    while let Some(name) = names.next() {
        let flags = if names.peek().is_some() { flags | OFlags::PATH | OFlags::DIRECTORY } else { flags };
        at = openat(&at, name, flags, Mode::empty())?;
    }
    Ok(at)
}

pub(crate) fn pour(from: impl Read, mut to: impl Write) -> io::Result<()> {
    io::copy(&mut BufReader::with_capacity(MAX_PIECE, from), &mut to).map(drop)
}
