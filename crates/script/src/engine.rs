//! The process that runs one script. Nothing that it says is trusted.

use std::{
    fs::File,
    io::{self, Write},
    os::{fd::AsRawFd, unix::process::ExitStatusExt},
    process::{ExitStatus, Stdio},
    sync::OnceLock,
    time::Duration,
};

use reinsman_protocol::{ScriptProgram, ScriptProgress, ScriptRequest, from_json, json_depth, json_excess};
use rustix::{
    fs::{MemfdFlags, memfd_create},
    process::Signal,
};
use serde::Serialize;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout, Command},
    time::timeout,
};

/// Packed only in a build for size.
static EMBEDDED: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/reinsman-engine.embedded"));

/// Of processor time, in a script's whole life. Waiting for answers takes none.
const MAX_SECONDS: u64 = 5;
const MAX_MIB: u64 = 64;
const MAX_REPORT_MIB: u64 = 16;
/// What it asks for in its whole life, all of which is logged.
const MAX_REPORTED_MIB: usize = 32;
/// In one report. Each takes far more memory here than as text.
const MAX_VALUES: usize = 100_000;
/// Well below what a log can be read back with.
const MAX_NESTING: usize = 64;
/// Only an engine that has stopped without using the processor takes this long.
const PATIENCE: Duration = Duration::from_secs(300);
/// The status with which the engine is told to end if it has no memory left to report with.
const OUT_OF_MEMORY: i32 = 3;

pub(crate) struct Engine {
    process: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    reported: usize,
}

impl Engine {
    /// Runs the program until it first waits.
    pub(crate) async fn start(program: &ScriptProgram) -> Result<(Self, ScriptProgress), String> {
        let engine = Self::spawn().map_err(|error| format!("its engine could not be started: {error}"))?;
        let ScriptProgram { kind, source } = program;
        engine
            .send(&json!({ "kind": kind, "source": source, "most_requests": ScriptProgram::MAX_REQUESTS }))
            .await
    }

    pub(crate) async fn send(mut self, message: &impl Serialize) -> Result<(Self, ScriptProgress), String> {
        let line = format!("{}\n", json!(message));
        let report =
            timeout(PATIENCE, self.exchange(&line)).await.map_err(|_| "its engine stopped answering")??;
        self.reported += report.len();
        if self.reported > MAX_REPORTED_MIB << 20 {
            return Err(format!("it asked for more than {MAX_REPORTED_MIB} MiB in all"));
        }
        if json_excess(&report, usize::MAX, MAX_VALUES).is_some() {
            return Err(format!("it asked for more than {MAX_VALUES} values at once"));
        }
        let made: ScriptProgress =
            from_json(&report).map_err(|error| format!("its requests cannot be read: {error}"))?;
        let is_too_deep = |request: &ScriptRequest| match request {
            ScriptRequest::Call { input: object, .. } | ScriptRequest::Agent { options: object, .. } => {
                object.values().any(|value| json_depth(value) >= MAX_NESTING)
            }
            ScriptRequest::Phase { .. } => false,
        };
        if made.requests.iter().any(is_too_deep) {
            return Err(format!("an input is nested more than {MAX_NESTING} deep"));
        }
        Ok((self, made))
    }

    async fn exchange(&mut self, line: &str) -> Result<Vec<u8>, String> {
        let mut report = Vec::new();
        // Either fails only if the engine has ended, and its status says more.
        if self.input.write_all(line.as_bytes()).await.is_ok() {
            (&mut self.output).take(MAX_REPORT_MIB << 20).read_until(b'\n', &mut report).await.ok();
        }
        match report.last() {
            Some(b'\n') => Ok(report),
            _ if report.len() as u64 == MAX_REPORT_MIB << 20 => {
                Err(format!("it asked for or returned more than {MAX_REPORT_MIB} MiB at once"))
            }
            _ => Err(self.process.wait().await.map_or_else(|error| error.to_string(), why_it_ended)),
        }
    }

    fn spawn() -> io::Result<Self> {
        let mut command = Command::new(format!("/proc/self/fd/{}", executable()?.as_raw_fd()));
        command.arg0("reinsman-engine").args([MAX_SECONDS, MAX_MIB].map(|limit| limit.to_string()));
        command.arg(OUT_OF_MEMORY.to_string());
        command.env_clear().env("TZ", "UTC0").current_dir("/");
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        // A group of its own keeps the terminal's Ctrl-C away.
        let mut process = command.process_group(0).kill_on_drop(true).spawn()?;
        let input = process.stdin.take().expect("it was piped");
        let output = BufReader::new(process.stdout.take().expect("it was piped"));
        Ok(Self { process, input, output, reported: 0 })
    }
}

/// It is kept in memory, where no sandbox can change it and no `noexec` mount applies.
fn executable() -> io::Result<&'static File> {
    static EXECUTABLE: OnceLock<File> = OnceLock::new();
    if let Some(file) = EXECUTABLE.get() {
        return Ok(file);
    }
    // Linux before 6.3 does not know the flag, and a later one may be set to ask for it.
    let create = |flags| memfd_create("reinsman-engine", MemfdFlags::CLOEXEC | flags);
    let mut file = File::from(create(MemfdFlags::EXEC).or_else(|_| create(MemfdFlags::empty()))?);
    match EMBEDDED.starts_with(b"\x7fELF") {
        true => file.write_all(EMBEDDED)?,
        false => zstd::stream::copy_decode(EMBEDDED, &mut file)?,
    }
    Ok(EXECUTABLE.get_or_init(|| file))
}

fn why_it_ended(status: ExitStatus) -> String {
    if status.signal() == Some(Signal::XCPU.as_raw()) {
        format!("it used its {MAX_SECONDS} seconds of processor time")
    } else if status.code() == Some(OUT_OF_MEMORY) {
        format!("it used its {MAX_MIB} MiB of memory")
    } else {
        format!("its engine ended ({status})")
    }
}
