//! What the program sends, and noticing that it has ended.

use std::{
    io::{self, BufRead},
    os::unix::process::parent_id,
    path::PathBuf,
    process, thread,
    time::Duration,
};

use base64::{Engine, prelude::BASE64_STANDARD};
use reinsman::{Error, OnClash, Prompt, Result, Undo};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use tokio::sync::mpsc;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Settings {
    pub model: Option<String>,
    pub system: Option<String>,
    /// A configuration document, or the path of one.
    pub config: Value,
    pub directory: Option<PathBuf>,
    pub session: Option<String>,
    pub tools: Vec<Function>,
    pub can_approve: bool,
}

#[derive(Deserialize)]
pub(super) struct Function {
    pub name: String,
    pub description: String,
    pub schema: Value,
    pub needs_approval: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Request {
    pub id: u64,
    pub method: Method,
    prompt: String,
    images: Vec<Image>,
    /// That of a typed result.
    pub schema: Option<Value>,
    pub wants_events: bool,
    /// The question of a `reply`, or the turn of a `cancel`.
    pub to: u64,
    /// A function's output or error, or why an approval is denied.
    pub text: String,
    pub is_ok: bool,
    dry_run: bool,
    #[serde(with = "OnClashName")]
    on_clash: OnClash,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Method {
    #[default]
    SessionId,
    Run,
    Resume,
    Steer,
    Undo,
    Redo,
    Reply,
    Cancel,
    Close,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Image {
    Path(PathBuf),
    Base64(String),
}

#[derive(Deserialize)]
#[serde(remote = "OnClash", rename_all = "snake_case")]
enum OnClashName {
    Refuse,
    KeepMine,
    Overwrite,
}

impl Request {
    pub(super) fn prompt(&self) -> Result<Prompt> {
        self.images.iter().try_fold(Prompt::new(&self.prompt), |prompt, image| match image {
            Image::Path(path) => prompt.image_file(path),
            Image::Base64(text) => {
                prompt.image(BASE64_STANDARD.decode(text).map_err(|why| Error::Invalid(why.to_string()))?)
            }
        })
    }

    pub(super) fn undo(&self) -> Undo {
        Undo { dry_run: self.dry_run, on_clash: self.on_clash }
    }
}

pub(super) fn parse<T: DeserializeOwned>(line: &[u8]) -> Result<T> {
    serde_path_to_error::deserialize(&mut serde_json::Deserializer::from_slice(line))
        .map_err(|error| Error::Invalid(reinsman_protocol::without_place(&error)))
}

pub(super) struct Input(mpsc::UnboundedReceiver<Option<Vec<u8>>>);

impl Input {
    pub(super) fn start() -> Self {
        const PARENT_CHECK: Duration = Duration::from_millis(500);
        const TIME_TO_CLOSE: Duration = Duration::from_secs(10);
        let (sender, lines) = mpsc::unbounded_channel();
        let (ended, parent) = (sender.clone(), parent_id());
        // A fork of the parent can keep the pipe open. The kernel's own signal would come when the thread that started
        // us ends, and not the process.
        thread::spawn(move || {
            while parent_id() == parent {
                thread::sleep(PARENT_CHECK);
            }
            ended.send(None).ok();
            thread::sleep(TIME_TO_CLOSE);
            process::exit(1)
        });
        thread::spawn(move || {
            let mut stdin = io::stdin().lock();
            let mut line = Vec::new();
            // Half a line is what a program was writing when it died.
            while stdin.read_until(b'\n', &mut line).is_ok() && line.pop() == Some(b'\n') {
                sender.send(Some(std::mem::take(&mut line))).ok();
            }
            sender.send(None).ok();
        });
        Self(lines)
    }

    /// The next line, or `None` once the program has ended. It is safe to cancel.
    pub(super) async fn next(&mut self) -> Option<Vec<u8>> {
        self.0.recv().await.flatten()
    }
}
