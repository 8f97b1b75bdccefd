//! A server that is a command. It runs in a sandbox of its own, which the agent's cannot see.

use std::{
    fs, io,
    path::Path,
    pin::Pin,
    sync::{Arc, Weak},
    task::{Context, Poll},
    time::Duration,
};

use reinsman_connectors::{McpClient, McpCommand, parse_env_file};
use reinsman_egress::Gate;
use reinsman_protocol::{Place, Session, SessionId};
use reinsman_sandbox::{Backend, Command, Mount, Pipe, Process, Workspace};
use reinsman_task::spawn_blocking;
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, BufReader, ReadBuf},
    sync::watch,
    time::timeout,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::view::{Project, ServerView};
use crate::{AgentTimes, Live, sandbox};

/// How long a server whose input is closed has to save its state and exit.
const EXIT_TIME: Duration = Duration::from_secs(1);
const KEPT_LINES: usize = 12;
const MAX_LINE_BYTES: usize = 300;

#[derive(Clone)]
pub(super) struct LocalServer {
    pub client: McpClient,
    pub sandbox: SessionId,
    report: watch::Receiver<Report>,
}

/// How its latest process has fared.
#[derive(Default)]
struct Report {
    /// The end of its standard error, without its secrets.
    lines: Vec<String>,
    is_running: bool,
    has_hung_up: bool,
    /// For a server that may have failed for lack of the project's files.
    advice: &'static str,
}

pub(super) struct Launcher {
    pub live: Weak<Live>,
    pub session: Session,
    pub gate: Gate,
    pub name: String,
    pub entry: McpCommand,
}

impl LocalServer {
    /// It starts on first use.
    pub(super) fn new(launcher: Launcher) -> Self {
        let (sandbox, launcher) = (SessionId::random(), Arc::new(launcher));
        let (reporter, report) = watch::channel(Report::default());
        let client = McpClient::stdio(move || launcher.clone().start(sandbox, reporter.clone()));
        Self { client, sandbox, report }
    }

    pub(super) fn has_hung_up(&self) -> bool {
        self.report.borrow().has_hung_up
    }

    /// What to add to the news of its failure.
    pub(super) async fn last_words(&self) -> String {
        let mut report = self.report.clone();
        timeout(EXIT_TIME, report.wait_for(|report| !report.is_running)).await.map(drop).ok();
        let lines = &report.borrow().lines;
        if lines.is_empty() { String::new() } else { format!(". Its last words:\n{}", lines.join("\n")) }
    }

    /// What to add if it failed to start.
    pub(super) fn advice(&self) -> &'static str {
        self.report.borrow().advice
    }

    /// Closes its input, waits for it to exit, and gives the id of its sandbox.
    pub(super) async fn stop(self) -> SessionId {
        let Self { client, sandbox, mut report } = self;
        drop(client);
        timeout(EXIT_TIME, report.wait_for(|report| !report.is_running)).await.map(drop).ok();
        sandbox
    }
}

impl Launcher {
    async fn start(
        self: Arc<Self>,
        id: SessionId,
        reporter: watch::Sender<Report>,
    ) -> io::Result<(Output, Pipe)> {
        reporter.send_replace(Report::default());
        let live = self.live.upgrade().ok_or_else(|| io::Error::other("the agent is closed"))?;
        let (services, session) = (&live.services, &self.session);
        let (launcher, owner) = (self.clone(), live.clone());
        let (view, secrets) = spawn_blocking(move || launcher.view(&owner)).await??;
        let mut spec =
            sandbox::spec(id, &session.place, self.gate.clone()).await.map_err(io::Error::other)?;
        view.home.iter().try_for_each(|home| live.open_doors_to_server(&mut spec, home))?;
        spec.mounts.extend(view.mounts);
        spec.works_for = session.id;
        match (view.project, &session.place) {
            (Project::Copied | Project::Hidden, _) => spec.workspace = Workspace::CopyOf(view.top),
            (_, Place::Directory(directory)) => {
                live.periods.begin(directory)?;
                spec.protected = services.protection(session).await?.paths;
            }
            (_, Place::DirectoryCopy(directory)) if services.sandboxes.backend() != Backend::None => {
                let host = services.sandboxes.session_dir(session.id).join("workspace");
                spec.mounts.push(Mount { host, inside: directory.clone(), writable: true });
            }
            _ => {}
        }
        let hand = services.sandboxes.open(&spec, 0).await.map_err(io::Error::other)?;
        let advice = match view.project {
            Project::Shared => "",
            Project::AsData | Project::Hidden => {
                "\nIt has secrets, so it does not start in the project. If its program is there, add \"cwd\": \".\""
            }
            Project::Copied => {
                "\nIts copy of the project lacks what was changed while an agent worked, until you save that again"
            }
        };
        reporter.send_modify(|report| (report.is_running, report.advice) = (true, advice));
        Ok(attend(hand.spawn(view.command), secrets, reporter))
    }

