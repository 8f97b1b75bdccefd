//! What a brain and a hand say to each other.

use std::{
    ffi::OsString,
    net::SocketAddrV4,
    path::{Path, PathBuf},
    time::Duration,
};

use reinsman_builtin::Builtin;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// Goes up with any change that an older peer would misread.
pub const VERSION: u32 = 3;

/// The most tunnelled connections that a sandbox has open. Further ones wait to be accepted.
pub const MAX_CONNECTIONS: usize = 128;

/// The most files in one listing.
pub const MAX_LISTED: usize = 10_000;

/// The most bytes of a running command's output that are shown.
pub const MAX_LATEST_OUTPUT: usize = 2000;

/// What starts the line that a relay prints before any frame. The rest is an `Option` of [`Relayed`], as JSON.
pub const RELAY_MARK: &str = "reinsman-relay ";

/// Says that a relay has reached a hand.
#[derive(Debug, Serialize, Deserialize)]
pub struct Relayed {
    /// The relay's own environment, which is that of its image.
    pub env: Vec<(String, String)>,
}

/// A brain's first message. Its shape never changes: a hand of another version reads it and makes way.
#[derive(Debug, Serialize, Deserialize)]
pub struct Hello {
    pub version: u32,
    /// The lease's fencing token.
    pub token: u64,
}

/// What the brain that started a hand sends after its [`Hello`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setup {
    pub id: u128,
    pub workdir: PathBuf,
    /// The workspace, the mounts, and the sandbox's own home and `/tmp`.
    pub roots: Vec<PathBuf>,
    /// Whether the file tools may go only there, because nothing else isolates them.
    pub keeps_to_roots: bool,
    /// The roots that the file tools must not change, where no mount stops them.
    pub read_only: Vec<PathBuf>,
    /// Where output too long for a result is saved.
    pub scratch: PathBuf,
    /// The whole environment of commands, but for the proxy's variables.
    pub env: Vec<(String, String)>,
    /// How long to wait for a new brain. With none, the hand ends with its connection.
    pub linger: Option<Duration>,
    /// Until [`ToHand::Confirm`] the hand serves this brain or none, so no other takes half its files for all.
    pub provisional: bool,
    /// The limits that the hand must enforce itself.
    pub watchdog: Option<Limits>,
    pub tunnel: Option<Carrier>,
    /// Loopback ports that lead to the brain's machine. The hand listens on them if it cannot intercept connections.
    pub forwarded: Vec<SocketAddrV4>,
    /// For a hand that bubblewrap starts, which has capabilities until it has done this.
    pub startup: Option<Startup>,
    /// For a sandbox that can write to the user's directories.
    pub git_guard: Option<GitGuard>,
}

/// What the hand must know to keep a sandbox from writing anything that the user's git would run.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct GitGuard {
    /// The user's directories that the sandbox can write to.
    pub trees: Vec<PathBuf>,
    /// Nothing at or below these may change. They need not exist.
    pub frozen: Vec<PathBuf>,
    /// Git's hooks and settings. Even where the sandbox cannot write them, it could stage other content for them.
    pub read_by_git: Vec<PathBuf>,
    /// Nothing at or below these may be removed.
    pub kept: Vec<PathBuf>,
    /// Set if the sandbox may not change all of its repository's tree.
    pub checkout: Option<Checkout>,
    /// Whether the hand's standard output is a file that takes each path in `trees` that is written to.
    pub lists_touches: bool,
    /// Files of settings that hold a credential, on each of which a copy without it is mounted.
    pub covered: Vec<PathBuf>,
    pub tree_hooks: TreeHooks,
}

/// Which repositories have a relative `core.hooksPath`, and so run hooks from whichever tree git is used in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum TreeHooks {
    #[default]
    None,
    TheUsers,
    /// It is a global setting.
    All,
}

/// A repository's tree of files.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkout {
    pub top: PathBuf,
    /// The working directory.
    pub writable: PathBuf,
    /// Where the index is.
    pub git_directory: PathBuf,
}

/// Where the layers of overlays are shown to the hand alone. It holds a directory `memory`.
pub const STAGING: &str = "/run/reinsman/staging";

/// What a hand sets up before it runs anything.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Startup {
    /// One comes before those that lie inside it.
    pub overlays: Vec<Overlay>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Overlay {
    pub at: PathBuf,
    /// The topmost first.
    pub lower: Vec<PathBuf>,
    pub writes: Writes,
    /// The mounts inside it, which must stay in sight.
    pub nested: Vec<PathBuf>,
    /// Otherwise, where the machine cannot mount it, the sandbox has what is there already.
    pub is_required: bool,
}

/// What becomes of writes to an overlay.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Writes {
    InMemory,
    /// In this directory, or in memory if its file system cannot hold them.
    Cached(PathBuf),
    /// Where the disk cannot hold them, the overlay is read-only.
    Kept {
        upper: PathBuf,
        work: PathBuf,
    },
}

/// What all the processes of a sandbox may use together.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Limits {
    /// In bytes.
    pub memory: u64,
    /// Threads count too.
    pub processes: u64,
}

impl Default for Limits {
    fn default() -> Self {
        Self { memory: 8 << 30, processes: 2048 }
    }
}

