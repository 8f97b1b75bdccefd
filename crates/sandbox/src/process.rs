//! A program that the brain itself runs in a sandbox.

use std::io;

use tokio::io::AsyncReadExt;

use crate::Pipe;

/// The most bytes of each stream that an [`Output`] keeps.
const KEPT: usize = 1 << 20;

/// Dropping it kills the program and its descendants. Take a stream to use it; drop `stdin` to close it.
pub struct Process {
    pub stdin: Option<Pipe>,
    pub stdout: Option<Pipe>,
    /// A program blocks once nobody reads this, and fails to write once it is dropped.
    pub stderr: Option<Pipe>,
    status: Pipe,
    code: Vec<u8>,
}

/// How a program ended, with the last MiB of each of its streams.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
}

impl Process {
    pub(crate) fn new([stdin, stdout, stderr, status]: [Pipe; 4]) -> Self {
        Self { stdin: Some(stdin), stdout: Some(stdout), stderr: Some(stderr), status, code: Vec::new() }
    }

    /// The exit code, or 128 plus the signal. It is safe to cancel and to call again.
    pub async fn wait(&mut self) -> io::Result<i32> {
        (&mut self.status).take(16).read_to_end(&mut self.code).await?;
        Ok(serde_json::from_slice(&self.code)?)
    }

    pub(crate) async fn output(mut self) -> io::Result<Output> {
        self.stdin = None;
        let stdout = tail(self.stdout.take());
        let stderr = tail(self.stderr.take());
        let (code, stdout, stderr) = tokio::try_join!(self.wait(), stdout, stderr)?;
        Ok(Output { code, stdout, stderr })
    }
}

async fn tail(pipe: Option<Pipe>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let Some(mut pipe) = pipe else { return Ok(bytes) };
    while (&mut pipe).take(KEPT as u64).read_to_end(&mut bytes).await? > 0 {
        bytes.drain(..bytes.len().saturating_sub(KEPT));
    }
    Ok(bytes)
}