    /// Also gives its secrets.
    fn view(&self, live: &Live) -> io::Result<(ServerView, Vec<String>)> {
        let (Place::Directory(directory) | Place::DirectoryCopy(directory)) = &self.session.place else {
            return Err(io::Error::other("a command runs only for a session in a directory"));
        };
        let sandboxes = &live.services.sandboxes;
        let mut entry = self.entry.clone();
        if let Some(file) = &self.entry.env_file {
            for (name, value) in read_env_file(&directory.join(file), sandboxes.data_dir())? {
                entry.secrets.push(value.clone());
                entry.env.entry(name).or_insert(value);
            }
        }
        if sandboxes.backend() == Backend::None {
            let command = Command {
                argv: entry.words,
                env: entry.env.into_iter().collect(),
                cwd: entry.cwd.map(Into::into),
            };
            let view = ServerView {
                project: Project::Shared,
                top: directory.clone(),
                home: None,
                mounts: Vec::new(),
                command,
            };
            return Ok((view, entry.secrets));
        }
        let added = live.owner.doors.directories.iter().filter(|added| added.is_writable);
        let added = Vec::from_iter(added.map(|added| Path::new(&added.path)));
        let view = ServerView::new(&self.name, &entry, directory, &added, sandboxes.data_dir())?;
        if view.project == Project::Copied {
            tracing::warn!(
                "the MCP server {} has secrets and runs code of the project, so it works in a copy that has none of \
                 the agent's changes; \"trustProject\": true lifts that",
                self.name
            );
        }
        Ok((view, entry.secrets))
    }
}

fn read_env_file(path: &Path, data_dir: &Path) -> io::Result<Vec<(String, String)>> {
    let failed = |why: String| io::Error::other(format!("its envFile {}: {why}", path.display()));
    let read =
        || if path.is_file() { fs::read(path) } else { Err(io::Error::other("there is no such file")) };
    let bytes =
        AgentTimes::read_unless_agents(data_dir, path, read)?.map_err(|error| failed(error.to_string()))?;
    parse_env_file(&encoding_rs::UTF_8.decode(&bytes).0).map_err(failed)
}

/// Gives a server's output and input, and reports on it until it exits or its output is dropped.
fn attend(mut process: Process, mut secrets: Vec<String>, reporter: watch::Sender<Report>) -> (Output, Pipe) {
    let [stdin, stdout, stderr] = [&mut process.stdin, &mut process.stdout, &mut process.stderr]
        .map(|pipe| pipe.take().expect("a new process has all its streams"));
    let dropped = CancellationToken::new();
    let output = Output { stdout, reporter: reporter.clone(), _guard: dropped.clone().drop_guard() };
    // They are looked for a line at a time, the longest first. A shorter one is in most lines by chance.
    secrets =
        secrets.iter().flat_map(|secret| secret.lines()).filter(|it| it.len() >= 4).map(Into::into).collect();
    secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
    reinsman_task::spawn(async move {
        let note = |line: &str| {
            let line =
                secrets.iter().fold(line.trim_end().to_owned(), |line, secret| line.replace(secret, "***"));
            reporter.send_modify(|Report { lines, .. }| {
                lines.extend(
                    (!line.is_empty()).then(|| line[..line.floor_char_boundary(MAX_LINE_BYTES)].to_owned()),
                );
                lines.drain(..lines.len().saturating_sub(KEPT_LINES));
            });
        };
        let listen = async {
            let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
            while let Ok(1..) = (&mut stderr).take(1 << 16).read_until(b'\n', &mut line).await {
                note(&String::from_utf8_lossy(&line));
                line.clear();
            }
            match process.wait().await {
                Ok(code) => note(&format!("(exit status {code})")),
                Err(error) => note(&error.to_string()),
            }
        };
        tokio::select! {
            () = listen => {}
            () = async { dropped.cancelled().await; tokio::time::sleep(EXIT_TIME).await } => {}
        }
        reporter.send_modify(|report| report.is_running = false);
        // A launcher may have exited and left the server running.
        dropped.cancelled().await;
    });
    (output, stdin)
}

/// The process is ended soon after this is dropped.
struct Output {
    stdout: Pipe,
    reporter: watch::Sender<Report>,
    _guard: DropGuard,
}

impl AsyncRead for Output {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let filled = buffer.filled().len();
        let read = Pin::new(&mut self.stdout).poll_read(context, buffer);
        if read.is_ready() && buffer.filled().len() == filled {
            self.reporter.send_modify(|report| report.has_hung_up = true);
        }
        read
    }
}
