//! `!command`: the user's own command, on their machine and outside the sandbox.

use std::{env, io, path::Path, process::Stdio};

use anyhow::{Context, Result};
use tokio::{
    net::unix::pipe::Receiver,
    process::Command,
    signal::unix::{SignalKind, signal},
};

use crate::terminal::{hint, note};

/// How much of the end of its output the model is given.
const TOLD_BYTES: usize = 20_000;
/// A longer line is shown in pieces.
const LINE_BYTES: usize = 16_000;

/// Shows the output as it comes, and gives a note about it for the model.
pub(super) async fn run(command: &str, directory: &Path) -> Result<String> {
    let shell = env::var_os("SHELL").filter(|shell| !shell.is_empty()).unwrap_or("sh".into());
    let mut interrupts = signal(SignalKind::interrupt())?;
    let (reader, writer) = io::pipe()?;
    let reader = Receiver::from_owned_fd(reader.into())?;
    let mut child = Command::new(&shell)
        .args(["-c", command])
        .current_dir(directory)
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()
        .with_context(|| format!("cannot start {}", shell.display()))?;
    let (mut output, mut is_open, mut is_interrupted) = (Output::default(), true, false);
    let mut bytes = vec![0; 1 << 20];
    let status = loop {
        tokio::select! {
            // The command has had the first Ctrl-C from the terminal.
            _ = interrupts.recv() => if std::mem::replace(&mut is_interrupted, true) {
                child.start_kill()?;
            },
            status = child.wait() => break status?,
            _ = reader.readable(), if is_open => match reader.try_read(&mut bytes) {
                Ok(0) => is_open = false,
                read => output.add(&bytes[..read.unwrap_or(0)]),
            },
        }
    };
    // A job that it left may hold the pipe open for ever, so this takes only what is there.
    let length = rustix::io::read(&reader, &mut bytes[..]).unwrap_or(0);
    output.add(&bytes[..length]);
    output.show(output.unshown.len());
    let ended = if status.success() { String::new() } else { format!("It ended with {status}. ") };
    hint(&format!("{ended}The model gets this with your next message."));
    let cut = if output.is_cut { "[the start is left out]\n" } else { "" };
    let Output { told, .. } = output;
    Ok(format!("The user ran this outside your sandbox. {ended}\n<shell>\n$ {command}\n{cut}{told}</shell>"))
}

#[derive(Default)]
struct Output {
    unshown: Vec<u8>,
    told: String,
    is_cut: bool,
}

impl Output {
    fn add(&mut self, bytes: &[u8]) {
        self.unshown.extend(bytes);
        match self.unshown.iter().rposition(|byte| *byte == b'\n') {
            Some(end) => self.show(end + 1),
            None if self.unshown.len() > LINE_BYTES => self.show(self.unshown.len()),
            None => {}
        }
    }

    fn show(&mut self, length: usize) {
        for line in String::from_utf8_lossy(self.unshown.drain(..length).as_slice()).lines() {
            note(format!("  {line}"));
            self.told.extend([line, "\n"]);
        }
        let excess = self.told.ceil_char_boundary(self.told.len().saturating_sub(TOLD_BYTES));
        self.is_cut |= excess > 0;
        self.told.drain(..excess);
    }
}
