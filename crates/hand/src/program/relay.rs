//! Joins standard input and output to a hand's socket, for a brain that can only run commands where the hand is.

use std::{
    env,
    fs::File,
    io::{self, Read, Write},
    os::{fd::AsFd, unix::net::UnixStream},
    path::Path,
    process, thread,
    time::{Duration, Instant},
};

use reinsman_hand::{RELAY_MARK, Relayed, frame::MAX_PIECE};

use crate::background;

pub(crate) fn run(socket: &Path, deadline: Duration) -> io::Result<()> {
    let began = Instant::now();
    let stream = loop {
        match UnixStream::connect(socket) {
            Err(_) if began.elapsed() < deadline => thread::sleep(Duration::from_millis(5)),
            outcome => break outcome.ok(),
        }
    };
    // The standard handles would wait for the ends of lines.
    let input = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut output = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    let env =
        env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
    let relayed = stream.is_some().then(|| Relayed { env: env.collect() });
    output.write_all(format!("\n{RELAY_MARK}{}\n", serde_json::to_string(&relayed)?).as_bytes())?;
    let Some(stream) = stream else { return Ok(()) };
    let upward = stream.try_clone()?;
    background(move || {
        let _ = pass(input, upward);
        process::exit(0)
    })?;
    pass(stream, output)
}

/// `io::copy` would splice, which keeps a pipe locked while it waits for the socket.
fn pass(mut from: impl Read, mut to: impl Write) -> io::Result<()> {
    let mut buffer = vec![0; MAX_PIECE];
    loop {
        match from.read(&mut buffer)? {
            0 => return Ok(()),
            count => to.write_all(&buffer[..count])?,
        }
    }
}
