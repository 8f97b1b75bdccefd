//! The `llama-server` process.

use std::{
    io::{self, Read},
    net::{Ipv4Addr, TcpListener},
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
    sync::{Arc, Mutex},
    time::Duration,
};

use reinsman_protocol::{Lenient, lock};
use serde_json::{Value, json};
use tokio::{sync::oneshot, time::Instant};
use url::Url;

use super::{LOAD_TIME, SERVER};
use crate::{
    Progress, Result, Settings,
    endpoint::{Endpoint, parse_url},
    error::{rejected, sanitize, transient},
    http::{self, Http},
    query,
};

/// The server tells its progress once a batch. It computes this many tokens at a time even in a larger one.
const BATCH_TOKENS: u64 = 512;
const PATIENCE: Duration = Duration::from_secs(30);
const LOG_TAIL_BYTES: usize = 1500;

pub(super) struct Server {
    pub(super) url: Url,
    /// Keeps out the machine's other users, and web pages.
    pub(super) key: String,
    asked_window: u64,
    process: Process,
    log_tail: Arc<Mutex<Vec<u8>>>,
    /// Closes when the log does.
    logging: oneshot::Receiver<()>,
}

struct Process(Child);

impl Drop for Process {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}

impl Server {
    pub(super) async fn start(
        program: &Path,
        model: &Path,
        window: u64,
        settings: &Settings,
    ) -> Result<Self> {
        let failed = |error: io::Error| rejected(format!("cannot start {}: {error}", program.display()));
        let address =
            TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).and_then(|free| free.local_addr()).map_err(failed)?;
        let key = uuid::Uuid::new_v4().simple().to_string();

        let mut command = Command::new(program);
        command.arg("--model").arg(model);
        command.args(["--jinja", "--no-webui", "--ctx-size", &window.to_string()]);
        command.args(["--batch-size", &BATCH_TOKENS.to_string()]);
        if let Some(template) = &settings.local.chat_template {
            command.arg("--chat-template-file").arg(template);
        }
        command.args(&settings.local.server_args);
        command.args(["--host", "127.0.0.1", "--port", &address.port().to_string()]);
        command.env_clear().envs(&settings.env).env("LLAMA_API_KEY", &key);
        // A group of its own keeps Ctrl-C, which only interrupts a turn, from unloading the model.
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::piped()).process_group(0);
        end_with_parent(&mut command);

        let log_tail = Arc::<Mutex<Vec<u8>>>::default();
        let (started, process) = oneshot::channel();
        let (log_open, logging) = oneshot::channel::<()>();
        let tail = log_tail.clone();
        // The kernel ends the child with the thread that started it, so that thread stays to read its log.
        let keeper = move || {
            let _log_open = log_open;
            let mut child = command.spawn();
            let log = child.as_mut().ok().and_then(|child| child.stderr.take());
            _ = started.send(child.map(Process));
            if let Some(log) = log {
                keep_tail(log, &tail);
            }
        };
        std::thread::Builder::new().name(SERVER.into()).spawn(keeper).map_err(failed)?;
        let process = process.await.map_err(io::Error::other).flatten().map_err(failed)?;
        let url = parse_url(SERVER, &format!("http://{address}"))?;
        Ok(Self { url, key, asked_window: window, process, log_tail, logging })
    }

    pub(super) fn has_ended(&mut self) -> bool {
        !matches!(self.process.0.try_wait(), Ok(None))
    }

    pub(super) async fn loaded(&mut self, http: &Http) -> Result<()> {
        let client = http.client(&self.url).await?;
        let deadline = Instant::now() + LOAD_TIME;
        while Instant::now() < deadline {
            if let Ok(Some(status)) = self.process.0.try_wait() {
                _ = tokio::time::timeout(Duration::from_secs(1), &mut self.logging).await;
                let log = sanitize(&String::from_utf8_lossy(&lock(&self.log_tail)), [self.key.as_str()]);
                return Err(rejected(format!(
                    "{SERVER} ended while it loaded the model ({status}). It said: …{log}"
                )));
            }
            let health = client.get(http::join(&self.url, ["health"])).timeout(Duration::from_secs(2));
            if health.send().await.is_ok_and(|answer| answer.status().is_success()) {
                return Ok(());
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Err(transient(format!("{SERVER} has not loaded the model after {LOAD_TIME:?}: try a smaller one")))
    }

    /// What one request may fill. The server can give less than was asked, and the user's arguments can change it.
    pub(super) async fn window(&self, http: &Http, endpoint: &Endpoint) -> u64 {
        let properties = query::ask(http, endpoint, &["props"], None, PATIENCE).await.unwrap_or_default();
        let window = properties["default_generation_settings"]["n_ctx"].as_u64();
        window.filter(|tokens| *tokens > 0).unwrap_or(self.asked_window)
    }
}

/// Whether the chat template puts tools in a prompt. With one that does not, the server leaves them out in silence.
pub(super) async fn shows_tools(http: &Http, endpoint: &Endpoint) -> bool {
    const NAME: &str = "reinsman_probe";
    let tool = json!({"name": NAME, "description": "", "parameters": {"type": "object", "properties": {}}});
    let request = json!({
        "messages": [{"role": "user", "content": "Hello"}],
        "tools": [{"type": "function", "function": tool}],
    });
    // If it cannot say, the first request will meet the same fault and report it.
    let rendered =
        query::ask(http, endpoint, &["apply-template"], Some(&request), PATIENCE).await.unwrap_or_default();
    rendered["prompt"].as_str().is_none_or(|prompt| prompt.contains(NAME))
}

/// How far the server has read a prompt, if this event says so. What is read in one batch has no progress to show.
pub(crate) fn reading_progress(event: &Value) -> Option<Progress> {
    let progress = event.get("prompt_progress")?;
    let [cached, done, total] = ["cache", "processed", "total"].map(|field| progress[field].count());
    let [done, total] = [done, total].map(|tokens| tokens.saturating_sub(cached));
    (total > BATCH_TOKENS).then_some(Progress::Reading { done, total })
}

fn keep_tail(mut log: impl Read, tail: &Mutex<Vec<u8>>) {
    let mut buffer = [0; 4096];
    loop {
        match log.read(&mut buffer) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Ok(0) | Err(_) => return,
            Ok(length) => {
                let mut tail = lock(tail);
                tail.extend_from_slice(&buffer[..length]);
                let excess = tail.len().saturating_sub(LOG_TAIL_BYTES);
                tail.drain(..excess);
            }
        }
    }
}

/// Nothing of ours runs after SIGKILL, so the kernel has to do it.
#[allow(unsafe_code)]
fn end_with_parent(command: &mut Command) {
    use rustix::process::{Signal, getpid, getppid, set_parent_process_death_signal};

    let parent = getpid();
    let ask_kernel = move || {
        set_parent_process_death_signal(Some(Signal::KILL))?;
        if getppid() == Some(parent) { Ok(()) } else { Err(io::ErrorKind::BrokenPipe.into()) }
    };
    // SAFETY: between fork and exec the closure makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(ask_kernel) };
}
