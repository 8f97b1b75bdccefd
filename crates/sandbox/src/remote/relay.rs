//! A command whose standard streams lead to a hand.

use std::{io, time::Duration};

use reinsman_hand::{RELAY_MARK, Relayed};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStderr, ChildStdin, ChildStdout, Command},
    time::timeout,
};

use super::program;
use crate::{
    Error,
    link::{Transport, WELCOME_TIME, read_welcome},
};

/// Long enough to send the hand over a slow line.
const OPEN_TIME: Duration = Duration::from_secs(120);

/// The most that is read of a login script's chatter with the relay's first line, and of complaints.
const MAX_TEXT: u64 = 1 << 20;

pub(super) struct Relay {
    /// What the image or the host gives a command.
    pub(super) env: Vec<(String, String)>,
    child: Child,
    reader: BufReader<ChildStdout>,
    writer: ChildStdin,
}

impl Relay {
    /// Runs the command with `input` ahead of all else. `None` if it finds that no hand listens.
    pub(super) async fn open(mut command: Command, input: &[u8]) -> Result<Option<Self>, Error> {
        let mut child = program::spawn(&mut command)?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(mut writer), Some(reader), Some(errors)) = pipes else {
            unreachable!("all three are piped")
        };
        let mut reader = BufReader::new(reader);
        let complaints = reinsman_task::spawn(complaints(errors));
        let opening = async { tokio::try_join!(writer.write_all(input), first_line(&mut reader)) };
        match timeout(OPEN_TIME, opening).await {
            Ok(Ok(((), relayed))) => Ok(relayed.map(|Relayed { env }| Self { env, child, reader, writer })),
            Ok(Err(error)) => {
                drop(writer);
                let said = timeout(Duration::from_secs(5), complaints).await.ok().and_then(Result::ok);
                let said = said.filter(|said| !said.trim().is_empty()).unwrap_or_else(|| error.to_string());
                Err(program::explain(&command, &said))
            }
            Err(_) => Err(program::explain(&command, "the hand did not answer")),
        }
    }

    /// The connection, and the process that carries it.
    pub(super) async fn greet(self, greeting: &[u8], provisioned: bool) -> Result<(Transport, Child), Error> {
        let Self { child, mut reader, mut writer, .. } = self;
        let exchange = async {
            writer.write_all(greeting).await?;
            read_welcome(&mut reader).await
        };
        let id = timeout(WELCOME_TIME, exchange).await.map_err(io::Error::from)??;
        Ok((
            Transport { id, reader: Box::pin(reader), writer: Box::pin(writer), proxy: None, provisioned },
            child,
        ))
    }
}

async fn first_line(reader: &mut BufReader<ChildStdout>) -> io::Result<Option<Relayed>> {
    let mut reader = reader.take(MAX_TEXT);
    let mut line = Vec::new();
    while reader.read_until(b'\n', &mut line).await? > 0 {
        if let Some(json) = line.strip_prefix(RELAY_MARK.as_bytes()) {
            return Ok(serde_json::from_slice(json)?);
        }
        line.clear();
    }
    Err(io::Error::other("it ended before the hand answered"))
}

async fn complaints(mut errors: ChildStderr) -> String {
    let mut text = Vec::new();
    // What has come so far is all that there is to tell.
    let _ = (&mut errors).take(MAX_TEXT).read_to_end(&mut text).await;
    let _ = tokio::io::copy(&mut errors, &mut tokio::io::sink()).await;
    String::from_utf8_lossy(&text).into()
}