/// How connections to the sandbox's proxy port reach the brain.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Carrier {
    /// Each as a stream. This works over any transport.
    Streams,
    /// The listening socket is attached to [`ToBrain::Welcome`], and the brain accepts from it.
    Descriptor,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToHand {
    /// The connected brain now holds a newer lease.
    Fence(u64),
    Ping,
    /// Runs a tool, unless this id has been seen. Either way it is answered by [`ToBrain::Done`].
    Call(Call),
    /// The same for a hook's command, whose output is [`Output::Ended`].
    Script(Script),
    /// Stops the call if it still runs, and keeps it from starting. It is answered by [`ToBrain::Done`].
    Interrupt(u128),
    /// Stops the call if it still runs, and forgets its result.
    Release(u128),
    /// Releases all calls but these.
    Retain(Vec<u128>),
    CloseShell(u128),
    /// `status` gets the exit code as JSON. Closing it kills the process.
    Spawn {
        command: Command,
        stdin: u32,
        stdout: u32,
        stderr: u32,
        status: u32,
    },
    /// `reply` gets a [`Listing`], as JSON.
    List {
        dir: PathBuf,
        reply: u32,
    },
    /// `reply` gets the file's bytes.
    Read {
        /// Unlike a path, it can be sent whatever its bytes.
        path: OsString,
        reply: u32,
    },
    /// `reply` gets a number that differs once a job of the sandbox has ended, or any process has written anything.
    Activity {
        reply: u32,
    },
    /// `reply` gets the end of what a running command has printed, up to [`MAX_LATEST_OUTPUT`] bytes.
    LatestOutput {
        call: u128,
        reply: u32,
    },
    /// `stream` becomes a connection to a port of the sandbox's loopback.
    Connect {
        port: u16,
        stream: u32,
    },
    /// `reply` fails, with the reason, unless the hand intercepts the connections that go round the proxy.
    CheckInterception {
        reply: u32,
    },
    /// The stream's end says how it went.
    Copy {
        transfer: Transfer,
        stream: u32,
    },
    Confirm,
    Exit,
}

/// One step in keeping a path of the sandbox in step with the brain's copy of it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Transfer {
    pub root: PathBuf,
    pub is_directory: bool,
    pub step: Step,
}

/// Which method of its [`Replica`](crate::mirror::Replica) the hand calls.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Step {
    Tell,
    Learn,
    Send,
    Receive,
}

#[derive(Debug, Serialize, Deserialize)]
pub enum ToBrain {
    Welcome {
        id: u128,
    },
    /// The hand has seen a newer token.
    Fenced,
    Pong,
    Done {
        call: u128,
        output: Output,
    },
    /// A connection to the proxy port, on a stream that the hand opened.
    Connected(u32),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Call {
    pub id: u128,
    pub thread: u128,
    pub tool: Builtin,
    pub input: Map<String, Value>,
    #[serde(default)]
    pub options: CallOptions,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Script {
    pub id: u128,
    pub thread: u128,
    pub command: String,
    /// Its standard input.
    pub input: String,
    pub timeout_seconds: u32,
    /// Whether it is given a file in which to set variables for the shells that start later.
    pub may_set_variables: bool,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct CallOptions {
    /// The most bytes of a result that the model will be shown.
    pub shown_bytes: Option<u64>,
    /// Since when the model has shared these files with a person, in microseconds since the epoch.
    pub shared_since: Option<i64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Output {
    Text(String),
    Error(String),
    Image {
        media_type: String,
        base64: String,
    },
    Pdf {
        base64: String,
    },
    /// Of a [`Script`]. It has no `status` if it had to be stopped.
    Ended {
        status: Option<i32>,
        stdout: String,
        stderr: String,
    },
}

/// A program to run in a sandbox, with no shell.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Command {
    pub argv: Vec<String>,
    /// Added to the sandbox's environment.
    pub env: Vec<(String, String)>,
    /// The workspace, if none.
    pub cwd: Option<PathBuf>,
}

impl Command {
    pub fn new(argv: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), ..Self::default() }
    }
}

/// The regular files under a directory, those nearest to it first.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Listing {
    pub files: Vec<FileInfo>,
    /// Whether there are more than [`MAX_LISTED`].
    pub is_cut: bool,
}

/// A regular file in a sandbox.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileInfo {
    /// Relative to the listed directory. Bytes that are not UTF-8 are percent-encoded.
    pub path: String,
    /// The path itself, if it has such bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exact: Option<OsString>,
    pub size: u64,
    /// Nanoseconds since the Unix epoch.
    pub mtime: i64,
    /// The same for its last change of any kind, which no command can set.
    pub ctime: i64,
}

impl FileInfo {
    /// What [`Self::path`] is for this path.
    pub fn shown(exact: &Path) -> String {
        let mut path = String::new();
        for chunk in exact.as_os_str().as_encoded_bytes().utf8_chunks() {
            path.push_str(chunk.valid());
            path.extend(chunk.invalid().iter().map(|byte| format!("%{byte:02X}")));
        }
        path
    }

    pub fn exact_path(&self) -> &Path {
        self.exact.as_ref().map_or(self.path.as_ref(), Path::new)
    }
}
